"""Read CSV and TSV files as people save them."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from hf_vlaug.data.grid import ROWS_SEARCHED, Header, find_header, read_grid, rows_judged
from hf_vlaug.data.limits import LONGEST_ROW, MOST_COLUMNS, too_long
from hf_vlaug.data.source import Contents, DataSource, lines_in

_SEPARATORS = ",\t;|"
_SELDOM_QUOTED = "\t|"


class _Layout(NamedTuple):
    header: Header
    separator: str
    skipped: int  # The lines above the first row.
    is_spaced: bool  # The header has a space after each separator, so the rows' spaces are layout too.
    quoting: Any = csv.QUOTE_MINIMAL


def read_delimited(source: DataSource) -> Contents:
    csv.field_size_limit(2**31 - 1)
    layout = _find_layout(source)
    if layout.separator in _SELDOM_QUOTED and _is_unquoted(source, layout):
        layout = layout._replace(quoting=csv.QUOTE_NONE)

    def rows() -> Iterator[list[str]]:
        return (cells for _, _, cells in _records(source, layout))

    return read_grid(rows, layout.header, source, is_spaced=layout.is_spaced, is_typed=False)


def _find_layout(source: DataSource) -> _Layout:
    lines: list[str] = []
    for line in islice(lines_in(source), 2 * ROWS_SEARCHED):
        lines.append(line.removeprefix("\ufeff"))
        if sum(map(len, lines)) > LONGEST_ROW // 4:
            break
    start = int(bool(lines) and lines[0].startswith("sep="))  # Excel's note of the separator.
    layouts = []
    for separator in _SEPARATORS:
        records = list(islice(_first_records(lines, start, separator), ROWS_SEARCHED))
        if not (header := find_header((cells for _, cells in records), source)):
            continue
        if header.row is None:
            layouts.append(_Layout(header, separator, start, is_spaced=False))
        else:
            span = records[header.row][0]
            unquoted = "x".join("".join(lines[span]).split('"')[::2]).rstrip(f"{separator}\r\n")
            is_spaced = unquoted.count(separator) == unquoted.count(f"{separator} ") > 0
            layouts.append(_Layout(header, separator, span.stop, is_spaced))
    if not layouts:
        raise ValueError("the file is empty.")
    return max(layouts, key=lambda layout: layout.header.likelihood)


def _first_records(lines: list[str], start: int, separator: str) -> Iterator[tuple[slice, list[str]]]:
    """Yield each record's lines and cells. A stray quotation mark, as in a title, does not reach past its line."""
    read = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    while start < len(lines):
        try:
            cells = next(reader := read(lines[start:], strict=True))
        except csv.Error:
            cells = next(reader := read(lines[start : start + 1]))
        yield slice(start, start + reader.line_num), cells[: MOST_COLUMNS + 1]
        start += reader.line_num


def _is_unquoted(source: DataSource, layout: _Layout) -> bool:
    """GLUE-style TSV has one row a line and no quoting, so its texts' own quotation marks would break or join rows."""
    separator, full = layout.separator, len(layout.header.names) - 1
    lines = islice(islice(lines_in(source), layout.skipped, None), rows_judged(source))
    is_even = all(line.count(separator) == full for line in lines if line.strip())
    fewest, joined = full, []
    try:
        for number, held, cells in islice(_records(source, layout), rows_judged(source)):
            if len(held) == 1:
                fewest = min(fewest, len(cells) - 1) if len(cells) > 1 else fewest
            elif is_even and full:
                return True
            elif any(separator in cell and len(cell.splitlines()) > 1 for cell in cells):
                joined.append((number, sorted(line.count(separator) for line in held)[-2]))
    except ValueError:
        if is_even:
            return True
        raise
    for number, separators in joined:
        if separators >= fewest > 0:  # Two of its lines could each be a row.
            raise ValueError(
                f"line {number} opens a quotation that runs over lines that look like rows. If they are rows, "
                f"give every line its {full + 1} fields; if they are one text, save the file with commas."
            )
    return False


def _records(source: DataSource, layout: _Layout) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each row's line number, its lines and its cells."""
    width, number, size = len(layout.header.names), layout.skipped + 1, 0
    held: list[str] = []

    def lines() -> Iterator[str]:
        nonlocal size
        for line in islice(lines_in(source), layout.skipped, None):
            if (size := size + len(line)) > LONGEST_ROW:
                raise too_long(f"the row on line {number}, which may have a stray quotation mark,")
            held.append(line)
            yield line

    dialect = {"delimiter": layout.separator, "quoting": layout.quoting, "skipinitialspace": layout.is_spaced}
    try:
        for cells in csv.reader(lines(), strict=True, **dialect):
            if len(cells) > width and any(map(str.strip, cells[width:])):
                model = "usual row" if layout.header.row is None else "header"
                raise ValueError(
                    f"line {number} has {len(cells)} fields, but the {model} has {width}. "
                    f"A text that contains {layout.separator!r} needs double quotes around it."
                )
            if layout.is_spaced and cells and (indent := len(held[0]) - len(rest := held[0].lstrip(" "))):
                cells[0] = cells[0] if rest.startswith('"') else " " * indent + cells[0]  # No separator precedes it.
            yield number, held, cells[:width]
            number, size, held = number + len(held), 0, []
    except csv.Error as error:
        raise ValueError(f"the row on line {number} has a misplaced quotation mark ({error}).") from None
