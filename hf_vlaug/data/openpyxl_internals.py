"""What openpyxl passes over or changes when it reads a workbook row by row."""

import re
from typing import IO, Any

from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class _UnchangingReader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl drops each "x005F_", which is all that tells the text "_x0041_" from an escaped "A"."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as file:
                for _, node in iterparse(file):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)  # type: ignore[union-attr]
                        node.clear()


def open_workbook(file: IO[bytes], values: bool) -> Any:
    """Its texts are escaped as they are in the file. With `values`, a formula gives its saved result."""
    reader = _UnchangingReader(file, read_only=True, data_only=values)
    reader.read()
    return reader.wb


def merged_ranges(sheet: Any) -> list[Any]:
    """Return the left, top, right and bottom of each, counted from 1."""
    with sheet._get_source() as file:
        return [range_boundaries(name.decode()) for name in _MERGED.findall(file.read())]
