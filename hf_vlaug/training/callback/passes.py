"""Run one `training_step` at a share of its weight."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from accelerate import Accelerator
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from hf_vlaug.runtime.internals import uncompiled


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
        if isinstance(model := uncompiled(model), DistributedDataParallel) and not model.static_graph:
            stack.enter_context(model.no_sync())
        yield
