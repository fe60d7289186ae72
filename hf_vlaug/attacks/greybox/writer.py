"""What the generators' writers share, and the recipe that takes their likeliest texts and asks no victim."""

from abc import abstractmethod
from collections.abc import Callable, Set
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from transformers import PreTrainedTokenizerBase

from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.whole_texts import WholeTextSearch, WholeTextWriter
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, Texts


class GeneratorWriter(WholeTextWriter):
    generator: Any
    tokenizer: PreTrainedTokenizerBase

    @abstractmethod
    def drafts(
        self, row: TextRow, count: int, spent: Set[Change] = frozenset(), may_copy: bool = False
    ) -> Steps[list[Draft]]:
        """With `may_copy`, a generator that would rather copy the text gives none."""

    def reset(self, device: torch.device) -> None:
        self.generator.to(device)

    def digests(self) -> tuple[object, ...]:
        return (digest_model(self.generator, self.tokenizer),)


AnyWriter = TypeVar("AnyWriter", bound=GeneratorWriter)


class UncheckedRecipe(Recipe):
    """Its rows have no way to ask a victim. The limits and the guards still hold."""

    verifies = False

    def row_maker(self, search: object = None) -> Callable[[Texts, Any], TextRow]:
        return partial(TextRow, rules=self.rules())

    def attack(self, row: TextRow) -> Steps[AttackResult]:
        examples, writer = [], writer_of(self, GeneratorWriter)  # type: ignore[type-abstract]
        for draft in (yield from writer.drafts(row, self.config.num_examples, may_copy=True)):
            if (yield from row.passes_guards(draft)):
                examples.append(result_of(draft, "unchecked", similarity=(yield from row.similarity(draft))))
        first, *others = examples or [result_of(row.original, "failed")]
        return replace(first, refusals=row.refusals, alternatives=tuple(others))


def writer_of(recipe: Recipe, kind: type[AnyWriter]) -> AnyWriter:
    assert isinstance(recipe.search, WholeTextSearch)
    assert isinstance(recipe.search.writer, kind)
    return recipe.search.writer
