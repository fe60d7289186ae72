"""Write result rows to a file that appears whole or not at all."""

import csv
import gzip
import io
import json
import math
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from hf_vlaug.data.conll import CONLL_SUFFIXES, TAGS, WORDS, columns_written, conll_lines
from hf_vlaug.data.files import appearing_whole, check_writable
from hf_vlaug.data.source import DataSource, file_format
from hf_vlaug.text.listing import quoted_list

_FORMATS = (".jsonl", ".json", ".csv", ".tsv", ".parquet", *CONLL_SUFFIXES)
_BYTES = (pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary, pa.types.is_binary_view)


def check_output(output: Path, data: Path) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace the input."""
    check_writable("--output", output, [data])
    if file_format(output)[0] not in _FORMATS:
        raise ValueError(
            f'--output "{output}" must be a file that ends in one of {", ".join(_FORMATS)}, or that and .gz.'
        )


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


def check_holds(output: Path, table: pa.Table, source: DataSource) -> None:
    """Refuse, before any work, rows that the output's format could not give back."""
    if file_format(output)[0] in CONLL_SUFFIXES:
        written = [*columns_written(table, source), "is_adversarial", "is_hardest", "source_id"]
        if lost := [name for name in table.column_names if name not in written]:
            warnings.warn(f"A CoNLL output leaves out {quoted_list(lost)}. A .jsonl one would not.", stacklevel=1)


def write_tables(tables: Iterable[pa.Table], output: Path, source: DataSource | None = None) -> None:
    """A Parquet file keeps the first table's schema metadata. A CoNLL file is laid out as the rows' `source` is."""
    suffix, is_gzipped = file_format(output)
    # Without a name or a time in its header, the same rows give the same bytes.
    with (
        appearing_whole(output) as raw,
        gzip.GzipFile("", "wb", fileobj=raw, mtime=0) if is_gzipped else nullcontext(raw) as file,
    ):
        _write(tables, file, suffix, source)  # type: ignore[arg-type]


def _write(tables: Iterable[pa.Table], file: IO[bytes], suffix: str, source: DataSource | None) -> None:
    tables = iter(tables)
    first = next(tables)
    tables = chain([first], tables)
    if suffix == ".parquet":
        with pq.ParquetWriter(file, first.schema, compression="zstd") as writer:
            for table in tables:
                writer.write_table(table)
        return
    rows = (row for table in tables for row in table.to_pylist())
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    if suffix in (".jsonl", ".json"):
        encoded = [field.name for field in first.schema if isinstance(field.type, pa.JsonType)]
        rows = (row | {name: json.loads(row[name] or "null") for name in encoded} for row in rows)
        text.writelines(f"{_to_json(row)}\n" for row in rows)
    elif suffix in CONLL_SUFFIXES:
        text.writelines(conll_lines(rows, first.schema, source or DataSource("", [WORDS], TAGS)))
    else:
        writer = csv.writer(text, delimiter="," if suffix == ".csv" else "\t")
        writer.writerow(first.column_names)
        writer.writerows([_to_json(v) if isinstance(v, list | dict) else v for v in row.values()] for row in rows)
    text.detach()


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
