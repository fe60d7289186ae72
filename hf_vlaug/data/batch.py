"""One view of the batches that `map` hands over: Arrow-backed from a `Dataset`, plain lists from a stream."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import pyarrow as pa
from datasets import ClassLabel, Features

from hf_vlaug.data.datasets_internals import arrow_behind, is_lazy_row
from hf_vlaug.data.json_cells import array_of, values_of


class Batch:
    """Arrow columns stay Arrow, so that their types survive and images or audio are never decoded."""

    def __init__(self, batch: Mapping[str, Any] | pa.Table, features: Features | None = None) -> None:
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
            self._features = Features.from_arrow_schema(self._table.schema)

    def values(self, name: str) -> list[Any]:
        column = self._columns[name]
        if self._table is not None:
            return values_of(column)
        return column.tolist() if hasattr(column, "tolist") else list(column)

    def take(self, name: str, rows: Sequence[int]) -> Any:
        column = self._columns[name]
        return [column[row] for row in rows] if self._table is None else column.take(pa.array(rows, pa.int64()))

    def typed(self, values: list[Any], kind: pa.DataType) -> Any:
        """Fix a new column's type, which a first batch of nothing but None would leave open."""
        return values if self._table is None else pa.array(values, kind)

    def assemble(self, columns: dict[str, Any]) -> dict[str, Any] | pa.Table:
        return columns if self._table is None else pa.table(columns)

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
        """A `ClassLabel` stores a missing label as -1, even if it has a class called "-1"."""
        values = self.values(name)
        return [None if value == -1 else value for value in values] if self.class_names(name) else values

    def class_names(self, name: str) -> list[str] | None:
        """Those of a `ClassLabel` column, or of one with a list of them in each row."""
        feature = (self._features or {}).get(name)
        feature = getattr(feature, "feature", feature)
        return feature.names if isinstance(feature, ClassLabel) else None

    def may_hold_lists(self, name: str) -> bool:
        kind = None if self._table is None else self._table[name].type
        return kind is None or hasattr(kind, "value_field") or kind in (pa.string(), pa.large_string())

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
