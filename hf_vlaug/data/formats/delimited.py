"""Read CSV and TSV files as people save them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from hf_vlaug.data.formats.grid import ROWS_SEARCHED, Header, find_header, read_grid, rows_judged
from hf_vlaug.data.source import LONGEST_ROW, MOST_COLUMNS, DataSource, FileContents, lines_in, too_long

_SEPARATORS = ",\t;|"
_SELDOM_QUOTED = "\t|"
_FENCE = re.compile(r"(`{3,}|~{3,}) *\w*[\s,;]*")  # Round a table that was copied from a chat or a README.
_RULE = re.compile(r"\|?( *:?-+:? *\|)+( *:?-+:?)?\s*")  # Under the header of a Markdown table.


class _Layout(NamedTuple):
    header: Header
    separator: str
    skipped: int  # The lines above the first row.
    is_spaced: bool  # The header has a space after each separator, so the rows' spaces are layout too.
    quote: str
    quoting: Any = csv.QUOTE_MINIMAL


def read_delimited(source: DataSource) -> FileContents:
    csv.field_size_limit(2**31 - 1)
    layout, single = _find_layout(source, '"'), _find_layout(source, "'")
    if _has_single_quotes(source, single, layout):
        layout = single
    elif layout.separator in _SELDOM_QUOTED and _is_unquoted(source, layout):
        layout = layout._replace(quoting=csv.QUOTE_NONE)

    def rows() -> Iterator[list[str]]:
        return (cells for _, _, cells in _records(source, layout))

    return read_grid(rows, layout.header, source, is_spaced=layout.is_spaced, is_typed=False)


def _find_layout(source: DataSource, quote: str) -> _Layout:
    lines: list[str] = []
    for line in islice(lines_in(source), 2 * ROWS_SEARCHED):
        lines.append(line.removeprefix("\ufeff"))
        if sum(map(len, lines)) > LONGEST_ROW // 4:
            break
    start = int(bool(lines) and lines[0].startswith("sep="))  # Excel's note of the separator.
    layouts = []
    for separator in _SEPARATORS:
        records = list(islice(_first_records(lines, start, separator, quote), ROWS_SEARCHED))
        if not (header := find_header((cells for _, cells in records), source)):
            continue
        if header.row is None:
            layouts.append(_Layout(header, separator, start, False, quote))
        else:
            span = records[header.row][0]
            unquoted = "x".join("".join(lines[span]).split(quote)[::2]).rstrip(f"{separator}\r\n")
            is_spaced = unquoted.count(separator) == unquoted.count(f"{separator} ") > 0
            layouts.append(_Layout(header, separator, span.stop, is_spaced, quote))
    if not layouts:
        raise ValueError("the file is empty.")
    return max(layouts, key=lambda layout: layout.header.likelihood)


def _first_records(lines: list[str], start: int, separator: str, quote: str) -> Iterator[tuple[slice, list[str]]]:
    """Yield each record's lines and cells. A stray quotation mark, as in a title, does not reach past its line."""
    read = partial(csv.reader, delimiter=separator, quotechar=quote, skipinitialspace=True)
    while start < len(lines):
        try:
            cells = next(reader := read(lines[start:], strict=True))
        except csv.Error:
            cells = next(reader := read(lines[start : start + 1]))
        yield slice(start, start + reader.line_num), [] if _FENCE.fullmatch(lines[start]) else cells[: MOST_COLUMNS + 1]
        start += reader.line_num


def _has_single_quotes(source: DataSource, single: _Layout, usual: _Layout) -> bool:
    """Texts may well start and end with apostrophes, so these count as quotes only where the file needs them to."""
    if single.header.named > usual.header.named:
        return True

    def is_even(layout: _Layout) -> bool:
        rows = islice(_records(source, layout), rows_judged(source))
        with suppress(ValueError):
            return all(len(cells) in (0, len(layout.header.names)) for _, _, cells in rows)
        return False

    starts = re.compile(rf"(?:^|{re.escape(single.separator)}) ?'")
    has_any = any("'" in line and starts.search(line) for line in islice(lines_in(source), rows_judged(source)))
    if not has_any or single.header.named < usual.header.named or not is_even(single):
        return False
    records = islice(_records(source, single), rows_judged(source))
    quoted = [cell for _, held, cells in records for cell in cells if _as_quoted(cell) in "".join(held)]
    has_doubled = any(re.search(r"\w'", cell) for cell in quoted)
    return has_doubled or (any(single.separator in cell or "\n" in cell for cell in quoted) and not is_even(usual))


def _as_quoted(cell: str) -> str:
    return "'{}'".format(cell.replace("'", "''"))


def _is_unquoted(source: DataSource, layout: _Layout) -> bool:
    """GLUE-style TSV has one row a line and no quoting, so its texts' own quotation marks would break or join rows."""
    separator, full = layout.separator, len(layout.header.names) - 1
    lines = islice(islice(lines_in(source), layout.skipped, None), rows_judged(source))
    is_even = all(line.count(separator) == full for line in lines if line.strip() and not _FENCE.fullmatch(line))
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
    has_begun, fence = False, 0

    def lines() -> Iterator[str]:
        nonlocal size
        for line in islice(lines_in(source), layout.skipped, None):
            if (size := size + len(line)) > LONGEST_ROW:
                raise too_long(f"the row on line {number}, which may have a stray quotation mark,")
            held.append(line)
            yield line

    dialect = {"delimiter": layout.separator, "quoting": layout.quoting, "skipinitialspace": layout.is_spaced}
    try:
        for cells in csv.reader(lines(), strict=True, quotechar=layout.quote, **dialect):
            if _FENCE.fullmatch(held[0]) or (not has_begun and _RULE.fullmatch(held[0])):
                cells, fence = [], fence or number * has_begun
            elif any(map(str.strip, cells)):
                has_begun = True
                if fence:
                    raise ValueError(f"line {fence} is a code fence with text on both sides. Keep only the table.")
            if len(cells) > width and any(map(str.strip, cells[width:])):
                model = "usual row" if layout.header.row is None else "header"
                raise ValueError(
                    f"line {number} has {len(cells)} fields, but the {model} has {width}. "
                    f"A text that contains {layout.separator!r} needs double quotes around it."
                    + " Single quotes serve only if every row uses them so, with an apostrophe written twice."
                    * any(cell.startswith("'") for cell in cells)
                )
            if layout.is_spaced and cells and (indent := len(held[0]) - len(rest := held[0].lstrip(" "))):
                cells[0] = (
                    cells[0] if rest.startswith(layout.quote) else " " * indent + cells[0]
                )  # No separator precedes it.
            yield number, held, cells[:width]
            number, size, held = number + len(held), 0, []
    except csv.Error as error:
        raise ValueError(f"the row on line {number} has a misplaced quotation mark ({error}).") from None
