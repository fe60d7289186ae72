"""One slip in a word, and never into another real word."""

import random
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache

import regex

from hf_vlaug.edits.chance import shuffled
from hf_vlaug.edits.keyboards import neighbouring_keys, usual_keyboard
from hf_vlaug.edits.kind import Kind, KindSettings, in_case_of
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.languages import words_like
from hf_vlaug.text.word_sites import WordSite

_REMEMBERED = 32_768
_SHORTEST = 3
_SURE_FROM = 5  # A shorter word is hard to tell from its typo, unless it is a known one and keeps its first letter.
_PART = regex.compile(r"[\p{L}--\p{Lm}][[\p{L}\p{M}]--\p{Lm}]*+", regex.V1)
_LETTER = regex.compile(r"\X")
_CONSONANT = "[b-df-hj-np-tv-z]"
# What English spellers mix up: a pattern, and what they write for it.
_BY_EAR = [
    (re.compile(pattern), written.split("|"))
    for pattern, written in {
        "ie(?=.)": "ei",
        "(?<=.)ei": "ie",
        "(?<=.)ea(?=.)": "ee|e",
        "(?<=.)ee(?=.)": "ea",
        "(?<=.)ou(?=.)": "o|u",
        "ph": "f",
        "(?<=..)ck": "k",
        "(?<=.)c(?=[eiy])": "s",
        "(?<=.)s(?=[eiy])": "c|z",
        "(?<=.)c(?=[aour])": "k",
        "(?<=..)t(?=io[nu]|ial)": "s|c",
        "(?<=..)s(?=ion)": "t",
        rf"(?<=..{_CONSONANT})y$": "ie|ey",
        "(?<=..)ies$": "ys",
        "(?<=..)ful$": "full",
        "(?<=..)le$": "el",
        "(?<=[wgr])h(?=.)": "",
        rf"(?<=..{_CONSONANT})e(?=$|ly$|ment)": "",
        rf"(?<=..{_CONSONANT})(?=ing$|ly$)": "e",
        rf"(?<=[aeiou]({_CONSONANT}))\1": "",
        # A vowel after the first syllable is seldom stressed, and then they all sound alike.
        rf"(?<=..{_CONSONANT})a(?={_CONSONANT})": "e|i",
        rf"(?<=..{_CONSONANT})e(?={_CONSONANT})": "a|i",
        rf"(?<=..{_CONSONANT})i(?={_CONSONANT})": "e|a",
        rf"(?<=..{_CONSONANT})[ou](?={_CONSONANT})": "e|a",
    }.items()
]


class Typos(Kind):
    # Near what people did when they retyped questions (Ravichander et al., 2021).
    shares = {"drop": 0.36, "key": 0.19, "extra": 0.13, "swap": 0.1, "double": 0.08, "ear": 0.14}  # noqa: RUF012
    reads_word_alone = True

    def __init__(self, settings: KindSettings, styles: Collection[str] = ()) -> None:
        super().__init__(settings, styles)
        self._keys = neighbouring_keys(settings.keyboard or usual_keyboard(settings.language))

    def variants(self, site: WordSite, style: str) -> list[str]:
        word = site.word
        return [
            word[: part.start()] + in_case_of(part[0], typo) + word[part.end() :]
            for part in _PART.finditer(word)
            for typo in self._misspelt(unicodedata.normalize("NFC", part[0]), style)
        ]

    def draw(self, site: WordSite, style: str, rng: random.Random) -> Edit | None:
        """Most words need not have all their typos listed."""
        if len(word := site.word) < _SHORTEST:
            return None
        if not (word.isascii() and word.isalpha()):
            return super().draw(site, style, rng)
        known = words_like(lower := word.lower(), self.language)
        for typo in self._drawn(lower, _places(word, len(word), style, known), style, rng):
            if typo != lower and typo not in known and not is_fixed(typo, self.language):
                return site.edit(site.start, site.end, typo if word == lower else in_case_of(word, typo))
        return None

    def _drawn(self, word: str, places: range, style: str, rng: random.Random) -> Iterator[str]:
        if style == "ear":
            yield from shuffled(_by_ear(word, self.language == "en") if places else (), rng)
            return
        for at in shuffled(places, rng):
            if typos := self._slips(style, word[:at], word[at], word[at + 1 : at + 2], word[at + 2 :]):
                yield typos[int(rng.random() * len(typos))]

    def _misspelt(self, word: str, style: str) -> list[str]:
        known, letters = words_like(lower := word.lower(), self.language), _LETTER.findall(lower)
        places = _places(word, len(letters), style, known)
        if style == "ear":
            typos = _by_ear(lower, self.language == "en") if places else []
        else:
            cuts = ((letters[:at], letters[at : at + 1], letters[at + 1 : at + 2], letters[at + 2 :]) for at in places)
            typos = [typo for cut in cuts for typo in self._slips(style, *map("".join, cut))]
        return [typo for typo in typos if typo not in known and typo != lower]

    def _slips(self, style: str, head: str, letter: str, following: str, tail: str) -> list[str]:
        keys = self._keys.get(letter, "")
        if style == "swap":
            return [head + following + letter + tail]
        if style == "extra":  # One finger on two keys.
            typed = [two for key in keys[:2] for two in (letter + key, key + letter)]
        else:
            typed = list(keys) if style == "key" else [letter * 2 if style == "double" else ""]
        return [head + letters + following + tail for letters in typed]


@lru_cache(_REMEMBERED)
def _by_ear(word: str, is_english: bool) -> list[str]:
    if not word.isascii():
        return list(_without_an_accent(word))
    return [
        word[: found.start()] + letters + word[found.end() :]
        for pattern, written in (_BY_EAR if is_english else ())
        if pattern.search(word)
        for found in pattern.finditer(word)
        for letters in written
    ]


def _places(word: str, letters: int, style: str, known: Collection[str]) -> range:
    """Return the letters at which a slip leaves the word readable."""
    is_short, lower = letters < _SURE_FROM, word.lower()
    if letters < _SHORTEST + (style == "drop") or (is_short and known and lower not in known):
        return range(0)
    return range(is_short, letters) if word == lower or in_case_of(word, lower) == word else range(0)


def _without_an_accent(word: str) -> Iterator[str]:
    for at, letter in enumerate(word):
        bare = unicodedata.normalize("NFD", letter)[0]
        if bare != letter and bare < "\u0400":  # In other scripts a mark makes another letter.
            yield word[:at] + bare + word[at + 1 :]
