"""A kind of edit that keeps the label by construction. It needs no victim, so noise, searches and training share it."""

import random
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from hf_vlaug.edits.chance import one_of
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.word_sites import WordSite

Variant = str | Edit  # A string takes the word's place.
Made = TypeVar("Made")
_TRIES = 8  # At a random variant.
_SAMPLED = 12  # Draws that stand for all variants of an open style.
_WORDS_REMEMBERED = 512


class KindSettings(NamedTuple):
    """What a user tells every kind. `thesaurus` is as they gave it."""

    language: str | None = "en"
    keyboard: str | None = None
    thesaurus: Any = None


class RecentWords(Generic[Made]):
    """Keeps what was made for the words that were met last."""

    def __init__(self, most: int) -> None:
        self._most, self._made = most, dict[tuple[str, bool], Made]()

    def get(self, site: WordSite, make: Callable[[], Made]) -> Made:
        made = self._made.pop(key := (site.word, site.is_unspaced), None)
        self._made[key] = made = make() if made is None else made
        if len(self._made) > self._most:
            self._made.pop(next(iter(self._made)), None)
        return made


class Kind:
    """A kind has several styles, such as a dropped letter. `variants` lists what each may write at a site."""

    shares: ClassVar[dict[str, float]] = {"usual": 1.0}  # How often noise takes each style.
    weight: ClassVar[float] = 1.0  # How often it takes this kind, beside others.
    open_styles: ClassVar[Collection[str]] = ()  # Too many variants to list. `random_variant` makes them.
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
        self._remembered = RecentWords[dict[str, str]](_WORDS_REMEMBERED)

    @cached_property
    def name(self) -> str:
        """That of its file."""
        return type(self).__module__.rpartition(".")[2]

    def with_style(self, style: str) -> Self:
        kind = copy(self)
        kind.styles, kind._remembered = {style: 1.0}, RecentWords(_WORDS_REMEMBERED)
        return kind

    def edits(self, site: WordSite) -> dict[Edit, str]:
        """Return the edits at a site, each with its style: all, or a sample of an open style's."""
        if site.is_unspaced and not self.edits_unspaced:
            return {}
        if not self.reads_word_alone:
            return self._all_edits(site)
        spellings = self._remembered.get(site, lambda: {e.text: style for e, style in self._all_edits(site).items()})
        return {site.edit(site.start, site.end, word): style for word, style in spellings.items()}

    def draw(self, site: WordSite, style: str, rng: random.Random) -> Edit | None:
        """Return a random edit of one style, if one is found."""
        if site.is_unspaced and not self.edits_unspaced:
            return None
        for _ in range(_TRIES):
            if (variant := self.random_variant(site, style, rng)) is None:
                break
            if edit := self._as_edit(site, variant):
                return edit
        return None

    def learn(self, words: Iterable[str]) -> None:
        """Do at once whatever needs a model. A word that was not learnt may have fewer edits."""

    def digest(self) -> object:
        """Return what the edits depend on, besides the settings."""
        return None

    def variants(self, site: WordSite, style: str) -> Sequence[Variant]:
        """A variant that is listed twice is drawn twice as often."""
        raise NotImplementedError(f'{type(self).__name__} needs variants(), or "{style}" among its open_styles.')

    def random_variant(self, site: WordSite, style: str, rng: random.Random) -> Variant | None:
        """Override it to make one without listing all. The word itself asks for another try, and None for no more."""
        return one_of(variants, rng) if (variants := self.variants(site, style)) else None

    def respells(self, site: WordSite, edit: Edit) -> bool:
        """Tell whether an edit leaves the same words, as a slip does. Only such edits may touch an entity."""
        return True

    def accepts(self, site: WordSite, word: str) -> bool:
        """Make the checks that cost too much to make on every variant."""
        return True

    def _all_edits(self, site: WordSite) -> dict[Edit, str]:
        variants = {variant: style for style in self.styles for variant in self._listed(site, style)}
        return {edit: style for variant, style in variants.items() if (edit := self._as_edit(site, variant))}

    def _listed(self, site: WordSite, style: str) -> Sequence[Variant]:
        if style not in self.open_styles:
            return self.variants(site, style)
        rng = random.Random(site.word)
        return list(islice(iter(partial(self.random_variant, site, style, rng), None), _SAMPLED))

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
