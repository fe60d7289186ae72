"""Run all of an audit's tests on each row. They share the row's first pass through the victim, and its gradient."""

import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hf_vlaug.attacks.masked_lm import MULTILINGUAL_MASKED_LM, MaskedLM, choose_masked_lm, load_masked_lm
from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.attacks.vl.attack import ranker_for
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
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.goals import GOALS

NOISE_RATE = 0.1


class AuditTests:
    """The chosen tests, made ready for one victim. "noise" is one random draw, and each of the others a search."""

    def __init__(self, victim: ClassifierVictim | FunctionVictim, options: AuditOptions) -> None:
        self.victim, self._options = victim, options
        self._has_gradients = not isinstance(victim, FunctionVictim)
        config = options.attack_config(self._has_gradients)
        goal = GOALS[victim.labelling](victim, options.misspell_entities)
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
            ranker = ranker_for(victim)
            self._searches = {
                test: HillClimb(ranker, KindProposer(kinds, config.edit_kinds, self._judge_for(test), victim))
                for test, kinds in self._kinds.items()
                if test != "noise"
            }
            self._all_searches = SearchPart(*self._searches.values())
            self._recipe.calibrate(self._all_searches)

    def run(self, inputs: Inputs, tick: Tick) -> dict[str, list[Outcome]]:
        """Return one outcome a row, for "clean" and then for each test."""
        pairs = inputs.texts[1] if len(inputs.texts) > 1 else None
        rows = self._recipe.read(inputs.texts[0], inputs.labels.values, pairs, inputs.targets)
        check_texts((kind for kinds in self._kinds.values() for kind in kinds), rows.editable_texts)
        found = self._recipe.run(rows, tick, self._test_row, self._all_searches)
        names = CLEAN, *self._options.tests
        by_row = (results * len(names) if len(results) == 1 else results for results in found)  # If it was skipped.
        return {
            test: list(outcomes_of(results, inputs.originals, inputs.labels, self.info))
            for test, results in zip(names, zip(*by_row, strict=True), strict=True)
        }

    def _test_row(self, row: Row) -> Steps[list[AttackResult]]:
        takes_gradients = any(search.takes_gradients for search in self._searches.values())
        results = [clean := (yield from self._recipe.unedited(row, takes_gradients))]
        for test in self._options.tests if clean.status != "skipped" else ():
            own = row.afresh()
            if test == "noise":
                draft: Draft | None = _noisy_draft(own, self._kinds[test])
            else:
                draft = yield from self._searches[test].find(own, frozenset())
            result = yield from self._recipe.verified(own, [draft] if draft else [])
            if result.status == "failed" and (draft := own.unanswered()):  # No answer is not the right one.
                result = result_of(draft, "success", queries=own.queries)
            results.append(result)
        return results

    @property
    def settings(self) -> dict[str, Any]:
        """All that two audits of the same rows must share, as JSON can hold it."""
        synonyms = self._kinds.get("synonyms")
        return {
            "labelling": self.victim.labelling,
            "has_gradients": self._has_gradients,
            "noise_rate": NOISE_RATE,
            **self._options.compared(self._has_gradients),
            "thesaurus": synonyms and synonyms[0].digest(),
            "masked_lm": public_name(lasting_name(self._masked_lm)),
        }

    @property
    def digests(self) -> tuple[object, ...]:
        """Hashes of all the models. Saved shards hold them in this shape, with the empty places of an attack's."""
        searches = (self._searches[test].digests() if test in self._searches else () for test in self._kinds)
        return self.victim.identity(), self._recipe.encoder.digest(), [], [], *searches

    @property
    def model_to_fork(self) -> Any:
        """A function may keep a count or a connection, and each fork would load a thesaurus's models for itself."""
        return self.victim.model if isinstance(self.victim, ClassifierVictim) and not self._masked_lm else None

    def _judge_for(self, test: str) -> MaskedLM | None:
        if test != "synonyms" or not self._masked_lm:
            return None
        try:
            return load_masked_lm(self._masked_lm, self.victim.device)
        except OSError as error:
            error.add_note("The test of synonyms needs it. Give a thesaurus, or leave that one out of the tests.")
            raise


def as_counted(by_test: Mapping[str, Sequence[Outcome]], is_consistency: bool) -> Iterator[Outcome]:
    """A row holds under a test only if it was wholly right before it, which is more than an attack asks."""

    def was_wrong(clean: Outcome) -> bool:
        is_partly_wrong = clean.status == "failed" and clean.prediction != clean.label  # As with one entity of two.
        return is_partly_wrong or (is_consistency and clean.status == "unlabelled")  # The model gave no class.

    for outcomes in by_test.values():
        for clean, outcome in zip(by_test[CLEAN], outcomes, strict=True):
            yield outcome._replace(status=WRONG_ALREADY) if was_wrong(clean) else outcome


def _kinds_of(test: str, options: AuditOptions) -> list[Kind]:
    thesaurus = options.thesaurus if test == "synonyms" else None
    return make_kinds(TESTS[test].kinds, KindSettings(options.language, options.keyboard, thesaurus))


def _noisy_draft(row: Row, kinds: Sequence[Kind]) -> Draft:
    """Draw random edits, as `Noise` does. The rate sets the row's budget."""
    texts = row.original.texts
    rng = random.Random(repr((row.rules.config.seed, texts)))  # Every victim meets the same noise.
    row.max_edits = count_near(NOISE_RATE * sum(count_words(texts[side]) for side in row.sides), rng)
    edits = RandomEdits(kinds, row.rules.protection).edits(row.word_sites_by_side, row.max_edits, rng, row.tagged)
    return Draft.of_edits(texts, edits)
