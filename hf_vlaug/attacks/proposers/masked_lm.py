"""Any word that a masked LM would put at a site."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.attacks.masked_lm import Cloze, MaskedLM
from hf_vlaug.attacks.proposers.base import WordProposer
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.fixed_words import is_negation
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.base import TextWindow

_CONTEXT_WORDS = 8
# For `next_try`, tuned on SST-2's dev rows. Gains are shares of the original margin.
_NOISE, _BOLDNESS = 0.3, 0.3
_RANK_PENALTY, _NEGATION_BONUS = 0.02, 0.3


class MaskedLMProposer(WordProposer):
    """An attack that only deletes has no masked LM."""

    most_sites = 32

    def __init__(self, victim: TextWindow, masked_lm: MaskedLM | None, top_k: int, edit_kinds: Iterable[str]) -> None:
        super().__init__(masked_lm)
        self._victim, self._masked_lm, self._top_k = victim, masked_lm, top_k
        self.edit_kinds, self.deletes_any_word = edit_kinds, "delete" in edit_kinds

    def suggest(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[list[str]]]:
        # A made-up word brings the spaces that a new word would have.
        contexts = ((site, draft.changed(site, "x").surroundings(site, _CONTEXT_WORDS)) for site in sites)
        clozes = [Cloze(*context, self._top_k, draft.original_word(site)) for site, context in contexts]
        return (yield from row.ask_once(self._fill, clozes))

    def next_try(self, changes: Sequence[Change], gains: Mapping[str, float]) -> int:
        """Words that are near in the masked LM's embeddings act alike. Take the best upper bound on that view."""
        if not changes[0][1]:
            return 0
        words = [word.lower() for _, word in changes]
        hopes = _NEGATION_BONUS * np.array(list(map(is_negation, words))) - _RANK_PENALTY * np.log1p(range(len(words)))
        if gains:
            tried = self._vectors(list(gains))
            likeness = self._vectors(words) @ tried.T
            weights = np.linalg.solve(tried @ tried.T + _NOISE * np.eye(len(tried)), likeness.T).T
            doubt = np.sqrt(np.maximum(1 - (weights * likeness).sum(axis=1), 0))
            hopes += weights @ np.array(list(gains.values())) + _BOLDNESS * doubt
        return int(hopes.argmax())

    def _fill(self, clozes: list[Cloze]) -> list[list[str]]:
        assert self._masked_lm
        return [found.words for found in self._masked_lm.suggest(clozes, self._victim.batch_tokens)]

    def _vectors(self, words: list[str]) -> np.ndarray:
        numbers, table = self._table
        return table[[numbers.get(word, -1) for word in words]]

    @cached_property
    def _table(self) -> tuple[dict[str, int], np.ndarray]:
        """The last row, of zeros, is for the words that the masked LM lacks."""
        assert self._masked_lm
        vectors = self._masked_lm.word_vectors()
        centred = torch.nn.functional.normalize(vectors - vectors.mean(dim=0))
        numbers = {word.lower(): number for number, word in enumerate(self._masked_lm.words)}
        return numbers, torch.cat([centred, torch.zeros_like(centred[:1])]).numpy()
