"""Check the lists that a caller gives."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any


def as_list(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list with one item a row, not a single {type(values).__name__}.")
    if isinstance(values, Mapping) or hasattr(values, "columns") or hasattr(values, "column_names"):
        raise TypeError(f"{name} must be one column, not a whole {type(values).__name__}. Choose it, as in rows[...].")
    return list(values)


def is_missing(value: object) -> bool:
    is_nan = isinstance(value, Real) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")  # pandas' own.


def as_texts(name: str, values: Iterable[Any]) -> list[str]:
    texts = []
    for index, value in enumerate(as_list(name, values)):
        value = value.as_py() if hasattr(value, "as_py") else value  # An Arrow scalar.
        if not is_missing(value) and not isinstance(value, str):
            raise TypeError(f"{name} must be strings, but item {index} is of type {type(value).__name__}.")
        text = "" if is_missing(value) else str(value)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"item {index} of {name} has half of a surrogate pair at offset {error.start}.") from None
        texts.append(text)
    return texts
