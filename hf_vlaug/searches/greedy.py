"""What TextFooler and BERT-Attack share: rank the words by deleting each, then swap them one at a time."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence, Set
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack, Search
from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.rows.row import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.ranking import Change
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.function import FunctionVictim, Predict


class BlackBoxAttack(Attack):
    _uses_gradients = False

    def __init__(
        self,
        model: PreTrainedModel | Predict,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str = DEFAULT_PRESET,
        *,
        class_names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        if isinstance(tokenizer, str):
            raise TypeError(f"the second argument is the tokenizer. Give a preset by name, as preset={tokenizer!r}.")
        if callable(model) and not hasattr(model, "config") and tokenizer is None:
            model = FunctionVictim(model, class_names, options.get("batch_tokens"))
        elif class_names is not None:
            raise TypeError("class_names is for a function with no tokenizer. A model has them in config.id2label.")
        super().__init__(model, tokenizer, preset, **options)
        self._protected = self.config._unwritable_words()

    @abstractmethod
    def _substitutes(self, row: Row, draft: Draft, site: Site) -> Steps[list[str]]:
        """Return the words to try at `site`, the one preferred first."""

    def _start_run(self) -> tuple[Tensor, Search]:
        return torch.zeros(0), self._search

    def _usable(self, words: Iterable[str]) -> list[str]:
        return [word for word in dict.fromkeys(map(str.lower, words)) if word not in self._protected]

    def _search(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        draft = row.original
        for site in (yield from _by_importance(row)):
            if len(draft.changes) >= row.max_edits or row.queries_left < 1:
                break
            words = yield from self._substitutes(row, draft, site)
            drafts = (draft.changed(site, word) for word in words if (site, word) not in spent)
            candidates = list(filter(row.is_within_limits, drafts))
            if success := (yield from row.first_success(candidates)):
                return success
            draft = yield from _most_damaging(row, draft, candidates)
        return None


def _by_importance(row: Row) -> Steps[list[Site]]:
    """Rank by the fall in the label's probability. Half of the queries are kept for the swaps."""
    sites = row.content_words
    if len(sites) < 2:
        return sites
    count = math.floor(min(len(sites), (row.queries + row.queries_left) / 2))
    odds = yield from row.log_odds([row.original.changed(site, "") for site in sites[:count]])
    return [site for _, site in sorted(zip(odds, sites, strict=False))] + sites[count:]


def _most_damaging(row: Row, draft: Draft, candidates: list[Draft]) -> Steps[Draft]:
    """Return the candidate that lowers the label's probability most and passes the guards, or else `draft`."""
    now, *odds = yield from row.log_odds([draft, *candidates])
    for after, candidate in sorted(zip(odds, candidates, strict=True), key=lambda pair: pair[0]):
        if after < now and (yield from row.passes_guards(candidate)):
            return candidate
    return draft
