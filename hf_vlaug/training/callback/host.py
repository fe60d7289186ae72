"""Read what the callback needs from its `Trainer`, and refuse the set-ups that an attack cannot run in."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.distributed.tensor import DTensor
from transformers import PreTrainedTokenizerBase, Trainer
from transformers.integrations import is_deepspeed_zero3_enabled

from hf_vlaug.training.callback.batches import OFFLINE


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
    # Ranks attack different rows at their own pace, so they cannot gather weights together.
    is_split = any(isinstance(weight, DTensor) for weight in trainer.model.parameters())
    if trainer.is_fsdp_enabled or is_deepspeed_zero3_enabled() or is_split:
        raise ValueError(
            "AdversarialCallback cannot work with sharded weights (FSDP, ZeRO stage 3 or tensor parallelism). "
            f"Train with DDP, which keeps a whole model on each rank. Or else: {OFFLINE}"
        )


@contextmanager
def randomness_kept(device: torch.device) -> Iterator[None]:
    """Loading a model draws random numbers. Training must not notice, or a resumed run would differ."""
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        yield
