"""A classifier's step: a clean pass, then one on the same rows, edited where that pass's gradient points."""

import random
from collections.abc import Mapping
from functools import cache
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer

from hf_vlaug.runtime.internals import under_adapter
from hf_vlaug.training.callback.classifier_edits import ClassifierEditor, EditedRow, tag_names
from hf_vlaug.training.callback.learnt import are_learnt
from hf_vlaug.training.callback.passes import TrainingPassProbe, without_dropout
from hf_vlaug.training.callback.pool import PoolKeeper, forget_pool
from hf_vlaug.training.callback.step import AdversarialStep, BatchStep, Pass
from hf_vlaug.training.callback.token_rows import TokenRow, are_classes, check_batch, real_tokens, split_batch
from hf_vlaug.training.callback.trainer_access import has_sharded_weights, label_name_of
from hf_vlaug.victims.base import evaluating
from hf_vlaug.victims.classifier import head_of
from hf_vlaug.victims.tokens import settings_kept

_MANY_ROWS = 64
_FEWEST_LEARNT = 0.2  # The share of a batch for which a second pass pays.
_MOST_EXCUSED = 0.5  # Of an absent label's gradient over both passes. So at most a present one counts double.


class ClassifierStep(AdversarialStep):
    """It serves taggers, regression and several labels too."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        trainer, settings = self._trainer, self._settings
        self._label_name, self._is_sharded = label_name_of(trainer), has_sharded_weights(trainer)
        self._rows_without_edit = 0
        self._has_learnt_rows = self._has_seen_gradients = False
        tagging = tag_names(trainer.model, trainer.train_dataset), settings.misspell_entities
        self._editor = ClassifierEditor(self._text, self._closed, self._kinds, self._window, *tagging)
        self._pool = PoolKeeper(trainer, self._loader, self._schedule) if settings.training_attack else None
        if not self._pool:
            forget_pool(self._state)

    def close(self) -> None:
        forget_pool(self._state)
        super().close()

    def _check(self, batch: Mapping[str, Any]) -> None:
        model = self._trainer.model
        writes = hasattr(model, "can_generate") and model.can_generate()
        takes_tags = not writes and not head_of(model).endswith(("MaskedLM", "PreTraining"))
        check_batch(batch, self._label_name, self._pool is not None, takes_tags)

    def _step(self, run: Pass, model: nn.Module, batch: Mapping[str, Any], turn: BatchStep) -> Tensor:
        trainer, rows = self._trainer, split_batch(batch, self._label_name, self._pad_id)
        if not self._schedule.ratio:
            return run(self._joined(batch, rows, turn.rng))
        if self._pool and self._attack:
            self._pool.keep_fresh(self._attack, rows, turn.step, turn.number)
        weight = self._schedule.weight(turn.step)
        if not weight and self._has_seen_gradients:  # A model that hides them should fail before the warm-up.
            return run(batch)
        clean, attacked = TrainingPassProbe(trainer.model, model), TrainingPassProbe(trainer.model, model)
        are_due = cache(lambda: self._are_learnt(batch, clean.logits))

        def edited_weight() -> float:
            """Several ranks must all make as many passes."""
            is_wanted = self._pool or not self._is_alone or fmean(are_due()) >= _FEWEST_LEARNT
            return weight if is_wanted else 0

        with clean.watching_gradients():
            loss = self._clean_pass(run, model, batch, lambda: 1 - edited_weight()) if weight else run(dict(batch))
        gradients = clean.gradients(batch["input_ids"], self._pad_id) if self._kinds else None
        self._has_seen_gradients = True
        if not weight:
            return loss
        if edited_weight():
            with self._log.timed():
                second = self._second_batch(batch, rows, are_due(), gradients, clean.logits, turn)
            with attacked.watching_logits(), without_dropout(trainer.model, trainer.args.device):
                self._edited_pass(run, second, weight, turn)
            self._log_answers(batch.get(self._label_name), clean.logits, attacked.logits)
        if trainer.accelerator.sync_gradients and self._schedule.ends_a_period(turn.step):
            self._log_period(turn.step)
        return loss

    def _log_period(self, step: int) -> None:
        self._log.add(rows=0)
        figures = self._log.take()
        self._trainer.log({"adv/loss": figures["adv/loss"]} if self._pool else figures)  # A refresh logs the others.
        if step + 1 == self._state.max_steps and self._kinds and not self._has_learnt_rows:
            self._warn_once("edited no row, as a row stays clean until the model has learnt it. Train longer.")

    def _second_batch(
        self,
        batch: Mapping[str, Any],
        rows: list[TokenRow],
        are_due: list[bool],
        gradients: Tensor | None,
        logits: Tensor | None,
        turn: BatchStep,
    ) -> dict[str, Any]:
        """`gradients` and `logits` are the clean pass's."""
        edited = self._edited(batch, rows, are_due, gradients, turn.rng)
        self._watch_for_idleness(edited)
        for own in edited.values():
            self._log.add(rows=1, edits=own.edits, words=own.words)
        examples = self._pool.examples_for(rows, turn.rng) if self._pool else {}
        rows = [edited[place].row if place in edited else row for place, row in enumerate(rows)]
        second = self._joined(batch, [examples.get(place, own) for place, own in enumerate(rows)], turn.rng)
        if _has_stock_multi_label_loss(self._trainer) and self._label_name in batch and logits is not None:
            weight = self._schedule.weight(turn.step)
            second[self._label_name] = _absent_labels_at_clean_scores(batch[self._label_name], logits, weight)
        return second

    def _are_learnt(self, batch: Mapping[str, Any], logits: Tensor | None) -> list[bool]:
        has_several = getattr(self._trainer.model.config, "problem_type", None) == "multi_label_classification"
        is_real, labels = real_tokens(batch, self._pad_id), batch.get(self._label_name)
        if logits is None:
            self._warn_once("finds no logits in the model's output, so it edits rows not yet learnt.")
        found = are_learnt(logits, labels, is_real, has_several)
        return [True] * len(is_real) if found is None else found.tolist()

    def _edited(
        self,
        batch: Mapping[str, Any],
        rows: list[TokenRow],
        are_due: list[bool],
        gradients: Tensor | None,
        rng: random.Random,
    ) -> dict[int, EditedRow]:
        if not (places := [place for place, is_due in enumerate(are_due) if is_due]):
            return {}
        if gradients is not None:
            is_wanted = real_tokens(batch, self._pad_id) & torch.tensor(are_due)[:, None]
            gradients = gradients[is_wanted.to(gradients.device)].float().nan_to_num(0, 0, 0)
        # Between passes, a rank has only its own part of sharded embeddings.
        embeddings, width = self._trainer.model.get_input_embeddings(), max(len(row.ids) for row in rows)
        with settings_kept(self._tokenizer), evaluating(embeddings):  # NEFTune adds noise in training.
            embed = None if self._is_sharded else embeddings
            found = self._editor.edit([rows[place] for place in places], gradients, embed, rng, width)
        return dict(zip(places, found, strict=True))

    def _watch_for_idleness(self, edited: Mapping[int, EditedRow]) -> None:
        self._has_learnt_rows |= bool(edited)
        has_edits = any(own.edits for own in edited.values())
        self._rows_without_edit = 0 if has_edits else self._rows_without_edit + len(edited)
        if self._rows_without_edit >= _MANY_ROWS and self._kinds:
            self._warn_once(
                "found no word to edit in many rows. They may be all protected, or fill the model's window. In a "
                "script without spaces, only the kinds lookalikes and invisible apply."
            )

    def _log_answers(self, labels: Any, clean: Tensor | None, edited: Tensor | None) -> None:
        if are_classes(labels) and clean is not None and edited is not None and clean.shape[:-1] == (len(labels),):
            was_right, is_right = (own.argmax(dim=1) == labels.flatten().to(own.device) for own in (clean, edited))
            self._log.add(right=was_right.sum(), fooled=(was_right & ~is_right).sum())


def _has_stock_multi_label_loss(trainer: Trainer) -> bool:
    """A loss of the user's own, in the Trainer or in the model, may take any label above 0 for true."""
    model = under_adapter(trainer.model)
    return (
        getattr(model.config, "problem_type", None) == "multi_label_classification"
        and type(model).forward.__module__.startswith("transformers.")
        and type(trainer).training_step is Trainer.training_step
        and getattr(trainer.compute_loss, "__func__", None) is Trainer.compute_loss
        and not trainer.compute_loss_func
    )


def _absent_labels_at_clean_scores(labels: Tensor, clean_logits: Tensor, weight: float) -> Tensor:
    """Aim an absent label at its clean score, in a pass of this weight. A row with soft labels keeps them.

    Edits make a model less sure. That leaves its best class as it was, but would push labels under a fixed threshold.
    """
    if clean_logits.shape != labels.shape or not labels.is_floating_point():
        return labels
    is_hard = ((labels == 0) | (labels == 1)).all(dim=1, keepdim=True)
    excused = min(_MOST_EXCUSED / weight, 1) * clean_logits.float().sigmoid()
    return torch.where(is_hard, labels.maximum(excused.to(labels)), labels)
