"""Skip the last layer's work at the positions that a model's head never reads.

A BERT-style head reads one position. In the last layer, only the keys and values of the others reach it, so
five sixths of that layer's matrix products can go, with the same output.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_vlaug.runtime.batching import wants_few_shapes
from hf_vlaug.runtime.internals import under_adapter, uses_sdpa

_MODEL_TYPES = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
_READ_EVERYWHERE = {"key", "value", "k_lin", "v_lin"}


def encoder_layers(model: PreTrainedModel) -> list[nn.Module]:
    """Return the layers of a stock BERT-style model; none for any other."""
    stock = under_adapter(model)
    is_stock = type(stock).__module__.startswith("transformers.models.")  # A subclass may pool every position.
    if not is_stock or model.config.model_type not in _MODEL_TYPES:
        return []
    return list(next(module for name, module in stock.named_modules() if name.endswith(".layer")).children())


def checked_products(
    model: PreTrainedModel, run: Callable[[], Tensor], positions: Tensor, length: int
) -> list[nn.Module]:
    """Return the products that may be skipped; none unless `run` gives the same with and without them.

    What is skipped is set to NaN, so that a head that reads it shows, however little it weighs there.
    """
    if not (products := _skippable_products(model)):
        return []
    plain = run()
    with computed_only_at(products, positions, length, poisons=True):
        error = (run() - plain).abs().max()
    return products if error <= plain.abs().max() * (1e-3 if model.dtype.itemsize >= 4 else 5e-2) else []


def _skippable_products(model: PreTrainedModel) -> list[nn.Module]:
    """Return the linear layers needed at one position only; none for an architecture that we do not know."""
    layers = encoder_layers(model)
    if not layers or model.config.chunk_size_feed_forward or has_adapter(model):
        return []
    return [
        module
        for name, module in layers[-1].named_modules()
        if isinstance(module, nn.Linear) and _READ_EVERYWHERE.isdisjoint(name.split("."))
    ]


@contextmanager
def computed_only_at(
    products: list[nn.Module], positions: Tensor, length: int, poisons: bool = False
) -> Iterator[None]:
    """Run `products` at one position a row, and repeat each result along the row."""
    rows = torch.arange(len(positions), device=positions.device)

    def narrow(_: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
        (hidden,) = inputs  # With a device map, it may be on another device than the ids.
        return (hidden[rows.to(hidden.device), positions.to(hidden.device), None],)

    def widen(_: nn.Module, __: tuple[Tensor], output: Tensor) -> Tensor:
        output = output.expand(-1, length, -1)
        if poisons:
            is_skipped = torch.arange(length, device=output.device) != positions.to(output.device)[:, None]
            return output.masked_fill(is_skipped[..., None], torch.nan)
        return output

    with ExitStack() as hooks:
        for product in products:
            hooks.enter_context(product.register_forward_pre_hook(narrow))
            hooks.enter_context(product.register_forward_hook(widen))
        yield


def has_adapter(model: PreTrainedModel) -> bool:
    """Adapters bring their own products, and may be added at any time."""
    return bool(getattr(model, "peft_config", None))


def ready_mask(model: PreTrainedModel, mask: Tensor, token_budget: int) -> Tensor:
    """Shape a (rows, length) mask for a model whose shortcut has been checked. It would wait to look into it."""
    is_plain = uses_sdpa(model) and not getattr(model.config, "is_decoder", False)
    return mask.bool()[:, None, None] if is_plain and wants_few_shapes(mask.device, token_budget) else mask
