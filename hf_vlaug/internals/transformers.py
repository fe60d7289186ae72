"""What we need of transformers' private parts, but for those of `Trainer`."""

from typing import Any

from torch import nn


def keep_weights(model: nn.Module) -> None:
    """Spare a trained part of a new model, whose weights `post_init` would draw afresh."""
    for module in model.modules():
        vars(module)["_is_hf_initialized"] = True


def uses_sdpa(model: Any) -> bool:
    return model.config._attn_implementation == "sdpa"


def zero_shot_settings(pipeline: Any) -> dict[str, Any]:
    """Return the `candidate_labels` and `hypothesis_template` that a pipeline was made with."""
    given = pipeline._preprocess_params
    return {name: given[name] for name in ("candidate_labels", "hypothesis_template") if name in given}
