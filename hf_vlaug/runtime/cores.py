"""Share a command's shards among the CPU's cores.

A search makes small batches, of which one process's threads make poor use. The workers are forks, so they share the
models' memory, where `accelerate launch` would load them again. The pool of `datasets.map` will not do: once one of its
workers has been killed, it may wait for ever.
"""

import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.sharedctypes import RawArray, RawValue
from threading import Thread

import psutil

from hf_vlaug.runtime.console import Tick
from hf_vlaug.runtime.map_workers import fit_for_a_worker
from hf_vlaug.runtime.resources import cores_allowed, memory_left

_SECONDS_A_LOOK = 0.2
_work: list[Callable[[int], None]] = []  # A worker's. A pool pickles each task, and would pickle the models with it.


def workers_for(shards: int) -> int:
    """Return 0 where threads would do as well, or a fork is not safe. Each worker may grow to this process's size."""
    if sys.platform != "linux" or "tensorflow" in sys.modules:
        return 0
    torch = sys.modules.get("torch")
    cores = min(cores_allowed(), torch.get_num_threads()) if torch else cores_allowed()
    count = min(cores, shards, memory_left() // psutil.Process().memory_info().rss)
    return count if count > 1 and (count > cores / 2 or not torch) else 0


def share_out(numbers: Sequence[int], work: Callable[[int, Tick], None], workers: int, tick: Tick) -> None:
    """A failure ends all workers in silence. The caller does what is left undone, and so meets any error itself."""
    ticks, has_failed, has_ended, parent = RawArray("q", len(numbers)), RawValue("b"), RawValue("b"), os.getpid()

    def serve(at: int) -> None:
        try:
            if not has_failed.value:
                work(numbers[at], lambda: ticks.__setitem__(at, ticks[at] + 1))
        except Exception:
            has_failed.value = True

    def is_wanted() -> bool:
        return os.getppid() == parent and not has_ended.value

    tasks: list[Future[list[str]]] = []
    with (
        suppress(BrokenExecutor, OSError),
        ProcessPoolExecutor(workers, get_context("fork"), _start_a_worker, (serve, is_wanted)) as pool,
    ):
        try:
            # Shards grow in length, and the workers end together if the short ones come last.
            tasks += (pool.submit(_in_a_worker, at) for at in reversed(range(len(numbers))))
            shown, pending = 0, set(tasks)
            while pending:
                pending = wait(pending, _SECONDS_A_LOOK).not_done
                for _ in range(-shown + (shown := sum(ticks))):
                    tick()
        finally:
            has_ended.value = True
    for message in (message for task in tasks if task.done() and not task.exception() for message in task.result()):
        warnings.warn(message, stacklevel=1)


def _start_a_worker(serve: Callable[[int], None], is_wanted: Callable[[], bool]) -> None:
    """Left alone, a killed command's workers would keep the next run out of its folder."""

    def watch() -> None:
        while is_wanted():
            time.sleep(_SECONDS_A_LOOK)
        os.kill(os.getpid(), signal.SIGKILL)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # A fork would wait for threads that it does not have.
    _work.append(serve)
    Thread(target=watch, daemon=True).start()


def _in_a_worker(at: int) -> list[str]:
    with warnings.catch_warnings(record=True) as caught, fit_for_a_worker():
        _work[0](at)
    return [str(own.message) for own in caught]
