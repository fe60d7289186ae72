"""Read the sheets of an Excel workbook."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time
from functools import cache, partial
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from hf_vlaug.data.grid import ROWS_SEARCHED, Header, find_header, read_grid
from hf_vlaug.data.limits import LONGEST_ROW, UNPACKED_WORKBOOK, check_growth, too_long
from hf_vlaug.data.source import Contents, DataSource, choose_split, open_bytes

_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")  # As Excel stores a carriage return, and openpyxl leaves it.


def read_workbook(source: DataSource) -> Contents:
    sheets = Sheets(source)
    if len(sheets.headers) == 1:
        return sheets.read(*sheets.headers)
    title = choose_split(sheets.headers, source, "sheet")
    return sheets.read(title)._replace(split=title)


class Sheets:
    """`headers` has the sheets that name the most of the wanted columns: visible ones, where there is a choice."""

    def __init__(self, source: DataSource) -> None:
        from openpyxl import load_workbook  # It takes a third of a second.

        self._source = source
        with open_bytes(source) as file:
            packed = file.read()
        with _reporting_damage(), ZipFile(BytesIO(packed)) as archive:
            size = sum(part.file_size for part in archive.infolist())  # `zipfile` reads no more than this.
        check_growth(size, Path(source.name).stat().st_size, UNPACKED_WORKBOOK)
        self._book = cache(lambda values: load_workbook(BytesIO(packed), read_only=True, data_only=values))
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

    def read(self, title: str) -> Contents:
        header = self.headers[title]
        rows = partial(self._rows, title, 0 if header.row is None else header.row + 1)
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
        return _CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
        return value
    return "" if value is None else str(getattr(value, "text", value))  # An array formula has a text.
