"""Choose among the texts of one decoding: by asking the victim, or unchecked."""

import heapq
from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from hf_vlaug.attacks.greybox.rewriting import Offers, Rewriter
from hf_vlaug.attacks.greybox.tagging import EditWriter
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.rows.queried import Row
from hf_vlaug.rows.row import TextRow
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.base import Search
from hf_vlaug.text.draft import Change, Draft, Texts


class GeneratorSearch(Search):
    def __init__(self, rewriter: Rewriter | EditWriter, num_candidates: int) -> None:
        self.rewriter, self._num_candidates = rewriter, num_candidates

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        success = yield from row.first_success((yield from self.drafts(row, self._num_candidates, spent)))
        return success and (yield from row.pruned(success))

    def drafts(
        self, row: TextRow, count: int, spent: Set[Change] = frozenset(), is_checked: bool = True
    ) -> Steps[list[Draft]]:
        """Unchecked, a generator that would rather copy a text does so."""
        if isinstance(self.rewriter, EditWriter):
            return (yield from self.rewriter.drafts(row, count, spent))
        (offers,) = yield from row.ask_once(self.rewriter.offers, [row])
        takes_all = is_checked or not self.rewriter.generator.copies_by_default
        return [draft for odds, draft in likeliest_drafts(row, offers, count, spent) if odds > 0 or takes_all]

    def reset(self, device: torch.device) -> None:
        self.rewriter.generator.to(device)

    def digests(self) -> tuple[object, ...]:
        return (digest_model(self.rewriter.generator, self.rewriter.tokenizer),)


class UncheckedRecipe(Recipe):
    """Its rows have no way to ask a victim. The limits and the guards still hold."""

    verifies = False
    search: GeneratorSearch

    def row_maker(self) -> Callable[[Texts, Any], TextRow]:
        return partial(TextRow, rules=self.rules())

    def attack(self, row: TextRow) -> Steps[AttackResult]:
        examples = []
        for draft in (yield from self.search.drafts(row, self.config.num_examples, is_checked=False)):
            if (yield from row.passes_guards(draft)):
                examples.append(result_of(draft, "unchecked", similarity=(yield from row.similarity(draft))))
        first, *others = examples or [result_of(row.original, "failed")]
        return replace(first, refusals=row.refusals, alternatives=tuple(others))


def likeliest_drafts(
    row: TextRow, offers: Offers, count: int, spent: Set[Change] = frozenset()
) -> list[tuple[float, Draft]]:
    """Return up to `count` edited drafts within the budget, likeliest first, with their log-odds against no edit."""
    beam: list[tuple[float, tuple[Change, ...]]] = [(0.0, ())]
    for site, words in sorted(offers.items(), key=lambda offer: -offer[1][0][1]):
        fresh = [(word, gain) for word, gain in words if (site, word) not in spent][:count]
        open_entries = (entry for entry in beam if len(entry[1]) < row.max_edits)
        grown = [(odds + gain, (*changes, (site, word))) for odds, changes in open_entries for word, gain in fresh]
        beam = heapq.nlargest(count + 1, beam + grown, key=lambda entry: entry[0])
    drafts = ((odds, Draft(row.original.originals, dict(changes))) for odds, changes in beam)
    return [(odds, draft) for odds, draft in drafts if row.is_within_limits(draft)][:count]
