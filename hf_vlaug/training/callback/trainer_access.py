"""Read what the callback needs from its `Trainer`, and leave its training undisturbed."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np
import torch
from torch.distributed.tensor import DTensor
from transformers import PreTrainedTokenizerBase, Trainer
from transformers.integrations import is_deepspeed_zero3_enabled


def tokenizer_of(trainer: Trainer) -> PreTrainedTokenizerBase:
    for holder in (trainer.processing_class, trainer.data_collator):
        if isinstance(tokenizer := getattr(holder, "tokenizer", holder), PreTrainedTokenizerBase):
            return tokenizer
    raise ValueError("AdversarialCallback needs the tokenizer. Pass Trainer(..., processing_class=tokenizer).")


def label_name_of(trainer: Trainer) -> str:
    return trainer.label_names[0] if len(trainer.label_names) == 1 else "labels"


def pad_id_of(trainer: Trainer) -> int:
    return tokenizer_of(trainer).pad_token_id or 0  # A tokenizer with none has had no padded batch.


def has_sharded_weights(trainer: Trainer) -> bool:
    """Tell whether FSDP, ZeRO stage 3 or tensor parallelism has split the weights, or is going to."""
    return trainer.is_fsdp_enabled or is_sharded_already(trainer)


def is_sharded_already(trainer: Trainer) -> bool:
    return is_deepspeed_zero3_enabled() or any(isinstance(weight, DTensor) for weight in trainer.model.parameters())


@contextmanager
def counted_on_its_bar(trainer: Trainer, rows: int) -> Iterator[Callable[[], object]]:
    """Show an attack's progress on the Trainer's own bar, so that no second one nests in it."""
    bars = (getattr(callback, "training_bar", None) for callback in trainer.callback_handler.callbacks)
    bar, done = next((bar for bar in bars if bar is not None), None), count(1)
    if bar is None:
        yield lambda: None
        return
    try:
        yield lambda: bar.set_postfix_str(f"attacked {next(done)}/{rows}")
    finally:
        bar.set_postfix_str("")


@contextmanager
def randomness_kept(device: torch.device) -> Iterator[None]:
    """Loading a model or a row may draw random numbers. Training must not notice, or a resumed run would differ."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        yield
    random.setstate(python)
    np.random.set_state(numpy)
