"""Count what would slow a GPU, on any device: the times that the host waits for it, and the shapes of attention."""

import time
from collections import Counter
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

# Each needs a tensor's values on the host, or gives a result whose size hangs on them.
_READS = {"item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__", "__array__"}
_WAITS = _READS | {"equal", "nonzero", "unique", "masked_select", "repeat_interleave"}
_SECONDS_A_LAUNCH, _LAUNCHES_A_BACKWARD_PASS = 20e-6, 300


class Waits(TorchFunctionMode):
    """Counts transformers' own waits too. Every tensor is taken for the device's, but the host's float64 margins.

    `device_seconds` is the time inside tensor calls, beyond what it takes to launch each.
    """

    def __init__(self) -> None:
        super().__init__()
        self.calls, self.device_seconds = 0, 0.0
        self.syncs: Counter[str] = Counter()
        self.shapes: set[tuple[int, ...]] = set()

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        name = getattr(func, "__name__", "")
        self.calls += name != "__get__"
        is_masked = name == "__getitem__" and any(
            getattr(at, "dtype", None) == torch.bool for at in tree_leaves(args[1])
        )
        if (name in _WAITS or is_masked) and args[0].dtype != torch.float64:
            self.syncs[name] += 1
        if name == "scaled_dot_product_attention":
            self.shapes.add((*args[0].shape, args[1].shape[2]))
        started = time.perf_counter()
        result = func(*args, **kwargs or {})
        if name not in _READS:
            launches = _LAUNCHES_A_BACKWARD_PASS if name == "grad" else 1
            self.device_seconds += max(time.perf_counter() - started - launches * _SECONDS_A_LAUNCH, 0)
        return result
