"""Any word that a masked LM would put in a place."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from hf_vlaug.attacks.language_model import Cloze, Suggestions
from hf_vlaug.attacks.proposers.base import Offer, Proposer, Supplies
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site


class MaskedLMProposer(Proposer):
    most_sites = 32
    _context_words = 8

    def __init__(self, supplies: Supplies) -> None:
        self._victim, self._top_k, self._masked_lm = supplies.victim, supplies.top_k, supplies.load_masked_lm()

    def offers(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[Offer]]:
        return [dict.fromkeys(found.words, 1.0) for found in (yield from self._suggestions(row, draft, sites))]

    def digest(self) -> str | None:
        return self._masked_lm.digest() if self._masked_lm else None

    def reset(self, device: torch.device) -> None:
        if self._masked_lm:
            self._masked_lm.model.to(device)

    def _suggestions(self, row: TextRow, draft: Draft, sites: Sequence[Site]) -> Steps[list[Suggestions]]:
        # A made-up word brings the spaces that a new word would have.
        contexts = ((site, draft.changed(site, "x").surroundings(site, self._context_words)) for site in sites)
        clozes = [Cloze(*context, self._top_k, draft.original_word(site)) for site, context in contexts]
        return (yield from row.ask_once(self._suggest, clozes))

    def _suggest(self, clozes: list[Cloze]) -> list[Suggestions]:
        assert self._masked_lm
        return self._masked_lm.suggest(clozes, self._victim.batch_tokens)
