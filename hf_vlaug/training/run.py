"""One call of `trainer.train()`: edit each batch on its way to the model, and refresh the pool when it is due."""

import math
import random
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer_utils import has_length

from hf_vlaug.attacks.base import Attack
from hf_vlaug.training.batches import Example, check_batch, join_batch, split_batch, with_blanks
from hf_vlaug.training.blank_token import blank_id
from hf_vlaug.training.host import label_name_of, pad_id_of, randomness_kept, tokenizer_of
from hf_vlaug.training.memory import Memory
from hf_vlaug.training.pool import Pool
from hf_vlaug.training.round_trip import framing_ids
from hf_vlaug.training.rounds import Outcome, attack_together, draw_share, is_stream
from hf_vlaug.training.schedule import Schedule, Settings
from hf_vlaug.victims.tokens import model_window


class Run:
    """Stands in for `trainer.training_step` until it is closed."""

    def __init__(
        self, trainer: Trainer, loader: DataLoader, settings: Settings, make_attack: Callable[[], Attack]
    ) -> None:
        self._trainer, self._loader, self._settings, self._make_attack = trainer, loader, settings, make_attack
        self._attack: Attack | None = None
        self._tokenizer = tokenizer_of(trainer)
        self._label_name, self._pad_id = label_name_of(trainer), pad_id_of(trainer)
        self._blank, self._framing = blank_id(self._tokenizer), framing_ids(self._tokenizer)
        self._window = model_window(trainer.model, self._tokenizer)
        self._state, self._memory = trainer.state, Memory(trainer.state)
        self._last_batch: tuple[int, int] | None = None  # Its step, and its number within that step.

        args, state = trainer.args, trainer.state
        batches = args.gradient_accumulation_steps
        epoch_steps = math.ceil(len(loader) / batches) if has_length(loader) else None
        rows_a_step = state.train_batch_size * batches * args.world_size
        self._schedule = Schedule(settings, state.max_steps, epoch_steps, rows_a_step)
        if settings.adversarial_ratio and self._schedule.warmup >= state.max_steps:
            warnings.warn(
                f"Training ends after {state.max_steps} steps, within AdversarialCallback's warm-up, so no row will "
                "be attacked. Lower its warmup_steps.",
                stacklevel=1,
            )
        self._own_step = vars(trainer).get("training_step")
        self._training_step = trainer.training_step
        trainer.training_step = self

    def close(self) -> None:
        self._memory.forget()
        if vars(self._trainer).get("training_step") is self:
            del self._trainer.training_step
            if self._own_step:
                self._trainer.training_step = self._own_step

    def __call__(self, model: nn.Module, inputs: Mapping[str, Any], *args: Any, **kwargs: Any) -> Tensor:
        if self._trainer.state is self._state:
            inputs = self._edited(inputs)
        else:  # Our run was interrupted, and the callback has been removed since.
            self.close()
        return self._training_step(model, inputs, *args, **kwargs)

    def _edited(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        args, step, settings = self._trainer.args, self._trainer.state.global_step, self._settings
        if self._last_batch is None:
            self._start(batch)
        number = self._last_batch[1] + 1 if self._last_batch and self._last_batch[0] == step else 0
        self._last_batch = step, number
        rng = random.Random(repr((args.seed, step, number, args.process_index)))
        rows = split_batch(batch, self._label_name, self._pad_id)
        if self._attack:
            self._keep_pool_fresh(self._attack, rows, step, number)
            if self._memory.refreshed_at is not None:
                rows_to_come = self._schedule.rows_until_next(self._memory.refreshed_at)
                rows = self._memory.pool.mixed_into(rows, settings.adversarial_ratio, rows_to_come, rng)
        if self._blank is not None and (probability := settings.blank_probability):
            rows = [with_blanks(row, self._blank, probability, self._framing, self._window, rng) for row in rows]
        multiple = getattr(self._trainer.data_collator, "pad_to_multiple_of", None) or 1
        if self._window and self._window % multiple:
            multiple = 1
        return join_batch(batch, rows, self._pad_id, self._tokenizer.padding_side == "left", multiple)

    def _start(self, batch: Mapping[str, Any]) -> None:
        """Whatever is going to fail should fail now, not after the warm-up."""
        check_batch(batch, self._label_name, needs_classes=self._settings.adversarial_ratio > 0)
        if self._settings.adversarial_ratio:
            with randomness_kept(self._trainer.args.device):
                self._attack = self._make_attack()

    def _keep_pool_fresh(self, attack: Attack, rows: list[Example], step: int, number: int) -> None:
        due = self._schedule.next_refresh(self._memory.refreshed_at)
        if is_stream(self._loader) and self._schedule.is_lately(step, due):
            self._memory.add_recent(gather_object(rows))  # Only the first rank's state is saved.
        if number == 0 and step >= due:
            started = time.perf_counter()
            with randomness_kept(self._trainer.args.device):
                outcomes = attack_together(attack, self._trainer, self._share_to_attack(step))
            self._memory.keep_pool(Pool((o.key, o.example) for o in outcomes if o.example), step)
            self._report(outcomes, time.perf_counter() - started)

    def _share_to_attack(self, step: int) -> list[Example]:
        args, count = self._trainer.args, self._schedule.rows_to_attack(step)
        if is_stream(self._loader):
            return self._memory.recent()[-count:][args.process_index :: args.world_size]
        rng = random.Random(repr((args.seed, step)))
        return draw_share(self._loader, count, rng, args, self._label_name, self._pad_id)

    def _report(self, outcomes: list[Outcome], seconds: float) -> None:
        counts = Counter(outcome.status for outcome in outcomes)
        if counts["unreadable"] > len(outcomes) / 4:
            warnings.warn(
                f"{counts['unreadable']} of {len(outcomes)} rows could not be attacked, as decoding and encoding them "
                "gives other ids. Were they made by this tokenizer, with its special tokens?",
                stacklevel=1,
            )
        rate = {"adv/success_rate": counts["success"] / max(counts["success"] + counts["failed"], 1)}
        self._trainer.log(
            {
                **(rate if self._attack and self._attack._verifies else {}),
                "adv/pool_size": len(self._memory.pool),
                "adv/edit_rate": fmean([outcome.edit_rate for outcome in outcomes if outcome.example] or [0]),
                "adv/seconds": seconds,
                "adv/rows": len(outcomes),
                "adv/unreadable_rows": counts["unreadable"],
            }
        )
