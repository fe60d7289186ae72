"""Read and write Excel workbooks."""

import errno
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, time
from functools import cache
from io import BytesIO
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

from hf_vlaug.data.files import scratch_folder
from hf_vlaug.data.formats.grid import ROWS_SEARCHED, Header, find_header, read_grid
from hf_vlaug.data.internals import merged_ranges, open_workbook
from hf_vlaug.data.source import (
    LONGEST_ROW,
    UNPACKED_WORKBOOK,
    DataSource,
    FileContents,
    check_growth,
    choose_split,
    open_bytes,
    too_long,
)

_ESCAPED = re.compile(r"_x([0-9A-Fa-f]{4})_")  # As a carriage return is stored, or each half of an emoji.

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 1_048_576, 16_384, 32_767
_MOST_DIGITS = 15  # Excel shows zeros for the rest.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")  # XML lacks them, or changes them.


def read_workbook(source: DataSource) -> FileContents:
    sheets = Sheets(source)
    if len(sheets.headers) == 1:
        return sheets.read(*sheets.headers)
    title = choose_split(sheets.headers, source, "sheet")
    return sheets.read(title)._replace(split=title)


class Sheets:
    """`headers` has the sheets that name the most of the wanted columns: visible ones, where there is a choice."""

    def __init__(self, source: DataSource) -> None:
        self._source = source
        with open_bytes(source) as file:
            packed = file.read()
        with _reporting_damage(), ZipFile(BytesIO(packed)) as archive:
            size = sum(part.file_size for part in archive.infolist())  # `zipfile` reads no more than this.
        check_growth(size, Path(source.name).stat().st_size, UNPACKED_WORKBOOK)
        self._book = cache(lambda values: open_workbook(BytesIO(packed), values))
        with _reporting_damage():
            is_visible = {sheet.title: sheet.sheet_state == "visible" for sheet in self._book(False).worksheets}
        found: dict[str, Header] = {}
        for title in is_visible:
            if header := find_header(islice(self._rows(title), ROWS_SEARCHED), source):
                found[title] = header
        if not found:
            raise ValueError("the workbook is empty.")
        ranks = {title: (header.named, is_visible[title]) for title, header in found.items()}
        self.headers = {title: found[title] for title in found if ranks[title] == max(ranks.values())}

    def read(self, title: str) -> FileContents:
        header = self.headers[title]
        skipped = 0 if header.row is None else header.row + 1
        with _reporting_damage():
            merged = [area for area in merged_ranges(self._book(False)[title]) if area[1] > skipped]

        def rows() -> Iterator[list[Any]]:
            return _as_shown(enumerate(self._rows(title, skipped), start=skipped + 1), merged, header.names)

        return read_grid(rows, header, self._source, is_spaced=False, is_typed=True)

    def _rows(self, title: str, skipped: int = 0) -> Iterator[list[Any]]:
        results = enumerate(self._cells(title, values=True), start=1)  # Opened only if there is a formula.
        for number, cells in islice(enumerate(self._cells(title, values=False), start=1), skipped, None):
            if any(cell.data_type == "f" for cell in cells):
                saved = next(row for other, row in results if other == number)
                # What a script wrote as "=1+1" has never been worked out, and is likely a text.
                cells = [
                    b if b.value is not None or b.data_type != "n" else a for a, b in zip(cells, saved, strict=True)
                ]
            row = [_plain(cell.value) for cell in cells]
            if sum(len(value) for value in row if isinstance(value, str)) > LONGEST_ROW:
                raise too_long(f"row {number}")
            yield row

    def _cells(self, title: str, values: bool) -> Iterator[Any]:
        with _reporting_damage():
            sheet: Any = self._book(values)[title]
            sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
            rows = sheet.iter_rows()
        while True:
            with _reporting_damage():
                some = list(islice(rows, ROWS_SEARCHED))
            if not some:
                return
            yield from some


def _as_shown(rows: Iterator[tuple[int, list[Any]]], merged: list[Any], names: list[str]) -> Iterator[list[Any]]:
    """Give each cell of a merged range the value that is shown across it. Only the first one holds that."""
    waiting = sorted(merged, key=lambda area: -area[1])
    shown: dict[tuple[int, int, int], Any] = {}
    for number, row in rows:
        shown = {area: value for area, value in shown.items() if area[2] >= number}
        filled = sum(cell != "" for cell in row)  # With none, it is only the lower part of a tall row.
        while waiting and waiting[-1][1] <= number:
            left, _, right, bottom = waiting.pop()
            is_a_heading = filled == 1 and bottom == number
            shown[left, left if is_a_heading else right, bottom] = row[left - 1] if left <= len(row) else ""
        for (left, right, _), value in shown.items() if filled else ():
            for index in range(left - 1, min(right, len(names))):
                if names[index] or index == left - 1:
                    row += [""] * (index + 1 - len(row))
                    row[index] = value
        yield row


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and drop-down lists, which are not read.
            yield
    except MemoryError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise.
        raise ValueError(
            f"it is damaged, has a password, or is no .xlsx workbook ({error}). Save it again, or as CSV."
        ) from error


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        text = _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
        return value
    return "" if value is None else str(getattr(value, "text", value))  # An array formula has a text.


def check_size(rows: int, columns: int) -> None:
    if rows >= MOST_ROWS or columns > MOST_COLUMNS:
        raise ValueError(
            f"a sheet holds {MOST_ROWS - 1:,} rows and {MOST_COLUMNS:,} columns, and the output may need {rows:,} "
            f"and {columns:,}. Use a .csv or .parquet output."
        )


def stored_text(text: str, column: str) -> str:
    stored = _UNSTORABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(stored.encode("utf-16-le")) // 2 > LONGEST_CELL:
        raise ValueError(
            f'column "{column}" has a text that is too long for a cell, which holds {LONGEST_CELL:,} characters. '
            "Use a .csv or .parquet output."
        )
    return stored


def write_workbook(names: Sequence[str], rows: Iterable[Sequence[Any]], file: IO[bytes]) -> None:
    """A text stays a text whatever it starts with, and nothing is cut or rounded."""
    from openpyxl import Workbook  # It takes a third of a second.
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any, column: str) -> Any:
        if value is None or isinstance(value, bool):
            return value
        found = WriteOnlyCell(sheet, stored_text(str(value), column))  # openpyxl would round a float.
        if isinstance(value, float | int) and abs(value) < (10**_MOST_DIGITS if isinstance(value, int) else 1e308):
            found.data_type = "n"
        else:  # The prefix keeps it a text if someone edits the cell.
            found.data_type, found.quotePrefix = "s", str(value).startswith(("=", "+", "-", "@", "'"))
        return found

    book = Workbook(write_only=True)
    sheet = book.create_sheet("rows")
    with _temporary_files_swept():
        try:
            for number, row in enumerate(chain([names], rows)):
                check_size(number, len(names))
                sheet.append([cell(value, name) for value, name in zip_longest(row, names)])
            book.save(packed := BytesIO())
        except BaseException as error:
            with suppress(Exception):  # Left open, it would complain as it is collected.
                sheet.close()
            if str(error).startswith("IO_E"):  # As lxml reports a full disk.
                raise OSError(getattr(errno, str(error)[3:], errno.EIO), str(error)) from error
            raise
    file.write(packed.getbuffer())


@contextmanager
def _temporary_files_swept() -> Iterator[None]:
    """openpyxl gathers the rows in a temporary file, which a kill would leave behind."""
    usual = tempfile.tempdir
    with scratch_folder() as folder:
        tempfile.tempdir = str(folder)
        try:
            yield
        finally:
            tempfile.tempdir = usual
