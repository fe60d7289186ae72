"""One slip in a word, and never into another real word."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise

import regex

from hf_vlaug.lexicon.keyboards import neighbouring_keys, usual_keyboard
from hf_vlaug.lexicon.spelling import words_like
from hf_vlaug.lexicon.spots import Spot
from hf_vlaug.proposers.kind import Kind, Writing, in_case_of

_SHORTEST = 3
_SURE_FROM = 5  # A shorter word is hard to tell from its typo, unless it is a known one and keeps its first letter.
_PART = regex.compile(r"[\p{L}--\p{Lm}][[\p{L}\p{M}]--\p{Lm}]*+", regex.V1)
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

    def __init__(self, writing: Writing, styles: Collection[str] = ()) -> None:
        super().__init__(writing, styles)
        self._keys = neighbouring_keys(writing.keyboard or usual_keyboard(writing.language))

    def variants(self, spot: Spot, style: str) -> list[str]:
        word = spot.word
        if word.isascii() and word.isalpha():
            return self._misspelt(word, style)
        return [
            word[: part.start()] + typo + word[part.end() :]
            for part in _PART.finditer(word)
            for typo in self._misspelt(part[0], style)
        ]

    def _misspelt(self, word: str, style: str) -> list[str]:
        lower = word.lower()
        letters = lower if lower.isascii() else regex.findall(r"\X", lower)
        if len(letters) < _SHORTEST or in_case_of(word, lower) != word:
            return []
        known, is_short = words_like(lower, self.language), len(letters) < _SURE_FROM
        if is_short and ((known and lower not in known) or (style == "drop" and len(letters) == _SHORTEST)):
            return []
        typos = self._by_ear(lower) if style == "ear" else self._slips(letters, style, first=is_short)
        typos = [typo for typo in typos if typo not in known and typo != lower]
        return typos if word == lower else [in_case_of(word, typo) for typo in typos]

    def _slips(self, letters: Sequence[str], style: str, first: int) -> list[str]:
        word, edges = "".join(letters), list(accumulate(map(len, letters), initial=0))
        cuts = [(word[:start], word[start:end], word[end:]) for start, end in pairwise(edges[first:])]
        keys = self._keys
        if style == "drop":
            return [head + tail for head, _, tail in cuts]
        if style == "key":
            return [head + key + tail for head, letter, tail in cuts for key in keys.get(letter, "")]
        if style == "extra":  # One finger on two keys.
            pairs = ((head, letter, key, tail) for head, letter, tail in cuts for key in keys.get(letter, "")[:2])
            return [head + two + tail for head, letter, key, tail in pairs for two in (letter + key, key + letter)]
        if style == "double":
            return [head + letter * 2 + tail for head, letter, tail in cuts]
        return [head + second + letter + tail for (head, letter, _), (_, second, tail) in pairwise(cuts)]

    def _by_ear(self, word: str) -> list[str]:
        if not word.isascii():
            return list(_without_an_accent(word))
        return [
            word[: found.start()] + letters + word[found.end() :]
            for pattern, written in (_BY_EAR if self.language == "en" else ())
            for found in pattern.finditer(word)
            for letters in written
        ]


def _without_an_accent(word: str) -> Iterator[str]:
    for at, letter in enumerate(word):
        bare = unicodedata.normalize("NFD", letter)[0]
        if bare != letter and bare < "\u0400":  # In other scripts a mark makes another letter.
            yield word[:at] + bare + word[at + 1 :]
