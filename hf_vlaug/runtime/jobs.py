"""Do a job on many rows in shards, which several processes share and which outlast a kill.

Shards do not depend on the processes, so every row meets the same batches however the job is started.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash
from datasets import Dataset

from hf_vlaug.data.files import appearing_whole, is_stream
from hf_vlaug.runtime.console import Tick, progress_bar, tell
from hf_vlaug.runtime.cores import share_out, workers_for
from hf_vlaug.runtime.processes import Process
from hf_vlaug.runtime.shards import Shards, claimed, difference
from hf_vlaug.runtime.user_functions import has_a_function, logs_in

# A smaller shard loses less to a kill, and a larger one fills its batches better.
_USUAL_ROWS_ON_A_CPU, _USUAL_ROWS_ELSEWHERE, _FEWEST_ROWS, _MOST_ROWS = 64, 2048, 8, 8192
_MANY_SHARDS = 1024
ROWS_WORTH_A_FORK, NOISY_ROWS_WORTH_A_FORK = 48, 20_000


class ShardOutput(NamedTuple):
    """What the work on some rows gives. `notes` is kept as JSON. `texts` are all those that its results show."""

    table: pa.Table
    notes: Any
    texts: Set[str | None]


@dataclass(frozen=True, kw_only=True)
class Job:
    """Saved work goes on only if `rows`, `label_names`, `settings` and `digests` are as they were.

    Attributes:
        work: Is given the numbers of one shard's rows.
        digests: Of the models. A user's function has no hash, so the log of its answers stands there.
        forks_from_rows: From so many rows on, a lone process on a CPU shares the shards among its cores.
    """

    title: str
    work: Callable[[range, Tick], ShardOutput]
    rows: Dataset
    label_names: Sequence[str] | None
    settings: Mapping[str, Any]
    digests: object
    device: str
    forks_from_rows: float = math.inf

    def origin(self) -> dict[str, Any]:
        weights = xxhash.xxh3_128_hexdigest(repr(self.digests).encode())
        data = digest_of(self.rows, self.label_names and list(self.label_names))
        return {"data": data, "weights": weights, "settings": self.settings}


def digest_of(rows: Dataset, reading: object) -> str:
    """`reading` is whatever else decides how the rows are read."""
    hasher = xxhash.xxh3_128((repr(rows.features) + (repr(reading) if reading else "")).encode())
    for batch in rows.with_format("arrow").iter(1000):
        hasher.update(repr(batch.to_pydict()).encode())
    return hasher.hexdigest()


@contextmanager
def run_in_shards(job: Job, process: Process, beside: Path | None) -> Iterator["ShardedRun | None"]:
    """Do the job, and hand the main process its results. The shards stay until it has used them.

    Args:
        beside: The file that the results will become. Without one, no work is kept for a later run.
    """
    kept = beside.with_name(f".{beside.name}.shards") if beside and not is_stream(beside) else None
    with claimed(kept) if kept and process.is_main else nullcontext():
        run = ShardedRun(job, process, kept or process.scratch / job.title)
        try:
            run.work()
            run.collect()
            yield run if process.is_main else None
            process.gather(None)
        except BaseException as error:
            if kept and any(kept.glob("*.arrow")):
                error.add_note(f'The work so far is saved in "{kept}"; the same command goes on from there.')
            elif process.count == 1:
                run.shards.discard()
            raise
        if process.local_rank == 0:
            run.shards.discard()


class ShardedRun:
    """Making one settles, among the processes, how many shards there are and who does which."""

    def __init__(self, job: Job, process: Process, folder: Path) -> None:
        self._job, self._process, self._logs = job, process, logs_in(job.digests)
        self.shards = Shards(folder, job.origin())
        if self._logs:
            self._drop_other_models_work()
        proposal = count_shards(len(job.rows), job.device.startswith("cpu"))
        origins, seen, proposals = zip(
            *process.gather((self.shards.origin, self.shards.finished(), proposal)), strict=True
        )
        for rank, origin in enumerate(origins):
            if other := difference(origin, self.shards.origin):
                raise ValueError(f"process {rank} has {other}. Every machine needs the same files and flags.")
        counts = {count for finished in seen for count in finished.values()} or {proposals[0]}
        if len(counts) > 1:
            raise ValueError(f'"{folder}" holds the work of two runs. Delete it, on every machine, to start afresh.')
        (self._count,) = counts
        self._missing = sorted(set(range(self._count)).difference(*seen))
        self._own = self._missing[process.rank :: process.count]
        self.side_by_side = min(process.count, self._count)  # How many shards are worked on at once.
        self._held = {*seen[process.rank], *self._own}

    def work(self) -> None:
        """Do this process's share."""
        job, process, own = self._job, self._process, self._own
        if saved := len(job.rows) - self._size(self._missing):
            tell(process.console, f"Going on from {saved} rows, saved in {self.shards.folder}.")
        title = job.title if process.count == 1 else f"{job.title} (the first of {process.count} processes)"
        # A user's function may keep a count or a connection.
        may_fork = process.count == 1 and job.device == "cpu" and not has_a_function(job.digests)
        if may_fork and self._size(own) >= job.forks_from_rows and (workers := workers_for(len(own))):
            with progress_bar(title, self._size(own), process.console.quiet) as tick:
                share_out(own, self._fill, workers, tick)
            own = sorted(set(own).difference(self.shards.finished()))
            self.side_by_side = 1 if own else workers
        if own:
            with progress_bar(title, self._size(own), process.console.quiet) as tick:
                for number in own:
                    self._fill(number, tick)

    def collect(self) -> None:
        """Wait for the others, and send the main process the shards that are on other machines' disks."""
        process = self._process
        held = process.gather(self._held)
        visible = process.gather(set(self.shards.finished()) if process.is_main else set())[0]
        for number in sorted(set(range(self._count)) - visible):
            sender = next(rank for rank, numbers in enumerate(held) if number in numbers)
            data = process.gather(self.shards.path(number).read_bytes() if process.rank == sender else b"")[sender]
            if process.is_main:
                with appearing_whole(self.shards.path(number)) as file:
                    file.write(data)

    def results(self) -> Iterator[tuple[range, pa.Table, Any]]:
        """Yield each shard's row numbers, table and notes, in the order of the rows."""
        return ((self._rows(number), *self.shards.read(number)) for number in range(self._count))

    def tables(self) -> Iterator[pa.Table]:
        return (table for _, table, _ in self.results())

    def _fill(self, number: int, tick: Tick) -> None:
        for log in self._logs:
            log.start()
        done = self._job.work(self._rows(number), tick)
        self.shards.write(number, self._count, done.table, done.notes, [log.stop(done.texts) for log in self._logs])

    def _drop_other_models_work(self) -> None:
        """Ask each function again about the saved rows. One process does that for each machine."""
        shards, process = self.shards, self._process
        numbers = sorted(shards.finished()) if process.local_rank == 0 else []
        is_same = all(
            len(saved) == len(self._logs)
            and all(log.still_gives(own) for log, own in zip(self._logs, saved, strict=True))
            for saved in map(shards.answers, numbers)
        )
        if all(process.gather(is_same)):
            return
        for number in numbers:
            shards.path(number).unlink(missing_ok=True)
        process.gather(None)
        if process.is_main:
            fault = f'The function does not give the answers that the work in "{shards.folder}" was made with.'
            warnings.warn(f"{fault} All rows are done again.", stacklevel=1)

    def _rows(self, number: int) -> range:
        return range(*(edge * len(self._job.rows) // self._count for edge in (number, number + 1)))

    def _size(self, numbers: Sequence[int]) -> int:
        return sum(len(self._rows(number)) for number in numbers)


def count_shards(rows: int, is_cpu: bool) -> int:
    """Return a power of two, which the usual numbers of processes share evenly."""
    usual = _USUAL_ROWS_ON_A_CPU if is_cpu else _USUAL_ROWS_ELSEWHERE
    count = 2 if rows >= 2 * _FEWEST_ROWS else 1
    while rows / count > (usual if count < _MANY_SHARDS else _MOST_ROWS):
        count *= 2
    return count
