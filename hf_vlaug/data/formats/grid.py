"""Turn the cells of a delimited file or a sheet into columns, and lose nothing: "NA" stays text, "007" its zeros."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from hf_vlaug.data.columns import is_likely, is_usual_class, matching_columns, position, refuse_doubled
from hf_vlaug.data.source import MOST_EMPTY_ROWS, DataSource, FileContents, check_width, chunks
from hf_vlaug.text.messages import quoted_list

ROWS_SEARCHED = 50
_FEWEST_ROWS_JUDGED = 5000
_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
Cells = Sequence[Any]  # An empty cell is "". Only a sheet has cells that are not strings.


class Header(NamedTuple):
    row: int | None  # None where the file has no header, and its columns are named "1", "2" and so on.
    names: list[str]
    named: int  # How many of the wanted columns it names.
    likelihood: tuple[int, ...]  # To choose among separators.


def find_header(first_rows: Iterable[Cells], source: DataSource) -> Header | None:
    """The header is the row that names the wanted columns. Return None if every row is empty."""
    stripped = ([str(cell).strip() for cell in cells] for cells in first_rows)
    rows = {number: row for number, row in enumerate(stripped) if any(row)}
    if not rows:
        return None
    widths = Counter(map(len, rows.values()))
    words = [name for name in (*source.text_columns, source.label_column) if not position(name)]

    def as_header(number: int) -> Header:
        names = rows[number]
        named, has_columns = sum(bool(matching_columns(word, names)) for word in words), sum(map(bool, names)) > 1
        return Header(number, names, named, (named * has_columns, named, has_columns))

    best = max(map(as_header, rows), key=lambda header: header.likelihood)
    below = [row for number, row in rows.items() if number > (best.row or 0)]
    if best.named or not all(map(position, source.text_columns)) or _is_header(best.names, below, source):
        return best._replace(likelihood=(*best.likelihood, widths[len(best.names)], 0))
    width = max(sorted(widths), key=widths.__getitem__)
    label_length = sum(map(len, _column(rows.values(), position(source.label_column) - 1)))
    return Header(None, [str(n + 1) for n in range(width)], 0, (0, 0, width > 1, widths[width], -label_length))


def _is_header(first: list[str], below: list[list[str]], source: DataSource) -> bool:
    """Columns are wanted by number. The first row is data, unless it has such names or plainly names its columns."""
    text, label = source.text_columns[0], source.label_column
    if first == [str(number) for number in range(len(first))]:  # As pandas writes columns that have no names.
        return True
    if {*source.text_columns, label} <= set(first):
        return not _are_numbers(_column(below, first.index(text)))
    text_name, label_name = ("".join(_column([first], position(wanted) - 1)) for wanted in (text, label))
    if is_likely("text", text_name) and is_likely("label", label_name):
        return True
    are_names = all(name.replace(" ", "_", 1).isidentifier() for name in (text_name, label_name))
    return are_names and not is_usual_class(label_name) and _are_numbers(_column(below, position(label) - 1))


def _column(rows: Iterable[list[str]], index: int) -> list[str]:
    return [row[index] for row in rows if 0 <= index < len(row) and row[index]]


def _are_numbers(cells: list[str]) -> bool:
    return bool(cells) and all(_type_of(cell) in (int, float) for cell in cells)


def rows_judged(source: DataSource) -> int | None:
    """How many rows decide how a file is read. The very first may be unlike the rest."""
    return source.limit and max(source.limit, _FEWEST_ROWS_JUDGED)


def read_grid(
    read_rows: Callable[[], Iterator[Cells]], header: Header, source: DataSource, *, is_spaced: bool, is_typed: bool
) -> FileContents:
    """`read_rows` yields the rows under the header. Spaces round a number are layout in labels, or if `is_spaced`."""
    names = header.names
    check_width("the header", len(names))
    used = (*source.text_columns, *source.label_columns)
    for wanted in (*used, *source.other_columns):
        refuse_doubled(matching_columns(wanted, names))
    if header.row is not None and any(map(position, used)):
        shown = quoted_list(name[:60] for name in names)
        warnings.warn(
            f'Row {header.row + 1} of "{source.name}" is taken as the header: {shown}. '
            "If it is data, put a header above it and give the columns by name.",
            stacklevel=1,
        )
    texts = {index for wanted in source.text_columns for index in _indices(wanted, names)}
    labels = _indices(source.label_column, names)
    found: defaultdict[int, set[type]] = defaultdict(set, {index: {str} for index in texts})
    rows = cells = 0
    for row in islice(_filled(read_rows()), rows_judged(source)):
        rows, cells = rows + 1, cells + len(row)
        for index, cell in enumerate(row):
            if cell != "" and str not in found[index]:
                if is_typed and index not in labels:
                    found[index].add(type(cell))
                elif text := str(cell).strip() if is_spaced or index in labels else cell:
                    found[index].add(_type_of(text))
    names = [*names, *[""] * (max(found, default=0) + 1 - len(names))]
    # Spreadsheets leave columns with no name and no values. One is kept only where it holds another's position.
    held = max(map(position, used))
    kept = [i for i, name in enumerate(names) if name or i < held or found[i]]
    check_width("it", len(kept), rows, cells)
    kinds = {index: _common(found[index], is_typed) for index in kept}
    distinct = _distinct(names)
    schema = pa.schema({distinct[index]: _TYPES[kind] for index, kind in kinds.items()})

    def batches() -> Iterator[pa.RecordBatch]:
        sized = ((sum(map(len, map(str, row))) + len(kept), row) for row in _filled(read_rows()))
        for chunk in chunks(islice(sized, source.limit)):
            columns = [[_convert(row[i] if i < len(row) else "", kind) for row in chunk] for i, kind in kinds.items()]
            yield pa.record_batch(columns, schema=schema)

    return FileContents(schema, batches())


def _indices(wanted: str, names: list[str]) -> list[int]:
    named = [names.index(name) for name in matching_columns(wanted, names)]
    return named or [position(wanted) - 1] * len(matching_columns(wanted, names, or_position=True))


def _filled(rows: Iterator[Cells]) -> Iterator[Cells]:
    empty = 0
    for row in rows:
        if row and any(map(str.strip, map(str, row))):
            empty = 0
            yield row
        elif (empty := empty + 1) > MOST_EMPTY_ROWS:
            raise ValueError(f"it has more than the limit of {MOST_EMPTY_ROWS:,} empty rows together. Remove them.")


def _type_of(cell: str) -> type:
    """Give a cell a type only if it would be written back as it was."""
    if cell in ("True", "False"):
        return bool
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if str(number := kind(cell)) == cell and math.isfinite(number) and abs(number) < 2**63:
                return kind
    return str


def _common(kinds: set[type], is_typed: bool) -> type:
    if is_typed and kinds == {int, float}:  # A spreadsheet has one kind of number.
        return float
    return kinds.pop() if len(kinds) == 1 else str


def _convert(cell: Any, kind: type) -> object:
    if kind is str:
        return str(cell)
    if not (text := str(cell).strip()):
        return None
    return text == "True" if kind is bool else kind(text)


def _distinct(names: Sequence[str]) -> list[str]:
    taken, distinct = set(names), {}
    for number, name in enumerate(names, start=1):
        if not name or name in distinct:
            while name in taken:
                name = f"{name or 'column'}_{number}"
        taken.add(name)
        distinct[name] = number
    return list(distinct)
