"""Read CSV and TSV files as people save them, and lose nothing: "NA" stays text, and "007" keeps its zeros."""

import csv
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

from hf_vlaug.data.columns import matching_columns

_SEPARATORS = ",\t;|"
_LINES_SEARCHED = 50
_LARGEST_CELL = 2**31 - 1


class _Layout(NamedTuple):
    header_line: int
    separator: str
    names: list[str]
    is_spaced: bool  # The header has a space after its separators, so the rows' spaces are layout too.
    quoting: Any = csv.QUOTE_MINIMAL


def delimited_rows(
    open_text: Callable[[], IO[str]], wanted: Sequence[str], text_columns: Sequence[str]
) -> Callable[[], Iterator[dict[str, Any]]]:
    """Check the whole file, and return a function that yields its rows. The header is the line that names `wanted`."""
    csv.field_size_limit(_LARGEST_CELL)
    layout = _find_header(open_text, wanted)
    if layout.separator == "\t" and _is_unquoted(open_text, layout):
        layout = layout._replace(quoting=csv.QUOTE_NONE)
    types = _column_types(_cells(open_text, layout), len(layout.names))
    if repeated := [name for name in wanted if layout.names.count(name) > 1]:
        raise ValueError(f'the header names "{repeated[0]}" twice. Rename one of them.')
    texts = {match for name in text_columns for match in matching_columns(name, layout.names)}
    columns = [
        (index, name, str if name in texts else kind or str)
        for index, (name, kind) in enumerate(zip(_distinct(layout.names), types, strict=True))
        if kind or layout.names[index].strip()  # Spreadsheets leave columns with no name and no values.
    ]

    def rows() -> Iterator[dict[str, Any]]:
        for cells in _cells(open_text, layout):
            yield {name: _convert(cells[index], kind) for index, name, kind in columns}

    return rows


def _find_header(open_text: Callable[[], IO[str]], wanted: Sequence[str]) -> _Layout:
    with open_text() as file:
        while file.read(1 << 20):  # A wrong encoding is the first thing to report, wherever it shows.
            pass
    with open_text() as file:
        lines = [line.removeprefix("\ufeff") for line in islice(file, _LINES_SEARCHED)]
    layouts = [
        _Layout(
            number,
            separator,
            [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))],
            is_spaced=f"{separator} " in line,
        )
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        if line.strip() and not line.startswith("sep=")
    ]
    if not layouts:
        raise ValueError("the file is empty.")

    def likelihood(layout: _Layout) -> tuple[int, bool]:
        has_columns = sum(map(bool, layout.names)) > 1
        return sum(bool(matching_columns(name, layout.names)) for name in wanted) * has_columns, has_columns

    return max(layouts, key=likelihood)


def _is_unquoted(open_text: Callable[[], IO[str]], layout: _Layout) -> bool:
    """GLUE-style TSV has one row a line and no quoting, so its texts' own quotation marks would break or join rows."""
    with open_text() as file:
        tabs = Counter(line.count("\t") for line in islice(file, layout.header_line + 1, None) if line.strip())
    if set(tabs) != {len(layout.names) - 1}:
        return False
    try:
        return sum(1 for _ in _cells(open_text, layout)) < tabs.total()
    except (csv.Error, ValueError):
        return True


def _cells(open_text: Callable[[], IO[str]], layout: _Layout) -> Iterator[list[str]]:
    """Yield each row that is not empty, as wide as the header."""
    width = len(layout.names)
    with open_text() as file:
        skipped = len(list(islice(file, layout.header_line + 1)))
        reader = csv.reader(
            file, delimiter=layout.separator, quoting=layout.quoting, skipinitialspace=layout.is_spaced, strict=True
        )
        line = skipped + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells[width:])):
                    raise ValueError(
                        f"line {line} has {len(cells)} fields, but the header has {width}. "
                        f"A text that contains {layout.separator!r} needs double quotes around it."
                    )
                if any(map(str.strip, cells)):
                    yield [*cells, *[""] * width][:width]
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise csv.Error(f"the row on line {line} has a misplaced quotation mark ({error}).") from None


def _column_types(rows: Iterator[list[str]], width: int) -> list[type | None]:
    """Give a column a type only if every cell would be written back as it was. None means that it is empty."""
    types: list[type | None] = [None] * width
    for cells in rows:
        for index, cell in enumerate(cells):
            if cell.strip() and types[index] is not str:
                kind = _type_of(cell.strip())
                types[index] = kind if types[index] in (None, kind) else str
    return types


def _type_of(cell: str) -> type:
    if cell in ("True", "False"):
        return bool
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if str(number := kind(cell)) == cell and math.isfinite(number) and abs(number) < 2**63:
                return kind
    return str


def _convert(cell: str, kind: type) -> object:
    if kind is str:
        return cell
    if not cell.strip():
        return None
    return cell.strip() == "True" if kind is bool else kind(cell)


def _distinct(names: Sequence[str]) -> list[str]:
    distinct: list[str] = []
    for number, name in enumerate(names, start=1):
        while not name or name in distinct:
            name = f"{name or 'column'}_{number}"
        distinct.append(name)
    return distinct
