"""Go on with smaller batches when the device runs out of memory."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from accelerate.utils.memory import should_reduce_batch_size

Result = TypeVar("Result")
_DIVISOR = ContextVar("batch_divisor", default=1)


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
