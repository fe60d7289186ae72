"""The precision and the kernels in which a search runs its models. No weight of theirs is ever changed."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.pytorch_utils import Conv1D

from hf_vlaug.runtime.batching import NotFiniteError
from hf_vlaug.runtime.internals import cpu_has_avx512, cpu_has_bfloat16, is_dispatched, onednn_linear
from hf_vlaug.runtime.resources import memory_left

Result = TypeVar("Result")
_LEAST_WEIGHTS = 2_000_000  # A smaller model gains nothing on a CPU.
_LEAST_IN_A_PRODUCT = 100_000
_SHARE_OF_FREE_MEMORY = 0.25  # The most that a half-precision copy may take.
_KERNEL_LOCK, _KERNEL_SETTINGS = Lock(), ExitStack()
_kernel_users = 0


@dataclass
class _Scope:
    """`precision` is None outside an attack. Copies last as long as their scope, so none is ever out of date."""

    precision: str | None = None
    dtypes: dict[nn.Module, torch.dtype | None] = field(default_factory=dict)
    copies: dict[nn.Module, dict[nn.Module, Tensor]] = field(default_factory=dict)
    products: dict[nn.Module, dict[nn.Module, Tensor]] = field(default_factory=dict)


_SCOPE: ContextVar[_Scope | None] = ContextVar("precision", default=None)


@contextmanager
def searching_in(precision: str | None) -> Iterator[None]:
    """Inside, `reduced` follows this setting. "auto" gives way to a setting around it."""
    outer = _SCOPE.get()
    token = _SCOPE.set(_Scope(outer.precision if precision == "auto" and outer and outer.precision else precision))
    try:
        yield
    finally:
        _SCOPE.reset(token)


def within_precision(work: Callable[[], Result], precision: str) -> Result:
    """Call `work` again in full precision if a model overflows, as T5 does in fp16."""
    try:
        with searching_in(precision):
            return work()
    except NotFiniteError:
        if precision == "float32":
            raise
    with searching_in("float32"):
        result = work()
    advice = 'precision="float32" (--precision float32) would save the lost work.'
    warnings.warn(f"A model overflowed in half precision. {advice}", stacklevel=3)
    return result


def reduced_dtype(model: nn.Module) -> torch.dtype | None:
    """Return the half precision that a search runs `model` in, or None if it runs as it is."""
    scope = _SCOPE.get() or _Scope()
    if model not in scope.dtypes:
        scope.dtypes[model] = _choose(model, scope.precision)
    return scope.dtypes[model]


@contextmanager
def reduced(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Run the matrix products in half precision. Embeddings, sums and norms stay as they are.

    Autocast alone converts every weight at every pass, which on a CPU eats most of the gain.
    """
    if (dtype := reduced_dtype(model)) is None:
        with own_precision(device), unreduced(model):
            yield
        return
    copies = {}
    if scope := _SCOPE.get():
        copies = scope.copies[model] = scope.copies.get(model) or _copies(model, device, dtype)
    with _standing_in(copies, device.type == "cpu"), torch.autocast(device.type, dtype), plain_attention(device):
        yield


def unreduced(model: nn.Module) -> AbstractContextManager[None]:
    """Run float32 products through oneDNN. Torch's usual library leaves half of an AMD processor's width unused."""
    if not (scope := _SCOPE.get()) or torch.is_grad_enabled() or not cpu_has_avx512():
        return nullcontext()
    if model not in scope.products:
        found = (own for own in _products(model) if type(own) is nn.Linear and own.weight.is_cpu)
        large = (own for own in found if type(own.weight) is nn.Parameter and own.weight.numel() >= _LEAST_IN_A_PRODUCT)
        scope.products[model] = {own: own.weight.detach() for own in large if own.weight.dtype == torch.float32}
    return _standing_in(scope.products[model], on_cpu=True)


@contextmanager
def _standing_in(weights: dict[nn.Module, Tensor], on_cpu: bool) -> Iterator[None]:
    try:
        for module, weight in weights.items():
            vars(module)["weight"] = weight  # Python finds this before the parameter, which stays registered.
            if on_cpu:
                vars(module)["forward"] = partial(_in_few_sizes, module)
        yield
    finally:
        for module in weights:
            _restore(module)


def warn_if_emulated(model: nn.Module) -> None:
    """Transformers loads a model as it was saved, and many recent ones were saved in bf16."""
    weight = next(model.parameters())
    if weight.is_cpu and weight.dtype == torch.bfloat16 and not cpu_has_bfloat16() and _is_large(model):
        warnings.warn(
            "This model is in bfloat16, which this processor has no instructions for, so it may run ten times slower. "
            "Pass model.float(), or a copy that was saved so.",
            stacklevel=1,
        )


