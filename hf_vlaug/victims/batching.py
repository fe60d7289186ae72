"""Group sequences into batches of like length, within a token budget."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from hf_vlaug.victims.memory import affordable

_BFLOAT16_ANYWHERE = ContextVar("bfloat16_anywhere", default=False)


def default_token_budget(device: torch.device) -> int:
    """A CPU core is at full speed from a few hundred tokens; an accelerator needs many more."""
    return {"cpu": 512, "cuda": 16384}.get(device.type, 4096)


def plan_batches(lengths: Sequence[int], token_budget: int, max_padding: float) -> Iterator[list[int]]:
    """Yield lists of indices. A batch, padding included, exceeds `token_budget` only if it is one sequence."""
    batch: list[int] = []
    tokens, token_budget = 0, affordable(token_budget)
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = (len(batch) + 1) * lengths[index]
        tokens += lengths[index]
        if batch and (padded > token_budget or padded > tokens * (1 + max_padding)):
            yield batch
            batch, tokens = [], lengths[index]
        batch.append(index)
    if batch:
        yield batch


def tolerated_padding(device: torch.device) -> float:
    """On a CPU padding costs as much as text; elsewhere one more batch costs more."""
    return 0.08 if device.type == "cpu" else 1.0


def pad(rows: Sequence[Sequence[int]], value: int, device: torch.device, left: bool = False) -> torch.Tensor:
    width = max(map(len, rows))
    fills = ([value] * (width - len(row)) for row in rows)
    padded = [[*fill, *row] if left else [*row, *fill] for row, fill in zip(rows, fills, strict=True)]
    return torch.tensor(padded, device=device)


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
