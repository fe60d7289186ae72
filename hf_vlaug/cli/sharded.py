"""Pass a whole dataset through an augmenter, in shards that several processes share and that outlast a kill."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import xxhash
from datasets import Dataset, Features
from rich.console import Console
from torch.nn import Module

from hf_vlaug.attacks.source import functions_in
from hf_vlaug.augment.augmenter import Augmented, Augmenter, augment_batch, column_settings
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.reading import stored
from hf_vlaug.reports.terminal import tell
from hf_vlaug.runtime.forking import Tick, forks_for, share_out
from hf_vlaug.runtime.processes import Processes
from hf_vlaug.runtime.shards import Shards, difference
from hf_vlaug.victims.function import AnswerLog

# A smaller shard loses less to a kill, and a larger one fills its batches better.
_USUAL_ROWS_ON_A_CPU, _USUAL_ROWS_ELSEWHERE, _FEWEST_ROWS, _MOST_ROWS = 64, 2048, 8, 8192
_MANY_SHARDS = 1024
_ROWS_AHEAD = 1000  # More than the copies that one row can sensibly have.


class ShardedRun:
    """Shards do not depend on the processes, so every row meets the same batches however the run is started."""

    def __init__(self, dataset: Dataset, augmenter: Augmenter, folder: Path, processes: Processes) -> None:
        self.dataset, self.augmenter, self._processes = dataset, augmenter, processes
        digests = augmenter.attack.info.digests()
        self.shards = Shards(folder, _origin(dataset, augmenter, digests))
        self._logs = [function for function in functions_in(digests) if isinstance(function, AnswerLog)]
        if self._logs:
            self._drop_other_models_work()
        proposal = count_shards(len(dataset), augmenter.attack.info.device.startswith("cpu"))
        origins, seen, proposals = zip(
            *processes.gather((self.shards.origin, self.shards.finished(), proposal)), strict=True
        )
        for rank, origin in enumerate(origins):
            if other := difference(origin, self.shards.origin):
                raise ValueError(f"process {rank} has {other}. Every machine needs the same files and flags.")
        counts = {count for finished in seen for count in finished.values()} or {proposals[0]}
        if len(counts) > 1:
            raise ValueError(f'"{folder}" holds the work of two runs. Delete it, on every machine, to start afresh.')
        (self._count,) = counts
        self._seen = [set(finished) for finished in seen]
        missing = sorted(set(range(self._count)).difference(*self._seen))
        self._own = missing[processes.rank :: processes.count]
        self.workers = min(processes.count, len(missing))
        self.saved_rows = len(dataset) - sum(len(self._rows(number)) for number in missing)

    @property
    def own_rows(self) -> int:
        return sum(len(self._rows(number)) for number in self._own)

    def work(self, describe: Callable[[Augmented], object], **options: Any) -> None:
        """Do this process's share. What `describe` returns is kept with the shard, as JSON."""
        for number in self._own:
            self._fill(number, describe, options)

    def work_in_forks(
        self, model: Module, bar: AbstractContextManager[Tick], describe: Callable[[Augmented], object], **options: Any
    ) -> None:
        """Where it pays, let forks of a lone process do its share. `work` does what they leave."""

        def fill(number: int, tick: Tick) -> None:
            self._fill(number, describe, options | {"progress": tick})

        if self._processes.count == 1 and (forks := forks_for(len(self._own), model)):
            share_out(self._own, fill, forks, bar)
            self._own = sorted(set(self._own).difference(self.shards.finished()))

    def _drop_other_models_work(self) -> None:
        """Ask each function again about the saved rows. One process does that for each machine."""
        shards, processes = self.shards, self._processes
        numbers = sorted(shards.finished()) if processes.local_rank == 0 else []
        is_same = all(
            len(saved) == len(self._logs) and all(map(AnswerLog.still_gives, self._logs, saved))
            for saved in map(shards.answers, numbers)
        )
        if all(processes.gather(is_same)):
            return
        for number in numbers:
            shards.path(number).unlink(missing_ok=True)
        processes.gather(None)
        if processes.is_main:
            fault = f'The function does not give the answers that the work in "{shards.folder}" was made with.'
            warnings.warn(f"{fault} All rows are done again.", stacklevel=1)

    def _fill(self, number: int, describe: Callable[[Augmented], object], options: dict[str, Any]) -> None:
        tables, features, rows = self.dataset.with_format("arrow"), self.dataset.features, self._rows(number)
        batch = tables[rows.start : rows.stop]
        following = Batch(tables[rows.stop : rows.stop + _ROWS_AHEAD], features) if "source_id" in features else None
        for log in self._logs:
            log.start()
        augmented = augment_batch(self.augmenter, Batch(batch, features), rows, following=following, **options)
        answers = [log.stop(_reported(augmented)) for log in self._logs]
        table = self._with_features(augmented.output, batch)
        self.shards.write(number, self._count, table, describe(augmented), answers)

    def collect(self) -> None:
        """Wait for the others, and send the main process the shards that are on other machines' disks."""
        processes = self._processes
        held = processes.gather(self._seen[processes.rank] | set(self._own))
        visible = processes.gather(set(self.shards.finished()) if processes.is_main else set())[0]
        for number in sorted(set(range(self._count)) - visible):
            sender = next(rank for rank, numbers in enumerate(held) if number in numbers)
            data = processes.gather(self.shards.path(number).read_bytes() if processes.rank == sender else b"")[sender]
            if processes.is_main:
                with appearing_whole(self.shards.path(number)) as file:
                    file.write(data)

    def results(self) -> Iterator[tuple[pa.Table, Any]]:
        """Yield each shard's rows and notes, in input order. `source_id` is the input's row number."""
        return map(self.shards.read, range(self._count))

    def as_dataset(self, scratch: Path) -> Dataset:
        batches = (batch for table, _ in self.results() for batch in table.to_batches())
        return stored(batches, self.shards.read(0)[0].schema, scratch)

    @contextmanager
    def resumable(self, console: Console, is_kept: bool) -> Iterator[None]:
        """Delete the shards once the main process has used them, or else say where they are."""
        folder = self.shards.folder
        if self.saved_rows:
            tell(console, f"Going on from {self.saved_rows} rows, saved in {folder}.")
        try:
            yield
            self._processes.gather(None)
        except BaseException as error:
            if is_kept and any(folder.glob("*.arrow")):
                error.add_note(f'The work so far is saved in "{folder}"; the same command goes on from there.')
            elif self._processes.count == 1:
                self.shards.discard()
            raise
        if self._processes.local_rank == 0:
            self.shards.discard()

    def _rows(self, number: int) -> range:
        return range(*(edge * len(self.dataset) // self._count for edge in (number, number + 1)))

    def _with_features(self, table: pa.Table, like: pa.Table) -> pa.Table:
        features = Features.from_arrow_schema(table.schema)
        for name in like.column_names:
            if table[name].type == like[name].type:
                features[name] = self.dataset.features[name]  # Parquet keeps a `ClassLabel`'s names.
        return table.replace_schema_metadata(features.arrow_schema.metadata)


def count_shards(rows: int, is_cpu: bool) -> int:
    """Return a power of two, which the usual numbers of processes share evenly."""
    usual = _USUAL_ROWS_ON_A_CPU if is_cpu else _USUAL_ROWS_ELSEWHERE
    count = 2 if rows >= 2 * _FEWEST_ROWS else 1
    while rows / count > (usual if count < _MANY_SHARDS else _MOST_ROWS):
        count *= 2
    return count


def _reported(augmented: Augmented) -> set[str | None]:
    results = [own for result in augmented.results for own in (result, *result.alternatives, *result.hardest)]
    return {text for texts in (*augmented.originals, *((own.text, own.pair) for own in results)) for text in texts}


def _origin(dataset: Dataset, augmenter: Augmenter, digests: object) -> dict[str, Any]:
    data = xxhash.xxh3_128(repr(dataset.features).encode())
    if augmenter.label_names:
        data.update(repr(list(augmenter.label_names)).encode())
    for batch in dataset.with_format("arrow").iter(1000):
        data.update(repr(batch.to_pydict()).encode())
    info = augmenter.attack.info
    settings = {**column_settings(augmenter), "attack": info.name, **info.settings, **info.reading}
    weights = xxhash.xxh3_128_hexdigest(repr(digests).encode())
    return {"data": data.hexdigest(), "weights": weights, "settings": settings}
