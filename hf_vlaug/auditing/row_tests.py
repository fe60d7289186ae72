"""Run all of an audit's tests on each row. They share the row's first pass through the victim, and its gradient."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hf_vlaug.attacks.masked_lm import MULTILINGUAL_MASKED_LM, MaskedLM, choose_masked_lm, load_masked_lm
from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.rankers.gradient import GradientRanker
from hf_vlaug.attacks.rankers.leaving_out import LeaveOutRanker
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.auditing.deployed import Answers, DeployedGoal, ThresholdGoal
from hf_vlaug.auditing.figures import Errors, Finding
from hf_vlaug.auditing.options import CLEAN, TESTS, AuditOptions
from hf_vlaug.augment.inputs import Inputs
from hf_vlaug.edits.chance import count_near
from hf_vlaug.edits.kind import Kind, KindSettings
from hf_vlaug.edits.random_edits import RandomEdits
from hf_vlaug.edits.registry import check_texts, make_kinds
from hf_vlaug.guards.similarity import load_similarity
from hf_vlaug.hub.card import public_name
from hf_vlaug.reports.outcomes import WRONG_ALREADY, Outcome, outcomes_of
from hf_vlaug.runtime.console import Tick
from hf_vlaug.runtime.loading import lasting_name
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import FunctionVictim

NOISE_RATE = 0.1
_FINALISTS = 2  # Of a test's styles, so many are searched on after their first tries.
_ROWS_BY_STYLE = 48  # About so many rows meet every style to the end, for the figures by style.


@dataclass(frozen=True)
class TestedResult(AttackResult):
    """`true` and `given` are the answers for the returned text. The rest is as in a `Finding`."""

    true: Answers = frozenset()
    given: Answers = frozenset()
    has_edits: bool = False
    styles: Sequence[str] = ()
    likeliest: tuple[int, float] | None = None
    nearness: float = 0.0


class AuditRunner:
    """The chosen tests, made ready for one victim. "noise" is one random draw, and each of the others a search."""

    def __init__(self, victim: ClassifierVictim | FunctionVictim, goal: DeployedGoal, options: AuditOptions) -> None:
        self.victim, self.goal, self._options = victim, goal, options
        config = options.attack_config()
        self._recipe = Recipe(victim, goal, config, load_similarity(None), guards=[])
        self.info = SourceInfo(
            name="audit",
            task=victim.task,
            labelling=victim.labelling,
            verifies=True,
            needs_labels=True,
            class_names=goal.class_names,
            settings=config.portable(),
        )
        self._kinds = {test: _kinds_of(test, options) for test in options.tests}
        self._masked_lm = None
        if any(kind.uses_models for kind in self._kinds.get("synonyms", ())):
            # It goes by the language and not by the victim, so that all audits compare.
            usual = choose_masked_lm(None) if options.language == "en" else MULTILINGUAL_MASKED_LM
            self._masked_lm = options.masked_lm or usual
        with victim.borrowed():
            is_patient = options.max_queries is not None
            ranker = LeaveOutRanker() if isinstance(victim, FunctionVictim) else GradientRanker(victim, is_patient)
            self._styles = {
                test: KindProposer(kinds, config.edit_kinds, self._judge_for(test), victim).by_style()
                for test, kinds in self._kinds.items()
                if test != "noise"
            }
            finalists = None if is_patient or not ranker.takes_gradients else _FINALISTS
            self._searches = {
                test: HillClimb(ranker, *styles.values(), finalists=finalists) for test, styles in self._styles.items()
            }
            self._all_searches = SearchPart(*self._searches.values())
            self._recipe.calibrate(self._all_searches)

    def run(self, inputs: Inputs, are_edited: Sequence[bool], edited_in_all: int, tick: Tick) -> list[Finding]:
        """Return each row's finding for "clean" and, if it is to be edited, for each test."""
        pairs = inputs.texts[1] if len(inputs.texts) > 1 else None
        rows = self._recipe.read(inputs.texts[0], inputs.labels.values, pairs, inputs.targets)
        check_texts((kind for kinds in self._kinds.values() for kind in kinds), rows.editable_texts)
        edited = {texts for texts, is_edited in zip(rows.texts, are_edited, strict=True) if is_edited}
        by_style = {texts for texts in edited if random.Random(repr(texts)).random() * edited_in_all < _ROWS_BY_STYLE}
        found = self._recipe.run(rows, tick, partial(self._test_row, edited, by_style), self._all_searches)
        assert inputs.labels.label_map and inputs.numbers
        findings = []
        for place, test in enumerate((CLEAN, *self._options.tests)):
            results = [own[min(place, len(own) - 1)] for own in found]  # A row that was skipped has one.
            outcomes = outcomes_of(results, inputs.originals, inputs.labels, self.info)
            for result, outcome, number, is_edited in zip(results, outcomes, inputs.numbers, are_edited, strict=True):
                if inputs.labels.values == "predicted" and outcome.status == "unlabelled":  # The model gave no class.
                    outcome = outcome._replace(status=WRONG_ALREADY)
                if is_edited or test == CLEAN:
                    outcome = outcome._replace(row=number, test=test)
                    findings.append(_finding(outcome, result, inputs.labels.label_map.name_of))
        return findings

    def _test_row(self, edited: set[Texts], by_style: set[Texts], row: AttackedRow) -> Steps[list[AttackResult]]:
        tests = self._options.tests if row.original.texts in edited else ()
        takes_gradients = any(self._searches[test].takes_gradients for test in tests if test != "noise")
        clean = yield from self._tested(row, (yield from self._recipe.unedited(row, takes_gradients)))
        if clean.true != clean.given:  # As with a label that the target does not watch, or an entity past the window.
            clean = replace(clean, status="skipped", reason="already misclassified")
        results: list[AttackResult] = [clean]
        meets_every_style = row.original.texts in by_style
        for test in tests:
            own, drafts = row.afresh(), dict[str, Draft]()
            if test == "noise":
                has_edits = own.is_within_limits(noisy := _noisy_draft(own, self._kinds[test]))
                drafts = {"": noisy} if has_edits and not (yield from own.reads_alike(noisy, own.original)) else {}
            else:
                if clean.status != "skipped":
                    found = yield from self._searches[test].find_each(own, frozenset(), wants_all=meets_every_style)
                    drafts = {style: found[it] for style, it in self._styles[test].items() if it in found}
                has_edits = any(proposer.has_edits(own) for proposer in self._styles[test].values())
            result = clean if clean.status == "skipped" else (yield from self._hardest(own, drafts))
            is_by_style = meets_every_style and len(self._styles.get(test, ())) > 1 and result.status == "success"
            styles = list(drafts) if is_by_style else []
            results.append(replace(result, has_edits=has_edits, styles=styles))
        return results

    def _hardest(self, row: AttackedRow, drafts: dict[str, Draft]) -> Steps[TestedResult]:
        ranked = sorted(drafts.values(), key=lambda draft: len(draft.changes))
        result = yield from self._recipe.verified(row, ranked[:1])
        if result.status == "failed" and (draft := row.unanswered()):  # No answer is not the right one.
            result = result_of(draft, "success", queries=row.queries)
            return (yield from self._tested(row, result, draft))
        return (yield from self._tested(row, result, ranked[0] if result.status == "success" else None))

    def _tested(self, row: AttackedRow, result: AttackResult, draft: Draft | None = None) -> Steps[TestedResult]:
        draft, goal = draft or row.original, self.goal
        target: Any = goal.carry(row.target, draft.edits)
        output = (yield from row.exact(draft)).output
        true, given = goal.answers(output, target)
        tested = TestedResult(**vars(result), true=true, given=given)
        if not isinstance(goal, ThresholdGoal):
            return tested
        return replace(tested, likeliest=goal.likeliest(output), nearness=goal.nearness(output, target))

    @property
    def settings(self) -> dict[str, Any]:
        """All that two audits of the same rows must share, as JSON can hold it."""
        synonyms = self._kinds.get("synonyms")
        return {
            "labelling": self.victim.labelling,
            "has_gradients": not isinstance(self.victim, FunctionVictim),
            "noise_rate": NOISE_RATE,
            **self._options.compared(),
            "editions": {test: TESTS[test].edition for test in self._options.tests},
            "thesaurus": synonyms and synonyms[-1].digest(),
            "masked_lm": public_name(lasting_name(self._masked_lm)),
        }

    @property
    def digests(self) -> tuple[object, ...]:
        return self.victim.identity(), *self._all_searches.digests()

    def _judge_for(self, test: str) -> MaskedLM | None:
        if test != "synonyms" or not self._masked_lm:
            return None
        try:
            return load_masked_lm(self._masked_lm, self.victim.device)
        except OSError as error:
            error.add_note("The test of synonyms needs it. Give a thesaurus, or leave that one out of the tests.")
            raise


