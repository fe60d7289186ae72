"""Hand a generator's soft choice of words to a classifier that has another vocabulary."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from hf_vlaug.attacks.rewriting import Reading
from hf_vlaug.lexicon.vocabulary import encode_words
from hf_vlaug.victims.classifier import Victim
from hf_vlaug.victims.tokens import Span


class Link:
    """Each of the generator's words stands for the mean of the classifier's embeddings of its pieces."""

    def __init__(self, words: Mapping[int, str], classifier: Victim) -> None:
        with classifier.borrowed():
            pieces = encode_words(classifier.tokenizer, list(words.values()))
        self._classifier = classifier
        self._pieces = torch.tensor([piece for word in pieces for piece in word], dtype=torch.long)
        self._owners = torch.tensor([token for token, word in zip(words, pieces, strict=True) for _ in word])
        self._shares = torch.tensor([1 / len(word) for word in pieces for _ in word])

    def logits(self, readings: Sequence[Reading], free: Tensor, swaps: Tensor) -> Tensor:
        """Classify the rows with their free words mixed.

        Args:
            free: Of shape (batch, length), in the generator's tokens.
            swaps: For each free token, the weight of every other word. What is left of 1 stays with its own.
        """
        classifier, device = self._classifier, self._classifier.device
        rows = [reading.row.tokens for reading in readings]
        starts = [0, *torch.tensor([len(row.ids) for row in rows]).cumsum(dim=0).tolist()]
        pairs = []
        for number, (row, index) in enumerate(free.nonzero().tolist()):
            site = readings[row].places[index]
            pairs += [(number, starts[row] + at) for at in rows[row].covering(Span(site.side, site.start, site.end))]
        numbers, places = torch.tensor(pairs, dtype=torch.long, device=device).reshape(-1, 2).T

        own = classifier.embed([token for row in rows for token in row.ids]).detach()
        pieces = classifier.embed(self._pieces) * self._shares.to(device)[:, None]
        table = own.new_zeros(swaps.shape[1], own.shape[1]).index_add(0, self._owners.to(device), pieces)
        shifts = (swaps @ table)[numbers] - swaps.sum(dim=1)[numbers, None] * own[places]
        offsets = torch.zeros_like(own).index_add(0, places, shifts.to(own.dtype))
        return classifier.differentiable_logits(rows, offsets.split([len(row.ids) for row in rows]))
