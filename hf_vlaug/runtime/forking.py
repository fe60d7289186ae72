"""Share a command's shards among forked copies of its process, each on one thread.

A search makes small batches, of which a CPU's threads make poor use. The copies share the models' memory,
where `datasets.map` would pickle the models for each worker, and `accelerate launch` would load them again.
"""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from multiprocessing.connection import wait

import torch
from filelock import FileLock

from hf_vlaug.data.files import scratch_folder
from hf_vlaug.runtime.console import Tick
from hf_vlaug.runtime.resources import cores_allowed, memory_left

_FEWEST_SHARDS = 4
_BYTES_A_FORK = 500_000_000  # Besides half-precision copies of the weights.


def forks_for(shards: int, model: torch.nn.Module) -> int:
    """Return 0 where threads would do as well, or a fork is not safe."""
    weights, threads = list(model.parameters()), min(torch.get_num_threads(), cores_allowed())
    if sys.platform != "linux" or not all(weight.is_cpu for weight in weights) or shards < _FEWEST_SHARDS:
        return 0
    room = memory_left() // (_BYTES_A_FORK + sum(weight.nbytes for weight in weights))
    count = min(threads, shards, room)
    return count if count > threads / 2 and count > 1 else 0


def share_out(
    numbers: Sequence[int], work: Callable[[int, Tick], None], forks: int, bar: AbstractContextManager[Tick]
) -> None:
    """A fork that fails ends in silence. The caller does what is left undone, and so meets any error itself."""
    context, parent = multiprocessing.get_context("fork"), os.getpid()
    taken, ticks = context.RawValue("q"), context.RawArray("q", forks)
    (heard, told), stack = context.Pipe(duplex=False), ExitStack()
    folder = stack.enter_context(scratch_folder())

    def serve(fork: int) -> None:
        def tell(message: object, *_: object, **__: object) -> None:
            with lock:
                told.send(str(message))

        def tick() -> None:
            if os.getppid() != parent:  # It was killed, and the next run needs the folder.
                sys.exit()
            ticks[fork] += 1

        torch.set_num_threads(1)  # A fork would wait for ever on its parent's threads, and so would a tokenizer.
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
        lock = FileLock(folder / "lock")  # Unlike a semaphore, it is freed when its holder is killed.
        warnings.showwarning = tell
        with suppress(Exception, KeyboardInterrupt):
            while True:
                with lock:
                    place, taken.value = taken.value, taken.value + 1
                if place >= len(numbers):
                    return
                work(numbers[place], tick)

    started, shown = [], 0
    try:
        for fork in range(forks):
            process = context.Process(target=serve, args=(fork,))
            with suppress(OSError):  # No memory for it.
                process.start()
                started.append(process)
        with bar as advance:  # Its thread must not hold a lock at a fork.
            alive = [process.sentinel for process in started]
            while alive:
                ended = wait(alive, timeout=0.2)
                alive = [sentinel for sentinel in alive if sentinel not in ended]
                while heard.poll():
                    warnings.warn(heard.recv(), stacklevel=1)
                for _ in range(sum(ticks) - shown):
                    advance()
                    shown += 1
    finally:
        for process in started:
            process.kill()
            process.join()
        stack.close()
