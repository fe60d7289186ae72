"""An attack's parts, and the checks on what its search finds."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.result import AttackResult, Keep, Status, check_keep, examples_in, result_of
from hf_vlaug.attacks.rows.questions import VictimCalls
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.rows.text_row import Rules
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, Texts
from hf_vlaug.victims.calibration import UsualMargin
from hf_vlaug.victims.goals import Goal


@dataclass(eq=False)
class Recipe:
    verifies: ClassVar[bool] = True

    victim: Any
    goal: Goal
    config: AttackConfig
    encoder: SentenceEncoder
    guards: Sequence[Guard]
    search: Search = field(init=False)
    row_class: type[Row] = Row
    keeps_hardest: bool = False

    def __post_init__(self) -> None:
        self._usual_margin = UsualMargin(self.victim)

    def for_one_call(self, num_examples: int | None, keep: Keep) -> Self:
        check_keep(keep)
        recipe = copy(self)
        recipe.keeps_hardest = keep == "hardest"
        if num_examples is not None:
            recipe.config = replace(self.config, num_examples=num_examples)
        return recipe

    def rules(self) -> Rules:
        """Get the guards ready for one call. The victim must be borrowed."""
        self.encoder.move_to(self.victim.device)
        for guard in self.guards:
            guard.reset(self.victim.device)
        parts = {"reader": self.victim, "encoder": self.encoder, "guards": self.guards}
        return Rules(**parts, config=self.config, measure_usual_margin=self._usual_margin)

    def row_maker(self) -> Callable[[Texts, Any], Any]:
        calls = VictimCalls(self.victim, self.goal, self.search.blank)
        return partial(self.row_class, rules=self.rules(), calls=calls)

    def attack(self, row: Row) -> Steps[AttackResult]:
        result = yield from self._outcome(row)
        if not self.keeps_hardest:
            return result
        if result.status == "skipped":
            if result.prediction is None:  # A function gave no class, so no copy can be harder.
                return result
            row.move_boundary()
            yield from row.first_pass(self.search.takes_gradients)
            yield from self._drafts(row)
        taken = {(found.text, found.pair or "")[: len(row.original.texts)] for found in examples_in(result)}
        copies = []
        for draft in (yield from row.hardest(self.config.num_examples - len(taken), taken)):
            copies.append((yield from self._checked(row, draft, "failed")))
        return replace(result, hardest=tuple(copies), queries=row.queries, refusals=row.refusals)

    def _checked(self, row: Row, draft: Draft, status: Status) -> Steps[AttackResult]:
        prediction = self.goal.prediction((yield from row.exact(draft)).output)
        similarity = yield from row.similarity(draft)
        return result_of(draft, status, prediction=prediction, similarity=similarity, queries=row.queries)

    def _outcome(self, row: Row) -> Steps[AttackResult]:
        if self.victim.is_always_exact:  # Then this pass also tells whether the victim is right.
            yield from row.first_pass(self.search.takes_gradients)
        output = (yield from row.exact(row.original)).output
        row.settle(output)
        unedited = partial(result_of, row.original, prediction=self.goal.prediction(output))
        if self.goal.is_already_met(output, row.target):
            return unedited("skipped", queries=row.queries, reason="already misclassified")
        yield from row.first_pass(self.search.takes_gradients)
        drafts = [draft for draft in (yield from self._drafts(row)) if row.has_sites_of(draft)]
        successes = []
        for draft in drafts:
            if (yield from row.is_success(draft)):
                successes.append((yield from self._checked(row, draft, "success")))
        if successes:
            return replace(successes[0], refusals=row.refusals, alternatives=tuple(successes[1:]))
        return unedited("failed", queries=row.queries, refusals=row.refusals)

    def _drafts(self, row: Row) -> Steps[list[Draft]]:
        """Search again for each further example, without the changes that the earlier ones made."""
        found: dict[Texts, Draft] = {}
        spent: set[Change] = set()
        while len(found) < self.config.num_examples and (draft := (yield from self.search.find(row, spent))):
            spent.update(draft.changes.items())
            found.setdefault(draft.texts, draft)
        return list(found.values())