def own_precision(device: torch.device) -> torch.autocast:
    """Turn off any autocast that the caller has on."""
    return torch.autocast(device.type, enabled=False)


def exempt(product: nn.Module, device: torch.device) -> torch.autocast:
    """Inside `reduced`, let the rest of the pass run one last product in its own precision."""
    _restore(product)
    return own_precision(device)


def _restore(product: nn.Module) -> None:
    if vars(product).pop("weight", None) is not None:
        vars(product).pop("forward", None)


def _in_few_sizes(product: nn.Module, inputs: Tensor) -> Tensor:
    """OneDNN builds and keeps a kernel for each count of tokens, at over half a megabyte each."""
    weight, count = vars(product).get("weight"), inputs.shape[:-1].numel()
    is_exact = weight is not None and weight.dtype == torch.float32
    has_own_modes = is_exact and (torch.is_autocast_enabled("cpu") or torch.is_grad_enabled())
    if weight is None or inputs.ndim < 2 or not count or has_own_modes:  # It may have been exempted meanwhile.
        return type(product).forward(product, inputs)
    rows = inputs.reshape(count, -1).to(weight.dtype)
    if extra := -count % (8 if count <= 64 else 32):
        rows = nn.functional.pad(rows, (0, 0, 0, extra))
    found = onednn_linear(rows, weight, product.bias) if is_exact else type(product).forward(product, rows)
    return found[:count].unflatten(0, inputs.shape[:-1])


def _choose(model: nn.Module, precision: str | None) -> torch.dtype | None:
    weight = next(model.parameters())
    if precision == "float32" or weight.dtype != torch.float32:
        return None
    if precision == "bfloat16":
        return torch.bfloat16
    if weight.is_cuda:
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    pays = precision == "auto" and weight.is_cpu and _is_large(model)
    return torch.bfloat16 if pays and cpu_has_bfloat16() else None


def _is_large(model: nn.Module) -> bool:
    return sum(product.weight.numel() for product in _products(model)) >= _LEAST_WEIGHTS


def _products(model: nn.Module) -> list[nn.Linear]:
    plain = (module for module in model.modules() if type(module) in (nn.Linear, Conv1D) and not is_dispatched(module))
    return [module for module in plain if isinstance(module.weight, nn.Parameter) and "forward" not in vars(module)]  # type: ignore[misc]


def _copies(model: nn.Module, device: torch.device, dtype: torch.dtype) -> dict[nn.Module, Tensor]:
    """Copy as many weights as there is room for. Autocast converts the others."""
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else memory_left()
    copies: dict[nn.Module, Tensor] = {}
    room = free * _SHARE_OF_FREE_MEMORY
    for module in _products(model):
        if module.weight.dtype == torch.float32 and (room := room - module.weight.numel() * dtype.itemsize) >= 0:
            copies[module] = module.weight.detach().to(dtype)
    return copies


@contextmanager
def unplanned_kernels() -> Iterator[None]:
    """Leave out cuDNN's attention and compiled graphs. Both are planned afresh for each shape, and we meet many.

    These are settings of the whole process, so the first thread to enter makes them, and the last to leave undoes them.
    """
    global _kernel_users
    with _KERNEL_LOCK:
        if not _kernel_users:
            cuda = torch.backends.cuda
            _KERNEL_SETTINGS.enter_context(torch.compiler.set_stance("force_eager"))
            # Not `sdpa_kernel`, which only the thread that entered it can leave.
            _KERNEL_SETTINGS.callback(cuda.enable_cudnn_sdp, cuda.cudnn_sdp_enabled())
            _KERNEL_SETTINGS.callback(cuda.enable_math_sdp, cuda.math_sdp_enabled())
            cuda.enable_cudnn_sdp(False)
            cuda.enable_math_sdp(True)
        _kernel_users += 1
    try:
        yield
    finally:
        with _KERNEL_LOCK:
            _kernel_users -= 1
            if not _kernel_users:
                _KERNEL_SETTINGS.close()


def plain_attention(device: torch.device) -> AbstractContextManager[object]:
    """On a CPU, the fused kernel's backward pass is some twenty times slower in bf16 than plain matrix products.

    Those run in fp32, as in bf16 each batch's shape would build and keep kernels of its own.
    """
    return sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" and torch.is_grad_enabled() else nullcontext()
