"""What the reader of each format is given, and what it hands back."""

import gzip
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from hf_vlaug.data.json_cells import values_of
from hf_vlaug.data.limits import LONGEST_ROW, UNPACKED, check_growth, too_long
from hf_vlaug.text.listing import quoted_list

ROWS_AT_ONCE = 1000
HELD_OUT = ("validation", "test", "train")  # The splits that a model is measured on, the best first.
Item = TypeVar("Item")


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


class Contents(NamedTuple):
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


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(ROWS_AT_ONCE):
        for values in zip(*map(values_of, batch.columns), strict=True):
            yield dict(zip(table.column_names, values, strict=True))
