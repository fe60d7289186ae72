"""A kind of edit that keeps the label by construction. It needs no victim, so noise, searches and training share it."""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

from hf_vlaug.edits.chance import shuffled
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.word_sites import WordSite

Variant = str | Edit  # A string takes the word's place.


class KindSettings(NamedTuple):
    """What a user tells every kind. `thesaurus` is as they gave it."""

    language: str | None = "en"
    keyboard: str | None = None
    thesaurus: Any = None


class Kind(ABC):
    """A kind has several styles, such as a dropped letter. Each is a method from a site to its variants."""

    shares: ClassVar[dict[str, float]] = {"usual": 1.0}  # How often noise takes each style.
    cues: ClassVar[Mapping[str, re.Pattern[str]]] = {}  # A style that suits few words is tried only where these match.
    english_styles: ClassVar[Collection[str]] = ()
    reads_language: ClassVar[bool] = True  # In the wrong one, it would change what a text says.
    edits_unspaced: ClassVar[bool] = False
    reads_word_alone: ClassVar[bool] = False  # Its edits replace a word, whatever stands around it.
    styles_differ: ClassVar[bool] = False  # So much that a gradient cannot compare them. Each has its own search.
    makes_asides: ClassVar[bool] = False  # Words that say nothing, which the guards of `safe` need not read.
    uses_models = False  # Its words must then be learnt, and a search has a masked LM check their sense.

    def __init__(self, settings: KindSettings, styles: Collection[str] = ()) -> None:
        self.language = settings.language
        usable = (style for style in styles or self.shares if self.language == "en" or style not in self.english_styles)
        shares = {style: self.shares[style] for style in usable}
        self.styles = {style: share / sum(shares.values()) for style, share in shares.items()}

    def with_style(self, style: str) -> Self:
        kind = copy(self)
        kind.styles = {style: 1.0}
        return kind

    def edits(self, site: WordSite) -> dict[Edit, str]:
        """Return every edit at a site, each with its style."""
        if site.is_unspaced and not self.edits_unspaced:
            return {}
        variants = {variant: style for style in self.styles for variant in self.variants(site, style)}
        return {edit: style for variant, style in variants.items() if (edit := self._as_edit(site, variant))}

    def draw(self, site: WordSite, style: str, rng: random.Random) -> Edit | None:
        """Return a random edit of one style, if the site has any."""
        if (site.is_unspaced and not self.edits_unspaced) or not (variants := self.variants(site, style)):
            return None
        first = self._as_edit(site, variants[int(rng.random() * len(variants))])
        return first or next(filter(None, (self._as_edit(site, variant) for variant in shuffled(variants, rng))), None)

    def learn(self, words: Iterable[str]) -> None:  # noqa: B027
        """Do at once whatever needs a model. A word that was not learnt may have fewer edits."""

    def digest(self) -> object:
        """Return what the edits depend on, besides the settings."""
        return None

    @abstractmethod
    def variants(self, site: WordSite, style: str) -> Sequence[Variant]:
        """A variant that is listed twice is drawn twice as often."""

    def respells(self, site: WordSite, edit: Edit) -> bool:
        """Tell whether an edit leaves the same words, as a slip does. Only such edits may touch an entity."""
        return True

    def accepts(self, site: WordSite, word: str) -> bool:
        """Make the checks that cost too much to make on every variant."""
        return True

    def _as_edit(self, site: WordSite, variant: Variant) -> Edit | None:
        if not isinstance(variant, str):
            return variant
        if variant == site.word or not self.accepts(site, variant):
            return None
        for part in variant.split():
            if is_fixed(part, self.language):
                return None
        return site.edit(site.start, site.end, variant)


def in_case_of(word: str, new: str) -> str:
    """Write lower-case `new` as `word` is written."""
    if word.isupper() and len(word) > 1:
        return new.upper()
    return new[:1].upper() + new[1:] if word[0].isupper() else new
