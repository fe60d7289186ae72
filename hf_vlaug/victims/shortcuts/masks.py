"""Hand a stock encoder its attention mask ready-made. It would otherwise wait for the device to look into the mask."""

from torch import Tensor
from transformers import PreTrainedModel

from hf_vlaug.runtime.batching import wants_few_shapes
from hf_vlaug.runtime.internals.transformers import uses_sdpa


def ready_mask(model: PreTrainedModel, mask: Tensor, token_budget: int) -> Tensor:
    """`mask` is (rows, length), and `model` one whose last-layer shortcut has been checked."""
    is_plain = uses_sdpa(model) and not getattr(model.config, "is_decoder", False)
    return mask.bool()[:, None, None] if is_plain and wants_few_shapes(mask.device, token_budget) else mask
