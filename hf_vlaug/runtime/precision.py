"""The precision in which a search runs its models."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_BFLOAT16_ANYWHERE = ContextVar("bfloat16_anywhere", default=False)


@contextmanager
def bfloat16_anywhere(enabled: bool) -> Iterator[None]:
    """Extend mixed precision to any device. Only the user can say that it pays: on most CPUs it is much slower."""
    token = _BFLOAT16_ANYWHERE.set(enabled)
    try:
        yield
    finally:
        _BFLOAT16_ANYWHERE.reset(token)


def has_mixed_precision(device: torch.device) -> bool:
    return device.type == "cuda" or _BFLOAT16_ANYWHERE.get()


def mixed_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Run in half precision on CUDA. Elsewhere this turns off any autocast that the caller has on."""
    if not has_mixed_precision(device):
        return torch.autocast(device.type, enabled=False)
    lacks_bfloat16 = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.float16 if lacks_bfloat16 else torch.bfloat16, enabled=enabled)
