"""Check the lists that a caller gives."""

import math
from collections.abc import Iterable
from typing import Any


def as_list(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list with one item a row, not a single {type(values).__name__}.")
    return list(values)


def as_texts(name: str, values: Iterable[Any]) -> list[str]:
    texts = []
    for index, value in enumerate(as_list(name, values)):
        is_missing = value is None or (isinstance(value, float) and math.isnan(value))
        if not is_missing and not isinstance(value, str):
            raise TypeError(f"{name} must be strings, but item {index} is of type {type(value).__name__}.")
        text = "" if is_missing else str(value)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"item {index} of {name} has half of a surrogate pair at offset {error.start}.") from None
        texts.append(text)
    return texts
