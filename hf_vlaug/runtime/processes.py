"""The processes that `accelerate launch` or `torchrun` started for one command."""

import os
from datetime import timedelta
from typing import TypeVar

Value = TypeVar("Value")
_COUNTS = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")  # As Accelerate reads them.
_PATIENCE = timedelta(days=30)  # One process may end its share long before another.


class Processes:
    """They talk through the CPU, and only before and after the work, so no GPU waits for another."""

    def __init__(self, is_alone: bool = False) -> None:
        self.rank, self.local_rank, self.count = 0, 0, 1
        if not is_alone and any(int(os.environ.get(name, 1)) > 1 for name in _COUNTS):
            from accelerate import PartialState  # A lone process need not wait for torch yet.

            self._state = state = PartialState(cpu=True, timeout=_PATIENCE)
            self.rank, self.local_rank, self.count = state.process_index, state.local_process_index, state.num_processes

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Wait for all processes, and return each one's value."""
        from accelerate.utils import gather_object

        try:
            return gather_object([value]) if self.count > 1 else [value]
        except RuntimeError as error:
            raise OSError("another process has stopped; see its error.") from error

    def device(self, asked: str | None) -> str | None:
        """Give each process a GPU of its own, unless one was named."""
        import torch

        kind = torch.accelerator.current_accelerator(check_available=True)
        if self.count == 1 or kind is None or asked not in (None, kind.type):
            return asked
        torch.accelerator.set_device_index(index := self.local_rank % torch.accelerator.device_count())
        return f"{kind.type}:{index}"

    def close(self) -> None:
        if self.count > 1:
            self._state.destroy_process_group()
