"""Group sequences into batches of like length that fit in memory, and move them to and from the device."""

import gc
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from accelerate.utils.memory import should_reduce_batch_size
from torch import Tensor

IGNORED = -100  # The label that a loss passes over, and so the padding of labels.
_FEW_SHAPES_FROM_TOKENS = 8192
_LENGTH_STEP = 16
_TOKENS_A_PASS = 40  # On a CPU, reading a model's weights once costs as much as so many more tokens.
Item = TypeVar("Item")
Result = TypeVar("Result")
_DIVISOR = ContextVar("batch_divisor", default=1)


class Shape(NamedTuple):
    rows: int
    length: int


Batches = Sequence[tuple[list[int], Shape]]


def default_token_budget(device: torch.device) -> int:
    """A CPU core is at full speed from a few hundred tokens; an accelerator needs many more."""
    return {"cpu": 1024, "cuda": 16384}.get(device.type, 4096)


def plan_batches(
    lengths: Sequence[int], token_budget: int, max_padding: float, free_padding: int = 0
) -> Iterator[list[int]]:
    """Yield lists of indices. A batch, padding included, exceeds `token_budget` only if it is one sequence."""
    batch: list[int] = []
    tokens, token_budget = 0, affordable(token_budget)
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        padded = (len(batch) + 1) * lengths[index]
        tokens += lengths[index]
        if batch and (padded > token_budget or padded > max(tokens * (1 + max_padding), tokens + free_padding)):
            yield batch
            batch, tokens = [], lengths[index]
        batch.append(index)
    if batch:
        yield batch


def tolerated_padding(device: torch.device) -> float:
    """On a CPU padding costs as much as text; elsewhere one more batch costs more."""
    return 0.08 if device.type == "cpu" else 1.0


def wants_few_shapes(device: torch.device, token_budget: int) -> bool:
    """A GPU pays for each new shape, and hardly for padding. A budget made for one brings its shapes to any device."""
    return device.type == "cuda" or token_budget >= _FEW_SHAPES_FROM_TOKENS


def plan_shapes(
    lengths: Sequence[int], token_budget: int, device: torch.device, window: int | None, parts: int = 1
) -> Iterator[tuple[list[int], Shape]]:
    """Yield each batch's indices, and the shape to pad it to. A batch may take one of `parts` of the budget."""
    if not wants_few_shapes(device, token_budget):
        for batch in plan_batches(lengths, token_budget // parts, tolerated_padding(device), _TOKENS_A_PASS):
            yield batch, Shape(len(batch), lengths[batch[-1]])
        return
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while waiting:
        longest = lengths[waiting[0]]
        length = max(min(_rounded_length(longest), window or longest * 2), longest)
        most = max(affordable(token_budget // parts) // length, 1)
        batch, waiting = waiting[:most], waiting[most:]
        yield batch, Shape(min(rounded_rows(len(batch)), most), length)


def rounded_rows(count: int) -> int:
    """Small batches leave a GPU idle anyway, so they grow in larger steps."""
    return next((rows for rows in (8, 32) if count <= rows), _power_of_two(count))


def in_order(batches: Batches, found: Iterable[Iterable[Item]]) -> list[Item]:
    """Put what each batch gave back into the order of the rows."""
    placed = {
        index: item
        for (batch, _), items in zip(batches, found, strict=True)
        for index, item in zip(batch, items, strict=False)
    }
    return [placed[index] for index in range(len(placed))]


def by_batch(batches: Iterable[list[int]], work: Callable[[list[int]], Iterable[Item]]) -> list[Item]:
    """Give `work` each batch's indices, and return what it finds in the order of the rows."""
    placed = {index: item for batch in batches for index, item in zip(batch, work(batch), strict=True)}
    return [placed[index] for index in range(len(placed))]


def filled(rows: Sequence[Item], count: int) -> list[Item]:
    """Repeat the last row up to `count`."""
    return [*rows, *[rows[-1]] * (count - len(rows))]


def pad(
    rows: Sequence[Sequence[int]], value: int, device: torch.device, left: bool = False, width: int = 0
) -> torch.Tensor:
    width = max(width, *map(len, rows))
    padded = np.full((len(rows), width), value)
    for line, row in zip(padded, rows, strict=True):
        line[slice(width - len(row), None) if left else slice(len(row))] = row
    return to_device(padded, device)


def _rounded_length(least: int) -> int:
    """32, 48, 64, 96, 128, 192, and so on."""
    power = max(_power_of_two(least), 2 * _LENGTH_STEP)
    return power * 3 // 4 if 2 * _LENGTH_STEP < least <= power * 3 // 4 else power


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def affordable(token_budget: int) -> int:
    return max(token_budget // _DIVISOR.get(), 1)


def within_memory(work: Callable[[], Result], token_budget: int) -> Result:
    """Call `work` again, with every model's batches halved, until it fits. The next call starts at full size."""
    divisor = 1
    while True:
        token = _DIVISOR.set(divisor)
        try:
            return work()
        except RuntimeError as error:
            if not should_reduce_batch_size(error) or divisor >= token_budget:
                raise
        finally:
            _DIVISOR.reset(token)
        if divisor == 1:
            warnings.warn(
                "The device ran out of memory, so batches shrink. "
                "A lower batch_tokens (--batch-tokens) would save the lost work.",
                stacklevel=3,
            )
        divisor *= 2
        gc.collect()  # Unfinished searches hold tensors in cycles.


@contextmanager
def old_objects_set_aside() -> Iterator[None]:
    """A search makes many small objects, and each full collection would walk all that the libraries have loaded."""
    if is_ours := not gc.get_freeze_count():
        gc.freeze()
    try:
        yield
    finally:
        if is_ours:
            gc.unfreeze()


class NotFiniteError(ValueError):
    def __init__(
        self, message: str = "a model gave NaN or infinity, so no row can be judged. Load it in float32."
    ) -> None:
        super().__init__(message)


def to_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Bring all in one transfer, as float32. NaN fails every comparison, and would pass for a sturdy model."""
    if not tensors:
        return []
    flat = torch.cat([tensor.detach().flatten().float() for tensor in tensors]).numpy(force=True)
    if not (flat < np.inf).all():
        raise NotFiniteError
    ends = accumulate(tensor.numel() for tensor in tensors)
    return [flat[end - tensor.numel() : end].reshape(tensor.shape) for tensor, end in zip(tensors, ends, strict=True)]


def to_device(values: Sequence[object] | np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=device.type == "cuda")
