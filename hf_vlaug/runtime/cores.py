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
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.sharedctypes import RawArray, RawValue
from tempfile import TemporaryFile
from threading import Thread

import psutil

from hf_vlaug.runtime.console import Tick
from hf_vlaug.runtime.map_workers import fit_for_a_worker
from hf_vlaug.runtime.resources import cores_allowed, memory_left

_SECONDS_A_LOOK = 0.05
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
    with TemporaryFile(buffering=0) as warned:  # A worker that was killed as it sent a long result would hang the pool.

        def keep(message: object, *_: object, **__: object) -> None:
            warned.write(f"{message}\0".encode(errors="replace"))

        def work_and_warn(number: int, tick: Tick) -> None:
            with warnings.catch_warnings(), fit_for_a_worker():
                warnings.showwarning = keep
                work(number, tick)

        with suppress(Exception):
            _run_in_forks(numbers, work_and_warn, workers, tick)
        warned.seek(0)
        for message in warned.read().split(b"\0")[:-1]:
            warnings.warn(message.decode(), stacklevel=1)


def _run_in_forks(numbers: Sequence[int], work: Callable[[int, Tick], None], workers: int, tick: Tick) -> None:
    ticks, has_failed, has_ended, parent = RawArray("q", len(numbers)), RawValue("b"), RawValue("b"), os.getpid()

    def serve(at: int) -> None:
        try:
            if not has_failed.value:
                work(numbers[at], lambda: ticks.__setitem__(at, ticks[at] + 1))
        except Exception:
            has_failed.value = True

    def is_wanted() -> bool:
        return os.getppid() == parent and not has_ended.value

    with ProcessPoolExecutor(workers, get_context("fork"), _start_a_worker, (serve, is_wanted)) as pool:
        try:
            done: list[object] = []  # Ctrl-C inside `futures.wait` could leave a lock held.
            for at in reversed(range(len(numbers))):  # Shards grow in length, and the short ones should come last.
                pool.submit(_in_a_worker, at).add_done_callback(done.append)
            shown, is_last = 0, False
            while not is_last:
                time.sleep(_SECONDS_A_LOOK)
                is_last = len(done) == len(numbers)
                for _ in range(-shown + (shown := sum(ticks))):
                    tick()
        finally:
            has_ended.value = True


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


def _in_a_worker(at: int) -> None:
    _work[0](at)
