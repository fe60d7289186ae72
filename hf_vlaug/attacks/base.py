"""The contract of every attack. A subclass only searches; this class checks what it finds."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.attacks.pretrained import PretrainedMixin
from hf_vlaug.attacks.result import AttackResult, SkipReason, Status
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.guards.base import Guard, ModelGuard
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL, FluencyGuard
from hf_vlaug.guards.language import warn_unless_english
from hf_vlaug.guards.meaning import DEFAULT_NLI_MODEL, MeaningGuard
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource, load_similarity
from hf_vlaug.hub.kinds import ATTACK_PAPERS
from hf_vlaug.proposers.language_model import MaskedLM, choose_masked_lm
from hf_vlaug.rows.row import Row, Services
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.runtime.memory import affordable, within_memory
from hf_vlaug.runtime.scheduler import Steps, run_together
from hf_vlaug.searches.ranking import Change
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.version import __version__
from hf_vlaug.victims.classifier import Victim
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.translator import Translator

MAX_CHARACTERS = 200_000
MAX_TOKENS = 8_192  # Only a victim with a longer window than this, or none, can meet more.
_LIVE_BATCHES = 4  # Rows are searched side by side until their tokens would fill this many batches.

# Finds a draft that fools the victim, and makes none of the given changes.
Search = Callable[[Row, Set[Change]], Steps[Draft | None]]


class Attack(PretrainedMixin, ABC):
    _keeps_near_misses = False
    _uses_gradients = True
    _translates = False
    _victim_class: ClassVar[Any] = Victim

    def __init__(
        self,
        model: PreTrainedModel | FunctionVictim,
        tokenizer: PreTrainedTokenizerBase | None,
        preset: str = DEFAULT_PRESET,
        *,
        similarity_model: EncoderSource | None = DEFAULT_ENCODER,
        meaning_model: ModelSource = DEFAULT_NLI_MODEL,
        fluency_model: ModelSource = DEFAULT_LANGUAGE_MODEL,
        guards: Iterable[Guard] = (),
        _fitted: Mapping[str, Tensor] | None = None,
        **options: Any,
    ) -> None:
        self.config = config = self._config_class.from_preset(preset, **options)
        self._guards = tuple(guards)
        self._preset, self._saved_fit = preset, dict(_fitted or {})
        self._helpers, self._unsaved = {}, ["guards"] * bool(self._guards)
        self._record(similarity_model=similarity_model)
        # A guard that is off keeps its model's name, for another preset.
        if config.min_entailment is not None or not isinstance(meaning_model, tuple):
            self._record(meaning_model=meaning_model)
        if config.max_perplexity_ratio is not None or not isinstance(fluency_model, tuple):
            self._record(fluency_model=fluency_model)
        if not all(map(callable, self._guards)):
            raise TypeError("guards must be a list of functions from (originals, candidates) to one bool a pair.")
        is_ready = isinstance(model, FunctionVictim)
        self._victim: Victim | FunctionVictim | Translator = (
            model if is_ready else self._victim_class(model, tokenizer, config.batch_tokens)
        )
        if similarity_model is None and config.min_similarity > -1:
            raise ValueError("min_similarity needs a similarity_model. To go without both, pass min_similarity=-1.")
        self._similarity = load_similarity(similarity_model)
        english = []
        if config.min_entailment is not None:
            placing: dict[str, Any] = {"batch_tokens": config.batch_tokens, "device": self._victim.device}
            self._guards += (MeaningGuard(meaning_model, config.min_entailment, **placing),)
            english += ["meaning_model"] * (meaning_model == DEFAULT_NLI_MODEL)
        if config.max_perplexity_ratio is not None:
            self._guards += (FluencyGuard(fluency_model, config.max_perplexity_ratio, config.batch_tokens),)
            english += ["fluency_model"] * (fluency_model == DEFAULT_LANGUAGE_MODEL)
        if english and tokenizer is not None:
            english += ["similarity_model"] * (similarity_model == DEFAULT_ENCODER)
            warn_unless_english(model, tokenizer, english)

    @property
    def model(self) -> PreTrainedModel:
        return self._victim.model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._victim.tokenizer

    @property
    def info(self) -> SourceInfo:
        return SourceInfo(
            name=self._name,
            citation=ATTACK_PAPERS[self._name],
            task="translation" if self._translates else "text-classification",
            verifies=self._verifies,
            needs_labels=True,
            class_names=None if self._translates else self._id2label,
            preset=self._preset,
            settings=self.config._portable(),
            model_names=self._model_names(),
            device=str(self._victim.device),
            digests=self._digests,
        )

    @property
    def _verifies(self) -> bool:
        """Tell whether the victim is asked about each example."""
        return True

    @property
    def _id2label(self) -> Mapping[int, str]:
        return self._victim.id2label

    def __call__(
        self,
        texts: Iterable[str | None],
        labels: Iterable[Any],
        text_pairs: Iterable[str | None] | None = None,
        *,
        progress: Callable[[], object] | None = None,
    ) -> list[AttackResult]:
        """Attack each text, and return one result for each, in order.

        Args:
            labels: The victim's class numbers or names. None and -1 mean unlabelled.
            text_pairs: The second text of each pair, for tasks such as NLI.
            progress: Called once as each row ends.
        """
        sides = [as_texts("texts", texts), *([] if text_pairs is None else [as_texts("text_pairs", text_pairs)])]
        classes = LabelMap(self._id2label).to_model(_as_list("labels", labels))
        for name, count in (("labels", len(classes)), ("text_pairs", len(sides[-1]))):
            if count != len(sides[0]):
                raise ValueError(f"there are {len(sides[0])} texts but {count} {name}.")

        results: dict[int, AttackResult] = {}
        rows = list(zip(zip(*sides, strict=True), classes, strict=True))

        def attack_the_rest() -> None:
            rest = [index for index in range(len(rows)) if index not in results]
            with self._running() as (services, search):
                searches = (self._start_row(*rows[index], services, search) for index in rest)
                for position, result in run_together(searches, _LIVE_BATCHES * affordable(self._victim.batch_tokens)):
                    results[rest[position]] = result
                    if progress:
                        progress()

        within_memory(attack_the_rest, self._victim.batch_tokens)
        _warn_if_far_under_chance(list(results.values()), self._id2label)
        return [results[index] for index in range(len(results))]

    @contextmanager
    def _running(self) -> Iterator[tuple[Services, Search]]:
        self._forget_scores()
        with self._victim.borrowed():
            blank, search = self._start_run()
            yield self._services(blank), search

    def _services(self, blank: Tensor) -> Services:
        self._similarity.move_to(self._victim.device)
        for guard in self._guards:
            if isinstance(guard, ModelGuard):
                guard.model.to(self._victim.device)
        return Services(self._victim, blank, self._similarity, self._guards)

    def _identity(self) -> tuple[object, ...]:
        """Return all that the results depend on, besides the rows. It is small, and read afresh each time."""
        settings = sorted(self.config._portable().items())
        return type(self).__name__, __version__, settings, self._digests()

    def _digests(self) -> tuple[object, ...]:
        """Return a digest of each model that the attack runs, and the user's own guards."""
        guards = [guard._digest() if isinstance(guard, ModelGuard) else guard for guard in self._guards]
        fitted = sorted((name, tensor.tolist()) for name, tensor in self._saved_fit.items())
        return self._victim.identity(), self._similarity.digest(), guards, fitted

    def _load_masked_lm(self, source: ModelSource | None) -> MaskedLM:
        source = source or choose_masked_lm(getattr(self._victim, "tokenizer", None))
        self._record(masked_lm=source)
        return MaskedLM(source)

    def _forget_scores(self) -> None:
        for guard in self._guards:
            if isinstance(guard, ModelGuard):
                guard._scores.clear()

    @abstractmethod
    def _start_run(self) -> tuple[Tensor, Search]:
        """Return the blank vector, and the search for one row."""

    def _start_row(
        self, texts: Texts, label: int | None, services: Services, search: Search
    ) -> tuple[int, Steps[AttackResult]]:
        if sum(map(len, texts)) > MAX_CHARACTERS:
            return 0, skip(texts, "too large")
        if not all(map(str.strip, texts)):
            return 0, skip(texts, "blank")
        if label is None:
            return 0, skip(texts, "unlabelled")
        (tokens,) = self._victim.tokenize([texts])
        if len(tokens.ids) > MAX_TOKENS:
            return 0, skip(texts, "too large")
        if not any(tokens.spans):  # Nothing but characters that the tokenizer drops.
            return 0, skip(texts, "blank")
        size = max(len(tokens.ids), sum(map(len, texts)) // 8)  # Drafts hold the unread tail too.
        return size, self._attack_row(Row(texts, label, tokens, self.config, services), search)

    def _attack_row(self, row: Row, search: Search) -> Steps[AttackResult]:
        # The search starts with this pass, which also tells whether the victim is right.
        yield from row.gradient(row.original) if self._uses_gradients else row.margins([row.original])
        prediction = yield from row.prediction(row.original)
        if prediction != row.label:
            return result_of(
                row.original, "skipped", prediction=prediction, queries=row.queries, reason="already misclassified"
            )
        return (yield from self._checked_result(row, search, prediction))

    def _checked_result(self, row: Row, search: Search, prediction: int | None) -> Steps[AttackResult]:
        successes: dict[Texts, AttackResult] = {}
        found = yield from _find_examples(search, self.config.num_examples, row)
        drafts = [draft for draft in found if set(draft.changes) <= set(row.sites)]
        for draft in drafts:
            if (yield from row.is_success(draft)):
                successes[draft.texts] = result_of(
                    draft,
                    "success",
                    prediction=(yield from row.prediction(draft)),
                    similarity=(yield from row.similarity(draft)),
                    queries=row.queries,
                )
        if not successes:
            failure = result_of(
                row.original, "failed", prediction=prediction, queries=row.queries, refusals=row.refusals
            )
            near_misses = filter(row.is_within_limits, drafts) if self._keeps_near_misses else ()
            return replace(failure, alternatives=tuple(result_of(draft, "failed") for draft in near_misses))
        first, *others = successes.values()
        return replace(first, refusals=row.refusals, alternatives=tuple(others[: self.config.num_examples - 1]))


def _find_examples(search: Search, count: int, row: Row) -> Steps[list[Draft]]:
    """Search again for each further example, without the changes that the earlier ones made."""
    found: list[Draft] = []
    spent: set[Change] = set()
    while len(found) < count and (draft := (yield from search(row, spent))):
        spent.update(draft.changes.items())
        if all(draft.texts != other.texts for other in found):
            found.append(draft)
    return found


def result_of(draft: Draft, status: Status, **fields: Any) -> AttackResult:
    pair = draft.texts[1] if len(draft.texts) > 1 else None
    return AttackResult(draft.texts[0], status, draft.edits, pair=pair, **fields)


def skip(texts: Texts, reason: SkipReason) -> Steps[AttackResult]:
    yield from ()
    return result_of(Draft(texts), "skipped", reason=reason)


def _as_list(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list with one item a row, not a single {type(values).__name__}.")
    return list(values)


def as_texts(name: str, values: Iterable[Any]) -> list[str]:
    texts = []
    for index, value in enumerate(_as_list(name, values)):
        is_missing = value is None or (isinstance(value, float) and math.isnan(value))
        if not is_missing and not isinstance(value, str):
            raise TypeError(f"{name} must be strings, but item {index} is of type {type(value).__name__}.")
        text = "" if is_missing else str(value)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"item {index} of {name} has half of a surrogate pair at offset {error.start}.") from None
        texts.append(text)
    return texts


def _warn_if_far_under_chance(results: Sequence[AttackResult], id2label: Mapping[int, str]) -> None:
    right = sum(result.status != "skipped" for result in results)
    asked = sum(result.prediction is not None for result in results)
    by_chance = asked / len(id2label)
    if by_chance >= 2 and right < by_chance / 2:
        warnings.warn(
            f"The model classifies only {right} of {asked} rows correctly, far under chance. Check the label order: "
            f"the model's is {dict(id2label)}. Give labels as names, or pass label_names to Augmenter.",
            stacklevel=3,
        )
