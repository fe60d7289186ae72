"""Characters that a person reads as the word's own."""

import unicodedata
from collections.abc import Callable

import regex

from hf_vlaug.edits.kind import Kind
from hf_vlaug.text.characters import FULL_WIDTH_OFFSET, STAND_INS, twins_of
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.word_sites import WordSite

_ACCENTS = {"a": "áàâä", "c": "ç", "e": "éèêë", "i": "íìîï", "n": "ñ", "o": "óòôö", "u": "úùûü", "y": "ý"}
_HALF_WIDTH = {unicodedata.normalize("NFKC", chr(code)): chr(code) for code in range(0xFF66, 0xFF9E)}
_SHORTEST = 3


class Lookalikes(Kind):
    shares = {"homoglyphs": 0.4, "accents": 0.15, "width": 0.15, "digits": 0.2, "spaced": 0.1}
    edits_unspaced = styles_differ = reads_word_alone = True
    reads_language = False

    def variants(self, site: WordSite, style: str) -> list[str]:
        word = site.word
        if len(word) < _SHORTEST and not site.is_unspaced:  # Too little would be left to read it by.
            return []
        if style == "spaced":
            letters = regex.findall(r"\X", word)
            return [f"{word} "] if site.is_unspaced else [" ".join(letters)] * word.isalpha()
        others: Callable[[str], str] = {
            "homoglyphs": twins_of,
            "accents": _accented,
            "width": _in_other_width,
            "digits": lambda letter: STAND_INS.get(letter.lower(), "")[:1],
        }[style]
        places = range(style == "digits", len(word))  # "4ward" would read as a number.
        return [word[:at] + other + word[at + 1 :] for at in places for other in others(word[at])]

    def accepts(self, site: WordSite, word: str) -> bool:
        return not is_real_word(word, self.language)


def _accented(letter: str) -> str:
    return _ACCENTS.get(letter) or _ACCENTS.get(letter.lower(), "").upper()


def _in_other_width(letter: str) -> str:
    return (
        chr(ord(letter) + FULL_WIDTH_OFFSET) if letter.isascii() and letter.isalpha() else _HALF_WIDTH.get(letter, "")
    )
