"""What every attack shares: its helper models, and the way from a list of texts to a list of results."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.pretrained import PretrainedMixin
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, Keep, result_of
from hf_vlaug.goals.table import GOALS
from hf_vlaug.guards.adapter import PairGuard
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.label import LabelGuard
from hf_vlaug.guards.language import warn_unless_english
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, load_similarity
from hf_vlaug.guards.table import GUARDS
from hf_vlaug.proposers.language_model import MaskedLM, choose_masked_lm, load_masked_lm
from hf_vlaug.rows.skipping import MAX_CHARACTERS, SkipReason
from hf_vlaug.runtime.kernels import unplanned_kernels
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.runtime.memory import affordable, old_objects_set_aside, within_memory
from hf_vlaug.runtime.precision import within_precision
from hf_vlaug.runtime.scheduler import Steps, run_together
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.inputs import as_list, as_texts
from hf_vlaug.victims.base import ModelVictim, Reader

_MANY_ROWS = 256
_LIVE_BATCHES = 4  # Rows are searched side by side until their tokens would fill this many batches.


class Attack(PretrainedMixin):
    """A subclass gives it a victim, loads its own models, and then calls `_assemble`."""

    def __init__(
        self,
        victim: Reader,
        preset: str,
        config: AttackConfig,
        options: Mapping[str, Any],
        recipe: type[Recipe] = Recipe,
    ) -> None:
        guards = list(options.get("guards", ()))
        super().__init__(preset, options.get("_fitted", {}), unsaved=["guards"] * bool(guards))
        if (encoder := options.get("similarity_model", DEFAULT_ENCODER)) is None and config.min_similarity > -1:
            raise ValueError("min_similarity needs a similarity_model. To go without both, pass min_similarity=-1.")
        self._record(similarity_model=encoder)
        guards, english = list(map(_as_guard, guards)), []
        for setting, helper, default, make in GUARDS:
            model, threshold = options.get(helper, default), getattr(config, setting)
            if threshold is not None or not isinstance(model, tuple):  # One that is off keeps its model's name.
                self._record(**{helper: model})
            if threshold is not None:
                guards.append(_as_guard(make(model, threshold, batch_tokens=config.batch_tokens, device=victim.device)))
                guards[-1].is_built_in = True
                english += [helper] * (model == default)
        goal = GOALS[victim.task](victim)
        if (label_model := options.get("label_model")) is not None:  # It comes last, as it usually costs most.
            guards.append(LabelGuard(label_model, goal.class_names, config.batch_tokens, victim.device))
            if isinstance(label_model, str | os.PathLike):
                self._record(label_model=label_model)
            else:  # One in memory may have been trained since it was loaded.
                self._unsaved.append("label_model")
        if english and isinstance(victim, ModelVictim):
            english += ["similarity_model"] * (encoder == DEFAULT_ENCODER)
            warn_unless_english(victim.model, victim.tokenizer, english)
        self.recipe = recipe(victim, goal, config, load_similarity(encoder, victim.device), guards)

    @property
    def model(self) -> PreTrainedModel:
        return self._model_victim.given_model

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        return self._model_victim.tokenizer

    def __call__(
        self,
        texts: Iterable[str | None],
        labels: Iterable[Any],
        text_pairs: Iterable[str | None] | None = None,
        *,
        num_examples: int | None = None,
        keep: Keep = "successes",
        progress: Callable[[], object] | None = None,
    ) -> list[AttackResult]:
        """Attack each text, and return one result for each, in order.

        Args:
            labels: The victim's class numbers or names; None and -1 mean unlabelled. In translation, the targets.
            text_pairs: The second text of each pair, for tasks such as NLI.
            num_examples: In place of the attack's setting, for this call.
            keep: With "hardest", a row that is short of successes gets its hardest valid copies, in `hardest`.
            progress: Called once as each row ends.
        """
        recipe, victim = self.recipe.for_one_call(num_examples, keep), self.recipe.victim
        sides = [as_texts("texts", texts), *([] if text_pairs is None else [as_texts("text_pairs", text_pairs)])]
        targets = recipe.goal.targets(as_list("labels", labels))
        for name, count in (("labels", len(targets)), ("text_pairs", len(sides[-1]))):
            if count != len(sides[0]):
                raise ValueError(f"there are {len(sides[0])} texts but {count} {name}.")

        results: dict[int, AttackResult] = {}
        rows = list(zip(zip(*sides, strict=True), targets, strict=True))

        def attack_the_rest() -> None:
            rest = [index for index in range(len(rows)) if index not in results]
            with victim.borrowed(), old_objects_set_aside() if len(rest) >= _MANY_ROWS else nullcontext():
                recipe.search.reset(victim.device)
                make_row = recipe.row_maker()
                searches = (_start(recipe, make_row, *rows[index]) for index in rest)
                for position, result in run_together(searches, _LIVE_BATCHES * affordable(victim.batch_tokens)):
                    results[rest[position]] = result
                    if progress:
                        progress()

        with unplanned_kernels():
            within_precision(lambda: within_memory(attack_the_rest, victim.batch_tokens), self.config.precision)
        if class_names := recipe.goal.class_names:
            _warn_if_far_under_chance(list(results.values()), class_names)
        return [results[index] for index in range(len(results))]

    @property
    def _model_victim(self) -> ModelVictim:
        if not isinstance(self.recipe.victim, ModelVictim):
            raise AttributeError("this attack was given no transformers classifier, so it has no model or tokenizer.")
        return self.recipe.victim

    def _load_masked_lm(self, source: ModelSource | None) -> MaskedLM:
        source = source or choose_masked_lm(getattr(self, "tokenizer", None))
        self._record(masked_lm=source)
        return load_masked_lm(source, self.recipe.victim.device)


def _as_guard(guard: Any) -> Guard:
    return guard if isinstance(guard, Guard) else PairGuard(guard)


def _start(recipe: Recipe, make_row: Callable[..., Any], texts: Texts, target: Any) -> tuple[int, Steps[AttackResult]]:
    """Return the row's size, and the steps to its result."""
    if sum(map(len, texts if target is None else recipe.goal.question(texts, target))) > MAX_CHARACTERS:
        return _skip(texts, "too large")
    if not all(map(str.strip, texts)):
        return _skip(texts, "blank")
    if target is None:
        return _skip(texts, "unlabelled")
    row = make_row(texts, target)
    return _skip(texts, row.skip_reason) if row.skip_reason else (row.size, recipe.attack(row))


def _skip(texts: Texts, reason: SkipReason) -> tuple[int, Steps[AttackResult]]:
    def steps() -> Steps[AttackResult]:
        yield from ()
        return result_of(Draft(texts), "skipped", reason=reason)

    return 0, steps()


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
