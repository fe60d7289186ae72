"""Write rows as an Excel workbook. A text stays a text whatever it starts with, and nothing is cut or rounded."""

import errno
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import chain
from typing import IO, Any

from hf_vlaug.data.scratch import scratch_folder

MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 1_048_576, 16_384, 32_767
_MOST_DIGITS = 15  # Excel shows zeros for the rest.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")  # XML lacks them, or changes them.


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
                sheet.append(list(map(cell, row, names)))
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
