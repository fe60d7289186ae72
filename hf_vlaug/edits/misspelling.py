"""The slips that people make in a word. Which of them keep the label is for a kind to say."""

import random
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from string import ascii_lowercase

import regex

from hf_vlaug.edits.chance import one_of
from hf_vlaug.edits.keyboards import neighbouring_keys, usual_keyboard
from hf_vlaug.edits.kind import KindSettings

# Near what people did when they retyped questions (Ravichander et al., 2021), with more for poor spellers.
SLIPS = {
    "drop": 0.32,
    "key": 0.15,
    "ear": 0.14,
    "vowel": 0.1,
    "swap": 0.1,
    "extra": 0.08,
    "double": 0.06,
    "stray": 0.05,
}
_SLIPS_BY_SHARE = [style for style, share in SLIPS.items() for _ in range(round(100 * share))]
_REMEMBERED = 32_768
_LETTER = regex.compile(r"\X")
_VOWELS = "aeiou"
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
        "ou(?=[nt])": "ow",
        "ow": "ou",
        "(?<=.)ai(?=.)": "a|ay",
        rf"(?<=.)a({_CONSONANT})e$": r"ai\1",
        "ph": "f",
        "(?<=..)ck": "k",
        "(?<=.)c(?=[eiy])": "s",
        "(?<=.)s(?=[eiy])": "c|z",
        "(?<=.)c(?=[aour])": "k",
        "(?<=.)x": "xs|cs",
        "(?<=..)t(?=io[nu]|ial|ch)": "s|c|",
        "(?<=..)s(?=ion)": "t",
        rf"(?<=..{_CONSONANT})y$": "ie|ey|i",
        "(?<=..)ies$": "ys",
        "(?<=..)ful$": "full",
        "(?<=..)le$": "el",
        "(?<=[wgr])h(?=.)": "",
        "^w(?=[aeiou])": "wh",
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


class Misspeller:
    """Words are in lower case. The first `kept` letters are spared, but for a spelling by ear."""

    def __init__(self, settings: KindSettings) -> None:
        self._keys = neighbouring_keys(settings.keyboard or usual_keyboard(settings.language))
        self._is_english = settings.language == "en"

    def slips(self, word: str, style: str, kept: int = 0) -> list[str]:
        if style == "ear":
            return _by_ear(word, self._is_english)
        letters = letters_of(word)
        places = (self._at(letters, at, style) for at in range(kept, len(letters)))
        return [head + own + tail for head, typed, tail in places for own in typed]

    def random_slip(self, word: str, rng: random.Random, style: str = "", kept: int = 0) -> str:
        """It may be the word itself. With no style, each is as likely as people make it."""
        style, letters = style or one_of(_SLIPS_BY_SHARE, rng), letters_of(word)
        if style == "ear":
            return one_of(_by_ear(word, self._is_english) or [word], rng)
        head, typed, tail = self._at(letters, kept + int(rng.random() * (len(letters) - kept)), style)
        return head + one_of(typed, rng) + tail if typed else word

    def _at(self, letters: Sequence[str], at: int, style: str) -> tuple[str, Sequence[str], str]:
        """Return what may be typed for one letter, between what stands before and after it."""
        letter, rest = letters[at], letters[at + 1 :]
        typed: Sequence[str] = [""]
        if style == "swap":
            typed, rest = ["".join(rest[:1]) + letter], rest[1:]
        elif style == "double":
            typed = [letter * 2]
        elif style == "key":
            typed = self._keys.get(letter, "")
        elif style == "extra":  # One finger on two keys.
            typed = [two for key in self._keys.get(letter, "") for two in (letter + key, key + letter)]
        elif style == "stray":  # Most often it is one of the word's own, typed too early or again.
            strays = [*letters, *letters, *letters, *ascii_lowercase * (letter in ascii_lowercase)]
            typed = [own for stray in strays for own in (stray, letter + stray, stray + letter)]
        elif style == "vowel":
            typed = [letter + vowel for vowel in "ee" + _VOWELS] if "a" <= letter <= "z" else []
            typed = [*typed, *_VOWELS * 3 * (letter in _VOWELS)]
        return "".join(letters[:at]), typed, "".join(rest)


def letters_of(word: str) -> Sequence[str]:
    """A mark stays with its letter."""
    return word if word.isascii() else _LETTER.findall(word)


@lru_cache(_REMEMBERED)
def _by_ear(word: str, is_english: bool) -> list[str]:
    if not word.isascii():  # In other scripts a mark makes another letter.
        bare = (unicodedata.normalize("NFD", letter)[0] for letter in word)
        return [word[:at] + own + word[at + 1 :] for at, own in enumerate(bare) if word[at] != own < "\u0400"]
    return [
        word[: found.start()] + (found.expand(letters) if "\\" in letters else letters) + word[found.end() :]
        for pattern, written in (_BY_EAR if is_english else ())
        if pattern.search(word)
        for found in pattern.finditer(word)
        for letters in written
    ]
