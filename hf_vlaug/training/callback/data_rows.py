"""Read rows from a `Trainer`'s data as the user's collator makes them, and find them again."""

import random
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from accelerate.utils import gather_object
from torch.utils.data import DataLoader, IterableDataset
from transformers import Trainer

from hf_vlaug.training.callback.batches import TokenRow, split_batch
from hf_vlaug.training.callback.host import label_name_of, pad_id_of

# The number of a table's item, or of a stream's batch over all ranks, and the row's number among those made of that.
Place = tuple[int, int]


class DataRow(NamedTuple):
    place: Place | None
    row: TokenRow


def is_stream(loader: DataLoader) -> bool:
    return isinstance(loader.dataset, IterableDataset)


def draw_share(trainer: Trainer, loader: DataLoader, count: int, rng: random.Random) -> list[DataRow]:
    """Return this rank's share of `count` random rows; of a stream, the first."""
    dataset: Any = loader.dataset
    rank, ranks = trainer.args.process_index, trainer.args.world_size
    if is_stream(loader):
        whole = getattr(dataset, "dataset", dataset) if hasattr(dataset, "process_index") else dataset
        batches = (loader.collate_fn([item]) for item in islice(whole, rank, count, ranks))
        return [DataRow(None, row) for batch in batches for row in _rows(trainer, batch)]
    numbers = rng.sample(range(len(dataset)), min(count, len(dataset)))[rank::ranks]
    return [DataRow(*found) for found in _from_table(trainer, loader, numbers).items()]


def read_again(trainer: Trainer, loader: DataLoader, places: Collection[Place]) -> dict[Place, TokenRow]:
    """All ranks must call this together. A stream is read from its start, as `Trainer` does in order to resume."""
    numbers = {number for number, _ in places}
    if not is_stream(loader):
        size = len(loader.dataset)  # type: ignore[arg-type]
        return _from_table(trainer, loader, sorted(number for number in numbers if number < size))
    count = 0 if trainer.args.ignore_data_skip else max(numbers) + 1
    return {
        (number, at): row
        for number, batch in enumerate(islice(_all_epochs(loader, int(trainer.state.epoch or 0) + 1), count))
        if number in numbers
        for at, row in enumerate(gather_object(_rows(trainer, batch)))
    }


def _all_epochs(loader: Any, epochs: int) -> Iterator[Any]:
    for epoch in range(epochs):
        if hasattr(loader, "set_epoch"):
            loader.set_epoch(epoch)
        yield from loader


def _from_table(trainer: Trainer, loader: DataLoader, numbers: Iterable[int]) -> dict[Place, TokenRow]:
    batches = ((number, loader.collate_fn([loader.dataset[number]])) for number in numbers)
    return {(number, at): row for number, batch in batches for at, row in enumerate(_rows(trainer, batch))}


def _rows(trainer: Trainer, batch: Any) -> list[TokenRow]:
    return split_batch(batch, label_name_of(trainer), pad_id_of(trainer))
