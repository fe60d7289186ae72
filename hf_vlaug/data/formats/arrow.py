"""Read Parquet files, and check the columns that come with Arrow types of their own."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hf_vlaug.data.columns import refuse_doubled
from hf_vlaug.data.source import (
    AS_ROWS,
    DEEPEST,
    LONGEST_ROW,
    ROWS_AT_ONCE,
    UNPACKED,
    DataSource,
    FileContents,
    check_growth,
    check_width,
    open_bytes,
    too_deep,
    too_long,
)

_VIEWS = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}  # Arrow cannot pick rows from these.
_BYTES_AT_ONCE = 30_000_000


def read_parquet(source: DataSource) -> FileContents:
    with open_bytes(source) as file:
        parquet = pq.ParquetFile(file)
        schema, footer = parquet.schema_arrow, parquet.metadata
    check_width("it", len(schema))
    size = Path(source.name).stat().st_size
    if not source.limit:  # A run of one value takes next to no room in the file.
        check_growth(4 * footer.num_rows * footer.num_columns, size, AS_ROWS)

    def batches() -> Iterator[pa.RecordBatch]:
        with open_bytes(source) as file:
            options = {
                "metadata": footer,
                "buffer_size": 1 << 20,
                "pre_buffer": False,
                "page_checksum_verification": True,
            }
            plain = pq.ParquetFile(file, **options)
            packed = pq.ParquetFile(file, read_dictionary=range(footer.num_columns), **options)
            for number in range(footer.num_row_groups):
                if (group := footer.row_group(number)).num_rows:
                    check_growth(group.total_byte_size, size, UNPACKED)
                    # Reading reports damage to a column's metadata, where looking at that first would end the process.
                    next(plain.iter_batches(1, [number], use_threads=False), None)
                    row_bytes = _row_bytes(packed, number)
                    check_growth(row_bytes, size, AS_ROWS)
                    rows = max(1, min(ROWS_AT_ONCE, source.limit or ROWS_AT_ONCE, _BYTES_AT_ONCE // row_bytes))
                    left = group.num_rows
                    for batch in plain.iter_batches(rows, [number], use_threads=False):
                        left -= len(batch)
                        yield batch
                    if left:  # Arrow stops at some damage without a word.
                        raise ValueError("it is damaged: it has fewer rows than it says. Save it again.")

    return checked(FileContents(schema, batches()), source.limit)


def _row_bytes(packed: pq.ParquetFile, number: int) -> int:
    """Estimate how large a row can be. A long text that is stored once may stand in every row."""
    group = packed.metadata.row_group(number)
    total = group.total_byte_size
    for column in map(group.column, range(group.num_columns)):
        longest = 8
        if column.physical_type == "BYTE_ARRAY" and column.has_dictionary_page:
            for first in islice(packed.iter_batches(ROWS_AT_ONCE, [number], [column.path_in_schema], False), 1):
                longest = max([longest, *(_longest(leaf) for array in first.columns for leaf in _leaves(array))])
        total += longest * column.num_values
    return max(1, total // group.num_rows)


def checked(contents: FileContents, limit: int | None) -> FileContents:
    """Return the first rows, in types that every later step takes. Refuse a value that would fail there."""
    refuse_doubled(contents.schema.names, "it")
    fields = [field.with_type(_plain(field.type, f'column "{field.name}"')) for field in contents.schema]
    schema = pa.schema(fields, contents.schema.metadata)

    def batches() -> Iterator[pa.RecordBatch]:
        rows = 0
        for batch in contents.batches:
            batch = batch.slice(0, limit and min(len(batch), limit - rows))
            yield pa.record_batch(list(map(_checked_column, batch.columns, schema)), schema=schema)
            if (rows := rows + len(batch)) == limit:
                return

    return FileContents(schema, batches(), contents.split)


def needs_checking(kind: pa.DataType) -> bool:
    children = (kind.field(index).type for index in range(kind.num_fields))
    return kind in list(_VIEWS) or pa.types.is_temporal(kind) or any(map(needs_checking, children))


def _plain(kind: pa.DataType, place: str, depth: int = 1) -> pa.DataType:
    if kind.num_fields and depth > DEEPEST:
        raise too_deep(place)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type, place, depth)
    fields = [
        field.with_type(_plain(field.type, place, depth + 1)) for field in map(kind.field, range(kind.num_fields))
    ]
    if pa.types.is_struct(kind):
        refuse_doubled((field.name for field in fields), place)
        return pa.struct(fields)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(*fields)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(*fields, kind.list_size)
    return next((plain for view, plain in _VIEWS.items() if kind == view), kind)


def _checked_column(column: pa.Array, field: pa.Field) -> pa.Array:
    try:
        column.validate(full=True)
        column = column.cast(field.type)
        for leaf in _leaves(column):
            if pa.types.is_temporal(leaf.type):
                leaf.to_pylist()
    except OverflowError:
        raise ValueError(f'column "{field.name}" has a date or a time out of range. Mend or remove it.') from None
    except ValueError as error:
        raise ValueError(
            f'column "{field.name}" has a value that cannot be read ({error}). Mend or remove it.'
        ) from None
    for leaf in _leaves(column):
        if leaf.type in (pa.string(), pa.large_string()) and (pc.max(pc.utf8_length(leaf)).as_py() or 0) > LONGEST_ROW:
            raise too_long(f'a text in column "{field.name}"')
    return column


def _leaves(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_dictionary(array.type):
        yield array.dictionary
    elif pa.types.is_struct(array.type):
        for child in array.flatten():
            yield from _leaves(child)
    elif array.type.num_fields:
        yield from _leaves(array.values if pa.types.is_map(array.type) else array.flatten())
    else:
        yield array


def _longest(array: pa.Array) -> int:
    is_text = array.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return (is_text and pc.max(pc.binary_length(array)).as_py()) or 0
