"""What every attack shares: its helper models, and the way from a list of texts to a list of results."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import DEFAULT_PRESET, PREDICTED, AttackConfig, plain_value
from hf_vlaug.attacks.language_model import MaskedLM, choose_masked_lm, load_masked_lm
from hf_vlaug.attacks.pretrained import PretrainedMixin
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import MAX_CHARACTERS, AttackResult, Keep, SkipReason, result_of, with_words
from hf_vlaug.data.tags import read_tagged
from hf_vlaug.guards.base import Guard, PairGuard
from hf_vlaug.guards.built_in import GUARDS, warn_unless_english
from hf_vlaug.guards.label import LabelGuard
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, load_similarity
from hf_vlaug.runtime.batching import affordable, old_objects_set_aside, within_memory
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.runtime.precision import unplanned_kernels, within_precision
from hf_vlaug.runtime.scheduler import Steps, run_together
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.inputs import as_list, as_texts
from hf_vlaug.victims.base import ModelVictim, Reader
from hf_vlaug.victims.goals import GOALS

_MANY_ROWS = 256
_LIVE_BATCHES = 4  # Rows are searched side by side until their tokens would fill this many batches.


class Attack(PretrainedMixin):
    """A subclass gives it a victim, loads its own models, and gives the recipe a search."""

    _takes_a_target = True

    def __init__(
        self,
        victim: Reader,
        preset: str | None,
        config: AttackConfig,
        options: Mapping[str, Any],
        recipe: type[Recipe] = Recipe,
    ) -> None:
        guards = list(options.get("guards", ()))
        super().__init__(preset or DEFAULT_PRESET, options.get("_fitted", {}), unsaved=["guards"] * bool(guards))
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
                guards[-1].skips_asides = config.skips_asides(setting)
                english += [helper] * (model == default)
        goal = GOALS[victim.labelling](victim, config.misspell_entities)
        if config.target is not None:  # A wrong class is named now, not at the first call.
            aims = list(config.target) if isinstance(config.target, tuple) else [config.target]
            goal.row_targets([""] * len(aims), [None] * len(aims), aims)
        if (label_model := options.get("label_model")) is not None:  # It comes last, as it usually costs most.
            if victim.labelling in ("classes", "tags"):
                raise ValueError("label_model is for victims that pick one class a text. Give a function in guards.")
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
        texts: Iterable[Any],
        labels: Iterable[Any],
        text_pairs: Iterable[str | None] | None = None,
        *,
        target: Any = None,
        num_examples: int | None = None,
        keep: Keep = "successes",
        progress: Callable[[], object] | None = None,
    ) -> list[AttackResult]:
        """Attack each text, and return one result for each, in order.

        Args:
            texts: Strings or, for a tagger, lists of words.
            labels: The victim's class numbers or names; None and -1 mean unlabelled. A multi-label model or a tagger
                takes a list for each row, and a translation model the reference. With "predicted", each row's label
                is the victim's own answer.
            target: The class that a success must reach, or one for each row. It replaces the attack's setting.
            text_pairs: The second text of each pair, for tasks such as NLI.
            num_examples: In place of the attack's setting, for this call.
            keep: With "hardest", a row that is short of successes gets its hardest valid copies, in `hardest`.
            progress: Called once as each row ends.
        """
        recipe, victim = self.recipe.for_one_call(num_examples, keep), self.recipe.victim
        goal, given = recipe.goal, as_list("texts", texts)
        is_predicted = isinstance(labels, str) and labels == PREDICTED
        labels = [None] * len(given) if is_predicted else as_list("labels", labels)
        sides = [goal.texts(given), *([] if text_pairs is None else [as_texts("text_pairs", text_pairs)])]
        aims = self._aims(target, len(given))
        for name, column in (("labels", labels), ("text_pairs", sides[-1]), ("targets", aims or given)):
            if len(column) != len(given):
                raise ValueError(f"there are {len(given)} texts but {len(column)} {name}.")
        if len(sides) not in getattr(victim, "side_counts", (1, 2)):
            raise ValueError(f"this victim takes {'no text_pairs' if text_pairs is not None else 'text_pairs too'}.")

        self._check_texts(sides[self.config.editable_sides(len(sides))[0]])
        results: dict[int, AttackResult] = {}
        rows: list[tuple[Texts, Any]] = []

        def attack_the_rest() -> None:
            rest = [index for index in range(len(given)) if index not in results]
            with victim.borrowed(), old_objects_set_aside() if len(rest) >= _MANY_ROWS else nullcontext():
                if not rows:
                    originals = list(zip(*sides, strict=True))
                    labels[:] = _predicted(recipe, originals) if is_predicted else labels
                    rows.extend(zip(originals, goal.row_targets(given, labels, aims), strict=True))
                recipe.search.reset(victim.device)
                make_row = recipe.row_maker()
                searches = (_start(recipe, make_row, *rows[index]) for index in rest)
                for position, result in run_together(searches, _LIVE_BATCHES * affordable(victim.batch_tokens)):
                    results[rest[position]] = result
                    if progress:
                        progress()

        with unplanned_kernels():
            within_precision(lambda: within_memory(attack_the_rest, victim.batch_tokens), self.config.precision)
        if victim.labelling == "class":
            _warn_if_far_under_chance(list(results.values()), goal.class_names or {})
        for index, (_, read) in enumerate(rows):
            if victim.labelling == "tags":
                tagged = read.tagged if read else read_tagged(given[index], None, True)
                results[index] = with_words(results[index], tagged, has_tags=bool(read))
            if is_predicted and (label := labels[index]) is not None:
                results[index] = replace(results[index], label=tuple(label) if isinstance(label, list) else int(label))
        return [results[index] for index in range(len(results))]

    def _check_texts(self, texts: Sequence[str]) -> None:
        """Refuse texts that this attack's edits were not made for."""

    def _aims(self, target: Any, count: int) -> list[Any] | None:
        target = self.config.target if target is None else plain_value(target)
        if target is not None and not self._takes_a_target:
            raise ValueError(f"{type(self).__name__} aims at no class, so it takes no target.")
        return None if target is None else list(target) if isinstance(target, tuple) else [target] * count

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


def _predicted(recipe: Recipe, rows: list[Texts]) -> list[Any]:
    goal = recipe.goal
    if not recipe.verifies or goal.class_names is None:
        raise ValueError('labels="predicted" needs a classifier to ask.')
    asked = [texts for texts in rows if all(map(str.strip, texts)) and sum(map(len, texts)) <= MAX_CHARACTERS]
    outputs = dict(zip(asked, recipe.victim.outputs(asked, exact=True) if asked else (), strict=True))
    return [goal.predicted_label(outputs[texts], texts[0]) if texts in outputs else None for texts in rows]


def _start(recipe: Recipe, make_row: Callable[..., Any], texts: Texts, target: Any) -> tuple[int, Steps[AttackResult]]:
    """Return the row's size, and the steps to its result."""
    if sum(map(len, texts if target is None else recipe.goal.question(texts, target))) > MAX_CHARACTERS:
        return _skip(texts, "too large")
    if not all(map(str.strip, texts)):
        return _skip(texts, "blank")
    if target is None:
        return _skip(texts, "unlabelled")
    if reason := recipe.goal.skip_reason(target):
        return _skip(texts, reason)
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
            f"the model's is {dict(id2label)}. Give labels as names, or pass label_names (--label-names).",
            stacklevel=3,
        )
