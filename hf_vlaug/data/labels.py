"""Read labels, however they are spelled, as a model's class indices."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal

from hf_vlaug.text.messages import quoted_list

# What a row's label is: one class, a set of classes, a tag for each word, or a translation.
Labelling = Literal["class", "classes", "tags", "reference"]

NO_CLASS = -1  # How a column of class numbers says that there is none.
_GAPS = ("", str(NO_CLASS), "nan", "<na>")
_TRUTHS = {"false": "0", "true": "1"}
_NUMBER = re.compile(r"[+-]?(\d{1,15}(\.\d*)?|\.\d+)(e[+-]\d\d)?")
_SHORTEST_PREFIX = 3
_PLAINLY_A_CLASS = 5  # Rows with -1, and as many without, of which none has the class that it would stand for.


class ClassIndex(int):
    """A label that is already a model's class index. `to_model` never reads it as a name, such as "1"."""


class LabelMap:
    """`class_names` are the names of the dataset's label numbers, where it has them."""

    def __init__(self, id2label: Mapping[int, str], class_names: Sequence[str] | None = None) -> None:
        self._model = _Names([id2label[index] for index in sorted(id2label)])
        self._own = _Names(class_names) if class_names else self._model
        self._by_number: Sequence[int | None] = self._align() if class_names else range(len(id2label))

    def to_model(self, labels: Iterable[Any]) -> list[int | None]:
        """Return a `ClassIndex` for each label, or None for an unlabelled row."""
        read: dict[tuple[str, bool], int | None] = {}  # Each distinct label is read once.
        unknown: dict[object, None] = {}
        own_names: dict[object, object] = dict(enumerate(self._own.written if self._has_own_names else ()))
        indices: list[int | None] = []
        by_position = self._counts_from_zero(labels := list(labels))
        for label in labels:
            if isinstance(label, ClassIndex) and 0 <= label < len(self._model.written):
                indices.append(label)
                continue
            label = _plain(label)
            if (key := (str(label), isinstance(label, str))) not in read:
                index = self._find(label, by_position)
                read[key] = None if index is None else ClassIndex(index)
                if index is None and not is_unlabelled(label, self._own.written):
                    unknown[own_names.get(label, label)] = None
            indices.append(read[key])
        if unknown:
            advice = ", numbered from 0."
            if self._own.has_misplaced_numbers:
                advice = ". Write every label as one of these names, or every one as a position from 0."
                advice = ". Numbers count your label names from 0." if self._has_own_names else advice
            raise ValueError(
                f"unknown label{'s' * (len(unknown) > 1)} {quoted_list(unknown)}; the model's classes are "
                f"{quoted_list(self._model.written)}{advice}"
            )
        self._check_numbers({spell_label(text): index for (text, _), index in read.items()}, indices)
        return indices

    def to_dataset(self, index: int | None) -> int:
        """Return the dataset's number for a class of the model, or `NO_CLASS` if it has none."""
        return self._by_number.index(index) if index is not None and index in self._by_number else NO_CLASS

    def name_of(self, index: int) -> str:
        """Return the dataset's name for a class of the model, or else the model's."""
        number = self.to_dataset(index)
        return self._own.written[number] if number >= 0 else self._model.written[index]

    def numbers_in(self, labels: Iterable[Any]) -> set[int]:
        """Return the numbers that may settle how others are read: as names, or as positions."""
        return set(map(int, filter(_is_whole, _numbers_in(labels)))) if self._has_two_readings else set()

    @property
    def _has_two_readings(self) -> bool:
        return not self._has_own_names and self._model.has_misplaced_numbers and "-1" not in self._model.spelled

    @property
    def _has_own_names(self) -> bool:
        return self._own is not self._model

    def _counts_from_zero(self, labels: list[Any]) -> bool:
        """Tell whether numbers are positions, even where classes are named "1" to "5". Strings are names anyway."""
        if not self._has_two_readings:
            return self._has_own_names
        numbers = _numbers_in(labels)
        if not numbers <= set(map(str, range(len(self._model.written)))):
            return False
        spelled = self._model.spelled
        if numbers <= set(spelled) and any(spelled[int(number)] != number for number in numbers):
            raise ValueError(
                f"the labels {quoted_list(sorted(map(int, numbers)))} could be names, or positions counted from 0, "
                f"among the model's classes, {quoted_list(self._model.written)}. Pass label_names (--label-names), "
                "with the name of each number from 0. In Python, names may also be given as strings."
            )
        return True

    def _find(self, label: int | float | str, by_position: bool) -> int | None:
        spelled, own = spell_label(label), self._own
        if is_unlabelled(label, own.written):
            return None
        if not _is_whole(spelled):
            if (number := own.find(str(label))) is not None:
                return self._by_number[number]
            if (index := self._model.find(str(label))) is not None:
                return index
            is_number = spelled in _TRUTHS and _TRUTHS.keys().isdisjoint([*own.spelled, *self._model.spelled])
            return self._find(int(_TRUTHS[spelled]), by_position) if is_number else None
        # Where "1" names a class that is not at position 1, only one of the two readings can be allowed.
        is_position = by_position and not isinstance(label, str)
        number = None if own.has_misplaced_numbers and is_position else own.find(str(label))
        if number is None and (is_position or not own.has_misplaced_numbers) and 0 <= int(spelled) < len(own.written):
            number = int(spelled)
        return None if number is None else self._by_number[number]

    def _align(self) -> Sequence[int | None]:
        try:
            matched = [self._model.find(name) for name in self._own.written]
        except ValueError:
            if self._own.spelled != self._model.spelled:
                raise
            return range(len(self._own.written))
        shortened = [self._own.find_if_clear(name) for name in self._model.spelled]
        if None in matched and len(matched) == len(shortened) and set(shortened) == set(range(len(matched))):
            return [shortened.index(number) for number in range(len(matched))]  # The model has the short forms.
        # Names such as LABEL_0 say nothing. Trust the order, unless a name or the count speaks against it.
        in_order = all(index in (None, number) for number, index in enumerate(matched))
        return range(len(matched)) if in_order and len(matched) == len(self._model.written) else matched

    def _check_numbers(self, read: Mapping[str, int | None], indices: list[int | None]) -> None:
        """Speak up where the labels, taken together, suggest that their numbers mean something else."""
        numbers = {int(text): index for text, index in read.items() if _is_whole(text) and index is not None}
        names, count = quoted_list(self._model.written), len(self._model.written)
        moved = {n: self.to_dataset(index) for n, index in numbers.items() if str(n) in self._own.spelled}
        moved = {name: position for name, position in moved.items() if name != position}
        if twins := [number for number in moved if numbers.get(moved[number]) == numbers[number]]:
            raise ValueError(
                f"the labels {twins[0]} and {moved[twins[0]]} would be one class, by name and by position. Write each "
                f"label as one of the model's classes, {names}, or leave it blank."
            )
        if moved and not self._has_own_names and all(0 <= number < count for number in numbers):
            warnings.warn(
                f"Labels are read as the model's class names, {names}. If yours count the classes from 0, write them "
                "as those names or pass label_names (--label-names).",
                stacklevel=3,
            )
        if is_unlabelled(NO_CLASS, self._own.written) and _minus_one_looks_like_a_class(set(read), count):
            advice = f"If it is a class, write the labels as the model's classes, {names}, or number them from 0."
            if _PLAINLY_A_CLASS <= indices.count(None) <= len(indices) - _PLAINLY_A_CLASS:
                raise ValueError(f"the label -1 means unlabelled, but seems to be a class. {advice} If not, blank it.")
            warnings.warn(f"The label -1 means unlabelled, so its rows are skipped. {advice}", stacklevel=3)


