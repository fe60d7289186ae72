"""Share a command's shards among the CPU's cores, through the workers of `datasets.map`.

A search makes small batches, of which one process's threads make poor use. The workers are forks, so they share the
models' memory, where `accelerate launch` would load them again.
"""

import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.sharedctypes import RawArray, RawValue
from threading import Event, Thread

import multiprocess
import psutil
from datasets import Dataset

from hf_vlaug.runtime.console import Tick
from hf_vlaug.runtime.map_workers import fit_for_a_worker
from hf_vlaug.runtime.resources import cores_allowed, memory_left

_SECONDS_A_LOOK = 0.2
# `map` pickles its function, and would pickle the models with it. A fork finds the work here.
_work: list[Callable[[int, int], None]] = []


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
    ticks, has_failed, has_ended = RawArray("q", workers), RawValue("b"), Event()

    def relay_ticks() -> None:
        shown, is_last = 0, False
        while not is_last:
            is_last = has_ended.wait(_SECONDS_A_LOOK)
            for _ in range(-shown + (shown := sum(ticks))):
                tick()

    def serve(number: int, rank: int) -> None:
        try:
            if not has_failed.value:
                work(number, lambda: ticks.__setitem__(rank, ticks[rank] + 1))
        except Exception:
            has_failed.value = True

    # Each worker gets a run of this list. Dealt out back and forth, shards that grow in length come to like sums.
    seats = [*range(workers), *reversed(range(workers))]
    dealt = [numbers[at] for at in sorted(range(len(numbers)), key=lambda at: seats[at % len(seats)])]
    multiprocess.set_start_method("fork", force=True)
    _work.append(serve)
    (relay := Thread(target=relay_ticks, daemon=True)).start()
    try:
        shards = Dataset.from_dict({"number": dealt})
        warned = list(shards.map(_in_a_worker, with_rank=True, num_proc=workers, keep_in_memory=True)["warned"])
    except Exception as error:  # A worker was killed, or `map` failed as it cleared up after Ctrl-C.
        _raise_any_interrupt(error)
        warned = []
    finally:
        _work.clear()
        has_ended.set()
        relay.join()
    for message in filter(None, "\0".join(warned).split("\0")):
        warnings.warn(message, stacklevel=1)


def _raise_any_interrupt(error: BaseException | None) -> None:
    while error:
        if isinstance(error, KeyboardInterrupt):
            raise error from None
        error = error.__context__


def _in_a_worker(shard: dict[str, int], rank: int) -> dict[str, str]:
    with warnings.catch_warnings(record=True) as caught, fit_for_a_worker():
        _work[0](shard["number"], rank)
    return {"warned": "\0".join(str(own.message) for own in caught)}


def _end_with_the_parent() -> None:
    """Left alone, a killed command's workers would keep the next run out of its folder."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_A_LOOK)
        os.kill(os.getpid(), signal.SIGKILL)

    if _work:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        Thread(target=watch, args=[os.getppid()], daemon=True).start()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_end_with_the_parent)
