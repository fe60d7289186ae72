"""What stands in for `trainer.training_step` during one call of `train()`: the part that all tasks share."""

import math
import random
import time
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from accelerate.utils import DistributedType, gather_object
from torch import Tensor, nn
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer_utils import has_length

from hf_vlaug.attacks.base import Attack
from hf_vlaug.edits.kind import Kind
from hf_vlaug.text.languages import check_language
from hf_vlaug.training.callback.attacking import CallbackAttacks, keeps_labels
from hf_vlaug.training.callback.blank_token import blank_id, with_blanks
from hf_vlaug.training.callback.passes import adding_sparsely, another_pass_to_come, weighted
from hf_vlaug.training.callback.settings import CallbackSettings, Schedule
from hf_vlaug.training.callback.token_rows import TokenRow, is_stream, join_batch, split_batch
from hf_vlaug.training.callback.token_text import TokenText
from hf_vlaug.training.callback.trainer_access import label_name_of, pad_id_of, randomness_kept, tokenizer_of
from hf_vlaug.training.callback.uneditable_words import UneditableWords
from hf_vlaug.victims.tokens import model_window, settings_kept
from hf_vlaug.victims.translator import translates

Pass = Callable[[Mapping[str, Any]], Tensor]  # The Trainer's own step: forward and backward on a batch.

_ROWS_FOR_LANGUAGE, _ROWS_A_COLLATION = 200, 64


class BatchStep(NamedTuple):
    """A batch's optimizer step, its number within that step, and its random numbers."""

    step: int
    number: int
    rng: random.Random


