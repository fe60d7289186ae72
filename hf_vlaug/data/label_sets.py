"""Read a row's several labels: from a list in one cell, or from a column of 0 and 1 for each."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from hf_vlaug.data.cells import list_in
from hf_vlaug.data.columns import refuse_doubled, words_of
from hf_vlaug.data.labels import ClassIndex, LabelMap, is_unlabelled, spell_label
from hf_vlaug.text.messages import quoted_list

_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n")
_NO_LABELS = {"id", "idx", "index", "unnamed:", "adv", "adversarial", "hardest"}


def read_label_sets(label_map: LabelMap, cells: Sequence[Any], count: int | None) -> list[list[int] | None]:
    """Return each row's classes. A cell lists them, or may have a 0 or 1 for each of `count` classes."""
    rows = list(map(_listed, cells))
    are_all_full = all(len(row) == count for row in rows if row is not None)  # [0, 1] could be either, for two classes.
    found: list[list[int] | None] = []
    for row in rows:
        if row and len(row) == count and (len(row) > 2 or are_all_full) and all(map(_is_a_flag, row)):
            row = [number for number, flag in enumerate(row) if spell_label(flag) in ("1", "true")]
        elif row and any(isinstance(label, float) and not label.is_integer() for label in row):
            raise ValueError(f"a row's labels must be classes, or a 0 or 1 for each class, not {row!r:.60}.")
        found.append(None if row is None else sorted({n for n in label_map.to_model(row) if n is not None}))
    return found


def _listed(cell: Any) -> list[Any] | None:
    if (listed := list_in(cell)) is not None or cell is None or cell != cell:
        return listed
    return re.split(r"[,;|]", cell) if isinstance(cell, str) else [cell]


def _is_a_mark(spelled: str) -> bool:
    return spelled in (*_YES, *_NO) or is_unlabelled(spelled)


def _is_a_flag(label: Any) -> bool:
    return not isinstance(label, ClassIndex) and spell_label(label) in ("0", "1", "true", "false")


def label_names_of(columns: Sequence[str], given: Sequence[str] | None) -> Sequence[str]:
    """Each column's label is its name, unless the user gives others."""
    refuse_doubled(columns, "the list of label columns")
    if given and len(given) != len(columns):
        raise ValueError(f"there are {len(columns)} label columns, but {len(given)} label_names.")
    return given or columns


def read_label_columns(columns: Mapping[str, Sequence[Any]]) -> list[list[str] | None]:
    """Return the names of the columns that mark each row. One with only blanks, or with a -1, is unlabelled."""
    found: list[list[str] | None] = []
    for cells in zip(*columns.values(), strict=True):
        marks = dict(zip(columns, map(spell_label, cells), strict=True))
        for name, mark in marks.items():
            if not _is_a_mark(mark):
                raise ValueError(f'each of several label columns must hold 0 or 1, but "{name}" has {mark!r:.40}.')
        is_labelled = any(marks.values()) and not any(map(is_unlabelled, filter(None, marks.values())))
        found.append([name for name, mark in marks.items() if mark in _YES] if is_labelled else None)
    return found


def check_for_label_columns(names: Sequence[str], values: Callable[[str], Iterable[Any]]) -> None:
    """Refuse to take a table for unlabelled, where it has a column of 0 and 1 for each label."""

    def holds_marks(name: str) -> bool:
        marks = {spell_label(cell) if isinstance(cell, str | Real | None) else "?" for cell in values(name)} - {""}
        return bool(marks) and all(map(_is_a_mark, marks))

    own = [name for name in names if _NO_LABELS.isdisjoint(words_of(name))]
    if len(marked := list(filter(holds_marks, own))) > 1:
        raise ValueError(
            f"the columns {quoted_list(marked)} look like a column for each label. Name each of them in label_column "
            '(--label-column). To go by the model\'s own answers, pass labels="predicted" (--labels predicted).'
        )
