"""A slip in a word, or several in a long one, and never into another real word."""

import random
import unicodedata
from collections.abc import Collection

import regex
from rapidfuzz.distance import OSA

from hf_vlaug.edits.kind import Kind, KindSettings, Variant, in_case_of
from hf_vlaug.edits.misspelling import SLIPS, Misspeller, letters_of
from hf_vlaug.text.languages import words_like
from hf_vlaug.text.word_sites import WordSite

_SHORTEST = 3
_SURE_FROM = 5  # A shorter word is hard to tell from its typo, unless it is a known one and keeps its first letter.
_TWO_SLIPS_FROM, _OTHER_END_FROM, _THREE_SLIPS_FROM, _THREE_SLIPS = 6, 8, 9, 0.25
_PART = regex.compile(r"[\p{L}--\p{Lm}][[\p{L}\p{M}]--\p{Lm}]*+", regex.V1)


class Typos(Kind):
    shares = {**SLIPS, "several": 0.1}
    open_styles = ("stray", "several")
    reads_word_alone = True

    def __init__(self, settings: KindSettings, styles: Collection[str] = ()) -> None:
        super().__init__(settings, styles)
        self._misspeller = Misspeller(settings)

    def variants(self, site: WordSite, style: str) -> list[str]:
        if (word := site.word).isascii() and word.islower() and word.isalpha():
            return self._misspelt(word, style)
        return [
            word[: part.start()] + in_case_of(part[0], typo) + word[part.end() :]
            for part in _PART.finditer(word)
            for typo in self._misspelt(unicodedata.normalize("NFC", part[0]), style)
        ]

    def random_variant(self, site: WordSite, style: str, rng: random.Random) -> Variant | None:
        if len(word := site.word) < _SHORTEST:
            return None
        if style == "ear" or not word.isalpha():
            return None if style in self.open_styles else super().random_variant(site, style, rng)
        known = words_like(lower := word.lower(), self.language)
        if (kept := _letters_kept(word, style, known)) is None:
            return None
        if style != "several":
            typo = self._misspeller.random_slip(lower, rng, style, kept)
        else:
            typo = lower
            for _ in range(2 + (len(word) >= _THREE_SLIPS_FROM and rng.random() < _THREE_SLIPS)):
                typo = self._misspeller.random_slip(typo, rng, kept=kept)
            has_its_ends = typo[0] == lower[0] and (typo[-1] == lower[-1] or len(word) >= _OTHER_END_FROM)
            if not (has_its_ends and 1 < OSA.distance(lower, typo) <= len(word) // 3):
                return word
        return word if typo in known else typo if word == lower else in_case_of(word, typo)

    def _misspelt(self, word: str, style: str) -> list[str]:
        known = words_like(lower := word.lower(), self.language)
        if (kept := _letters_kept(word, style, known)) is None:
            return []
        return [typo for typo in self._misspeller.slips(lower, style, kept) if typo not in known and typo != lower]


def _letters_kept(word: str, style: str, known: Collection[str]) -> int | None:
    """Return how many first letters must stay for the word to be read, or None if all must."""
    size, lower = len(letters_of(word)), word.lower()
    if size < (_TWO_SLIPS_FROM if style == "several" else _SHORTEST + (style == "drop")):
        return None
    if (size < _SURE_FROM and known and lower not in known) or (word != lower and in_case_of(word, lower) != word):
        return None
    return int(size < _SURE_FROM or style == "several")