class EditLog:
    """Sums up this rank's edits since the figures were last taken. Until then they stay on the device."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, Any] = defaultdict(int)

    def add(self, **figures: Tensor | float) -> None:
        for name, value in figures.items():
            self._sums[name] += value

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.add(seconds=time.perf_counter() - started)

    def take(self) -> dict[str, float]:
        sums = {name: value.item() if isinstance(value, Tensor) else value for name, value in self._sums.items()}
        self._sums.clear()
        for name, part, whole in (
            ("loss", "losses", "steps"),
            ("success_rate", "fooled", "right"),
            ("edit_rate", "edits", "words"),
        ):
            if whole in sums:
                sums[name] = sums.pop(part) / max(sums.pop(whole), 1)
        return {f"adv/{name}": value for name, value in sums.items()}


class AdversarialStep(ABC):
    def __init__(
        self,
        trainer: Trainer,
        loader: DataLoader,
        settings: CallbackSettings,
        attacks: CallbackAttacks,
        kinds: Sequence[Kind],
    ) -> None:
        self._trainer, self._loader, self._settings = trainer, loader, settings
        self._attacks, self._kinds = attacks, kinds
        self._attack: Attack | None = None
        self._tokenizer, self._pad_id = tokenizer_of(trainer), pad_id_of(trainer)
        self._blank, self._window = blank_id(self._tokenizer), model_window(trainer.model, self._tokenizer)
        with settings_kept(self._tokenizer):
            self._text = TokenText(self._tokenizer)
            self._closed = UneditableWords(self._text, settings.language, settings.protected_words)
        self._log, self._state = EditLog(), trainer.state
        self._is_alone = trainer.accelerator.distributed_type == DistributedType.NO and not trainer.args.torch_compile
        self._first_rows: list[TokenRow] = []
        self._faults_told: set[str] = set()
        self._last_turn: BatchStep | None = None
        self._own_step, self._training_step = vars(trainer).get("training_step"), trainer.training_step

        args, state = trainer.args, trainer.state
        batches = args.gradient_accumulation_steps
        epoch_steps = math.ceil(len(loader) / batches) if has_length(loader) else None
        rows_a_step = state.train_batch_size * batches * args.world_size
        self._schedule = Schedule(settings, state.max_steps, epoch_steps, rows_a_step, translates(trainer.model))
        self._first_step = self._schedule.first_attacked if settings.training_attack else self._schedule.first_edited
        if self._schedule.ratio and self._first_step >= state.max_steps:
            warnings.warn(
                f"Training ends after {state.max_steps} steps, within AdversarialCallback's warm-up, so no row will "
                "be attacked. Lower its warmup_steps.",
                stacklevel=1,
            )

    def install(self) -> None:
        self._trainer.training_step = self

    def close(self) -> None:
        if vars(self._trainer).get("training_step") is self:
            del self._trainer.training_step
            if self._own_step:
                self._trainer.training_step = self._own_step

    def __call__(self, model: nn.Module, inputs: Mapping[str, Any], *args: Any, **kwargs: Any) -> Tensor:
        def run(batch: Mapping[str, Any]) -> Tensor:
            return self._training_step(model, batch, *args, **kwargs)

        if self._trainer.state is self._state:
            return self._step(run, model, inputs, self._next_turn(inputs))
        self.close()  # Our run was interrupted, and the callback has been removed since.
        return run(inputs)

    @abstractmethod
    def _check(self, batch: Mapping[str, Any]) -> None:
        """Refuse a batch that cannot be edited."""

    @abstractmethod
    def _step(self, run: Pass, model: nn.Module, batch: Mapping[str, Any], turn: BatchStep) -> Tensor:
        """Train on a batch, and return the loss to log."""

    def _clean_pass(self, run: Pass, model: nn.Module, batch: Mapping[str, Any], weight: Callable[[], float]) -> Tensor:
        """Make the first of a step's two passes. `weight` is asked between its forward and its backward half."""
        accelerator = self._trainer.accelerator
        with weighted(accelerator, weight) as backward_passes, another_pass_to_come(accelerator, model):
            loss = run(dict(batch))  # A subclass may take the labels out.
        if not backward_passes:
            self._warn_once(
                "cannot weigh its two passes, as this training_step does not call accelerator.backward. Their "
                "gradients add up."
            )
        return loss

    def _edited_pass(self, run: Pass, batch: Mapping[str, Any], weight: float, turn: BatchStep) -> None:
        trainer = self._trainer
        sparsely = adding_sparsely(trainer.model.get_input_embeddings()) if self._is_alone else nullcontext()
        with weighted(trainer.accelerator, lambda: weight), sparsely:
            self._log.add(losses=run(batch).float().mean(), steps=turn.number == 0)

    def _warn_once(self, fault: str) -> None:
        if fault not in self._faults_told:
            self._faults_told.add(fault)
            warnings.warn(f"AdversarialCallback {fault}", stacklevel=1)

    def _next_turn(self, batch: Mapping[str, Any]) -> BatchStep:
        args, step, last = self._trainer.args, self._trainer.state.global_step, self._last_turn
        if last is None:  # Whatever is going to fail should fail now, not after the warm-up.
            self._check(batch)
            with randomness_kept(args.device):
                self._attack = self._attacks.for_training(self._trainer)
        self._check_language(batch)
        number = last.number + 1 if last and last.step == step else 0
        self._last_turn = BatchStep(step, number, random.Random(repr((args.seed, step, number, args.process_index))))
        return self._last_turn

    def _check_language(self, batch: Mapping[str, Any]) -> None:
        """All ranks judge the same rows. A stream cannot be read ahead, so its rows are judged as they come."""
        if not (self._schedule.ratio and (language := self._language_assumed())):
            return
        if is_stream(self._loader) and len(self._first_rows) < _ROWS_FOR_LANGUAGE:
            self._first_rows += gather_object(split_batch(batch, "", self._pad_id))
        elif not self._first_rows:
            with randomness_kept(self._trainer.args.device):
                self._first_rows = self._sample(_ROWS_FOR_LANGUAGE)
        else:
            return
        check_language(map(self._sentence, self._first_rows), language)

    def _language_assumed(self) -> str | None:
        if any(kind.reads_language for kind in self._kinds):
            return self._settings.language
        info = self._attack.info if self._attack else None
        return info.settings.get("language") if info and keeps_labels(info) else None

    def _sentence(self, row: TokenRow) -> str:
        return self._text.read(row).text

    def _sample(self, count: int) -> list[TokenRow]:
        dataset: Any = self._loader.dataset
        chosen, rows = random.Random(0).sample(range(len(dataset)), min(len(dataset), count)), []
        for first in range(0, len(chosen), _ROWS_A_COLLATION):
            batch = self._loader.collate_fn([dataset[index] for index in chosen[first : first + _ROWS_A_COLLATION]])
            self._check(batch)
            rows += split_batch(batch, "", self._pad_id)
        return rows

    def _with_blanks(self, row: TokenRow, rng: random.Random, taken: int = 0) -> TokenRow:
        """`taken` is how much of the window other tokens fill."""
        if self._blank is None or not (probability := self._settings.blank_probability):
            return row
        room = self._window and self._window - taken
        return with_blanks(row, self._blank, probability, self._text.textless, room, rng)

    def _joined(self, batch: Mapping[str, Any], rows: Sequence[TokenRow], rng: random.Random | None) -> dict[str, Any]:
        """Return `batch` with the tokens of `rows` and, given `rng`, blanks among them."""
        rows = [self._with_blanks(row, rng) for row in rows] if rng else rows
        multiple = getattr(self._trainer.data_collator, "pad_to_multiple_of", None) or 1
        if self._window and self._window % multiple:
            multiple = 1
        pads_left = self._tokenizer.padding_side == "left"
        return join_batch(batch, rows, self._pad_id, pads_left, multiple, label_name_of(self._trainer))
