"""What we need of transformers' private parts, but for those of `Trainer`."""

from typing import Any

from torch import nn


def keep_weights(model: nn.Module) -> None:
    """Spare a trained part of a new model, whose weights `post_init` would draw afresh."""
    for module in model.modules():
        vars(module)["_is_hf_initialized"] = True


def uses_sdpa(model: Any) -> bool:
    return model.config._attn_implementation == "sdpa"