class _Names:
    def __init__(self, names: Sequence[object]) -> None:
        self.written = list(map(str, names))
        self.spelled = list(map(spell_label, self.written))
        numbers = {position: int(name) for position, name in enumerate(self.spelled) if _is_whole(name)}
        self.has_misplaced_numbers = any(n != position and 0 <= n < len(names) for position, n in numbers.items())

    def find(self, name: str) -> int | None:
        """Match a name as written, or else in another spelling, or else as a short form such as "neg"."""
        spelled = spell_label(name)
        matches = [position for position, known in enumerate(self.spelled) if known == spelled]
        if len(matches) > 1:
            matches = [position for position in matches if self.written[position].strip() == name.strip()] or matches
        if not matches and len(spelled) >= _SHORTEST_PREFIX and not _NUMBER.fullmatch(spelled):
            matches = [position for position, known in enumerate(self.spelled) if known.startswith(spelled)]
        if len(matches) > 1:
            raise ValueError(
                f'the label "{name}" fits the classes {quoted_list(self.written[position] for position in matches)}. '
                "Write the exact name, or the class number."
            )
        return matches[0] if matches else None

    def find_if_clear(self, spelled: str) -> int | None:
        with suppress(ValueError):
            return self.find(spelled)
        return None


def spell_label(label: Any) -> str:
    """Spell one label in one way: 1.0, " 1 " and "+1" as "1", True and "TRUE" as "true", None and NaN as ""."""
    text = str(_plain(label)).strip().casefold()
    if _NUMBER.fullmatch(number := text.replace("−", "-")):
        return str(int(value) if (value := float(number)).is_integer() else value)
    return text


