"""Put values and users' text into a message."""

from collections.abc import Iterable

_MOST_LISTED = 12


def quoted_list(values: Iterable[object]) -> str:
    """Write values as '"a", "b" and "c"'."""
    items = [f'"{value}"' if isinstance(value, str) else str(value) for value in values]
    if len(items) > _MOST_LISTED:
        items[_MOST_LISTED:] = [f"{len(items) - _MOST_LISTED} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def one_line(text: str) -> str:
    """Put one space for each run of spaces and unprintable characters."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
