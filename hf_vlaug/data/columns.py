"""Find the user's columns, or say which ones there are."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from hf_vlaug.text.messages import quoted_list

_LIKELY_NAMES = {
    "text": ("text", "sentence", "premise", "review", "content", "tweet", "comment", "question"),
    "pair": ("hypothesis", "pair", "sentence2", "question2"),
    "target": ("target", "goal"),
    "label": ("label", "sentiment", "class", "target", "category", "emotion", "intent", "tag", "rating", "star"),
}
_USUAL_CLASS = re.compile(r"[+-]?\d+(\.\d+)?|pos(itive)?|neg(ative)?|neutral|true|false|yes|no|spam|ham", re.IGNORECASE)
_LONGEST_SHOWN = 60
_MOST_WORDS_IN_A_NAME = 3


class MissingColumnError(ValueError):
    """`role` is "text", "pair" or "label". The command line words the advice in its own way."""

    def __init__(self, role: str, wanted: str, names: Sequence[str]) -> None:
        super().__init__(role, wanted, names)
        self.role = role
        shown = (name if len(name) <= _LONGEST_SHOWN else f"{name[:_LONGEST_SHOWN]}..." for name in names)
        self.problem = f'no column "{wanted}" in this dataset; it has {quoted_list(shown) or "none"}.'
        if is_a_row := _looks_like_data(names):
            self.problem += " If that is a row and not a header, give every column by its position, counted from 1."
        self.suggestion = (not is_a_row and _likely_name(role, names)) or "..."

    def __str__(self) -> str:
        return f'{self.problem} Pass {self.role}_column="{self.suggestion}".'


def _looks_like_data(cells: Sequence[str]) -> bool:
    if all(map(str.isdecimal, cells)) or any(
        is_likely(role, cell) for cell in cells for role in ("text", "pair", "label")
    ):
        return False
    has_text = len(cells) == 2 or any(" " in cell for cell in cells)
    return any(map(_is_sentence, cells)) or (has_text and any(map(is_usual_class, cells)))


def _is_sentence(cell: str) -> bool:
    words = len(cell.split())
    return words > _MOST_WORDS_IN_A_NAME or (words > 1 and cell.endswith((".", "!")))


def _likely_name(role: str, names: Sequence[str]) -> str | None:
    """The last word says what a column holds: "gold_label" has labels, and "review_id" has no reviews."""
    fitting = [name for name in names if is_likely(role, name)] or list(filter(str.isidentifier, names))
    last_words = [(name, word) for name in fitting for word in words_of(name)[-1:]]
    return next((name for hint in _LIKELY_NAMES[role] for name, word in last_words if _spells(word, hint)), None)


def is_likely(role: str, name: str) -> bool:
    """Tell whether the whole name is a usual one, as "Review text" is and "Great review" is not."""
    words = words_of(name)
    return bool(words) and all(any(_spells(word, hint) for hint in _LIKELY_NAMES[role]) for word in words)


def is_usual_class(cell: str) -> bool:
    return bool(_USUAL_CLASS.fullmatch(cell))


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in re.split(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", name) if word]


def _spells(word: str, hint: str) -> bool:
    return word in (hint, f"{hint}s", f"{hint}1")


def position(wanted: str) -> int:
    """Return the position that `wanted` spells, counted from 1, or 0 if it is a name."""
    return int(wanted) if wanted.isdecimal() else 0


def matching_columns(wanted: str, names: Sequence[str], or_position: bool = False) -> list[str]:
    """Return the names equal to `wanted` or, if there is none, equal but for letter case and outer spaces."""
    exact = [name for name in names if name == wanted]
    matches = exact or [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if not matches and or_position and position(wanted) and not any(map(str.isdecimal, names)):
        return list(names[position(wanted) - 1 : position(wanted)])
    return matches


def find_column(role: str, wanted: str, names: Sequence[str]) -> str:
    matches = matching_columns(wanted, names, or_position=True)
    if not matches and wanted == role == "text":
        matches = matching_columns("tokens", names) or matching_columns("words", names)  # As tagging data has it.
    if not matches:
        raise MissingColumnError(role, wanted, names)
    if len(matches) > 1:
        raise ValueError(f'the {role} column "{wanted}" could be {quoted_list(matches)}. Give its exact name.')
    return matches[0]


def one_or_several(wanted: object) -> str | list[str]:
    """Read a `label_column`. A list of one is that column."""
    names = list(map(str, wanted)) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [str(wanted)]
    if not names:
        raise ValueError("label_column must name at least one column.")
    return names if len(names) > 1 else names[0]


def refuse_doubled(names: Iterable[str], place: str = "the header") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'{place} names "{name}" twice. Rename or remove one of them.')


def lacks_labels(wanted: str, names: Sequence[str]) -> bool:
    """Tell whether a table is plainly unlabelled: no label column was named, and none looks like one."""
    is_doubtful = _looks_like_data(names) or _likely_name("label", names) or matching_columns(wanted, names)
    return wanted == "label" and not is_doubtful
