"""Find the user's columns, or say which ones there are."""

from collections import Counter
from collections.abc import Iterable, Sequence

from hf_vlaug.text.listing import quoted_list

_LIKELY_NAMES = {
    "text": ("text", "sentence", "premise", "review", "content", "tweet", "comment", "question"),
    "pair": ("hypothesis", "pair", "sentence2", "question2"),
    "label": ("label", "sentiment", "class", "target", "category", "emotion"),
}
_LONGEST_SHOWN = 60


class MissingColumnError(ValueError):
    """`role` is "text", "pair" or "label". The command line words the advice in its own way."""

    def __init__(self, role: str, wanted: str, names: Sequence[str]) -> None:
        super().__init__(role, wanted, names)
        self.role = role
        shown = (name if len(name) <= _LONGEST_SHOWN else f"{name[:_LONGEST_SHOWN]}..." for name in names)
        self.problem = f'no column "{wanted}" in this dataset; it has {quoted_list(shown) or "none"}.'
        likely = (name for hint in _LIKELY_NAMES[role] for name in names if hint in name.casefold())
        self.suggestion = next(likely, "...")
        if _may_be_data(names):
            self.problem += " If that is a row and not a header, give every column by its position, counted from 1."
            by_length = sorted(range(len(names)), key=lambda index: len(names[index]))
            self.suggestion = str(by_length[0 if role == "label" else -1] + 1)

    def __str__(self) -> str:
        return f'{self.problem} Pass {self.role}_column="{self.suggestion}".'


def _may_be_data(names: Sequence[str]) -> bool:
    if all(map(str.isdecimal, names)) or any(is_likely("text", name) for name in names):
        return False
    return not all(map(str.isidentifier, names)) or not any(is_likely("label", name) for name in names)


def is_likely(role: str, name: str) -> bool:
    return len(name.split()) <= 2 and any(hint in name.casefold() for hint in _LIKELY_NAMES[role])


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
    if not matches:
        raise MissingColumnError(role, wanted, names)
    if len(matches) > 1:
        raise ValueError(f'the {role} column "{wanted}" could be {quoted_list(matches)}. Give its exact name.')
    return matches[0]


def refuse_doubled(names: Iterable[str], place: str = "the header") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f'{place} names "{name}" twice. Rename or remove one of them.')
