"""Run models in the workers that `datasets.map` forks."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import multiprocess
from multiprocess.reduction import ForkingPickler


def is_worker() -> bool:
    return bool(multiprocess.parent_process() or multiprocessing.parent_process())


@contextmanager
def fit_for_a_worker() -> Iterator[None]:
    """A process forked after multi-threaded torch work hangs when it starts threads of its own."""
    if is_worker() and (torch := sys.modules.get("torch")):
        torch.set_num_threads(1)
    try:
        yield
    except RuntimeError as error:
        if "autograd's threading" not in str(error):
            raise
        raise ValueError(
            "on a machine with a GPU, torch allows no gradient in a worker that was forked after one was taken. "
            'Call map before any training or attack, or call multiprocess.set_start_method("spawn") first.'
        ) from error


def refuse_to_fork_off_the_cpu(kind: type, device_of: Callable[[Any], str]) -> None:
    """Raise as a `kind` is sent to a worker. There it would die while it was unpacked, with no word of why."""

    def reduce(value: Any) -> Any:
        method = multiprocess.get_start_method(allow_none=True) or multiprocess.get_all_start_methods()[0]
        if (device := device_of(value)) != "cpu" and method == "fork":
            raise ValueError(f"the model is on {device}, which a forked worker cannot use. Call map without num_proc.")
        return value.__reduce_ex__(2)

    ForkingPickler.register(kind, reduce)
