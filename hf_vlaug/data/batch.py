"""One view of the batches that `map` hands over: Arrow-backed from a `Dataset`, plain lists from a stream."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from datasets import ClassLabel, Features

from hf_vlaug.internals.datasets import arrow_behind, is_lazy_row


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
            return column.to_pylist()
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

    def is_rounded(self, name: str) -> bool:
        """Tell whether a torch or NumPy format may have cut this column's floats to 32 bits."""
        return "float32" in str(getattr(self._columns[name], "dtype", ""))

    @property
    def has_features(self) -> bool:
        return self._features is not None

    def labels(self, name: str) -> list[Any]:
        """A `ClassLabel` stores a missing label as -1, even if it has a class called "-1"."""
        values = self.values(name)
        return [None if value == -1 else value for value in values] if self.class_names(name) else values

    def class_names(self, name: str) -> list[str] | None:
        feature = (self._features or {}).get(name)
        return feature.names if isinstance(feature, ClassLabel) else None
