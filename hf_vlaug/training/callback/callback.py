"""The callback: its arguments, and what it does at each of the Trainer's events."""

import random
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeAlias

from torch.utils.data import DataLoader
from transformers import PreTrainedModel, PreTrainedTokenizerBase, Trainer, TrainerCallback

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.config import ALL_PRESETS
from hf_vlaug.attacks.vl.attack import VLAttack
from hf_vlaug.edits.choosing import make_kinds
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.kinds.synonyms import Synonyms
from hf_vlaug.runtime.trainer_internals import calling_trainer
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.text.protection import Protected
from hf_vlaug.training.callback import host
from hf_vlaug.training.callback.batch_editor import BatchEditor
from hf_vlaug.training.callback.blank_token import is_frozen_by_adapter, is_prepared, prepare
from hf_vlaug.training.callback.classification import ClassifierBatchEditor
from hf_vlaug.training.callback.data_rows import draw_share
from hf_vlaug.training.callback.limits import Limits
from hf_vlaug.training.callback.objective import mend_default_objective
from hf_vlaug.training.callback.rounds import accuracy_under
from hf_vlaug.training.callback.schedule import CallbackSettings
from hf_vlaug.training.callback.token_text import TokenText
from hf_vlaug.training.callback.translation import TranslationBatchEditor
from hf_vlaug.victims.tokens import settings_kept
from hf_vlaug.victims.translator import translates

AttackFactory: TypeAlias = Callable[[PreTrainedModel, PreTrainedTokenizerBase], Attack]

_KINDS = ("typos", "synonyms")
_TWO_EDITS: dict[str, Any] = {"max_edits": 2, "max_edit_ratio": 1.0}


