"""Slips in common words that only the sentence explains: "te" for "the", "ork" for "work", "payed" for "played"."""

import random
from collections.abc import Collection

from hf_vlaug.edits.kind import Kind, KindSettings, in_case_of
from hf_vlaug.edits.misspelling import Misspeller
from hf_vlaug.text.languages import share_of
from hf_vlaug.text.names import is_acronym
from hf_vlaug.text.word_sites import WordSite

_LONGEST_SHORT = 4
# How often a word must be written, by its length, for a reader to guess it from any one slip.
_LEAST_SHARE = {2: 1e-3, 3: 3e-4, 4: 3e-5}
_LEAST_SHARE_OF_LONGER = 3e-6
_OBSCURE, _TIMES_AS_COMMON = 2e-5, 100  # A reader takes such a real word for a slip too.
_SAY_NOTHING = ("the", "for", "at", "of")  # Whatever stands in their place is passed over.


class Fumbles(Kind):
    shares = {"short": 0.85, "obscure": 0.15}
    open_styles = tuple(shares)
    weight = 0.4
    reads_word_alone = True

    def __init__(self, settings: KindSettings, styles: Collection[str] = ()) -> None:
        super().__init__(settings, styles)
        self._misspeller = Misspeller(settings)

    def random_variant(self, site: WordSite, style: str, rng: random.Random) -> str | None:
        if not self._suits(word := site.word, style):
            return None
        typo = self._misspeller.random_slip(word.lower(), rng)
        if not self._is_read_as(word.lower(), typo, style):
            return word
        return typo if typo == word[1:] else in_case_of(word, typo)

    def _suits(self, word: str, style: str) -> bool:
        if len(word) == 1 or (len(word) <= _LONGEST_SHORT) != (style == "short") or not word.isalpha():
            return False
        least = _LEAST_SHARE.get(len(word), _LEAST_SHARE_OF_LONGER)
        return not is_acronym(word) and share_of(word.lower(), self.language) >= least

    def _is_read_as(self, word: str, typo: str, style: str) -> bool:
        if not (share := share_of(typo, self.language)):
            return style == "short"  # In a longer word, that is a typo.
        if word in _SAY_NOTHING and self.language == "en":
            return typo != word and share < 1 and typo not in ("off", "if", "or")
        if typo == f"a{word}":  # As in "amoral".
            return False
        return share <= min(_OBSCURE, share_of(word, self.language) / _TIMES_AS_COMMON)
