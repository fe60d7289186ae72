"""What made a result file. A Parquet file holds its record, and any other has it in a file beside it."""

import json
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from hashlib import file_digest
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_vlaug.data.files import appearing_whole, is_stream
from hf_vlaug.data.writing import write_tables
from hf_vlaug.version import __version__

FORMAT_VERSION = 1
ORIGINAL_LABEL = "adv_original_label"  # A column, where the label is no single class of the user's.
_KEY = b"hf_vlaug"


@dataclass(frozen=True)
class Provenance:
    """
    Attributes:
        class_names: By the numbers in `adv_prediction`.
        labels: The class of each label in the file, as `spell_label` spells it, or "" if it means unlabelled.
    """

    text_columns: list[str]
    label_column: str
    class_names: list[str]
    labels: dict[str, str]
    settings: dict[str, Any]
    rows: int


def write_results(tables: Iterable[pa.Table], path: Path, record: Provenance) -> None:
    fields = {"format_version": FORMAT_VERSION, "hf_vlaug_version": __version__, **asdict(record)}

    def stamped(table: pa.Table) -> pa.Table:
        text = json.dumps(fields | {"columns": table.column_names})
        return table.replace_schema_metadata({**table.schema.metadata, _KEY: text})

    if _holds_its_own(path):
        write_tables(map(stamped, tables), path)
        return
    write_tables(tables, path)
    if is_stream(path):  # It cannot be read back.
        return
    with appearing_whole(record_beside(path)) as file:
        file.write(f"{json.dumps(fields | {'sha256': _digest(path)}, indent=2)}\n".encode())


def read_record(path: Path) -> Provenance | None:
    """Return None for a file that has none, or that has changed since."""
    try:
        if _holds_its_own(path):
            with pq.ParquetFile(path) as file:
                schema, rows = file.schema_arrow, file.metadata.num_rows
            text = (schema.metadata or {}).get(_KEY)
        else:
            text = record_beside(path).read_bytes()
    except (OSError, pa.ArrowException):  # If the rows cannot be read either, their reader says why.
        return None
    if text is None:
        return None
    try:
        fields = json.loads(text)
        if fields["format_version"] != FORMAT_VERSION:
            raise ValueError
        record = _parsed(fields)
        if _holds_its_own(path):
            is_same = (record.rows, fields["columns"]) == (rows, schema.names)
        else:
            is_same = fields["sha256"] == _digest(path)
    except (ValueError, LookupError, TypeError):
        distrust(path, "is damaged, or from a later release of hf-vlaug")
        return None
    if not is_same:
        distrust(path)
    return record if is_same else None


def _parsed(given: dict[str, Any]) -> Provenance:
    record = Provenance(**{name: given[name] for name in Provenance.__dataclass_fields__})
    names = [*record.text_columns, record.label_column, *record.class_names, *dict.values(record.labels)]
    if not (all(isinstance(name, str) for name in names) and isinstance(record.settings, dict)):
        raise TypeError
    return record


def distrust(path: Path, fault: str = "no longer matches it") -> None:
    warnings.warn(f'The record of what made "{path}" {fault}, so the rows alone are read.', stacklevel=2)


def _holds_its_own(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def record_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.meta.json")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def refuse_repeats(paths: Iterable[Path]) -> None:
    """A file that is named twice would count twice."""
    path, count = Counter(path.resolve() for path in paths).most_common(1)[0]
    if count > 1:
        raise ValueError(f'"{path.name}" is named twice.')