def _finding(outcome: Outcome, result: AttackResult, name_of: Callable[[int], str]) -> Finding:
    def named(answers: Answers) -> list[str]:
        return sorted(name if isinstance(name, str) else name_of(name) for name, _ in answers)

    if not isinstance(result, TestedResult):
        return Finding(outcome)
    errors = Errors(named(result.true - result.given), named(result.given - result.true))
    likeliest = (name_of(result.likeliest[0]), result.likeliest[1]) if result.likeliest else None
    return Finding(outcome, named(result.true), errors, result.has_edits, result.styles, likeliest, result.nearness)


def _kinds_of(test: str, options: AuditOptions) -> list[Kind]:
    thesaurus = options.thesaurus if test == "synonyms" else None
    return make_kinds(TESTS[test].kinds, KindSettings(options.language, options.keyboard, thesaurus))


def _noisy_draft(row: AttackedRow, kinds: Sequence[Kind]) -> Draft:
    """Draw random edits, as `Noise` does. The rate sets the row's budget."""
    texts = row.original.texts
    rng = random.Random(repr((row.rules.config.seed, texts)))  # Every victim meets the same noise.
    row.max_edits = count_near(NOISE_RATE * sum(count_words(texts[side]) for side in row.sides), rng)
    edits = RandomEdits(kinds, row.rules.protection).edits(row.word_sites_by_side, row.max_edits, rng, row.tagged)
    return Draft.of_edits(texts, edits)