class AdversarialCallback(TrainerCallback):
    """Makes a model sturdier as it trains: `Trainer(..., callbacks=[AdversarialCallback()])`.

    After each batch's own pass, a classifier makes a second one on the same rows, with typos and synonyms where the
    first one's gradient points. A translation model's second pass has random typos and stray words in its sources.

    Args:
        kinds: The edits, as for `Noise`. `language`, `keyboard`, `thesaurus`, `protected_words` and, for a tagger,
            `misspell_entities` are as there too.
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

    def __init__(
        self,
        *,
        kinds: Collection[str] = _KINDS,
        blank_probability: float = 0.05,
        adversarial_ratio: float | None = None,
        refresh_steps: float | None = None,
        warmup_steps: float | None = None,
        refresh_rows: int | None = None,
        attack: str | Attack | AttackFactory | None = None,
        robust_eval_rows: int = 0,
        language: str | None = "en",
        keyboard: str | None = None,
        thesaurus: Any = None,
        protected_words: Collection[Protected] = (),
        misspell_entities: bool = True,
    ) -> None:
        self._has_own_kinds = kinds is not _KINDS
        has_synonyms = language == "en" or thesaurus is not None
        if kinds is _KINDS and not has_synonyms:
            kinds = [kind for kind in kinds if kind != "synonyms"]
        self._settings = settings = CallbackSettings(
            blank_probability=blank_probability,
            adversarial_ratio=adversarial_ratio,
            refresh_steps=refresh_steps,
            warmup_steps=warmup_steps,
            refresh_rows=refresh_rows,
            robust_eval_rows=robust_eval_rows,
            kinds=kinds,
            language=language,
            keyboard=keyboard,
            protected_words=protected_words,
            misspell_entities=misspell_entities,
        )
        self._kind_settings = KindSettings(settings.language, keyboard, thesaurus)
        self._kinds = make_kinds(settings.kinds, self._kind_settings)
        self._has_pool = attack is not None or refresh_steps is not None or refresh_rows is not None
        if not self._kinds and not self._has_pool and adversarial_ratio != 0:
            raise ValueError(
                "kinds must name an edit, unless an attack is given. For [BLK] alone, pass adversarial_ratio=0."
            )
        self._attack_name = attack if isinstance(attack, str) else "the user's own" if attack else "the default"
        if isinstance(attack, str):
            if attack not in ALL_PRESETS:
                raise ValueError(f"attack must be an attack or one of {quoted_list(ALL_PRESETS)}, not {attack!r}.")
            attack = partial(self._preset_attack, attack)
        if attack is not None and not callable(attack):
            raise TypeError(f"attack must be a preset's name, an attack, or a function that makes one, not {attack!r}.")
        self._for_training = attack or self._safe_attack
        self._for_evaluation = attack
        self._by_kind = {name: partial(self._preset_attack, name, **_TWO_EDITS) for name in ("typos", "synonyms")}
        if not has_synonyms:
            del self._by_kind["synonyms"]
        self._attacks: dict[object, Attack] = {}
        self._editor: BatchEditor | None = None

    def on_init_end(self, *_: Any, **__: Any) -> None:
        """Grow the embeddings now. Later, DDP, the optimizer and a resumed checkpoint would have the old size."""
        trainer = calling_trainer()
        self._check(trainer)
        tokenizer = host.tokenizer_of(trainer)
        if self._settings.blank_probability and trainer.model_init is None:
            if host.is_sharded_already(trainer) and not is_prepared(trainer.model, tokenizer):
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
        if self._settings.blank_probability and not is_prepared(trainer.model, host.tokenizer_of(trainer)):
            raise ValueError(
                "The model has no [BLK] token, and it is too late to add one. Call hf_vlaug.prepare(model, tokenizer) "
                "before you make the Trainer, or inside model_init if you use that."
            )
        if self._settings.blank_probability and is_frozen_by_adapter(trainer.model, host.tokenizer_of(trainer)):
            warnings.warn(
                "The adapter leaves the embedding of [BLK] frozen. To train it with LoRA, call hf_vlaug.prepare(model, "
                "tokenizer) after get_peft_model, or list its id in trainable_token_indices if you set those.",
                stacklevel=1,
            )
        if self._editor:  # The last run was interrupted.
            self._editor.close()
        if self._settings.robust_eval_rows:  # If this is going to fail, it should not wait for an evaluation.
            mend_default_objective(trainer)
            with host.randomness_kept(trainer.args.device):
                self._measuring_attacks(trainer)
        self._come_first(trainer)
        parts = trainer, train_dataloader, self._settings
        make_attack = partial(self._attack, self._for_training, trainer) if self._has_pool else None
        if translates(trainer.model):  # Synonyms must be asked for, and an attack takes the place of all kinds.
            is_asked_for = self._has_own_kinds or self._kind_settings.thesaurus is not None
            kinds = [kind for kind in self._kinds if is_asked_for or not isinstance(kind, Synonyms)]
            self._editor = TranslationBatchEditor(*parts, make_attack, [] if make_attack else kinds)
        else:
            self._editor = ClassifierBatchEditor(*parts, make_attack, self._kinds)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._editor:
            self._editor.close()
        self._editor = None
        self._attacks.clear()  # Frees the helper models.

    def on_evaluate(self, *_: Any, metrics: dict[str, float], eval_dataloader: DataLoader, **__: Any) -> None:
        if not self._settings.robust_eval_rows:
            return
        trainer = calling_trainer()
        args, count = trainer.args, int(self._settings.robust_eval_rows)
        with host.randomness_kept(args.device):
            rng = random.Random(0)  # The same rows every time, so that scores compare.
            rows = draw_share(trainer, eval_dataloader, count, rng)
            found = {
                name: accuracy_under(attack, trainer, rows) for name, attack in self._measuring_attacks(trainer).items()
            }
        prefix = next(name.removesuffix("_steps_per_second") for name in metrics if name.endswith("_steps_per_second"))
        score = {f"{prefix}_{name}": value for name, value in found.items()}
        metrics.update(score)
        trainer.log(score)

    def _check(self, trainer: Trainer) -> None:
        host.require_usable_model(trainer)
        if self._settings.adversarial_ratio != 0 and not (self._has_pool and translates(trainer.model)):
            host.require_two_passes(trainer)
        unusable = [
            name for name in ("refresh_steps", "refresh_rows", "robust_eval_rows") if getattr(self._settings, name)
        ]
        if host.has_sharded_weights(trainer):
            has_attack = self._has_pool and self._settings.adversarial_ratio != 0
            if has_attack or self._settings.robust_eval_rows:  # Ranks attack at their own pace, and cannot gather.
                raise ValueError(
                    "With sharded weights (FSDP, ZeRO stage 3 or tensor parallelism), AdversarialCallback cannot run "
                    "an attack, as attack, the refresh arguments and robust_eval_rows do. "
                    "Leave those out, or train with DDP."
                )
        if unusable and translates(trainer.model):
            raise ValueError(f"{unusable[0]} is for classifiers. In translation, each batch is edited as it comes.")
        if self._has_own_kinds and self._has_pool and translates(trainer.model):
            raise ValueError("In translation an attack takes the place of kinds. Give one of the two.")

    def _come_first(self, trainer: Trainer) -> None:
        """Early stopping must find `eval_robust_accuracy`, wherever the user listed it."""
        callbacks = trainer.callback_handler.callbacks
        if sum(isinstance(callback, AdversarialCallback) for callback in callbacks) > 1:
            raise ValueError("The Trainer has two AdversarialCallbacks. Give it one.")
        trainer.callback_handler.callbacks = sorted(callbacks, key=lambda callback: callback is not self)

    def _measuring_attacks(self, trainer: Trainer) -> dict[str, Attack]:
        makers: dict[str, Any] = {f"robust_accuracy_{name}": make for name, make in self._by_kind.items()}
        if self._for_evaluation and self._attack(self._for_evaluation, trainer).info.verifies:
            makers["robust_accuracy"] = self._for_evaluation
        elif self._kind_settings.language or self._kind_settings.thesaurus is not None:  # Else `safe` has no edits.
            makers["robust_accuracy"] = self._safe_attack
        return {name: self._attack(makers[name], trainer) for name in sorted(makers)}

    def _preset_attack(
        self, preset: str, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, **options: Any
    ) -> Attack:
        if preset == "paper" and translates(model):  # The paper trains with no floor on similarity.
            options |= {"min_similarity": -1, "similarity_model": None}
        takes_thesaurus = preset == "synonyms" or (preset == "safe" and not translates(model))
        return VLAttack(model, tokenizer, preset, **self._options(tokenizer, takes_thesaurus), **options)

    def _options(self, tokenizer: PreTrainedTokenizerBase, takes_thesaurus: bool) -> dict[str, Any]:
        """Return what our own attacks are told of the texts, which they see as the tokenizer left them."""
        settings, writing = (
            self._settings,
            self._kind_settings if takes_thesaurus else self._kind_settings._replace(thesaurus=None),
        )
        with settings_kept(tokenizer):
            protected = Limits(TokenText(tokenizer), settings.language, settings.protected_words).protected
        return writing._asdict() | {"protected_words": protected, "misspell_entities": settings.misspell_entities}

    def _safe_attack(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> Attack:
        return self._preset_attack("safe", model, tokenizer)

    def _attack(self, source: Attack | AttackFactory, trainer: Trainer) -> Attack:
        attack = source if isinstance(source, Attack) else self._attacks.get(source)
        is_stale = attack is None or (attack.info.verifies and attack.model is not trainer.model)
        if not isinstance(source, Attack) and is_stale:
            attack = self._attacks[source] = source(trainer.model, host.tokenizer_of(trainer))
        if not isinstance(attack, Attack):
            raise TypeError(f"the function given as attack must return an attack, not {attack!r}.")
        if attack.info.verifies and not set(attack.model.parameters()) <= set(trainer.model.parameters()):
            raise ValueError(
                "The attack's victim is not the model in training, so its examples would never change. Pass "
                "attack=VLAttack(model, tokenizer), or a function such as functools.partial(VLAttack, preset='safe')."
            )
        return attack
