"""Find the words that a model reacts to, by giving it each alone."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from hf_vlaug.repair.lexicon import listed_words
from hf_vlaug.runtime.console import progress_bar
from hf_vlaug.victims.classifier import ClassifierVictim

_COMMONEST, _RELATIVES, _AT_ONCE = 24_000, 2000, 1000
_MOST, _LEAST_PULL = 2200, 0.15
_STRONGEST, _SHORTEST_STEM = 300, 4


def moving_words(victim: ClassifierVictim, language: str, is_quiet: bool) -> list[str]:
    """Rare words are tried only where they hold one that the model reacts to, as its plural does."""
    shares = listed_words(language)
    listed = (word for word in shares if len(word) > 2)
    words = list(islice(listed, _COMMONEST))
    with victim.borrowed():
        scores = _scores(victim, words, "Finding the words that the model reacts to", is_quiet)
        stems = {words[at] for at in np.argsort(-_pulls(scores))[:_STRONGEST]}
        rare = (word for word in listed if not stems.isdisjoint(_parts(word)))
        if relatives := list(islice(rare, _RELATIVES)):
            words += relatives
            scores = np.concatenate([scores, _scores(victim, relatives, "Trying their other forms", is_quiet)])
    pulls = _pulls(scores)
    worth = pulls**2 * np.array([shares[word] for word in words]) ** 0.2
    return [words[at] for at in np.argsort(-worth, kind="stable") if pulls[at] >= _LEAST_PULL][:_MOST]


def _scores(victim: ClassifierVictim, words: Sequence[str], title: str, is_quiet: bool) -> np.ndarray:
    found = []
    with progress_bar(title, len(words), is_quiet) as tick:
        for first in range(0, len(words), _AT_ONCE):
            for output in victim.outputs([(word,) for word in words[first : first + _AT_ONCE]]):
                found.append(np.ravel(output))
                tick()
    scores = np.array(found)
    return scores if victim.labelling == "classes" else scores - scores.mean(axis=1, keepdims=True)


def _pulls(scores: np.ndarray) -> np.ndarray:
    """How far a word moves any class from where most words leave it, as a share of the furthest that one does."""
    moved = scores - np.median(scores, axis=0)
    return (moved / np.maximum(moved.max(axis=0), 1e-6)).max(axis=1)


def _parts(word: str) -> Iterator[str]:
    for size in range(_SHORTEST_STEM, len(word)):
        yield from (word[:size], word[-size:])
