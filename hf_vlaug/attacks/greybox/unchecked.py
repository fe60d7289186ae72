"""Take a generator's likeliest texts, and ask no victim."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from hf_vlaug.attacks.greybox.writer import GeneratorWriter
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.whole_texts import WholeTextSearch
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Texts

AnyWriter = TypeVar("AnyWriter", bound=GeneratorWriter)


class UncheckedRecipe(Recipe):
    """Its rows have no way to ask a victim. The limits and the guards still hold."""

    verifies = False

    def row_maker(self) -> Callable[[Texts, Any], TextRow]:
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
