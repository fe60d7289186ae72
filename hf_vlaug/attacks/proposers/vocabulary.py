"""HotFlip's candidates: the victim's own whole words that lie furthest along the gradient."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from hf_vlaug.attacks.proposers.base import WordProposer
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.classifier import ClassifierVictim


class VocabularyProposer(WordProposer):
    def __init__(self, victim: ClassifierVictim, top_k: int) -> None:
        self._victim, words = victim, whole_words(victim.tokenizer)
        self._ids, self._words, self._top_k = list(words), list(words.values()), min(top_k, len(words))

    def suggest(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[list[str]]]:
        yield from ()
        if not sites:
            return []
        best = (torch.stack([values.mean(dim=0) for values in gradients]) @ self._embeddings.T).topk(self._top_k)
        return [[self._words[index] for index in indices] for indices in best.indices.tolist()]

    def reset(self, device: torch.device) -> None:
        self._embeddings = self._victim.embed(self._ids)
