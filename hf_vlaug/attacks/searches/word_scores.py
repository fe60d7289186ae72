"""First-order estimates of what a new word adds to the margin, for all the sites of a wave at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.runtime.batching import affordable, to_device, to_host
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.calibration import Calibration, usual_gradients
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient

_WORDS_A_TOKEN = 8  # Scoring so many words takes about the memory of one token's forward pass.


class SiteGradient(NamedTuple):
    """The gradient at a site. `indices` are the tokens that stand for it: a word's own, or a blank."""

    site: Site
    gradient: Gradient
    indices: list[int]

    @property
    def deletion_gain(self) -> float:
        return (
            0
            if self.indices[0] in self.gradient.tokens.blanks
            else sum(self.gradient.deletion_gains[i] for i in self.indices)
        )


Asked = tuple[SiteGradient, Mapping[int, float], list[str]]  # A site's slope, its goal's leaning, and `readable` words.


class Scored(NamedTuple):
    """Words for one site. Each has its first-order gain by the gradient there, and by its class's usual one."""

    words: list[str]
    gains: np.ndarray
    usual_gains: np.ndarray


class WordScorer:
    """Words reach the victim as words, so it need share no vocabulary with a proposer."""

    def __init__(self, victim: ClassifierVictim) -> None:
        self._victim = victim
        self._numbers: dict[str, int] = {}
        self._pieces: list[list[int]] = []

    def readable(self, words: Iterable[str]) -> list[str]:
        words = list(words)
        if fresh := [word for word in dict.fromkeys(words) if word not in self._numbers]:
            special = set(self._victim.tokenizer.all_special_ids)
            for word, pieces in zip(fresh, encode_words(self._victim.tokenizer, fresh), strict=True):
                self._numbers[word] = len(self._pieces)
                self._pieces.append(pieces if special.isdisjoint(pieces) else [])
        return [word for word in words if self.pieces(word)]

    def pieces(self, word: str) -> list[int]:
        return self._pieces[self._numbers[word]]

    def scores(self, calibration: Calibration, asked: Sequence[Asked]) -> list[Scored]:
        most = max(len(words) for _, _, words in asked)
        at_once = max(affordable(self._victim.batch_tokens) * _WORDS_A_TOKEN // most, 1)
        parts = to_host(
            [self._products(calibration, asked[at : at + at_once], most) for at in range(0, len(asked), at_once)]
        )
        return [
            Scored(words, slope.deletion_gain + found[: len(words), 0], found[: len(words), 1])
            for (slope, _, words), found in zip(asked, np.concatenate(parts), strict=True)
        ]

    def _products(self, calibration: Calibration, asked: Sequence[Asked], most: int) -> Tensor:
        """A word's tokens are first blanked; the new word then takes their place, so it meets their mean gradient."""
        device, numbers = self._victim.device, np.empty((len(asked), most), np.int64)
        for line, (_, _, words) in zip(numbers, asked, strict=True):
            line[: len(words)] = list(map(self._numbers.__getitem__, words))
            line[len(words) :] = line[0]
        distinct, inverse = np.unique(numbers, return_inverse=True)
        embeddings = self._victim.embed_words([self._pieces[number] for number in distinct.tolist()])
        classes = usual_gradients(calibration.class_gradients, [leaning for _, leaning, _ in asked])
        directions = torch.stack([mean_gradients([slope for slope, _, _ in asked]), classes], dim=1)
        chosen = to_device(inverse.reshape(len(asked), 1, most), device).expand(-1, 2, -1)
        return ((directions @ embeddings.T).gather(2, chosen) - directions @ calibration.blank[:, None]).mT


def mean_gradients(slopes: Sequence[SiteGradient]) -> Tensor:
    """Return the mean of each slope's gradients. Shape: (slopes, width)."""
    passes = {id(slope.gradient): slope.gradient for slope in slopes}
    firsts = dict(zip(passes, np.cumsum([0, *(len(found.norms) for found in passes.values())]).tolist(), strict=False))
    values = torch.cat([found.values for found in passes.values()])
    tokens = [firsts[id(slope.gradient)] + index for slope in slopes for index in slope.indices]
    starts = np.cumsum([0, *(len(slope.indices) for slope in slopes[:-1])])
    return torch.nn.functional.embedding_bag(to_device(tokens, values.device), values, to_device(starts, values.device))
