"""Run one `training_step` at a share of its weight, and see the gradient that it takes anyway."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hf_vlaug.victims.embeddings import embedding_layers


@dataclass
class Watched:
    """`gradients` is the loss's at each token's embedding. Either is None where the model hid it from a hook."""

    gradients: Tensor | None = None
    logits: Tensor | None = None


@contextmanager
def weighted(accelerator: Accelerator, weight: float) -> Iterator[list[object]]:
    """Scale the loss on its way into the backward pass, and list those passes. The step returns the loss as it was."""
    own, backward = vars(accelerator).get("backward"), accelerator.backward
    passes: list[object] = []
    accelerator.backward = lambda loss, **options: passes.append(backward(loss * weight, **options))
    try:
        yield passes
    finally:
        del accelerator.backward
        if own:
            accelerator.backward = own


@contextmanager
def another_pass_to_come(accelerator: Accelerator, model: nn.Module) -> Iterator[None]:
    """DDP spares an all-reduce, and DeepSpeed takes no step. FSDP does reduce, or it would hold whole gradients."""
    with ExitStack() as stack:
        stack.callback(setattr, accelerator, "sync_gradients", accelerator.sync_gradients)
        accelerator.sync_gradients = False
        if isinstance(model, DistributedDataParallel) and not model.static_graph:
            stack.enter_context(model.no_sync())
        yield


@contextmanager
def watching(model: Any, ids: Tensor | None) -> Iterator[Watched]:
    """Without `ids`, only the logits are kept."""
    seen, is_hooked = Watched(), False

    def keep_logits(_: nn.Module, __: object, output: object) -> None:
        if isinstance(output, Mapping) and isinstance(logits := output.get("logits"), Tensor):
            seen.logits = logits.detach()

    def keep_gradient(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        nonlocal is_hooked
        assert ids is not None
        is_turned = output.shape[:2] != ids.shape == output.shape[1::-1]  # Sequence-first, as in XLNet.
        is_the_batch = is_turned or (len(output) == len(ids) and output.shape[1] >= ids.shape[1])
        if is_hooked or not is_the_batch or not torch.is_grad_enabled():
            return None
        is_hooked = True  # An encoder comes before its decoder.
        output = output if output.requires_grad else output.detach().requires_grad_()  # Frozen embeddings.
        output.register_hook(lambda found: setattr(seen, "gradients", found.transpose(0, 1) if is_turned else found))
        return output.clone()  # Some models go on to add to it in place.

    with ExitStack() as hooks:
        hooks.enter_context(model.register_forward_hook(keep_logits))
        for layer in embedding_layers(model) if ids is not None else ():
            hooks.enter_context(layer.register_forward_hook(keep_gradient))
        yield seen
