"""What we need of `datasets` and openpyxl that they keep private. Both are slow to import, so that waits for a call."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa

if TYPE_CHECKING:
    from datasets import Features

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def fingerprint_by(kind: type, identify: Callable[[Any], object]) -> None:
    """Let `map` hash `identify(value)`, where it would pickle every weight. Workers still get the whole value."""
    from datasets.utils._dill import pklregister

    pklregister(kind)(lambda pickler, value: pickler.save(identify(value)))


def is_lazy_row(batch: object) -> bool:
    """Tell whether this came from a `map` without `batched=True`."""
    return type(batch).__name__ == "LazyRow"


def arrow_behind(batch: Any) -> tuple[pa.Table | None, "Features | None"]:
    """Return the table and the features behind a lazy batch. A stream or a format gives a plain dict, with neither."""
    is_lazy = type(batch).__module__.startswith("datasets.")
    return (batch.pa_table, batch.formatter.features) if is_lazy else (None, None)


def class_names_in(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each `ClassLabel`, without importing `datasets`."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):  # Reading the rows reports any damage.
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind["names"] for name, kind in features.items() if "_type" in kind and "names" in kind}
    return {}


def features_as_yaml(features: "Features") -> list[Any]:
    """Return the columns as a dataset card lists them."""
    return features._to_yaml_list()


def open_workbook(file: IO[bytes], values: bool) -> Any:
    """Its texts are escaped as they are in the file. With `values`, a formula gives its saved result."""
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    class UnchangingReader(ExcelReader):
        def read_strings(self) -> None:
            """openpyxl drops each "x005F_", which is all that tells the text "_x0041_" from an escaped "A"."""
            if (part := self.package.find(SHARED_STRINGS)) is not None:
                with self.archive.open(part.PartName[1:]) as strings:
                    for _, node in iterparse(strings):
                        if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                            self.shared_strings.append(Text.from_tree(node).content)  # type: ignore[union-attr]
                            node.clear()

    reader = UnchangingReader(file, read_only=True, data_only=values)
    reader.read()
    return reader.wb


def merged_ranges(sheet: Any) -> list[Any]:
    """Return the left, top, right and bottom of each, counted from 1. A sheet that is read row by row hides them."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as file:
        return [range_boundaries(name.decode()) for name in _MERGED.findall(file.read())]
