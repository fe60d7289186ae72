"""A kind of edit that keeps the label by construction. It needs no victim, so noise, searches and training share it."""

import random
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from hf_vlaug.lexicon.fixed_words import is_fixed
from hf_vlaug.lexicon.spots import Spot
from hf_vlaug.text.edits import Edit

Variant = str | Edit  # A string takes the word's place.


class Writing(NamedTuple):
    """How the texts are written. `thesaurus` is as the user gave it."""

    language: str | None = "en"
    keyboard: str | None = None
    thesaurus: Any = None


class Kind(ABC):
    """A kind has several styles, such as a dropped letter. Each is a method from a spot to its variants."""

    shares: ClassVar[dict[str, float]]  # How often noise takes each style.
    english_styles: ClassVar[Collection[str]] = ()
    edits_unspaced: ClassVar[bool] = False
    needs_context = False  # Whether a new word may have the wrong sense. A search then has a masked LM check it.

    def __init__(self, writing: Writing, styles: Collection[str] = ()) -> None:
        self.language = writing.language
        usable = (style for style in styles or self.shares if self.language == "en" or style not in self.english_styles)
        shares = {style: self.shares[style] for style in usable}
        self.styles = {style: share / sum(shares.values()) for style, share in shares.items()}

    def edits(self, spot: Spot) -> list[Edit]:
        """Return every edit at a spot."""
        if spot.is_unspaced and not self.edits_unspaced:
            return []
        variants = dict.fromkeys(variant for style in self.styles for variant in self.variants(spot, style))
        return list(self._accepted(spot, variants))

    def draw(self, spot: Spot, style: str, rng: random.Random) -> Edit | None:
        """Return a random edit of one style, if the spot has any."""
        if (spot.is_unspaced and not self.edits_unspaced) or not (variants := self.variants(spot, style)):
            return None
        return next(self._accepted(spot, shuffled(variants, rng)), None)

    def learn(self, words: Iterable[str]) -> None:  # noqa: B027
        """Do at once whatever needs a model. A word that was not learnt may have fewer edits."""

    def digest(self) -> object:
        """Return what the edits depend on, besides the settings."""
        return None

    @abstractmethod
    def variants(self, spot: Spot, style: str) -> Sequence[Variant]:
        """A variant that is listed twice is drawn twice as often."""

    def accepts(self, spot: Spot, word: str) -> bool:
        """Make the checks that cost too much to make on every variant."""
        return True

    def _accepted(self, spot: Spot, variants: Iterable[Variant]) -> Iterator[Edit]:
        for variant in variants:
            if not isinstance(variant, str):
                yield variant
            elif (
                variant != spot.word
                and self.accepts(spot, variant)
                and not any(is_fixed(part, self.language) for part in variant.split())
            ):
                yield spot.edit(spot.start, spot.end, variant)


def shuffled(items: Sequence[Any], rng: random.Random) -> Iterator[Any]:
    """Yield `items` in random order. The first is usually all that is read, so the rest cost nothing."""
    left = list(items)
    while left:
        place = int(rng.random() * len(left))
        left[place], left[-1] = left[-1], left[place]
        yield left.pop()


def in_case_of(word: str, new: str) -> str:
    """Write lower-case `new` as `word` is written."""
    if word.isupper() and len(word) > 1:
        return new.upper()
    return new[:1].upper() + new[1:] if word[0].isupper() else new
