"""A translation model's step: a clean pass and one on edited sources, or one pass with a share of the rows attacked.

The decoder's input is masked afresh for each batch, so no pool would stay true.
"""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from hf_vlaug.attacks.translation.training_pairs import harden, search_of
from hf_vlaug.models.mask_predict.configuration_mask_predict import MaskPredictConfig
from hf_vlaug.models.mask_predict.modeling_mask_predict import masked_targets
from hf_vlaug.runtime.batching import IGNORED, pad
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.runtime.vocabulary import inside_words
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.words import count_words
from hf_vlaug.training.callback.blank_token import with_blanks
from hf_vlaug.training.callback.step import AdversarialStep, BatchStep, Pass
from hf_vlaug.training.callback.token_rows import OFFLINE, TokenRow, real_tokens, split_batch
from hf_vlaug.training.callback.translator_edits import TranslatorEditor
from hf_vlaug.victims.tokens import settings_kept
from hf_vlaug.victims.translator import Pair, task_prefixes


class TranslatorStep(AdversarialStep):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        prefixes = task_prefixes(self._trainer.model)
        with settings_kept(self._tokenizer):
            self._inside_words = inside_words(self._tokenizer)
            self._editor = TranslatorEditor(self._text, self._closed, self._kinds, prefixes, stray_tag=self._pad_id)

    def _check(self, batch: Mapping[str, Any]) -> None:
        if any(getattr(batch.get(name), "ndim", 0) != 2 for name in ("input_ids", "labels")):
            raise ValueError(f"AdversarialCallback needs input_ids and labels of shape (rows, tokens). {OFFLINE}")

    def _sentence(self, row: TokenRow) -> str:
        """What names the task may be in another language."""
        text = super()._sentence(row)
        return text[self._editor.task_end(text) :]

    def _step(self, run: Pass, model: torch.nn.Module, batch: Mapping[str, Any], turn: BatchStep) -> torch.Tensor:
        if self._attack:
            search_of(self._attack.recipe)  # A wrong attack should fail now, and not after the warm-up.
        ratio, is_due = self._schedule.ratio, turn.step >= self._first_step
        if self._attack or not ratio:
            loss = run(self._with_attack(batch, is_due, turn.rng))
        elif weight := self._schedule.weight(turn.step):
            loss = self._clean_pass(run, model, batch, lambda: 1 - weight)
            with self._log.timed():
                edited = self._with_edited_sources(batch, turn)
            self._edited_pass(run, edited, weight, turn)
        else:
            loss = run(batch)
        ends_step = self._trainer.accelerator.sync_gradients
        if ratio and is_due and ends_step and (turn.step + 1) % max(self._state.logging_steps, 1) == 0:
            self._trainer.log(self._log.take())
        return loss

    def _with_edited_sources(self, batch: Mapping[str, Any], turn: BatchStep) -> dict[str, Any]:
        rows, rng = [], turn.rng
        with settings_kept(self._tokenizer):
            found = self._editor.edit(split_batch(batch, "", self._pad_id), self._window, rng)
        for row, edits, words, start in found:
            ids, _, _, tags, _ = self._with_blanks(TokenRow(row.ids[start:], tags=row.tags[start:]), rng, start)
            rows.append(TokenRow(row.ids[:start] + ids, tags=row.tags[:start] + tags))
            self._log.add(rows=1, edits=edits, words=words)
        edited = self._joined(batch, [TokenRow(row.ids) for row in rows], None)
        if isinstance(self._trainer.model.config, MaskPredictConfig):
            labels = torch.full(edited["input_ids"].shape, IGNORED)
            labels[real_tokens(edited, self._pad_id)] = torch.tensor([tag for row in rows for tag in row.tags])
            edited["source_targets"] = labels.to(edited["input_ids"].device)
            edited["repair_scale"] = self._schedule.repair_scale(turn.step)
            if self._is_masked_as_usual(batch):  # Mask afresh, so that the two passes ask for different tokens.
                edited["decoder_input_ids"] = masked_targets(batch["labels"], self._trainer.model.config)
        return edited

    def _is_masked_as_usual(self, batch: Mapping[str, Any]) -> bool:
        """Tell `MaskPredictCollator`'s batch from that of a user's collator, whose masks must stay."""
        if not {"decoder_input_ids", "target_lengths"} <= batch.keys():
            return False
        return bool(((batch["labels"] >= 0) | (batch["decoder_input_ids"] == self._pad_id)).all())

    def _with_attack(self, batch: Mapping[str, Any], is_due: bool, rng: random.Random) -> dict[str, Any]:
        """The attack ranks its edits through `[BLK]`, so every row has some, on both sides."""
        pairs = self._pairs(batch)
        if self._attack and is_due:
            drawn = rng.sample(range(len(pairs)), int(self._schedule.ratio * len(pairs) + rng.random()))
            chosen = [place for place in drawn if pairs[place].labels]
            with self._log.timed():
                attacked = self._attacked([pairs[place] for place in chosen], rng)
            for place, pair in zip(chosen, attacked, strict=True):
                pairs[place] = pair
        edited = self._joined(batch, [TokenRow(pair.source) for pair in pairs], rng)
        if not any(pair.decoder for pair in pairs):
            return edited
        pairs, device = [self._with_decoder_blanks(pair, rng) for pair in pairs], batch["labels"].device
        return edited | {
            "decoder_input_ids": pad([pair.decoder for pair in pairs], self._pad_id, device),
            "decoder_attention_mask": None,
            "labels": pad([pair.labels for pair in pairs], IGNORED, device),
            "target_lengths": torch.tensor([pair.length for pair in pairs], device=device),
        }

    def _pairs(self, batch: Mapping[str, Any]) -> list[Pair]:
        config, labels = self._trainer.model.config, batch["labels"].cpu()
        rows = zip((row.ids for row in split_batch(batch, "", self._pad_id)), labels, strict=True)
        if not isinstance(config, MaskPredictConfig):
            return [Pair(source, tuple(target[target >= 0].tolist())) for source, target in rows]
        masked = batch["decoder_input_ids"].cpu() if "decoder_input_ids" in batch else masked_targets(labels, config)
        return [
            Pair(source, tuple(target[is_real].tolist()), tuple(decoder[is_real].tolist()), int(is_real.sum()))
            for (source, target), decoder, is_real in zip(rows, masked, masked != self._pad_id, strict=True)
        ]

    def _attacked(self, pairs: Sequence[Pair], rng: random.Random) -> list[Pair]:
        assert self._attack
        with settings_kept(self._tokenizer):
            texts = list(map(self._texts, pairs))
        with searching_in("bfloat16" if self._trainer.args.bf16 else None):
            found = harden(self._attack.recipe, list(zip(pairs, texts, strict=True)), self._inside_words, rng)
        edits, words = sum(count for _, count in found), sum(count_words(source) for source, _ in filter(None, texts))
        self._log.add(rows=len(pairs), unreadable_rows=texts.count(None), edits=edits, words=words)
        return [pair for pair, _ in found]

    def _texts(self, pair: Pair) -> Texts | None:
        """The attack encodes a source afresh, so one that would come back with other ids is left alone."""
        source = TokenRow(pair.source)
        texts, target = self._text.texts(source) or (), self._text.read(TokenRow(pair.labels)).text
        is_same = len(texts) == 1 and self._text.encoded(texts, source) == source
        return (texts[0], target) if is_same and texts[0].strip() and target.strip() else None

    def _with_decoder_blanks(self, pair: Pair, rng: random.Random) -> Pair:
        """The masks are special tokens, but here they stand for text."""
        if self._blank is None:
            return pair
        row = TokenRow(pair.decoder, tags=pair.labels)
        row = with_blanks(row, self._blank, self._settings.blank_probability, frozenset(), self._window, rng)
        return pair._replace(decoder=row.ids, labels=row.tags)
