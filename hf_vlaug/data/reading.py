"""Open what `--data` names: a file, a saved dataset, or a dataset on the Hub."""

import codecs
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import pyarrow as pa

from hf_vlaug.data.files import naming
from hf_vlaug.data.formats.arrow import checked, needs_checking, read_parquet
from hf_vlaug.data.formats.conll import CONLL_SUFFIXES, is_conll, read_conll
from hf_vlaug.data.formats.delimited import read_delimited
from hf_vlaug.data.formats.json_rows import read_json
from hf_vlaug.data.formats.workbook import read_workbook
from hf_vlaug.data.source import (
    AS_ROWS,
    ROWS_AT_ONCE,
    DataSource,
    FileContents,
    check_growth,
    choose_split,
    file_format,
    open_bytes,
)

if TYPE_CHECKING:  # `datasets` takes seconds to import, and a preview does without it.
    from datasets import Dataset

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), read_delimited),
    **dict.fromkeys((".jsonl", ".json", ".ndjson"), read_json),
    ".parquet": read_parquet,
    ".xlsx": read_workbook,
    **dict.fromkeys(CONLL_SUFFIXES, read_conll),
}


def read_dataset(source: DataSource, scratch: Path) -> "Dataset":
    """Return a memory-mapped dataset. A file is converted to Arrow under `scratch`, so it is never read stale."""
    with naming_the_file(source):
        if _is_file(source):
            contents = _read_file(source)
            dataset = stored(contents.batches, contents.schema, scratch, contents.split)
        else:
            dataset = _read_elsewhere(source, scratch)
        if not len(dataset):
            raise ValueError("it has no rows.")
    return dataset


def preview_file(source: DataSource, rows: int) -> pa.Table | None:
    """Return the first rows of a file without importing `datasets`, or None for a Hub id or a folder."""
    with naming_the_file(source):
        if not _is_file(source):
            return None
        contents = _read_file(replace(source, limit=min(rows, source.limit or rows)))
        if not len(table := pa.Table.from_batches(contents.batches, contents.schema)):
            raise ValueError("it has no rows.")
        return table


@contextmanager
def naming_the_file(source: DataSource) -> Iterator[None]:
    """Turn whatever a bad file causes into one `ValueError`."""
    start = f'cannot read "{source.name}":'
    try:
        "".encode(codecs.lookup(source.encoding).name)
    except LookupError:
        raise ValueError(f'{start} there is no encoding "{source.encoding}". Try utf-8, cp1252 or utf-16.') from None
    try:
        yield
    except UnicodeEncodeError as error:
        raise ValueError(f"{start} it has half a character, {error.object[error.start]!a}. Remove it.") from error
    except UnicodeError as error:
        if file_format(Path(source.name))[0] in (".parquet", ".xlsx"):
            raise ValueError(f"{start} it is damaged ({error}).") from error
        raise ValueError(
            f"{start} it is not {source.encoding} text. Name its encoding, as in "
            "--encoding latin-1, --encoding cp1252 or --encoding utf-16."
        ) from error
    except MemoryError:
        raise ValueError(f"{start} its rows do not fit in memory. Remove the columns that you do not need.") from None
    except (ValueError, OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"{start} {error}") from error


def stored(batches: Iterable[pa.RecordBatch], schema: pa.Schema, scratch: Path, split: str | None = None) -> "Dataset":
    from datasets import Dataset, Features, NamedSplit

    for field in schema:
        try:
            Features.from_arrow_schema(pa.schema([field]))
        except ValueError:
            raise ValueError(f'column "{field.name}" holds {field.type}, which datasets cannot. Remove it.') from None
    try:
        Features.from_arrow_schema(schema)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"its features are damaged, or come from a later release of datasets ({error}).") from error
    # The file has no name, so the system removes it however the process ends.
    with naming(scratch), TemporaryFile(dir=scratch) as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write(batch)
        file.flush()
        table = pa.ipc.open_stream(pa.py_buffer(mmap(file.fileno(), 0, access=ACCESS_READ))).read_all()
    is_name = split and split.isidentifier()  # A sheet's title need not be.
    return Dataset(table, split=NamedSplit(split) if is_name else None, fingerprint=token_hex(8))


def _is_file(source: DataSource) -> bool:
    path = Path(source.name)
    if not path.is_file() and not path.is_dir() and (file_format(path)[0] in _READERS or path.is_absolute()):
        raise ValueError("there is no such file.")
    return path.is_file()


def _read_file(source: DataSource) -> FileContents:
    path = Path(source.name)
    suffix, is_gzipped = file_format(path)
    if not (read := read_conll if is_conll(source) else _READERS.get(suffix)):
        raise ValueError(f"its name must end in one of {', '.join(_READERS)}, with or without .gz.")
    if is_gzipped and (not source.limit or suffix == ".parquet"):
        with open_bytes(source) as file:
            while file.read1(1 << 20):  # Unpacking alone meets the limit far sooner than parsing would.
                pass
    contents = read(source)

    def limited() -> Iterator[pa.RecordBatch]:
        size, file_size = 0, path.stat().st_size
        for batch in contents.batches:
            check_growth(size := size + batch.nbytes, file_size, AS_ROWS)
            yield batch

    return contents._replace(batches=limited())


def _read_elsewhere(source: DataSource, scratch: Path) -> "Dataset":
    import datasets

    if any(Path(source.name, name).is_file() for name in ("state.json", "dataset_dict.json")):
        try:
            rows = datasets.load_from_disk(source.name)
        except (LookupError, TypeError) as error:
            raise ValueError(f"it has no rows, or is not as save_to_disk wrote it ({error!r}).") from None
    else:
        try:
            rows = datasets.load_dataset(source.name, source.subset, streaming=bool(source.limit))
        except datasets.exceptions.DatasetGenerationError as error:
            raise ValueError(error.__cause__ or error) from error
    if isinstance(rows, dict):
        rows = rows[choose_split(rows, source)]
    if isinstance(rows, datasets.Dataset):
        rows = rows.with_format(None).select(range(min(len(rows), source.limit or len(rows))))
        if not any(map(needs_checking, rows.data.schema.types)):
            return rows
    else:
        rows = rows.take(source.limit)
    if not (tables := list(rows.with_format("arrow").iter(min(ROWS_AT_ONCE, source.limit or ROWS_AT_ONCE)))):
        raise ValueError("it has no rows.")
    table = pa.concat_tables(tables, promote_options="permissive")  # A stream may learn its types as it goes.
    table = table.replace_schema_metadata(rows.features and rows.features.arrow_schema.metadata)
    contents = checked(FileContents(table.schema, iter(table.to_batches())), source.limit)
    return stored(contents.batches, contents.schema, scratch, rows.split and str(rows.split))
