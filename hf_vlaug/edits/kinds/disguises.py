"""A word as people write it to get past a filter, with an ordinary keyboard."""

import random
import re

from hf_vlaug.edits.chance import one_of
from hf_vlaug.edits.kind import Kind
from hf_vlaug.text.characters import STAND_INS
from hf_vlaug.text.languages import is_real_word, offensive_words
from hf_vlaug.text.word_sites import WordSite

_SHORTEST, _SHORTEST_MASKED = 3, 4
_REPEATS = (2, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6)
_ONE_MORE = 0.4  # The chance that a change is followed by another.
_MASKED = 0.15
_UNHEARD = re.compile(r"(?<=.)[aeiou](?=.)|(?<=(.))\1")


class Disguises(Kind):
    # As in the NoisyHate sentences (Ye et al.).
    shares = {"mixed_case": 0.41, "stretched": 0.31, "shortened": 0.17, "symbols": 0.11}
    open_styles = tuple(shares)
    reads_word_alone = True
    reads_language = False

    def random_variant(self, site: WordSite, style: str, rng: random.Random) -> str | None:
        word = site.word
        if len(word) < _SHORTEST or not word.isalpha() or word.upper().lower() != word.lower():
            return None
        if style == "mixed_case":
            return None if word.upper() == word.lower() else _in_mixed_case(word, rng)
        if style == "shortened":  # It would hide the negation of another language.
            if len(word) == _SHORTEST or not is_real_word(word, self.language):
                return None
            at = one_of([found.start() for found in _UNHEARD.finditer(word.lower())] or [len(word)], rng)
            changed = word[:at] + word[at + 1 :]
        else:
            changed = _stretched(word, rng) if style == "stretched" else _with_symbols(word, rng)
        if changed == word or is_real_word(changed, self.language):
            return word
        return changed if style == "symbols" else _recased(changed, rng)


def _places(choices: list[int], rng: random.Random) -> set[int]:
    places = {one_of(choices, rng)} if choices else set()
    while places and rng.random() < _ONE_MORE:
        places.add(one_of(choices, rng))
    return places


def _stretched(word: str, rng: random.Random) -> str:
    """People hold a vowel or the last letter most."""
    vowels = [at for at, letter in enumerate(word) if letter.lower() in "aeiou"]
    places = _places([*range(1, len(word)), *vowels, *[len(word) - 1] * 4], rng)
    return "".join(letter * one_of(_REPEATS, rng) if at in places else letter for at, letter in enumerate(word))


def _with_symbols(word: str, rng: random.Random) -> str:
    """A first digit would read as a number, and a first "@" as a handle. Half of the letters stay."""
    signs = [STAND_INS.get(letter, "") for letter in word.lower()]
    signs[0] = "".join(sign for sign in signs[0] if sign in "$!")
    places = _places([at for at, own in enumerate(signs) if own], rng)
    if len(places) > len(word) / 2:
        return word
    vowels = [at for at in range(1, len(word) - 1) if word[at] in "aeiou"]
    if vowels and len(word) >= _SHORTEST_MASKED and rng.random() < _MASKED:
        at = one_of(vowels, rng)
        readings = {f"{word[:at]}{vowel}{word[at + 1 :]}".lower() for vowel in "aeiou"}
        is_misread = word.lower() not in offensive_words() and not readings.isdisjoint(offensive_words())
        return word if is_misread else f"{word[:at]}*{word[at + 1 :]}"
    return "".join(one_of(signs[at], rng) if at in places else letter for at, letter in enumerate(word))


def _in_mixed_case(word: str, rng: random.Random) -> str:
    mixed = "".join(letter.upper() if rng.random() < 0.5 else letter.lower() for letter in word)
    return word if mixed.islower() or mixed.isupper() or mixed.istitle() else mixed  # Such are names and acronyms.


def _recased(word: str, rng: random.Random) -> str:
    chance = rng.random()
    if chance < 0.5:
        return word
    return word.upper() if chance < 0.72 else word.capitalize() if chance < 0.94 else _in_mixed_case(word, rng)
