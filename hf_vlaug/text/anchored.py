"""A text that character offsets point into."""

from collections.abc import Iterable
from typing import Self

Span = tuple[int, int]


class Anchored(str):
    """It passes for the text, and tells a source what its edits must leave alone.

    Attributes:
        kept: Spans whose characters must stay as they are.
        keeps_words: The words are numbered somewhere, so none may be added, dropped, split or joined.
    """

    kept: tuple[Span, ...]
    keeps_words: bool

    def __new__(cls, text: str, kept: Iterable[Span] = (), keeps_words: bool = False) -> Self:
        self = super().__new__(cls, text)
        self.kept, self.keeps_words = tuple(kept), keeps_words
        return self

    def __str__(self) -> str:
        return self  # `str` would give a plain copy.
