"""Group sequences into batches of like length, within a token budget."""

from collections.abc import Iterator, Sequence

import torch

from hf_vlaug.runtime.memory import affordable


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
