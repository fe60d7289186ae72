"""Decide in advance which misspellings stand for which word.

A misspelling is repaired if one word explains it far better than any other does, and than "a word that nobody has
listed" does. A word's case is how often it is written, times the chance of that slip in it.
"""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from hf_vlaug.edits.keyboards import neighbouring_keys, usual_keyboard
from hf_vlaug.repair.lexicon import Lexicon

MASK = "*"
_VOWELS = "aeiouyаеёиоуыэюя"
_ALIKE = {frozenset(pair) for pair in ("ck", "cs", "sz", "kq", "gj", "mn", "td", "bp", "bv", "fv", "il", "ct", "st")}
# Tuned on the dev rows of `benchmarks.real_noise`.
_OVER_RIVALS = 2.5
_OVER_NOVELTY, _LEAST_OVER, _MOST_OVER = 200, 1.5, 8  # The first is times the texts' share of new words.
_ACCENT = 0.3
_RIVALS_MASKED = 0.1  # People seldom mask a word that does not matter.
_ABBREVIATIONS = 0.2  # The share of new words whose letters follow no rule.
_SECOND_SLIP, _LEAST_OF_TWO = 0.5, 0.01
_MOST_WEIGHED, _RIVALS = 300_000, 40_000
_SHORTEST, _SHORTEST_WITH_TWO = 3, 6


class Slip(NamedTuple):
    """`typed` stands where the word has its letters from `start` to `end`."""

    chance: float
    start: int
    end: int
    typed: str

    def made_in(self, word: str) -> str:
        return word[: self.start] + self.typed + word[self.end :]


class Misspelling(NamedTuple):
    """`nearer` is the word itself or, after two slips, a misspelling with one."""

    word: str
    nearer: str


class Typist:
    """The chance of each slip, in a word that is misspelt."""

    def __init__(self, language: str | None, alphabet: str) -> None:
        self._keys, self._alphabet = neighbouring_keys(usual_keyboard(language)), alphabet
        self._inflects = language != "en"
        self._in_place_of, self._extra = cache(self._in_place_of_uncached), cache(self._extra_uncached)

    def slips(self, word: str) -> Iterator[Slip]:
        for at, letter in enumerate(word):
            following = word[at + 1 : at + 2]
            changes = [(at, at + 1, typed) for typed in (*self._alphabet, MASK, "") if typed != letter]
            changes += [(at + 1, at + 1, typed) for typed in self._alphabet if typed != following]
            changes += [(at, at + 2, following + letter)] * (following not in ("", letter))
            yield from (Slip(chance, *change) for change in changes if (chance := self.chance(word, *change)))

    def chance(self, word: str, start: int, end: int, typed: str) -> float:
        meant, before, after = word[start:end], word[start - 1 : start], word[end : end + 1]
        if len(meant) == 2:
            return 0.02 if start else 0.005
        if not meant:
            usual = (0.04 if after else 0.1) if typed == before else self._extra(before, typed, after)
        elif not typed:
            is_weak = meant in _VOWELS or before + meant in ("wh", "gh", "rh", "ck")
            usual = 0 if meant == after else 0.25 if meant == before else 0.06 if is_weak else 0.025
        else:
            usual = self._in_place_of(meant, typed) * (typed != MASK or bool(before and after))
        if not start:  # People get the first letter right, and a short word with another is often a new one.
            return usual / 5 * (len(word) > 5 or usual >= _ACCENT)
        if len(word) - end > self._inflects or before in (meant, typed) or usual >= _ACCENT:
            return usual
        # The lists lack many a plural, and names, slang and other languages end a word in their own way.
        return usual / (30 if self._inflects or "s" in (meant, typed) else 10 if typed not in ("", "e") else 3)

    def _in_place_of_uncached(self, meant: str, typed: str) -> float:
        bare = _bare(meant), _bare(typed)
        if bare[0] == bare[1]:
            return _ACCENT
        if typed == MASK or frozenset(bare) in _ALIKE or (bare[0] in _VOWELS and bare[1] in _VOWELS):
            return 0.015
        return 0.005 if typed in self._keys.get(meant, "") else 0.0003

    def _extra_uncached(self, before: str, typed: str, after: str) -> float:
        if typed in _VOWELS:
            return 0.012 if typed == "e" else 0.004
        return 0.003 if typed in self._keys.get(before, "") + self._keys.get(after, "") else 0.0005


