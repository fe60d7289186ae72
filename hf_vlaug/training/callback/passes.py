"""Run one `training_step` at a share of its weight, and see its logits and the gradient that it takes anyway."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.parallel import DistributedDataParallel

from hf_vlaug.runtime.internals import has_gradient_hooks, is_compiled, uncompiled
from hf_vlaug.runtime.precision import plain_attention
from hf_vlaug.victims.embeddings import embedding_layers


@contextmanager
def weighted(accelerator: Accelerator, weight: Callable[[], float]) -> Iterator[list[object]]:
    """Scale the loss on its way into the backward pass, and list those passes. The step returns the loss as it was."""
    own, backward = vars(accelerator).get("backward"), accelerator.backward
    passes: list[object] = []
    accelerator.backward = lambda loss, **options: passes.append(backward(loss * weight(), **options))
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


@contextmanager
def without_dropout(model: nn.Module, device: torch.device) -> Iterator[None]:
    """The edits are noise enough. A `training_step` turns training mode on, so that cannot be used."""
    with ExitStack() as stack:
        stack.enter_context(plain_attention(device))
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                stack.callback(setattr, module, "p", module.p)
                module.p = 0.0
        yield


@contextmanager
def adding_sparsely(embeddings: Any) -> Iterator[None]:
    """Add to the embeddings' gradient in place. On a CPU, making a second whole one takes up to a third of a pass."""
    is_plain = type(embeddings) is nn.Embedding and not (embeddings.sparse or embeddings.scale_grad_by_freq)
    with ExitStack() as stack:
        if is_plain and (weight := embeddings.weight).is_cpu and weight.grad is not None:
            stack.callback(setattr, embeddings, "sparse", False)
            embeddings.sparse = not has_gradient_hooks(weight)
        yield


@dataclass
class _Lookup:
    """One call of the embeddings. `nn.DataParallel` makes one on each device, for its share of the rows."""

    ids: Tensor
    gradients: Tensor | None = None


class TrainingPassProbe:
    """`wrapped` is the model as `training_step` gets it. Only its output has all devices' rows."""

    def __init__(self, model: Any, wrapped: nn.Module) -> None:
        self.logits: Tensor | None = None
        self._model, self._wrapped, self._is_compiled = model, wrapped, is_compiled(wrapped)
        self._lookups: list[_Lookup] = []

    @contextmanager
    def watching_logits(self) -> Iterator[None]:
        with ExitStack() as hooks:
            if not self._is_compiled:  # A subclass's loss may call the bare model.
                hooks.enter_context(self._model.register_forward_hook(self._keep_logits))
            hooks.enter_context(self._wrapped.register_forward_hook(self._keep_logits))
            yield

    @contextmanager
    def watching_gradients(self) -> Iterator[None]:
        with self.watching_logits(), ExitStack() as hooks:
            if self._is_compiled:  # A compiled graph calls no hook, and has no gradient but the weights'.
                hooks.enter_context(torch.compiler.set_stance("force_eager"))
            for layer in embedding_layers(self._model):
                hooks.enter_context(layer.register_forward_hook(self._keep_lookup))
            yield

    def gradients(self, ids: Tensor, pad_id: int) -> Tensor:
        """Return the loss's gradient at the embedding of each of `ids`."""
        lookups = sorted(self._lookups, key=lambda lookup: lookup.ids.device.index or 0)
        seen = [(lookup.ids, lookup.gradients) for lookup in lookups if lookup.gradients is not None]
        turned = [(own.T, found.transpose(0, 1)) for own, found in seen]  # Sequence-first, as in XLNet.
        by_row: defaultdict[tuple[int, ...], deque[Tensor]] = defaultdict(deque)
        for layout in (seen, turned):
            for own, found in layout:
                more = ids.shape[1] - own.shape[1]  # A model may pad the rows further, and a loss trim them.
                rows = pad(own, (0, more), value=pad_id).tolist()
                for row, gradient in zip(rows, pad(found, (0, 0, 0, more)).to(seen[0][1].device), strict=True):
                    by_row[tuple(row)].append(gradient)
            matched = [left.popleft() for row in ids.tolist() if (left := by_row[tuple(row)])]
            if len(matched) == len(ids):
                return torch.stack(matched)
        if seen and seen[0][0].shape == ids.shape:  # Some tokens were changed on the way, as by word dropout.
            return seen[0][1]
        raise RuntimeError(
            "AdversarialCallback cannot choose its edits, as no gradient came back to the batch's token embeddings. "
            "The model must pass input_ids through the layer that get_input_embeddings() returns, outside no_grad, "
            "and be compiled only by torch_compile=True or torch.compile(model). Or else edit the rows with "
            "hf_vlaug.Noise, which needs no gradient, and leave the callback out."
        )

    def _keep_logits(self, _: nn.Module, __: object, output: object) -> None:
        values = [output.get("logits")] if isinstance(output, Mapping) else output
        found = values if isinstance(values, tuple | list) else [values]
        self.logits = next((value.detach() for value in found if isinstance(value, Tensor) and value.ndim > 1), None)

    def _keep_lookup(self, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
        if not torch.is_grad_enabled() or not inputs or inputs[0].ndim != 2 or not isinstance(output, Tensor):
            return None
        self._lookups.append(lookup := _Lookup(inputs[0]))
        output = output if output.requires_grad else output.detach().requires_grad_()  # Frozen embeddings.
        output.register_hook(partial(setattr, lookup, "gradients"))
        return output.clone()  # Some models go on to add to it in place.
