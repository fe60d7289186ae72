"""Open what `--data` names: a file, a saved dataset, or a dataset on the Hub."""

import csv
import gzip
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict

from hf_vlaug.data.delimited import delimited_rows
from hf_vlaug.text.listing import quoted_list

_DELIMITED = (".csv", ".tsv", ".txt", ".tab")
_JSON = (".jsonl", ".json", ".ndjson")
_FORMATS = (*_DELIMITED, *_JSON, ".parquet")
_ROWS_AT_ONCE = 1000
Rows = Callable[[], Iterator[dict[str, Any]]]


@dataclass(frozen=True)
class DataSource:
    """`splits` are tried in order. `text_columns` and `label_column` mark the header of a delimited file."""

    name: str
    text_columns: Sequence[str]
    label_column: str
    splits: Sequence[str] = ("train",)
    subset: str | None = None
    encoding: str = "utf-8"
    limit: int | None = None


def file_format(path: Path) -> tuple[str, bool]:
    """Return the suffix that names a file's format, and whether the file is gzipped."""
    is_gzipped = path.suffix.lower() == ".gz"
    return (path.with_suffix("") if is_gzipped else path).suffix.lower(), is_gzipped


def read_dataset(source: DataSource, scratch: Path) -> Dataset:
    """Return a memory-mapped dataset. A file is converted to Arrow under `scratch`, so it is never read stale."""
    path = Path(source.name)
    try:
        if path.is_file():
            dataset = _read_file(path, source, scratch)
        elif (path / "state.json").is_file() or (path / "dataset_dict.json").is_file():
            dataset = _choose_split(datasets.load_from_disk(source.name), source.splits)
        elif not path.is_dir() and (file_format(path)[0] in _FORMATS or path.is_absolute()):
            raise ValueError("there is no such file.")
        else:
            dataset = _choose_split(datasets.load_dataset(source.name, source.subset), source.splits)
    except UnicodeError as error:
        raise ValueError(
            f'cannot read "{source.name}": it is not {source.encoding} text. Name its encoding, as in '
            "--encoding latin-1, --encoding cp1252 or --encoding utf-16."
        ) from error
    except datasets.exceptions.DatasetGenerationError as error:
        raise ValueError(f'cannot read "{source.name}": {error.__cause__ or error}') from error
    except (ValueError, OSError, EOFError, csv.Error, zlib.error, pa.ArrowException) as error:
        raise ValueError(f'cannot read "{source.name}": {error}') from error
    if not len(dataset):
        raise ValueError(f'cannot read "{source.name}": it has no rows.')
    return dataset.with_format(None).select(range(min(len(dataset), source.limit or len(dataset))))


def _choose_split(data: Dataset | DatasetDict, splits: Sequence[str]) -> Dataset:
    if isinstance(data, Dataset):
        return data
    for split in splits:
        if split in data:
            return data[split]
    raise ValueError(f'it has no split "{splits[0]}", only {quoted_list(data)}. Name one with --split.')


def _read_file(path: Path, source: DataSource, scratch: Path) -> Dataset:
    suffix, is_gzipped = file_format(path)
    opener: Callable[..., Any] = gzip.open if is_gzipped else open
    open_file = partial(opener, path)
    open_text = partial(open_file, "rt", encoding=source.encoding, newline="")
    if suffix == ".parquet":
        with open_file("rb") as file:
            parquet = pq.ParquetFile(file)
            return stored(parquet.iter_batches(_ROWS_AT_ONCE), parquet.schema_arrow, scratch)
    if suffix in _DELIMITED:
        rows = delimited_rows(open_text, [*source.text_columns, source.label_column], source.text_columns)
    elif suffix in _JSON:
        rows = partial(_json_rows, open_text)
    else:
        raise ValueError(f"its name must end in one of {', '.join(_FORMATS)}, with or without .gz.")
    schema = _infer_schema(_chunks(rows, source.limit))
    return stored((pa.RecordBatch.from_pylist(chunk, schema) for chunk in _chunks(rows, source.limit)), schema, scratch)


def _json_rows(open_text: Callable[[], IO[str]]) -> Iterator[dict[str, Any]]:
    """Arrow's own JSON reader would turn strings that look like dates into timestamps."""
    with open_text() as file:
        for number, line in enumerate(file, start=1):
            if not (line := line.removeprefix("\ufeff").strip()):
                continue
            is_array = line.startswith("[")
            try:
                value = json.loads("".join(chain([line], file)) if is_array else line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number + error.lineno - 1} is not valid JSON ({error.msg}).") from None
            for row in value if is_array else [value]:
                if not isinstance(row, dict):
                    raise ValueError(f"line {number} must hold JSON objects, one for each row.")
                yield row


def _chunks(rows: Rows, limit: int | None) -> Iterator[list[dict[str, Any]]]:
    remaining = islice(rows(), limit)
    while chunk := list(islice(remaining, _ROWS_AT_ONCE)):
        yield chunk


def _infer_schema(chunks: Iterator[list[dict[str, Any]]]) -> pa.Schema:
    schema = pa.schema([])
    for chunk in chunks:
        for name in dict.fromkeys(chain.from_iterable(chunk)):
            try:
                found = pa.schema({name: pa.array([row.get(name) for row in chunk]).type})
                schema = pa.unify_schemas([schema, found], promote_options="permissive")
            except (pa.ArrowException, OverflowError, UnicodeError) as error:
                raise ValueError(f'the values of column "{name}" do not fit one type ({error}).') from None
    return schema


def stored(batches: Iterator[pa.RecordBatch], schema: pa.Schema, scratch: Path) -> Dataset:
    path = str(Path(mkdtemp(dir=scratch), "rows.arrow"))  # An earlier dataset may still map its own file.
    with pa.ipc.new_stream(path, schema) as writer:
        for batch in batches:
            writer.write(batch)
    return Dataset.from_file(path)
