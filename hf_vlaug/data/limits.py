"""What a file may hold. Each limit is far above real use, and keeps a small file from filling memory or disk."""

LONGEST_ROW = 10_000_000  # Characters.
MOST_COLUMNS = 20_000
MOST_GAPS = 500  # Columns that the average row lacks. Each comes back as a null.
MOST_EMPTY_ROWS = 2_000_000  # One after another. A spreadsheet saves up to 1,048,576.
DEEPEST = 32
# A file may grow to so many bytes, or to so many times its size if that is more.
UNPACKED, UNPACKED_WORKBOOK, AS_ROWS = (100_000_000, 200), (20_000_000, 200), (1_000_000_000, 1000)


def too_long(place: str) -> ValueError:
    return ValueError(f"{place} is longer than the limit of {LONGEST_ROW:,} characters. Shorten or remove it.")


def too_deep(place: str) -> ValueError:
    return ValueError(f"{place} is nested deeper than the limit of {DEEPEST} levels. Flatten or remove it.")


def check_width(place: str, columns: int, rows: int = 0, cells: int = 0) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"{place} has more than the limit of {MOST_COLUMNS:,} columns or keys. Remove some.")
    if (columns - MOST_GAPS) * rows > cells:
        raise ValueError(
            f"{place} has {columns:,} different columns or keys, and the average row lacks more than the limit of "
            f"{MOST_GAPS} of them. Remove them, or keep them in one list or string."
        )


def check_growth(size: int, file_size: int, limit: tuple[int, int]) -> None:
    free, times = limit
    if size > max(free, times * file_size):
        raise ValueError(
            f"it unpacks to more than the limit of {free // 10**6:,} MB and {times:,} times its size. "
            "If it is sound, save it as a plain .csv or .jsonl file."
        )
