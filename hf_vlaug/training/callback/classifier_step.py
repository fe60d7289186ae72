"""A classifier's step: a clean pass, then one on the same rows, edited where that pass's gradient points."""

import random
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer

from hf_vlaug.runtime.internals import under_adapter
from hf_vlaug.training.callback.classifier_edits import ClassifierEditor, EditedRow, tag_names
from hf_vlaug.training.callback.passes import PassWatcher
from hf_vlaug.training.callback.pool import PoolKeeper, forget_pool
from hf_vlaug.training.callback.step import AdversarialStep, BatchStep, Pass
from hf_vlaug.training.callback.token_rows import TokenRow, are_classes, check_batch, has_tags, real_tokens, split_batch
from hf_vlaug.training.callback.trainer_access import has_sharded_weights, label_name_of
from hf_vlaug.victims.base import evaluating
from hf_vlaug.victims.classifier import head_of
from hf_vlaug.victims.tokens import settings_kept

_MANY_ROWS = 64
_TAGS_A_MISTAKE = 40  # Else a long row would seldom count as learnt.
_MOST_EXCUSED = 0.5  # Of an absent label's gradient over both passes. So at most a present one counts double.


class ClassifierStep(AdversarialStep):
    """It serves taggers, regression and several labels too."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        trainer, settings = self._trainer, self._settings
        self._label_name, self._is_sharded = label_name_of(trainer), has_sharded_weights(trainer)
        self._rows_without_edit = 0
        self._has_edited_tags = self._has_seen_gradients = False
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
        # The weight depends on the step alone, so that all ranks make as many passes.
        weight = self._schedule.weight(turn.step)
        if not weight and self._has_seen_gradients:  # A model that hides them should fail before the warm-up.
            return run(batch)
        clean, attacked = PassWatcher(trainer.model, model), PassWatcher(trainer.model, model)
        with clean.watching_gradients():
            loss = self._clean_pass(run, model, batch, 1 - weight) if weight else run(dict(batch))
        gradients = clean.gradients(batch["input_ids"], self._pad_id) if self._kinds else None
        self._has_seen_gradients = True
        if not weight:
            return loss
        with self._log.timed():
            second = self._second_batch(batch, rows, gradients, clean.logits, turn)
        with attacked.watching_logits():
            self._edited_pass(run, second, weight, turn)
        self._log_answers(batch.get(self._label_name), clean.logits, attacked.logits)
        if trainer.accelerator.sync_gradients and self._schedule.ends_a_period(turn.step):
            figures = self._log.take()
            trainer.log({"adv/loss": figures["adv/loss"]} if self._pool else figures)  # A refresh logs the others.
        return loss

    def _second_batch(
        self,
        batch: Mapping[str, Any],
        rows: list[TokenRow],
        gradients: Tensor | None,
        logits: Tensor | None,
        turn: BatchStep,
    ) -> dict[str, Any]:
        """`gradients` and `logits` are the clean pass's."""
        edited = self._edited(batch, rows, gradients, turn.rng)
        self._watch_for_idleness(edited)
        if has_tags(batch, self._label_name):
            edited = self._clean_until_learnt(batch, rows, edited, logits, turn.step)
        self._log.add(rows=len(rows), edits=sum(row.edits for row in edited), words=sum(row.words for row in edited))
        examples = self._pool.examples_for(rows, turn.rng) if self._pool else {}
        second = self._joined(batch, [examples.get(place, own.row) for place, own in enumerate(edited)], turn.rng)
        if _has_stock_multi_label_loss(self._trainer) and self._label_name in batch and logits is not None:
            weight = self._schedule.weight(turn.step)
            second[self._label_name] = _absent_labels_at_clean_scores(batch[self._label_name], logits, weight)
        return second

    def _edited(
        self, batch: Mapping[str, Any], rows: list[TokenRow], gradients: Tensor | None, rng: random.Random
    ) -> list[EditedRow]:
        if gradients is not None:
            gradients = gradients[real_tokens(batch, self._pad_id).to(gradients.device)].float().nan_to_num(0, 0, 0)
        # Between passes, a rank has only its own part of sharded embeddings.
        embeddings = self._trainer.model.get_input_embeddings()
        with settings_kept(self._tokenizer), evaluating(embeddings):  # NEFTune adds noise in training.
            return self._editor.edit(rows, gradients, None if self._is_sharded else embeddings, rng)

    def _clean_until_learnt(
        self, batch: Mapping[str, Any], rows: list[TokenRow], edited: list[EditedRow], logits: Tensor | None, step: int
    ) -> list[EditedRow]:
        """Leave a tagger's row clean until the model has its tags right. Earlier edits cost accuracy on clean text."""
        if logits is not None and logits.shape[:-1] == batch["input_ids"].shape:
            guesses, is_real = logits.argmax(dim=2).cpu(), real_tokens(batch, self._pad_id)
            edited = [
                own if _is_learnt(row, guesses[number, is_real[number]].tolist()) else EditedRow(row, 0, own.words)
                for number, (row, own) in enumerate(zip(rows, edited, strict=True))
            ]
        else:
            self._warn_once("finds no logits for each token in the model's output, so it edits rows not yet learnt.")
        self._has_edited_tags |= any(row.edits for row in edited)
        if step + 1 == self._state.max_steps and self._kinds and not self._has_edited_tags:
            self._warn_once("edited no row, as a tagger's rows stay clean until it has their tags right. Train longer.")
        return edited

    def _watch_for_idleness(self, rows: list[EditedRow]) -> None:
        self._rows_without_edit = 0 if any(row.edits for row in rows) else self._rows_without_edit + len(rows)
        if self._rows_without_edit >= _MANY_ROWS and self._kinds:
            self._warn_once(
                "found no word to edit in many rows. They may be all protected, or fill the model's window. In a "
                "script without spaces, only the kinds lookalikes and invisible apply."
            )

    def _log_answers(self, labels: Any, clean: Tensor | None, edited: Tensor | None) -> None:
        if are_classes(labels) and clean is not None and edited is not None and clean.shape[:-1] == (len(labels),):
            was_right, is_right = (own.argmax(dim=1) == labels.flatten().to(own.device) for own in (clean, edited))
            self._log.add(right=was_right.sum(), fooled=(was_right & ~is_right).sum())


def _is_learnt(row: TokenRow, guesses: list[int]) -> bool:
    are_wrong = [tag != guess for tag, guess in zip(row.tags, guesses, strict=True) if tag >= 0]
    return sum(are_wrong) <= len(are_wrong) // _TAGS_A_MISTAKE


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
