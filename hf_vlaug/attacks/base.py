"""What every attack shares: the recipe that it makes of its helper models, and how it is called."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import DEFAULT_PRESET, AttackConfig
from hf_vlaug.attacks.masked_lm import MaskedLM, choose_masked_lm, load_masked_lm
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.result import AttackResult, Keep
from hf_vlaug.attacks.saving import PretrainedMixin
from hf_vlaug.edits.registry import check_texts
from hf_vlaug.guards.base import Guard, PairGuard
from hf_vlaug.guards.built_in import GUARDS, warn_unless_english
from hf_vlaug.guards.label import LabelGuard
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, load_similarity
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.victims.base import ModelVictim, TextWindow
from hf_vlaug.victims.goals import GOALS


class Attack(PretrainedMixin):
    """A subclass gives it a victim, loads its own models, and gives the recipe a search."""

    _takes_a_target = True

    def __init__(
        self,
        victim: TextWindow,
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
        if not self._takes_a_target and (target is not None or self.config.target is not None):
            raise ValueError(f"{type(self).__name__} aims at no class, so it takes no target.")
        recipe = self.recipe.for_one_call(num_examples, keep)
        rows = recipe.read(texts, labels, text_pairs, target)
        check_texts(self._kinds, rows.editable_texts)
        return [result for (result,) in recipe.run(rows, progress)]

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
