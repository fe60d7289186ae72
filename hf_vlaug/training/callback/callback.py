"""The callback: what it does at each of the Trainer's events, and the set-ups that it refuses."""

import random
import re
import warnings
from typing import Any

from accelerate.utils import compare_versions
from torch.utils.data import DataLoader
from transformers import Trainer, TrainerCallback
from transformers.trainer_utils import HPSearchBackend, default_compute_objective

from hf_vlaug.edits.kind import Kind
from hf_vlaug.edits.kinds.synonyms import Synonyms
from hf_vlaug.edits.kinds.typos import Typos
from hf_vlaug.edits.registry import make_kinds
from hf_vlaug.runtime.trainer_internals import calling_trainer, search_direction
from hf_vlaug.training.callback.attacking import CallbackAttacks, accuracy_under
from hf_vlaug.training.callback.blank_token import is_frozen_by_adapter, is_prepared, prepare
from hf_vlaug.training.callback.classifier_step import ClassifierStep
from hf_vlaug.training.callback.settings import CallbackSettings
from hf_vlaug.training.callback.step import AdversarialStep
from hf_vlaug.training.callback.token_rows import draw_share
from hf_vlaug.training.callback.trainer_access import (
    has_sharded_weights,
    is_sharded_already,
    randomness_kept,
    tokenizer_of,
)
from hf_vlaug.training.callback.translator_step import TranslatorStep
from hf_vlaug.victims.translator import translates

_OUR_METRICS = re.compile(r"_robust_accuracy(?:_typos|_synonyms)?$")


class AdversarialCallback(TrainerCallback):
    """Makes a model sturdier as it trains: `Trainer(..., callbacks=[AdversarialCallback()])`.

    After each batch's own pass, a classifier makes a second one. There the rows that it has learnt have edits where
    the first pass's gradient points. A translation model's has random typos and stray words in its sources.

    Args:
        kinds: The edits, as for `Noise`. By default typos, fumbles, chat's short forms, and synonyms.
        language, keyboard, thesaurus, protected_words, misspell_entities: As for `Noise`. They also reach the attacks
            that the callback makes itself.
        adversarial_ratio: The second pass's share of the gradient (0.5), up to 0.9. In translation the default
            rises to 0.9 for the last 30% of the steps; with an attack there, it is the share of the rows that are
            attacked (0.3). 0 leaves only `[BLK]`.
        blank_probability: The chance of a `[BLK]` before each token of an edited row. At 0 the token is not added.
        warmup_steps: Optimizer steps before the first edit, or a share of all steps. By default a tenth, or none
            in translation. An attack waits one epoch, or a third of a shorter run.
        attack: Also keeps a pool of this attack's examples, which join the second pass. It is a preset's name, an
            attack on the model in training, or a function from (model, tokenizer) to one. In translation it edits
            each batch, in place of `kinds`.
        refresh_steps: Steps between the pool's refreshes, or a share of all steps. By default, one epoch.
        refresh_rows: How many rows a refresh attacks, over all ranks. By default as many as will be used, up to 10,000.
            Either of these two turns the pool on, by default with "safe".
        robust_eval_rows: If above 0, each evaluation attacks so many rows afresh. It reports `eval_robust_accuracy`,
            under `attack` or else `safe`, and the same with `_typos` and `_synonyms`, under two such edits.
    """

    def __init__(self, **options: Any) -> None:
        self.settings = CallbackSettings.of(**options)
        names, kind_settings = self.settings.kind_names, self.settings.kind_settings
        if self.settings.training_attack and not any(name.startswith("synonyms") for name in names):
            kind_settings = kind_settings._replace(thesaurus=None)  # It is for the attack alone.
        self._kinds = make_kinds(names, kind_settings)
        self._attacks = CallbackAttacks(self.settings)
        self._step: AdversarialStep | None = None

    def on_init_end(self, *_: Any, **__: Any) -> None:
        """Grow the embeddings now. Later, DDP, the optimizer and a resumed checkpoint would have the old size."""
        trainer = calling_trainer()
        self._check(trainer)
        tokenizer = tokenizer_of(trainer)
        if self.settings.blank_probability and trainer.model_init is None:
            if is_sharded_already(trainer) and not is_prepared(trainer.model, tokenizer):
                raise ValueError(
                    "The weights are sharded already, so [BLK] cannot be added. Pass blank_probability=0, or call "
                    "hf_vlaug.prepare(model, tokenizer) on the whole model first."
                )
            weights = set(trainer.model.parameters())
            prepare(trainer.model, tokenizer)
            if trainer.optimizer is not None and weights != set(trainer.model.parameters()):
                raise ValueError(
                    "The optimizer was made before [BLK] had a weight. "
                    "Call hf_vlaug.prepare(model, tokenizer) before you make the optimizer."
                )
        self._come_first(trainer)

    def on_train_begin(self, *_: Any, train_dataloader: DataLoader, **__: Any) -> None:
        trainer = calling_trainer()
        self._check(trainer)
        if self.settings.blank_probability and not is_prepared(trainer.model, tokenizer_of(trainer)):
            raise ValueError(
                "The model has no [BLK] token, and it is too late to add one. Call hf_vlaug.prepare(model, tokenizer) "
                "before you make the Trainer, or inside model_init if you use that."
            )
        if self.settings.blank_probability and is_frozen_by_adapter(trainer.model, tokenizer_of(trainer)):
            warnings.warn(
                "The adapter leaves the embedding of [BLK] frozen. To train it with LoRA, call hf_vlaug.prepare(model, "
                "tokenizer) after get_peft_model, or list its id in trainable_token_indices if you set those.",
                stacklevel=1,
            )
        if self._step:  # The last run was interrupted.
            self._step.close()
        if self.settings.robust_eval_rows:  # If this is going to fail, it should not wait for an evaluation.
            _mend_default_objective(trainer)
            with randomness_kept(trainer.args.device):
                self._attacks.for_evaluation(trainer)
        self._come_first(trainer)
        parts = trainer, train_dataloader, self.settings, self._attacks
        if translates(trainer.model):
            self._step = TranslatorStep(*parts, self._kinds_for_translation())
        else:
            self._step = ClassifierStep(*parts, self._kinds)
        self._step.install()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._step:
            self._step.close()
        self._step = None
        self._attacks.release()

    def on_evaluate(self, *_: Any, metrics: dict[str, float], eval_dataloader: DataLoader, **__: Any) -> None:
        if not self.settings.robust_eval_rows:
            return
        trainer = calling_trainer()
        with randomness_kept(trainer.args.device):
            rng = random.Random(0)  # The same rows every time, so that scores compare.
            rows = draw_share(trainer, eval_dataloader, int(self.settings.robust_eval_rows), rng)
            attacks = self._attacks.for_evaluation(trainer)
            found = {name: accuracy_under(attack, trainer, rows) for name, attack in attacks.items()}
        prefix = next(name.removesuffix("_steps_per_second") for name in metrics if name.endswith("_steps_per_second"))
        score = {f"{prefix}_{name}": value for name, value in found.items()}
        metrics.update(score)
        trainer.log(score)

    def _kinds_for_translation(self) -> list[Kind]:
        """An attack takes the place of all kinds. Any but typos must be asked for."""
        if self.settings.training_attack:
            return []
        usual = (Typos, Synonyms) if self.settings.thesaurus is not None else Typos
        return [kind for kind in self._kinds if self.settings.kinds is not None or isinstance(kind, usual)]

    def _check(self, trainer: Trainer) -> None:
        settings = self.settings
        _require_usable_model(trainer)
        if settings.adversarial_ratio != 0 and not (settings.training_attack and translates(trainer.model)):
            _require_two_passes(trainer)
        # Each rank would load and run other models at its own pace, while all must gather the weights together.
        finds_synonyms = settings.adversarial_ratio != 0 and any(kind.uses_models for kind in self._kinds)
        if (settings.training_attack or settings.robust_eval_rows or finds_synonyms) and has_sharded_weights(trainer):
            raise ValueError(
                "With sharded weights (FSDP, ZeRO stage 3 or tensor parallelism), AdversarialCallback cannot run "
                "an attack, as attack, the refresh arguments and robust_eval_rows do, nor a Thesaurus's models. "
                "Leave those out, or train with DDP."
            )
        if translates(trainer.model):
            for name in ("refresh_steps", "refresh_rows", "robust_eval_rows"):
                if getattr(settings, name):
                    raise ValueError(f"{name} is for classifiers. In translation, each batch is edited as it comes.")
            if settings.kinds is not None and settings.attack:
                raise ValueError("In translation an attack takes the place of kinds. Give one of the two.")

    def _come_first(self, trainer: Trainer) -> None:
        """Early stopping must find `eval_robust_accuracy`, wherever the user listed it."""
        callbacks = trainer.callback_handler.callbacks
        if sum(isinstance(callback, AdversarialCallback) for callback in callbacks) > 1:
            raise ValueError("The Trainer has two AdversarialCallbacks. Give it one.")
        trainer.callback_handler.callbacks = sorted(callbacks, key=lambda callback: callback is not self)


