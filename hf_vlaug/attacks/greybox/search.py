"""Choose among the texts of one decoding: by asking the victim, or unchecked."""

from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch

from hf_vlaug.attacks.greybox.rewriting import Rewriter
from hf_vlaug.attacks.greybox.tagging import EditWriter
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, Texts

Writer = TypeVar("Writer", Rewriter, EditWriter)


class GeneratorSearch(Search):
    def __init__(self, writer: Rewriter | EditWriter, num_candidates: int) -> None:
        self.writer, self._num_candidates = writer, num_candidates

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        success = yield from row.first_success((yield from self.writer.drafts(row, self._num_candidates, spent)))
        return success and (yield from row.pruned(success))

    def reset(self, device: torch.device) -> None:
        self.writer.generator.to(device)

    def digests(self) -> tuple[object, ...]:
        return (digest_model(self.writer.generator, self.writer.tokenizer),)


class UncheckedRecipe(Recipe):
    """Its rows have no way to ask a victim. The limits and the guards still hold."""

    verifies = False
    search: GeneratorSearch

    def row_maker(self) -> Callable[[Texts, Any], TextRow]:
        return partial(TextRow, rules=self.rules())

    def attack(self, row: TextRow) -> Steps[AttackResult]:
        examples = []
        for draft in (yield from self.search.writer.drafts(row, self.config.num_examples, may_copy=True)):
            if (yield from row.passes_guards(draft)):
                examples.append(result_of(draft, "unchecked", similarity=(yield from row.similarity(draft))))
        first, *others = examples or [result_of(row.original, "failed")]
        return replace(first, refusals=row.refusals, alternatives=tuple(others))


def writer_of(recipe: Recipe, kind: type[Writer]) -> Writer:
    assert isinstance(recipe.search, GeneratorSearch)
    assert isinstance(recipe.search.writer, kind)
    return recipe.search.writer
