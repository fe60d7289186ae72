"""Put values and users' text into a message."""

from collections.abc import Iterable, Sequence

_MOST_LISTED = 12


def in_prose(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    """Write items as "a, b and 3 more"."""
    items = [*items[:most], *[f"{len(items) - most} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted_list(values: Iterable[object]) -> str:
    return in_prose([f'"{value}"' if isinstance(value, str) else str(value) for value in values])


def one_line(text: str) -> str:
    """Put one space for each run of spaces and unprintable characters."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
