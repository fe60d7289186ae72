"""Write and read a rating sheet as a workbook or a CSV file. No text in it is ever taken for a formula."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import regex
from openpyxl import Workbook
from openpyxl.styles import Alignment, Font

from hf_vlaug.data.columns import refuse_doubled
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.formats.delimited import read_delimited
from hf_vlaug.data.formats.workbook import Sheets
from hf_vlaug.data.reading import naming_the_file
from hf_vlaug.data.source import DataSource

SHEET_SUFFIXES = (".xlsx", ".csv")
ANSWERS = ("grammar", "label", "similarity")
NOT_ASKED, CANNOT_TELL = "n/a", "cannot tell"
LONGEST_CELL = 32_000  # A spreadsheet cuts a cell at 32,767 characters.
_WIDTHS = {"id": 13, "text": 70, "other_text": 70, "grammar": 11, "label": 16, "similarity": 11}
_UNSTORABLE = regex.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A spreadsheet that splits on another separator starts a cell after that too.
_FORMULA_START = regex.compile(r"(?<=^|[;\t\r\n])(?=[ \"]*[=+\-@＝＋－＠])")


def write_sheet(path: Path, instructions: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [*([line] for line in instructions), list(_WIDTHS), *rows]
    lines = [[_UNSTORABLE.sub(" ", cell) for cell in line] for line in lines]
    with appearing_whole(path) as file:
        if path.suffix.lower() == ".xlsx":
            _workbook(lines, header=len(instructions) + 1).save(file)
        else:
            text = io.StringIO()
            csv.writer(text).writerows([_FORMULA_START.sub("'", cell) for cell in line] for line in lines)
            file.write(text.getvalue().encode("utf-8-sig"))  # Without the mark, Excel guesses another encoding.


def _workbook(lines: Sequence[Sequence[str]], header: int) -> Workbook:
    workbook = Workbook()
    sheet = workbook.worksheets[0]
    for row, line in enumerate(lines, start=1):
        for column, text in enumerate(line, start=1):
            if text:
                cell = sheet.cell(row, column, text)
                cell.data_type, cell.quotePrefix = "s", True  # The prefix keeps it text if a rater edits the cell.
                cell.alignment, cell.font = Alignment(wrap_text=row > header, vertical="top"), Font(b=row == header)
    for letter, width in zip("ABCDEF", _WIDTHS.values(), strict=True):
        sheet.column_dimensions[letter].width = width
    sheet.freeze_panes = f"A{header + 1}"
    return workbook


def read_sheet(path: Path, encoding: str) -> list[dict[str, str]]:
    """Return the id and the answers of each row, in lower case."""
    wanted = ("id", *ANSWERS)
    source = DataSource(str(path), [name for name in wanted if name != "label"], "label", encoding=encoding)
    rows = []
    with naming_the_file(source):
        if path.suffix.lower() == ".xlsx":
            sheets = Sheets(source)
            parts = [sheets.read(title) for title in sheets.headers]
        else:
            parts = [read_delimited(source)]
        for part in parts:
            names = [_fold(name) for name in part.schema.names]
            refuse_doubled(name for name in names if name in wanted)
            for batch in part.batches if set(wanted) <= set(names) else ():
                found = batch.rename_columns(names).select(wanted).to_pylist()
                rows += [{name: _fold(value) for name, value in row.items()} for row in found]
    if not rows:
        raise ValueError(f'"{path}" is not a rating sheet: it needs rows under the columns {", ".join(wanted)}.')
    return [row for row in rows if any(row.values())]


def _fold(value: object) -> str:
    return "" if value is None else str(value).strip().casefold()
