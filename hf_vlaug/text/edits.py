"""Edits as spans of the user's own string."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, get_args

EditKind = Literal["replace", "insert", "delete"]
EDIT_KINDS: tuple[EditKind, ...] = get_args(EditKind)
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")


@dataclass(frozen=True)
class Edit:
    """Put `text` in place of `original[start:end]`. `side` is 0 for the text and 1 for its pair."""

    kind: EditKind
    start: int
    end: int
    text: str
    side: int = 0


def makes_a_formula(original: str, edited: str) -> bool:
    """Tell whether a spreadsheet would run the edited text, where it would have shown the original."""
    return edited.lstrip().startswith(_FORMULA_SIGNS) and not original.lstrip().startswith(_FORMULA_SIGNS)


def apply_edits(original: str, edits: Iterable[Edit], side: int = 0) -> str:
    """Return `original` with those of `edits` that belong to `side`."""
    pieces: list[str] = []
    cursor = 0
    for edit in sorted([edit for edit in edits if edit.side == side], key=attrgetter("start", "end")):
        if not cursor <= edit.start <= edit.end <= len(original):
            raise ValueError(f"{edit} overlaps another edit, or lies outside the text.")
        pieces += [original[cursor : edit.start], edit.text]
        cursor = edit.end
    return "".join(pieces) + original[cursor:]
