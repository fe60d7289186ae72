"""One view of some rows, whether Arrow holds them, as in a `Dataset`, or plain lists do, as in a stream."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from hf_vlaug.data.cells import items_in, list_in
from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.internals import arrow_behind, is_lazy_row
from hf_vlaug.data.labels import NO_CLASS
from hf_vlaug.data.source import ROWS_AT_ONCE

if TYPE_CHECKING:  # `datasets` takes seconds to import, and a preview does without it.
    from datasets import Features

TRANSLATION = "translation"


class Batch:
    """Arrow columns stay Arrow, so that their types survive and images or audio are never decoded."""

    def __init__(self, batch: Mapping[str, Any] | pa.Table, features: "Features | None" = None) -> None:
        if not isinstance(batch, Mapping | pa.Table):
            raise TypeError(
                f"Augmenter cannot read a {type(batch).__name__}. Map it with no format and no input_columns."
            )
        self._table, self._features = (batch, features) if isinstance(batch, pa.Table) else arrow_behind(batch)
        self._columns = batch if self._table is None else self._table
        self.names: list[str] = list(batch) if self._table is None else self._table.column_names
        if is_lazy_row(batch) or any(isinstance(self._columns[name], str | None) for name in self.names):
            raise ValueError("Augmenter works on batches. Call dataset.map(augmenter, batched=True).")
        if self._features is None and self._table is not None:
            from datasets import Features

            self._features = Features.from_arrow_schema(self._table.schema)

    def values(self, name: str) -> list[Any]:
        column = self._columns[name]
        if self._table is not None:
            return values_of(column)
        return column.tolist() if hasattr(column, "tolist") else list(column)

    def rebuilt(self, rows: Sequence[int], written: Mapping[str, Any]) -> dict[str, Any] | pa.Table:
        """Return these rows, each as often as it is named, with some columns replaced or added."""
        columns = {name: None if name in written else self._take(name, rows) for name in self.names} | dict(written)
        return columns if self._table is None else pa.table(columns)

    def _take(self, name: str, rows: Sequence[int]) -> Any:
        column = self._columns[name]
        return [column[row] for row in rows] if self._table is None else column.take(pa.array(rows, pa.int64()))

    def typed(self, values: list[Any], kind: pa.DataType) -> Any:
        """Fix a new column's type, which a first batch of nothing but None would leave open."""
        return values if self._table is None else pa.array(values, kind)

    def text_type(self, name: str) -> pa.DataType:
        is_large = self._table is not None and pa.types.is_large_string(self._table[name].type)
        return pa.large_string() if is_large else pa.string()

    def inexact_columns(self) -> list[str]:
        """Return the columns that a torch or NumPy format may have changed, as it cuts floats to 32 bits."""
        if self._table is not None:
            return []
        leaves = {name: list(_leaves(self._columns[name])) for name in self.names}
        has_arrays = any(hasattr(self._columns[name], "dtype") for name in self.names)
        has_tensors = any(hasattr(leaf, "requires_grad") for column in leaves.values() for leaf in column)
        return (
            [name for name in self.names if not all(map(_is_exact, leaves[name]))] if has_arrays or has_tensors else []
        )

    @property
    def has_features(self) -> bool:
        return self._features is not None

    def labels(self, name: str) -> list[Any]:
        """Return a column, with None where a `ClassLabel` has no class."""
        values = self.values(name)
        return [None if value == NO_CLASS else value for value in values] if self.class_names(name) else values

    def class_names(self, name: str) -> list[str] | None:
        """Those of a `ClassLabel` column, or of one with a list of them in each row."""
        feature = (self._features or {}).get(name)
        return getattr(getattr(feature, "feature", feature), "names", None)

    def columns_by_word(self, words: str) -> list[str]:
        """Return the other columns in which each row has a list as long as its words."""
        lengths = [len(items_in(cell)) for cell in self.values(words)]

        def fits(name: str) -> bool:
            lists = zip(map(list_in, self.values(name)), lengths, strict=True)
            found = [len(cell) == length for cell, length in lists if cell is not None]
            return bool(found) and all(found)

        return [name for name in self.names if name != words and fits(name)]

    def has_flat_lists(self, name: str) -> bool:
        """Tell whether the column's type is a list of numbers or strings, even if this batch has none."""
        items = None if self._table is None else getattr(self._table[name].type, "value_type", None)
        return items is not None and not (items.num_fields or isinstance(items, pa.JsonType))

    def like(self, name: str, values: list[Any]) -> Any:
        """Give new values the type of a column."""
        return values if self._table is None else array_of(values, self._table[name].type)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict) or (str(getattr(value, "dtype", "")) == "object" and value.ndim):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _is_exact(value: Any) -> bool:
    """Besides floats, a format changes bytes, times, images, and whole numbers with gaps or above 2**63."""
    kind = str(getattr(value, "dtype", "")).removeprefix("torch.")
    if kind == "int64":
        return bool((value > -(2**53)).all())  # Lower ones may be unsigned hashes, wrapped round.
    return isinstance(value, str | Integral | None) or kind == "bool" or kind.startswith("<U")


def holds_languages(batch: Batch, text_column: str) -> bool:
    """Tell whether the text is one language of a "translation" column."""
    is_elsewhere = TRANSLATION not in batch.names or matching_columns(text_column, batch.names)
    return not is_elsewhere and all(isinstance(pair, dict | None) for pair in batch.values(TRANSLATION))


def flattened(batch: Batch, *wanted: str) -> Batch:
    """Give each language a column of its own. `wanted` are those of a batch in which every pair is missing."""
    pairs = batch.values(TRANSLATION)
    languages = dict.fromkeys(key for pair in pairs for key in pair or ()) or wanted
    columns = {name: batch.typed([(pair or {}).get(name) for pair in pairs], pa.string()) for name in languages}
    return Batch(batch.rebuilt(range(len(pairs)), columns))


def nested(output: dict[str, Any] | pa.Table, languages: Sequence[str]) -> dict[str, Any] | pa.Table:
    """Undo `flattened`."""
    rows = Batch(output)
    pairs = [
        old and old | dict(zip(languages, texts, strict=True))
        for old, *texts in zip(*map(rows.values, [TRANSLATION, *languages]), strict=True)
    ]
    columns = {name: output[name] for name in rows.names if name not in languages}
    columns[TRANSLATION] = rows.like(TRANSLATION, pairs)
    return columns if isinstance(output, dict) else pa.table(columns)


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(ROWS_AT_ONCE):
        for values in zip(*map(values_of, batch.columns), strict=True):
            yield dict(zip(table.column_names, values, strict=True))


def values_of(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Read JSON too. No other Arrow type holds a list of numbers and strings, such as [26, 32, "LOC"]."""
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
