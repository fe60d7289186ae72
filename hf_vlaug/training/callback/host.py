"""Read what the callback needs from its `Trainer`."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import numpy as np
import torch
from accelerate.utils import compare_versions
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


def require_usable_model(trainer: Trainer) -> None:
    if not all(hasattr(trainer.model, name) for name in ("config", "get_input_embeddings")):
        raise TypeError(
            f"AdversarialCallback needs a transformers model, and {type(trainer.model).__name__} is not one. "
            "Make it a subclass of PreTrainedModel, with get_input_embeddings."
        )


def require_two_passes(trainer: Trainer) -> None:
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
