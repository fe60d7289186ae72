"""Columns with JSON in them. No other Arrow type holds a list of numbers and strings, such as [26, 32, "LOC"]."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa


def values_of(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    cells = column.to_pylist()
    return cells if _stored(column.type) == column.type else [_mapped(json.loads, cell, column.type) for cell in cells]


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if (stored := _stored(kind)) == kind:
        return pa.array(values, kind)
    return pa.array([_mapped(_written, value, kind) for value in values], stored).cast(kind)


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _mapped(convert: Callable[[Any], Any], cell: Any, kind: pa.DataType) -> Any:
    """Convert the parts of a cell that are JSON."""
    if cell is None or isinstance(kind, pa.JsonType):
        return None if cell is None else convert(cell)
    if pa.types.is_struct(kind):
        return {field.name: _mapped(convert, cell.get(field.name), field.type) for field in kind}
    return [_mapped(convert, item, kind.value_type) for item in cell] if _is_list(kind) else cell


def _stored(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.JsonType):
        return kind.storage_type
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_stored(field.type)) for field in kind])
    if _is_list(kind) and (items := _stored(kind.value_type)) != kind.value_type:
        return pa.list_(items)
    return kind


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