def _require_usable_model(trainer: Trainer) -> None:
    if not all(hasattr(trainer.model, name) for name in ("config", "get_input_embeddings")):
        raise TypeError(
            f"AdversarialCallback needs a transformers model, and {type(trainer.model).__name__} is not one. "
            "Make it a subclass of PreTrainedModel, with get_input_embeddings."
        )


def _require_two_passes(trainer: Trainer) -> None:
    """An older DeepSpeed adds up offloaded gradients only if it expects several batches a step."""
    plugin = getattr(trainer.accelerator.state, "deepspeed_plugin", None)
    zero = plugin.deepspeed_config.get("zero_optimization", {}) if plugin else {}
    offloads = zero.get("cpu_offload") or (zero.get("offload_optimizer") or {}).get("device") in ("cpu", "nvme")
    is_at_risk = zero.get("stage") == 2 and offloads and trainer.args.gradient_accumulation_steps == 1
    if is_at_risk and compare_versions("deepspeed", "<", "0.19.0"):
        raise ValueError(
            "With ZeRO stage 2 and an offloaded optimizer, this DeepSpeed would drop the gradient of the first of "
            "AdversarialCallback's two passes. Upgrade to deepspeed>=0.19, or set gradient_accumulation_steps=2."
        )


def _mend_default_objective(trainer: Trainer) -> None:
    """Keep the robust accuracies from turning a hyperparameter search upside down.

    Its default objective is the loss or, given other metrics, their sum. Ours may join only a sum that is maximised.
    """
    backend = trainer.hp_search_backend
    if backend is None or getattr(trainer, "compute_objective", None) is not default_compute_objective:
        return
    direction, runs_apart = search_direction(), backend in (HPSearchBackend.RAY, HPSearchBackend.WANDB)
    if direction is None and runs_apart and not trainer.compute_metrics:
        raise ValueError(
            "With robust_eval_rows, this search must be told what to optimise. Pass hyperparameter_search("
            'compute_objective=lambda metrics: metrics["eval_robust_accuracy"], direction="maximize").'
        )
    if direction != "maximize":
        trainer.compute_objective = _without_ours


def _without_ours(metrics: dict[str, float]) -> float:
    return default_compute_objective({name: value for name, value in metrics.items() if not _OUR_METRICS.search(name)})
