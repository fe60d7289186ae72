"""An attack's parts, the loop that runs them on rows, and the checks on what a search finds."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import torch

from hf_vlaug.attacks.config import PREDICTED, AttackConfig, plain_value
from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.result import (
    MAX_CHARACTERS,
    AttackResult,
    Keep,
    SkipReason,
    Status,
    check_keep,
    examples_in,
    result_of,
    with_words,
)
from hf_vlaug.attacks.rows.row import AttackedRow, VictimCalls
from hf_vlaug.attacks.rows.text_row import RowRules
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.data.tags import read_tagged
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.runtime.batching import affordable, old_objects_set_aside, within_memory
from hf_vlaug.runtime.precision import unplanned_kernels, within_precision
from hf_vlaug.runtime.scheduler import Steps, run_together
from hf_vlaug.text.arguments import as_list, as_texts
from hf_vlaug.text.draft import Change, Draft, Texts
from hf_vlaug.victims.calibration import UsualMargin
from hf_vlaug.victims.goals import Goal

_MANY_ROWS = 256
_LIVE_BATCHES = 4  # Rows are searched side by side until their tokens would fill this many batches.


class GivenRows(NamedTuple):
    """The columns of one call.

    Attributes:
        given: The first texts as the user gave them, which may be lists of words.
        texts: Each row's one or two strings.
        labels: None where the victim's own answers serve.
        aims: The class that each row's success must reach, if any must.
    """

    given: list[Any]
    texts: list[Texts]
    labels: list[Any] | None
    aims: list[Any] | None
    editable_texts: list[list[str]]


@dataclass(eq=False)
class Recipe:
    verifies: ClassVar[bool] = True

    victim: Any
    goal: Goal
    config: AttackConfig
    encoder: SentenceEncoder
    guards: Sequence[Guard]
    search: Search = field(init=False)
    row_class: type[AttackedRow] = AttackedRow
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

    def calibrate(self, search: SearchPart) -> None:
        """Fit a search to the borrowed victim now, so that forked workers inherit that."""
        # Where an accelerator exists, a backward pass starts autograd's threads even on the CPU, and forks then fail.
        if self.victim.device.type != "cpu" or not (torch.accelerator.is_available() or torch.cuda.is_available()):
            within_memory(lambda: search.reset(self.victim.device), self.victim.batch_tokens)

    def read(self, texts: Iterable[Any], labels: Any, pairs: Iterable[Any] | None, target: Any) -> GivenRows:
        """Check the arguments of an attack's call."""
        given = as_list("texts", texts)
        labels = None if isinstance(labels, str) and labels == PREDICTED else as_list("labels", labels)
        sides = [self.goal.texts(given), *([] if pairs is None else [as_texts("text_pairs", pairs)])]
        target = self.config.target if target is None else plain_value(target)
        aims = None if target is None else list(target) if isinstance(target, tuple) else [target] * len(given)
        for name, column in (("labels", labels), ("text_pairs", sides[-1]), ("targets", aims)):
            if column is not None and len(column) != len(given):
                raise ValueError(f"there are {len(given)} texts but {len(column)} {name}.")
        if len(sides) not in getattr(self.victim, "side_counts", (1, 2)):
            raise ValueError(f"this victim takes {'no text_pairs' if pairs is not None else 'text_pairs too'}.")
        editable = [sides[side] for side in self.config.editable_sides(len(sides))]
        return GivenRows(given, list(zip(*sides, strict=True)), labels, aims, editable)

    def run(
        self,
        rows: GivenRows,
        progress: Callable[[], object] | None = None,
        each_row: Callable[[AttackedRow], Steps[list[AttackResult]]] | None = None,
        search: SearchPart | None = None,
    ) -> list[list[AttackResult]]:
        """Return each row's results. A row that is skipped has one, which says why.

        Args:
            each_row: What is done with a row, in place of the recipe's own attack.
            search: All that `each_row` searches with, in place of the recipe's own search.
        """
        victim, labels = self.victim, rows.labels
        targets: list[Any] = []
        results: dict[int, list[AttackResult]] = {}

        def attack_once(row: AttackedRow) -> Steps[list[AttackResult]]:
            return [(yield from self.attack(row))]

        def run_the_rest() -> None:
            """It is called again if the device runs out of memory, or half precision overflows."""
            nonlocal labels, targets
            rest = [index for index in range(len(rows.texts)) if index not in results]
            with victim.borrowed(), old_objects_set_aside() if len(rest) >= _MANY_ROWS else nullcontext():
                labels = self._own_answers(rows.texts) if labels is None else labels
                targets = targets or self.goal.row_targets(rows.given, labels, rows.aims)
                (search or self.search).reset(victim.device)
                start = partial(self._start, self.row_maker(search), each_row or attack_once)
                started = (start(rows.texts[index], targets[index]) for index in rest)
                for position, found in run_together(started, _LIVE_BATCHES * affordable(victim.batch_tokens)):
                    results[rest[position]] = found
                    if progress:
                        progress()

        def completed(result: AttackResult, index: int) -> AttackResult:
            if victim.labelling == "tags":
                tagged = targets[index].tagged if targets[index] else read_tagged(rows.given[index], None, True)
                result = with_words(result, tagged, has_tags=bool(targets[index]))
            if rows.labels is None and labels and (label := labels[index]) is not None:
                result = replace(result, label=tuple(label) if isinstance(label, list) else int(label))
            return result

        with unplanned_kernels():
            within_precision(lambda: within_memory(run_the_rest, victim.batch_tokens), self.config.precision)
        if victim.labelling == "class":
            _warn_if_far_under_chance([found[0] for found in results.values()], self.goal.class_names or {})
        return [[completed(result, index) for result in results[index]] for index in range(len(results))]

    def rules(self) -> RowRules:
        """Get the guards ready for one call. The victim must be borrowed."""
        self.encoder.move_to(self.victim.device)
        for guard in self.guards:
            guard.reset(self.victim.device)
        parts = {"reader": self.victim, "encoder": self.encoder, "guards": self.guards}
        return RowRules(**parts, config=self.config, measure_usual_margin=self._usual_margin)

    def row_maker(self, search: SearchPart | None = None) -> Callable[[Texts, Any], Any]:
        calls = VictimCalls(self.victim, self.goal, (search or self.search).blank)
        return partial(self.row_class, rules=self.rules(), calls=calls)

    def attack(self, row: AttackedRow) -> Steps[AttackResult]:
        result = yield from self.unedited(row, self.search.takes_gradients)
        if result.status != "skipped":
            result = yield from self.verified(row, (yield from self._drafts(row)))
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
            copies.append((yield from self._result(row, draft, "failed")))
        return replace(result, hardest=tuple(copies), queries=row.queries, refusals=row.refusals)

    def unedited(self, row: AttackedRow, takes_gradients: bool) -> Steps[AttackResult]:
        """Ask about the original. It is "skipped" if the victim errs already, and else "failed" so far."""
        if self.victim.is_always_exact:  # Then this pass also tells whether the victim is right.
            yield from row.first_pass(takes_gradients)
        output = (yield from row.exact(row.original)).output
        row.settle(output)
        result = partial(result_of, row.original, prediction=self.goal.prediction(output))
        if self.goal.is_already_met(output, row.target):
            return result("skipped", queries=row.queries, reason="already misclassified")
        yield from row.first_pass(takes_gradients)
        return result("failed", queries=row.queries)

    def verified(self, row: AttackedRow, drafts: Sequence[Draft]) -> Steps[AttackResult]:
        """A search is not trusted. Check its drafts on their final texts, and make a result of those that hold up."""
        successes = []
        for draft in filter(row.has_sites_of, drafts):
            if (yield from row.is_success(draft)):
                successes.append((yield from self._result(row, draft, "success")))
        if successes:
            return replace(successes[0], refusals=row.refusals, alternatives=tuple(successes[1:]))
        prediction = self.goal.prediction((yield from row.exact(row.original)).output)
        return result_of(row.original, "failed", prediction=prediction, queries=row.queries, refusals=row.refusals)

    def _result(self, row: AttackedRow, draft: Draft, status: Status) -> Steps[AttackResult]:
        prediction = self.goal.prediction((yield from row.exact(draft)).output)
        similarity = yield from row.similarity(draft)
        return result_of(draft, status, prediction=prediction, similarity=similarity, queries=row.queries)

    def _drafts(self, row: AttackedRow) -> Steps[list[Draft]]:
        """Search again for each further example, without the changes that the earlier ones made."""
        found: dict[Texts, Draft] = {}
        spent: set[Change] = set()
        while len(found) < self.config.num_examples and (draft := (yield from self.search.find(row, spent))):
            spent.update(draft.changes.items())
            found.setdefault(draft.texts, draft)
        return list(found.values())

    def _own_answers(self, rows: list[Texts]) -> list[Any]:
        if not self.verifies or self.goal.class_names is None:
            raise ValueError('labels="predicted" needs a classifier to ask.')
        asked = [texts for texts in rows if all(map(str.strip, texts)) and sum(map(len, texts)) <= MAX_CHARACTERS]
        outputs = dict(zip(asked, self.victim.outputs(asked, exact=True) if asked else (), strict=True))
        return [self.goal.predicted_label(outputs[texts], texts[0]) if texts in outputs else None for texts in rows]

    def _start(
        self,
        make_row: Callable[[Texts, Any], Any],
        each_row: Callable[[AttackedRow], Steps[list[AttackResult]]],
        texts: Texts,
        target: Any,
    ) -> tuple[int, Steps[list[AttackResult]]]:
        """Return the row's size, and the steps to its results."""
        if sum(map(len, texts if target is None else self.goal.question(texts, target))) > MAX_CHARACTERS:
            return 0, _skipped(texts, "too large")
        if not all(map(str.strip, texts)):
            return 0, _skipped(texts, "blank")
        if target is None:
            return 0, _skipped(texts, "unlabelled")
        if reason := self.goal.skip_reason(target):
            return 0, _skipped(texts, reason)
        row = make_row(texts, target)
        return (0, _skipped(texts, row.skip_reason)) if row.skip_reason else (row.size, each_row(row))


def _skipped(texts: Texts, reason: SkipReason) -> Steps[list[AttackResult]]:
    yield from ()
    return [result_of(Draft(texts), "skipped", reason=reason)]


def _warn_if_far_under_chance(results: Sequence[AttackResult], id2label: Mapping[int, str]) -> None:
    right = sum(result.status != "skipped" for result in results)
    asked = sum(result.prediction is not None for result in results)
    by_chance = asked / len(id2label)
    if by_chance >= 2 and right < by_chance / 2:
        warnings.warn(
            f"The model classifies only {right} of {asked} rows correctly, far under chance. Check the label order: "
            f"the model's is {dict(id2label)}. Give labels as names, or pass label_names (--label-names).",
            stacklevel=4,
        )
