"""Hand a generator's soft choice of words to a classifier that has another vocabulary."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_vlaug.attacks.greybox.rewriting import Reading
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.tokens import Span


class Swaps(NamedTuple):
    """For each free token, some of the generator's words and their weights. What is left of 1 stays with its own."""

    words: Tensor
    weights: Tensor


class SoftWordClassifier:
    """Each of the generator's words stands for the mean of the classifier's embeddings of its pieces."""

    def __init__(self, words: Mapping[int, str], classifier: ClassifierVictim) -> None:
        with classifier.borrowed():
            pieces = encode_words(classifier.tokenizer, list(words.values()))
        self._classifier = classifier
        self._pieces = {token: word or [classifier.placeholder] for token, word in zip(words, pieces, strict=True)}

    def logits(self, readings: Sequence[Reading], free: Tensor, swaps: Swaps) -> Tensor:
        """Classify the rows with their free words mixed. `free` marks the generator's tokens."""
        classifier, device = self._classifier, self._classifier.device
        rows = [reading.row.tokens for reading in readings]
        starts = [0, *torch.tensor([len(row.ids) for row in rows]).cumsum(dim=0).tolist()]
        pairs = []
        for number, (row, index) in enumerate(free.nonzero().tolist()):
            site = readings[row].places[index]
            pairs += [(number, starts[row] + at) for at in rows[row].covering(Span(site.side, site.start, site.end))]
        numbers, places = torch.tensor(pairs, dtype=torch.long, device=device).reshape(-1, 2).T

        own = classifier.embed([token for row in rows for token in row.ids]).detach()
        mixed = (swaps.weights[..., None] * self._embed(swaps.words)).sum(dim=1)
        shifts = mixed[numbers] - swaps.weights.sum(dim=1)[numbers, None] * own[places]
        offsets = torch.zeros_like(own).index_add(0, places, shifts.to(own.dtype))
        return classifier.differentiable_logits(rows, offsets.split([len(row.ids) for row in rows]))

    def _embed(self, words: Tensor) -> Tensor:
        distinct, numbers = words.unique(return_inverse=True)
        return self._classifier.embed_words([self._pieces[token] for token in distinct.tolist()])[numbers]