def is_unlabelled(label: Any, class_names: Iterable[object] = ()) -> bool:
    """A blank always is. So are -1, "NaN" and "<NA>", unless a class has that name."""
    spelled = spell_label(label)
    return not spelled or (spelled in _GAPS and spelled not in map(spell_label, class_names))


def class_name(number: int | None, class_names: Sequence[str]) -> str | None:
    """Read a `ClassLabel`'s number. There -1 is always no class, even if one is called "-1"."""
    return class_names[number] if number is not None and 0 <= number < len(class_names) else None


def spell_labels(labels: Iterable[Any], class_names: Sequence[str] | None = None) -> list[str]:
    """Return one spelling for each class of a column, with no model at hand, and "" for an unlabelled row.

    Args:
        class_names: The names of the label numbers, if known. Without them, nothing says which name a number stands
            for, so a column that seems to give its classes in both ways is refused.
    """
    labels = list(labels)
    names = list(class_names or classes_in(labels))
    numbers, words = list(filter(_is_whole, names)), [name for name in names if name[:1].isalpha()]
    if not class_names and numbers and words and all(0 <= int(number) < max(2, len(words)) for number in numbers):
        raise ValueError(
            f"the labels mix class numbers and names: {quoted_list(names)}. Pass label_names (--label-names), in order."
        )
    if not class_names:
        known = {truth: number for truth, number in _TRUTHS.items() if number in names} | {name: name for name in names}
        return [known.get(spell_label(label), "") for label in labels]
    spelled = list(map(spell_label, names))
    indices = LabelMap(dict(enumerate(names)), class_names).to_model(labels)
    return ["" if index is None else spelled[index] for index in indices]


def classes_in(labels: Iterable[Any], expected: int = 2) -> list[str]:
    """Return the classes that a column holds, in order. -1, 0 and 1 are three classes only if three are `expected`."""
    found = set(map(spell_label, labels))
    is_scale = any(_is_whole(name) and int(name) < -1 for name in found)
    found -= set(_GAPS) - ({"-1"} if is_scale or _minus_one_looks_like_a_class(found, expected) else set())
    if any(map(_is_whole, found)):
        found = {_TRUTHS.get(name, name) for name in found}
    return sorted(found, key=int if all(map(_is_whole, found)) else None)


def _numbers_in(labels: Iterable[Any]) -> set[str]:
    return {spell_label(label) for label in labels if not isinstance(label, str | ClassIndex)} - set(_GAPS)


def _minus_one_looks_like_a_class(spelled: set[str], count: int) -> bool:
    others = spelled - set(_GAPS)
    return "-1" in spelled and count <= 3 and (others == {"1"} or (count == 3 and others == {"0", "1"}))


def _is_whole(spelled: str) -> bool:
    return len(spelled) < 19 and spelled.removeprefix("-").isdecimal()


def _plain(label: Any) -> int | float | str:
    """Unwrap the scalars of NumPy, torch, Arrow and pandas. A missing value is "", which no class is called."""
    if label is None or type(label).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return ""
    if isinstance(label, str):
        return label.strip()
    if hasattr(label, "as_py"):
        return _plain(label.as_py())
    if getattr(label, "ndim", None) == 0:
        return _plain(label.item())
    if not isinstance(label, int | float | Decimal):
        raise ValueError(
            f"a label must be one class number or name, not {label!r:.60}. Several need a multi-label model."
        )
    return "" if label != label else float(label) if isinstance(label, Decimal) else label
