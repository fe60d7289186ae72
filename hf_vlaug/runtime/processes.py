"""The processes that `accelerate launch` or `torchrun` started for one command, and what each has to work with."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from rich.console import Console

from hf_vlaug.data.files import scratch_folder

Value = TypeVar("Value")
_COUNTS = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")  # As Accelerate reads them.
_PATIENCE = timedelta(days=30)  # One process may end its share long before another.


@dataclass(frozen=True)
class Process:
    """One of `count`. They talk through the CPU, and only before and after the work, so no GPU waits for another.

    Attributes:
        console: Only the main process's is heard.
        scratch: A temporary folder of its own.
    """

    console: Console
    scratch: Path
    rank: int = 0
    local_rank: int = 0
    count: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Wait for all processes, and return each one's value."""
        if self.count == 1:
            return [value]
        from accelerate.utils import gather_object

        try:
            return gather_object([value])
        except RuntimeError as error:
            raise OSError("another process has stopped; see its error.") from error

    def device(self, asked: Value) -> Value | str:
        """Give each process a GPU of its own, unless one was named."""
        import torch

        kind = torch.accelerator.current_accelerator(check_available=True)
        if self.count == 1 or kind is None or asked not in (None, kind.type):
            return asked
        torch.accelerator.set_device_index(index := self.local_rank % torch.accelerator.device_count())
        return f"{kind.type}:{index}"


@contextmanager
def launched_process(console: Console, trains: bool = False) -> Iterator[Process]:
    """Join the other processes of the launch, if there are any. Those that train talk through their GPUs."""
    with scratch_folder() as scratch:
        if all(int(os.environ.get(name, 1)) <= 1 for name in _COUNTS):
            yield Process(console, scratch)
            return
        import torch  # A lone process need not wait for it yet.
        from accelerate import PartialState

        state = PartialState(cpu=not (trains and torch.accelerator.is_available()), timeout=_PATIENCE)
        console.quiet = state.process_index != 0
        yield Process(console, scratch, state.process_index, state.local_process_index, state.num_processes)
        state.destroy_process_group()
