"""All of an audit's tests on one victim. They share each row's first pass and its gradient."""

from collections.abc import Mapping, Sequence, Set
from copy import copy
from dataclasses import replace
from typing import Any

from hf_vlaug.attacks.language_model import MULTILINGUAL_MASKED_LM, MaskedLM, choose_masked_lm
from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, result_of
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.attacks.vl.attack import VLAttack, ranker_for
from hf_vlaug.auditing.chance import ChanceSearch
from hf_vlaug.auditing.tests import MAX_EDITS, NOISE_RATE, QUERIES, QUERIES_WITHOUT_GRADIENTS, TESTS
from hf_vlaug.edits.choosing import make_kinds, reads_language
from hf_vlaug.edits.drawing import RandomEdits
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.languages import check_language
from hf_vlaug.text.protection import Protection
from hf_vlaug.victims.function import FunctionVictim


class Battery(VLAttack):
    """A row's result is that of its unedited text. Its `alternatives` are the tests' results, unless it was skipped."""

    def __init__(self, model: Any, tokenizer: Any, preset: str, *, tests: Sequence[str], **options: Any) -> None:
        self.tests = tuple(tests)
        self._thesaurus_digest: object = None
        self.finds_synonyms = False  # It then loads more models as it runs.
        self._is_capped = options.get("max_queries") is not None
        fixed: dict[str, Any] = {"max_edit_ratio": 1.0, "similarity_model": None, "label_model": None}
        self._thesaurus, self._masked_lm_source = options.pop("thesaurus", None), options.get("masked_lm")
        super().__init__(model, tokenizer, preset, **options | fixed)
        if self._thesaurus is not None:
            self._record(thesaurus=self._thesaurus)

    def _check_texts(self, texts: Sequence[str]) -> None:
        if reads_language(kind for test in self.tests for kind in TESTS[test]):
            check_language(texts, self.config.language)

    @property
    def info(self) -> SourceInfo:
        own: dict[str, Any] = {"tests": self.tests, "noise_rate": NOISE_RATE, "thesaurus": self._thesaurus_digest}
        own["has_gradients"] = not isinstance(self.recipe.victim, FunctionVictim)
        return replace(info := super().info, settings={**info.settings, **own})

    def _search(self, source: Any) -> Search:
        victim, config = self.recipe.victim, self.config
        is_blind, ranker = isinstance(victim, FunctionVictim), ranker_for(victim)
        if not self._is_capped:
            usual = (QUERIES_WITHOUT_GRADIENTS if is_blind else QUERIES) * max(config.max_edits / MAX_EDITS, 1)
            config = replace(config, max_queries=round(usual), max_query_tokens=None)
        searches: list[Search] = []
        for test in self.tests:
            thesaurus = self._thesaurus if test == "synonyms" else None
            kinds = make_kinds(TESTS[test], KindSettings(config.language, config.keyboard, thesaurus))
            if test == "noise":
                searches.append(ChanceSearch(RandomEdits(kinds, Protection(config.protected_words)), NOISE_RATE))
                continue
            judge = None
            if kinds[0].uses_models:
                judge, self.finds_synonyms = self._judge_of_synonyms(), True
            if test == "synonyms":
                self._thesaurus_digest = kinds[0].digest()
            slips = KindProposer(kinds, config.edit_kinds, judge, victim)
            searches.append(HillClimb(ranker, slips))
        self.recipe = _EachInTurn(victim, self.recipe.goal, config, self.recipe.encoder, self.recipe.guards)
        return _Searches(searches)

    def _judge_of_synonyms(self) -> MaskedLM:
        """It goes by the language and not by the victim, so that all audits compare."""
        usual = choose_masked_lm(None) if self.config.language == "en" else MULTILINGUAL_MASKED_LM
        try:
            return self._load_masked_lm(self._masked_lm_source or usual)
        except OSError as error:
            error.add_note("The test of synonyms needs it. Give a thesaurus, or leave that one out of the tests.")
            raise

    @classmethod
    def _configure(cls, preset: str | None, options: Mapping[str, Any], kind: Any = None) -> Any:
        if kind is not None and kind is not cls._method.config_class:
            raise ValueError("an audit is for classifiers and taggers, and this is a translation model.")
        return super()._configure(preset, options, kind)


class _Searches(Search):
    """By itself it finds nothing, which is the test of the unedited rows."""

    def __init__(self, parts: list[Search]) -> None:
        super().__init__(*parts)
        self.parts, self.takes_gradients = parts, parts[-1].takes_gradients

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        yield from ()
        return None

    def digests(self) -> tuple[object, ...]:
        return tuple(part.digests() for part in self.parts)


class _EachInTurn(Recipe):
    def attack(self, row: Row) -> Steps[AttackResult]:
        assert isinstance(self.search, _Searches)
        clean = yield from self.unedited(row, self.search.takes_gradients)
        results = []
        for search in self.search.parts if clean.status == "failed" else ():
            recipe = copy(self)
            recipe.search = search
            own = row.afresh()
            result = yield from recipe.verified(own, (yield from recipe._drafts(own)))
            if result.status == "failed" and (draft := own.unanswered()):  # No answer is not the right one.
                result = result_of(draft, "success", queries=own.queries)
            results.append(result)
        return replace(clean, alternatives=tuple(results))