class LetterModel:
    """How likely a string is as a word that no list has, by the letters that follow each two in known words."""

    def __init__(self, words: Iterable[str]) -> None:
        self._counts = Counter(
            padded[at - size : at]
            for padded in (f"  {word} " for word in words)
            for at in range(3, len(padded) + 1)
            for size in (1, 2, 3)
        )
        self._totals = Counter[str]()
        for letters, count in self._counts.items():
            self._totals[letters[:-1]] += count
        self._next = cache(self._next_uncached)

    def chance(self, word: str) -> float:
        padded = f"  {word} "
        abbreviated = _ABBREVIATIONS / 26 ** len(word)
        return abbreviated + math.prod([self._next(padded[at : at + 3]) for at in range(len(word) + 1)])

    def _next_uncached(self, letters: str) -> float:
        """Slang, names and foreign words are spelt less regularly, so the shorter contexts have a say."""
        parts = zip((letters, letters[1:], letters[2:]), (0.6, 0.25, 0.15), strict=True)
        return sum(share * self._counts[own] / (self._totals[own[:-1]] + 1) for own, share in parts) + 1e-4


def sure_misspellings(lexicon: Lexicon) -> dict[str, Misspelling]:
    """Return them with the most frequent first. With no word list, nothing tells a slip from a word."""
    if not lexicon.listed:
        return {}
    typist, rivals = Typist(lexicon.language, lexicon.alphabet), {*islice(lexicon.listed, _RIVALS), *lexicon.common}
    spelling, weights = LetterModel(rivals), defaultdict[str, dict[str, float]](dict)
    halfway = defaultdict[tuple[str, str], list[str]](list)
    candidates = sorted(_candidates(lexicon, typist), key=itemgetter(0), reverse=True)
    for _, weight, word, between, typed in candidates[:_MOST_WEIGHED]:
        if typed not in lexicon.known:
            weights[typed][word] = weights[typed].get(word, 0) + weight
            halfway[typed, word] += between or [word]
    near = defaultdict[str, list[str]](list)
    for word in sorted(rivals.difference(lexicon.targets)):
        for key in _shortened(word):
            near[key].append(word)

    meant, over_novelty = {}, min(max(_OVER_NOVELTY * lexicon.new_share, _LEAST_OVER), _MOST_OVER)
    for typed, own in weights.items():
        weight, is_masked = own[word := max(own, key=own.__getitem__)], MASK in typed
        is_a_plural = typed[-1] == "s" and len(typed) > 5 and typed[:-1] in lexicon.listed and typed[-2] != "s"
        if is_masked or (weight >= over_novelty * spelling.chance(typed) and not is_a_plural):
            others = {other for key in _shortened(typed) for other in near.get(key, ())}
            rest = sum(lexicon.chance(other) * _chance(typist, other, typed) for other in others)
            if weight >= _OVER_RIVALS * (sum(own.values()) - weight + rest * (_RIVALS_MASKED if is_masked else 1)):
                meant[typed] = word
    direct = {typed: word for typed, word in meant.items() if word in halfway[typed, word]}
    sure = {}
    for typed, word in meant.items():
        steps = (own for own in halfway[typed, word] if direct.get(own) == word)
        if nearer := word if typed in direct else next(steps, None):
            sure[typed] = Misspelling(word, nearer)
    return sure


def slip_between(word: str, typed: str) -> Slip:
    """Return the least change that makes `typed` of `word`, as late in the word as it can be. It has no chance yet."""
    start = Prefix.similarity(word, typed)
    same = Postfix.similarity(word[start:], typed[start:])
    return Slip(0, start, len(word) - same, typed[start : len(typed) - same])


def _candidates(lexicon: Lexicon, typist: Typist) -> Iterator[tuple[float, float, str, tuple[str, ...], str]]:
    """The first figure ranks them. A rare word is misspelt more often than a common one, and says more.

    After two slips, the tuple has the word with each of them alone.
    """
    for word in lexicon.targets:
        if len(word) < _SHORTEST:
            continue
        share, slips = lexicon.chance(word), list(typist.slips(word))
        worth = share**0.3
        for slip in slips:
            if len(typed := slip.made_in(word)) >= _SHORTEST:
                yield worth * slip.chance, share * slip.chance, word, (), typed
        usual = [slip for slip in slips if slip.chance >= _LEAST_OF_TWO and (len(word) >= 5 or slip.typed == MASK)]
        usual = [slip for slip in usual if len(slip.typed) < 2 and slip.start]  # Those take both rounds of rules alone.
        for late in usual:
            nearer = late.made_in(word)
            for early in usual:
                if early.end <= late.start and early.start < late.start:
                    typed, chance = early.made_in(nearer), early.chance * late.chance * _SECOND_SLIP
                    if len(typed) >= _SHORTEST_WITH_TWO or MASK in typed or chance >= _LEAST_OF_TWO:
                        yield worth * chance, share * chance, word, (nearer, early.made_in(word)), typed


def _chance(typist: Typist, word: str, typed: str) -> float:
    _, start, end, letters = slip_between(word, typed)
    is_one = max(end - start, len(letters)) == 1 or (len(letters) == 2 and letters[::-1] == word[start:end])
    return max(typist.chance(word, start, end, letters), 0.001 * (not start)) if is_one else 0


def _shortened(word: str) -> list[str]:
    return [word, *(word[:at] + word[at + 1 :] for at in range(len(word)))]


def _bare(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]
