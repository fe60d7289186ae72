"""Find the words that a model reacts to, by giving it each nearly alone."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from hf_vlaug.repair.lexicon import listed_words
from hf_vlaug.runtime.console import progress_bar
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.base import Output
from hf_vlaug.victims.classifier import ClassifierVictim

_ALWAYS_TRIED, _COMMONEST, _RELATIVES, _AT_ONCE = 5000, 26_000, 1500, 1000
_MOST, _LEAST_PULL = 3200, 0.12
_STRONGEST, _SHORTEST_STEM = 300, 4
_ENDINGS = ("s", "es", "d", "ed", "ing", "ly")
_LEAD_INS = {"en": "you "}  # Many a word, such as "clown", moves a model only when it is said of someone.


def moving_words(victim: ClassifierVictim, language: str, is_quiet: bool) -> list[str]:
    """A rare word is tried only where it holds one that the model reacts to. A rare plural goes with its word."""
    shares = listed_words(language)
    listed = (word for word in shares if len(word) > 2)
    ranks = {word: rank for rank, word in enumerate(islice(listed, _COMMONEST))}
    stems = {word: _stem_of(word, ranks) for word in ranks}
    words = [word for word, stem in stems.items() if stem == word]
    lead_in = "" if victim.labelling == "tags" else _LEAD_INS.get(language, "")
    with victim.borrowed(), searching_in("auto"):
        scores = _scores(victim, lead_in, words, "Finding the words that the model reacts to", is_quiet)
        strongest = {words[at] for at in np.argsort(-_pulls(scores))[:_STRONGEST]}
        rare = (word for word in listed if not strongest.isdisjoint(_parts(word)))
        if relatives := list(islice(rare, _RELATIVES)):
            words += relatives
            scores = np.concatenate([scores, _scores(victim, lead_in, relatives, "Trying their other forms", is_quiet)])
    pulls = dict(zip(words, _pulls(scores).tolist(), strict=True))
    pulls |= {word: pulls[stem] for word, stem in stems.items()}
    ranked = sorted(pulls, key=lambda word: -(pulls[word] ** 2) * shares[word] ** 0.2)
    return [word for word in ranked if pulls[word] >= _LEAST_PULL][:_MOST]


def _stem_of(word: str, ranks: dict[str, int]) -> str:
    stems = (word.removesuffix(ending) for ending in _ENDINGS if ranks[word] >= _ALWAYS_TRIED)
    commoner = (stem for stem in stems if len(stem) >= _SHORTEST_STEM and ranks.get(stem, _COMMONEST) < ranks[word])
    return word if (stem := next(commoner, None)) is None else _stem_of(stem, ranks)


def outputs_with_progress(
    victim: ClassifierVictim, rows: Sequence[Texts], title: str, is_quiet: bool, exact: bool = False
) -> list[Output]:
    """The victim must be borrowed."""
    found = []
    with progress_bar(title, len(rows), is_quiet or not rows) as tick:
        for first in range(0, len(rows), _AT_ONCE):
            for output in victim.outputs(rows[first : first + _AT_ONCE], exact):
                found.append(output)
                tick()
    return found


def _scores(victim: ClassifierVictim, lead_in: str, words: Sequence[str], title: str, is_quiet: bool) -> np.ndarray:
    outputs = outputs_with_progress(victim, [(lead_in + word,) for word in words], title, is_quiet)
    scores = np.array(list(map(np.ravel, outputs)))
    return scores if victim.labelling == "classes" else scores - scores.mean(axis=1, keepdims=True)


def _pulls(scores: np.ndarray) -> np.ndarray:
    """How far a word moves any class from where most words leave it, as a share of the furthest that one does."""
    moved = scores - np.median(scores, axis=0)
    return (moved / np.maximum(moved.max(axis=0), 1e-6)).max(axis=1)


def _parts(word: str) -> Iterator[str]:
    for size in range(_SHORTEST_STEM, len(word)):
        yield from (word[:size], word[-size:])
