"""Write result rows to a file that appears whole or not at all."""

import codecs
import csv
import gzip
import json
import math
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_vlaug.data.batch import rows_of
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.formats.conll import CONLL_SUFFIXES, TAGS, WORDS, columns_written, conll_lines
from hf_vlaug.data.formats.workbook import check_size, stored_text, write_workbook
from hf_vlaug.data.source import DataSource, file_format
from hf_vlaug.text.messages import quoted_list

_FORMATS = (".jsonl", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".conll")
_MOST_ADDED_COLUMNS = 12
_BYTES = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_binary_view)


def check_format(output: Path, has_outcomes: bool) -> None:
    suffix, is_gzipped = file_format(output)
    if suffix not in (*_FORMATS, *CONLL_SUFFIXES) or (suffix == ".xlsx" and is_gzipped):
        raise ValueError(f'--output "{output}" must be a file that ends in one of {", ".join(_FORMATS)}.')
    if has_outcomes and suffix in CONLL_SUFFIXES:
        raise ValueError("a CoNLL file has no place for outcomes. Use a .jsonl output, or augment --mode replace.")


def check_fits(output: Path, schema: pa.Schema) -> None:
    if file_format(output)[0] == ".parquet":
        try:
            pq.write_table(schema.empty_table(), pa.BufferOutputStream())
        except pa.ArrowException as error:
            raise ValueError(f"these columns do not fit Parquet ({error}) Use a .jsonl output.") from None
    else:
        for field in schema:
            if _holds_bytes(field.type):
                raise ValueError(f'column "{field.name}" holds bytes, which only a .parquet output can keep.')


def check_holds(output: Path, table: pa.Table, source: DataSource, most_rows: int) -> None:
    """Refuse, before any work, rows that the output's format could not give back."""
    if file_format(output)[0] == ".xlsx":
        check_size(most_rows, table.num_columns + _MOST_ADDED_COLUMNS)
        for row in rows_of(table):
            for name, cell in zip(row, _cells(row), strict=True):
                stored_text(str(cell), name)
    if file_format(output)[0] in CONLL_SUFFIXES:
        written = [*columns_written(table, source), "is_adversarial", "is_hardest", "source_id"]
        if lost := [name for name in table.column_names if name not in written]:
            warnings.warn(f"A CoNLL output leaves out {quoted_list(lost)}. A .jsonl one would not.", stacklevel=1)


def write_tables(tables: Iterable[pa.Table], output: Path, source: DataSource | None = None) -> None:
    """A Parquet file keeps the first table's schema metadata. A CoNLL file is laid out as the rows' `source` is."""
    suffix, is_gzipped = file_format(output)
    first = next(tables := iter(tables))
    tables = chain([first], tables)
    rows = chain.from_iterable(map(rows_of, tables))
    file: Any
    # Without a name or a time in its header, the same rows give the same bytes.
    with (
        appearing_whole(output) as raw,
        gzip.GzipFile("", "wb", fileobj=raw, mtime=0) if is_gzipped else nullcontext(raw) as file,
    ):
        text = codecs.getwriter("utf-8")(file)
        if suffix == ".parquet":
            with pq.ParquetWriter(file, first.schema, compression="zstd") as parquet:
                for table in tables:
                    parquet.write_table(table)
        elif suffix == ".xlsx":
            write_workbook(first.column_names, map(_cells, rows), file)
        elif suffix in (".csv", ".tsv"):
            writer = csv.writer(text, delimiter="," if suffix == ".csv" else "\t")
            writer.writerows(chain([first.column_names], map(_cells, rows)))
        elif suffix in CONLL_SUFFIXES:
            for sentence in conll_lines(rows, first, source or DataSource("", [WORDS], TAGS)):
                text.write(sentence)
        else:
            for row in rows:
                text.write(f"{_to_json(row)}\n")


def _cells(row: dict[str, Any]) -> list[Any]:
    return [_to_json(value) if isinstance(value, list | dict) else value for value in row.values()]


def _to_json(value: Any) -> str:
    # Left raw, these three would end the line for readers that use `str.splitlines`.
    escapes = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}
    return json.dumps(_finite(value), ensure_ascii=False, default=str).translate(escapes)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _holds_bytes(kind: pa.DataType) -> bool:
    children = (kind.field(index).type for index in range(kind.num_fields))
    return any(test(kind) for test in _BYTES) or any(map(_holds_bytes, children))
