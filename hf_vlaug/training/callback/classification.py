"""A classifier's step: a clean pass, then one on the same rows, edited where that pass's gradient points."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import Trainer

from hf_vlaug.attacks.base import Attack
from hf_vlaug.edits.kind import Kind
from hf_vlaug.training.callback.batch_editor import BatchEditor, Pass, Turn
from hf_vlaug.training.callback.batches import TokenRow, check_batch, has_tags, real_tokens, split_batch
from hf_vlaug.training.callback.host import has_sharded_weights, label_name_of, randomness_kept
from hf_vlaug.training.callback.leniency import has_stock_multi_label_loss, lenient_labels, once_learnt
from hf_vlaug.training.callback.passes import weighted
from hf_vlaug.training.callback.refreshing import Refresher
from hf_vlaug.training.callback.saved_pool import SavedPool
from hf_vlaug.training.callback.schedule import CallbackSettings
from hf_vlaug.training.callback.step_edits import EditedRow, StepEditor
from hf_vlaug.training.callback.tally import Tally
from hf_vlaug.training.callback.token_tags import tag_names
from hf_vlaug.training.callback.watching import Watcher
from hf_vlaug.victims.base import evaluating
from hf_vlaug.victims.classifier import head_of
from hf_vlaug.victims.tokens import settings_kept

_MANY_ROWS = 64


class ClassifierBatchEditor(BatchEditor):
    def __init__(
        self,
        trainer: Trainer,
        loader: DataLoader,
        settings: CallbackSettings,
        make_attack: Callable[[], Attack] | None,
        kinds: Sequence[Kind],
    ) -> None:
        self._label_name, self._saved = label_name_of(trainer), SavedPool(trainer.state)
        super().__init__(trainer, loader, settings, make_attack, kinds)
        self._refresher, self._tally = Refresher(trainer, loader, self._schedule, self._saved), Tally()
        self._is_sharded, self._rows_without_edit = has_sharded_weights(trainer), 0
        self._has_edited_tags = self._has_seen_gradients = False
        with settings_kept(self._tokenizer), randomness_kept(trainer.args.device):
            tagging = tag_names(trainer.model, trainer.train_dataset), settings.misspell_entities
            writing = kinds, settings.language, settings.protected_words
            self._editor = StepEditor(self._tokenizer, *writing, *tagging, window=self._window)
            self._learn(self._editor.words_in)

    def close(self) -> None:
        self._saved.forget()
        super().close()

    def _check(self, batch: Mapping[str, Any]) -> None:
        model = self._trainer.model
        writes = hasattr(model, "can_generate") and model.can_generate()
        takes_tags = not writes and not head_of(model).endswith(("MaskedLM", "PreTraining"))
        check_batch(batch, self._label_name, bool(self._make_attack and self._schedule.ratio), takes_tags)

    def _step(self, run: Pass, model: nn.Module, batch: Mapping[str, Any], turn: Turn) -> Tensor:
        trainer, rows = self._trainer, split_batch(batch, self._label_name, self._pad_id)
        if not self._schedule.ratio:
            return run(self._joined(batch, rows, turn.rng))
        if self._attack:
            self._refresher.keep_fresh(self._attack, rows, turn.step, turn.number)
        clean, attacked = Watcher(trainer.model, model), Watcher(trainer.model, model)
        # The weight depends on the step alone, so that all ranks make as many passes.
        weight = self._schedule.weight(turn.step)
        if not weight and self._has_seen_gradients:  # A model that hides them should fail before the warm-up.
            return run(batch)
        with clean.of_all():
            loss = self._clean_pass(run, model, batch, 1 - weight) if weight else run(dict(batch))
        started = time.perf_counter()
        gradients = clean.gradients(batch["input_ids"], self._pad_id) if self._settings.kinds else None
        self._has_seen_gradients = True
        if not weight:
            return loss
        edited = self._edited(batch, rows, gradients, turn.rng)
        self._watch_for_idleness(edited)
        if has_tags(batch, self._label_name):
            edited = self._learnt_only(batch, rows, edited, clean.logits, turn.step)
        second = self._joined(batch, self._with_pool(rows, [row for row, _, _ in edited], turn), turn.rng)
        if has_stock_multi_label_loss(trainer) and self._label_name in batch and clean.logits is not None:
            second[self._label_name] = lenient_labels(batch[self._label_name], clean.logits, weight)
        seconds = time.perf_counter() - started
        with weighted(trainer.accelerator, weight), attacked.of_logits():
            self._tally.add(edited, run(second), turn.number == 0, seconds)
        self._tally.add_answers([row.label for row in rows], clean.logits, attacked.logits)
        if trainer.accelerator.sync_gradients and self._schedule.ends_a_period(turn.step):
            figures = self._tally.take()
            trainer.log({"adv/loss": figures["adv/loss"]} if self._attack else figures)  # A refresh logs the others.
        return loss

    def _learnt_only(
        self, batch: Mapping[str, Any], rows: list[TokenRow], edited: list[EditedRow], logits: Tensor | None, step: int
    ) -> list[EditedRow]:
        if logits is not None and logits.shape[:-1] == batch["input_ids"].shape:
            edited = once_learnt(rows, edited, logits, real_tokens(batch, self._pad_id))
        else:
            self._warn_once("finds no logits for each token in the model's output, so it edits rows not yet learnt.")
        self._has_edited_tags |= any(row.edits for row in edited)
        if step + 1 == self._state.max_steps and self._settings.kinds and not self._has_edited_tags:
            self._warn_once("edited no row, as a tagger's rows stay clean until it has their tags right. Train longer.")
        return edited

    def _watch_for_idleness(self, rows: list[EditedRow]) -> None:
        self._rows_without_edit = 0 if any(row.edits for row in rows) else self._rows_without_edit + len(rows)
        if self._rows_without_edit >= _MANY_ROWS and self._settings.kinds:
            self._warn_once(
                "found no word to edit in many rows. They may be all protected, or fill the model's window. In a "
                "script without spaces, only the kinds lookalikes and invisible apply."
            )

    def _edited(
        self, batch: Mapping[str, Any], rows: list[TokenRow], gradients: Tensor | None, rng: random.Random
    ) -> list[EditedRow]:
        if gradients is not None:
            gradients = gradients[real_tokens(batch, self._pad_id).to(gradients.device)].float().nan_to_num(0, 0, 0)
        # Between passes, a rank has only its own part of sharded embeddings.
        embeddings = self._trainer.model.get_input_embeddings()
        with settings_kept(self._tokenizer), evaluating(embeddings):  # NEFTune adds noise in training.
            return self._editor.edit(rows, gradients, None if self._is_sharded else embeddings, rng)

    def _with_pool(self, clean: list[TokenRow], edited: list[TokenRow], turn: Turn) -> list[TokenRow]:
        """With no attack, a pool can only be a checkpoint's. It serves out its period."""
        refreshed_at = self._saved.refreshed_at
        if refreshed_at is None or turn.step >= self._schedule.next_refresh(refreshed_at):
            return edited
        rows_to_come = self._schedule.rows_until_next(refreshed_at)
        mixed = self._saved.pool.mixed_into(clean, self._schedule.ratio, rows_to_come, turn.rng)
        return [own if row is original else row for row, original, own in zip(mixed, clean, edited, strict=True)]
