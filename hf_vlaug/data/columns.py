"""Find the user's columns, or say which ones there are."""

from collections.abc import Sequence

from hf_vlaug.text.listing import quoted_list

_LIKELY_NAMES = {
    "text": ("text", "sentence", "premise", "review", "content", "tweet", "comment", "question"),
    "pair": ("hypothesis", "pair", "sentence2", "question2"),
    "label": ("label", "sentiment", "class", "target", "category", "emotion"),
}


class MissingColumnError(ValueError):
    """`role` is "text", "pair" or "label". The command line words the advice in its own way."""

    def __init__(self, role: str, wanted: str, names: Sequence[str]) -> None:
        super().__init__(role, wanted, names)
        self.role = role
        self.problem = f'no column "{wanted}" in this dataset; it has {quoted_list(names) or "none"}.'
        likely = (name for hint in _LIKELY_NAMES[role] for name in names if hint in name.casefold())
        self.suggestion = next(likely, "...")

    def __str__(self) -> str:
        return f'{self.problem} Pass {self.role}_column="{self.suggestion}".'


def matching_columns(wanted: str, names: Sequence[str]) -> list[str]:
    """Return the names equal to `wanted` or, if there is none, equal but for letter case and outer spaces."""
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name.strip().casefold() == wanted.strip().casefold()]


def find_column(role: str, wanted: str, names: Sequence[str]) -> str:
    matches = matching_columns(wanted, names)
    if not matches:
        raise MissingColumnError(role, wanted, names)
    if len(matches) > 1:
        raise ValueError(f'the {role} column "{wanted}" could be {quoted_list(matches)}. Give its exact name.')
    return matches[0]
