"""What the reader of each format is given, the limits that it keeps to, and what it hands back."""

import gzip
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from hf_vlaug.text.messages import quoted_list

ROWS_AT_ONCE = 1000
HELD_OUT = ("validation", "test", "train")  # The splits that a model is measured on, the best first.
Item = TypeVar("Item")

# Each limit is far above real use, and keeps a small file from filling the memory or the disk.
LONGEST_ROW = 10_000_000  # Characters.
MOST_COLUMNS = 20_000
MOST_GAPS = 500  # Columns that the average row lacks. Each comes back as a null.
MOST_EMPTY_ROWS = 2_000_000  # One after another. A spreadsheet saves up to 1,048,576.
DEEPEST = 32
# A file may grow to so many bytes, or to so many times its size if that is more.
UNPACKED, UNPACKED_WORKBOOK, AS_ROWS = (100_000_000, 200), (20_000_000, 200), (1_000_000_000, 1000)


@dataclass(frozen=True)
class DataSource:
    """`splits` are tried in order. `text_columns` and `label_column` mark the header of a delimited file or a sheet."""

    name: str
    text_columns: Sequence[str]
    label_column: str
    splits: Sequence[str] = ("train",)
    subset: str | None = None
    encoding: str = "utf-8"
    limit: int | None = None
    other_columns: Sequence[str] = ()  # These are read too, so a header must not have them twice.
    more_label_columns: Sequence[str] = ()  # Where each label has a column of its own, with a 0 or 1.

    @property
    def label_columns(self) -> list[str]:
        return [self.label_column, *self.more_label_columns]


class FileContents(NamedTuple):
    schema: pa.Schema
    batches: Iterator[pa.RecordBatch]
    split: str | None = None


def file_format(path: Path) -> tuple[str, bool]:
    """Return the suffix that names a file's format, and whether the file is gzipped."""
    is_gzipped = path.suffix.lower() == ".gz"
    return (path.with_suffix("") if is_gzipped else path).suffix.lower(), is_gzipped


class _LimitedGzip(gzip.GzipFile):
    def read1(self, size: int = -1) -> bytes:
        check_growth(self.tell(), Path(self.name).stat().st_size, UNPACKED)
        return super().read1(size)

    def read(self, size: int | None = -1) -> bytes:
        is_all = size is None or size < 0
        return b"".join(iter(partial(self.read1, 1 << 20), b"")) if is_all else super().read(size)


def open_bytes(source: DataSource) -> Any:
    path = Path(source.name)
    return _LimitedGzip(path) if file_format(path)[1] else path.open("rb")


def open_text(source: DataSource, newline: str | None = "") -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(source), source.encoding, newline=newline)


def lines_in(source: DataSource) -> Iterator[str]:
    with open_text(source) as file:
        for number, line in enumerate(iter(partial(file.readline, LONGEST_ROW + 1), ""), start=1):
            if len(line) > LONGEST_ROW:
                raise too_long(f"line {number}")
            yield line.removeprefix("\ufeff") if number == 1 else line


def choose_split(names: Collection[str], source: DataSource, kind: str = "split") -> str:
    for split in source.splits:
        if split in names:
            return split
    raise ValueError(
        f'it has no {kind} "{source.splits[0]}", only {quoted_list(names)}. Name one as the split, or save it alone.'
    )


def chunks(sized: Iterable[tuple[int, Item]]) -> Iterator[list[Item]]:
    """Group rows, each given with its length, so that no group takes much memory."""
    chunk, total = [], 0
    for size, row in sized:
        chunk.append(row)
        total += size
        if len(chunk) == ROWS_AT_ONCE or total > LONGEST_ROW // 4:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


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
