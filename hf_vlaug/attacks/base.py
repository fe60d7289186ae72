"""The contract of every attack. A subclass only searches; this class checks what it finds."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.result import AttackResult, SkipReason, Status
from hf_vlaug.attacks.row import Row, Services
from hf_vlaug.attacks.scheduler import Steps, run_together
from hf_vlaug.guards.base import Guard, ModelGuard
from hf_vlaug.guards.similarity import EncoderSource, Similarity
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.version import __version__
from hf_vlaug.victims.classifier import Victim
from hf_vlaug.victims.digest import digest_model
from hf_vlaug.victims.labels import LabelMap

MAX_CHARACTERS = 200_000
MAX_TOKENS = 8_192  # Only a victim with a longer window than this, or none, can meet more.
_LIVE_BATCHES = 4  # Rows are searched side by side until their tokens would fill this many batches.

RowSearch = Callable[[Row], Steps[list[Draft]]]


class Attack(ABC):
    _keeps_near_misses = False

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        config: AttackConfig,
        similarity_model: EncoderSource,
        guards: Iterable[Guard],
    ) -> None:
        self.config = config
        self._guards = tuple(guards)
        if not all(map(callable, self._guards)):
            raise TypeError("guards must be a list of functions from (originals, candidates) to one bool a pair.")
        self._victim = Victim(model, tokenizer, config.batch_tokens)
        self._similarity = Similarity(similarity_model)

    @property
    def model(self) -> PreTrainedModel:
        return self._victim.model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._victim.tokenizer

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
        sides = [_as_texts("texts", texts), *([] if text_pairs is None else [_as_texts("text_pairs", text_pairs)])]
        classes = LabelMap(self.model.config.id2label).to_model(_as_list("labels", labels))
        for name, count in (("labels", len(classes)), ("text_pairs", len(sides[-1]))):
            if count != len(sides[0]):
                raise ValueError(f"there are {len(sides[0])} texts but {count} {name}.")

        results: dict[int, AttackResult] = {}
        with self._victim.borrowed():
            self._similarity.model.to(self._victim.device)
            for guard in self._guards:
                if isinstance(guard, ModelGuard):
                    guard.model.to(self._victim.device)
            blank, search = self._start_run()
            services = Services(self._victim, blank, self._similarity, self._guards)
            rows = zip(zip(*sides, strict=True), classes, strict=True)
            searches = (self._start_row(row_texts, label, services, search) for row_texts, label in rows)
            for index, result in run_together(searches, _LIVE_BATCHES * self._victim.batch_tokens):
                results[index] = result
                if progress:
                    progress()
        _warn_if_far_under_chance(list(results.values()), self.model.config.id2label)
        return [results[index] for index in range(len(results))]

    def _identity(self) -> tuple[object, ...]:
        """Return all that the results depend on, besides the rows. It is small, and read afresh each time."""
        settings = sorted(asdict(replace(self.config, batch_tokens=None)).items())
        victim = digest_model(self.model, self.tokenizer)
        guards = [guard._digest() if isinstance(guard, ModelGuard) else guard for guard in self._guards]
        return type(self).__name__, __version__, settings, victim, self._similarity.digest(), guards

    def _forget_scores(self) -> None:
        for guard in self._guards:
            if isinstance(guard, ModelGuard):
                guard._scores.clear()

    @abstractmethod
    def _start_run(self) -> tuple[Tensor, RowSearch]:
        """Return the blank vector, and the search that finds one row's adversarial drafts."""

    def _start_row(
        self, texts: Texts, label: int | None, services: Services, search: RowSearch
    ) -> tuple[int, Steps[AttackResult]]:
        if sum(map(len, texts)) > MAX_CHARACTERS:
            return 0, _skip(texts, "too large")
        if not all(map(str.strip, texts)):
            return 0, _skip(texts, "blank")
        if label is None:
            return 0, _skip(texts, "unlabelled")
        (tokens,) = self._victim.tokenize([texts])
        if len(tokens.ids) > MAX_TOKENS:
            return 0, _skip(texts, "too large")
        if not any(tokens.spans):  # Nothing but characters that the tokenizer drops.
            return 0, _skip(texts, "blank")
        size = max(len(tokens.ids), sum(map(len, texts)) // 8)  # Drafts hold the unread tail too.
        return size, self._attack_row(Row(texts, label, tokens, self.config, services), search)

    def _attack_row(self, row: Row, search: RowSearch) -> Steps[AttackResult]:
        # The search starts with this gradient, and the same pass tells whether the victim is right.
        yield from row.gradient(row.original)
        prediction = yield from row.prediction(row.original)
        if prediction != row.label:
            return _result(
                row.original, "skipped", prediction=prediction, queries=row.queries, reason="already misclassified"
            )

        successes: dict[Texts, AttackResult] = {}
        drafts = [draft for draft in (yield from search(row)) if set(draft.changes) <= set(row.sites)]
        for draft in drafts:
            if (yield from row.is_success(draft)):
                successes[draft.texts] = _result(
                    draft,
                    "success",
                    prediction=(yield from row.prediction(draft)),
                    similarity=(yield from row.similarity(draft)),
                    queries=row.queries,
                )
        if not successes:
            failure = _result(row.original, "failed", prediction=prediction, queries=row.queries, refusals=row.refusals)
            near_misses = filter(row.is_within_limits, drafts) if self._keeps_near_misses else ()
            return replace(failure, alternatives=tuple(_result(draft, "failed") for draft in near_misses))
        first, *others = successes.values()
        return replace(first, refusals=row.refusals, alternatives=tuple(others[: self.config.num_examples - 1]))


def _result(draft: Draft, status: Status, **fields: Any) -> AttackResult:
    pair = draft.texts[1] if len(draft.texts) > 1 else None
    return AttackResult(draft.texts[0], status, draft.edits, pair=pair, **fields)


def _skip(texts: Texts, reason: SkipReason) -> Steps[AttackResult]:
    yield from ()
    return _result(Draft(texts), "skipped", reason=reason)


def _as_list(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list with one item a row, not a single {type(values).__name__}.")
    return list(values)


def _as_texts(name: str, values: Iterable[Any]) -> list[str]:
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
