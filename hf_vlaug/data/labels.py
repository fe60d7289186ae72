"""Turn a dataset's labels, numbers or names, into a model's class indices."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hf_vlaug.text.listing import quoted_list


class LabelMap:
    """`class_names` are the names of the dataset's label numbers, where it has them."""

    def __init__(self, id2label: Mapping[int, str], class_names: Sequence[str] | None = None) -> None:
        self._model_names = [str(id2label[index]) for index in sorted(id2label)]
        self._by_name = {_fold(name): index for index, name in enumerate(self._model_names)}
        self._class_names = class_names
        self._by_number = self._align(class_names) if class_names else list(range(len(id2label)))

    def to_model(self, labels: Iterable[Any]) -> list[int | None]:
        """Return a class index for each label, or None for a missing one (None, NaN, "" or -1)."""
        indices: list[int | None] = []
        unknown: dict[object, None] = {}
        for label in map(_plain, labels):
            index = None if label is None else self._find(label)
            if label is not None and index is None:
                names = self._class_names or []
                unknown[names[label] if isinstance(label, int) and 0 <= label < len(names) else label] = None
            indices.append(index)
        if unknown:
            raise ValueError(
                f"unknown label{'s' * (len(unknown) > 1)} {quoted_list(unknown)}; the model's classes are "
                f"{quoted_list(self._model_names)}, numbered from 0."
            )
        return indices

    def to_dataset(self, index: int | None) -> int:
        """Return the dataset's number for a class of the model, or -1 if it has none."""
        return self._by_number.index(index) if index is not None and index in self._by_number else -1

    def name_of(self, index: int) -> str:
        """Return the dataset's name for a class of the model, or else the model's."""
        number = self.to_dataset(index)
        return self._class_names[number] if self._class_names and number >= 0 else self._model_names[index]

    def _find(self, label: int | float | str) -> int | None:
        if isinstance(label, str):
            own_names = [_fold(name) for name in self._class_names or []]
            if _fold(label) in own_names:
                return self._by_number[own_names.index(_fold(label))]
            index = self._by_prefix(label)
            if index is not None:
                return index
            try:
                label = float(label)
            except ValueError:
                return None
        return self._by_number[int(label)] if 0 <= label < len(self._by_number) and label == int(label) else None

    def _by_prefix(self, name: str) -> int | None:
        """Match a name, or a short form of exactly one name, such as "neg"."""
        name = _fold(name)
        if name in self._by_name:
            return self._by_name[name]
        matches = [index for known, index in self._by_name.items() if len(name) >= 3 and known.startswith(name)]
        return matches[0] if len(matches) == 1 else None

    def _align(self, class_names: Sequence[str]) -> Sequence[int | None]:
        matched = [self._by_prefix(name) for name in class_names]
        # Names such as LABEL_0 say nothing. Trust the order, unless a name or the count speaks against it.
        in_order = all(index in (None, number) for number, index in enumerate(matched))
        return range(len(matched)) if in_order and len(matched) == len(self._model_names) else matched


def _fold(name: str) -> str:
    return name.strip().casefold()


def _plain(label: Any) -> int | float | str | None:
    if getattr(label, "ndim", None) == 0:  # A NumPy or torch scalar.
        label = label.item()
    if not isinstance(label, int | float | str | None):
        raise ValueError(f"a label must be one class number or name, not {label!r}; multi-label data is not supported.")
    if isinstance(label, str):
        return None if label.strip() in ("", "-1", "-1.0") else label
    return None if label is None or label == -1 or math.isnan(label) else label
