"""Rows of token ids: out of a padded batch and back into one, or read from the `Trainer`'s data."""

import random
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import torch
from accelerate.utils import gather_object
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset
from transformers import Trainer

from hf_vlaug.runtime.batching import IGNORED, pad
from hf_vlaug.training.callback.trainer_access import label_name_of, pad_id_of

_TOKEN_COLUMNS = ("input_ids", "attention_mask", "token_type_ids")
OFFLINE = "Add adversarial rows before training, with Augmenter, and leave the callback out."


class TokenRow(NamedTuple):
    """One row without its padding. `type_ids` is empty if the model takes none; `label` is its class, if it has one.

    `tags` has a tagger's label for each token, and `scores` a row's number for each class. No pool holds such rows.
    """

    ids: tuple[int, ...]
    type_ids: tuple[int, ...] = ()
    label: int | None = None
    tags: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()


# The number of a table's item, or of a stream's batch over all ranks, and the row's number among those made of that.
Place = tuple[int, int]


class DataRow(NamedTuple):
    place: Place | None
    row: TokenRow


def check_batch(batch: Mapping[str, Any], label_name: str, needs_classes: bool, takes_tags: bool) -> None:
    """Refuse a batch whose rows cannot be lengthened or, with `needs_classes`, attacked."""
    ids, labels = batch.get("input_ids"), batch.get(label_name)
    if not isinstance(ids, Tensor) or ids.ndim != 2:
        raise ValueError(f"AdversarialCallback needs input_ids of shape (rows, tokens) in every batch. {OFFLINE}")
    for name, values in batch.items():
        if name in _TOKEN_COLUMNS or not isinstance(values, Tensor) or values.shape[:2] != ids.shape:
            continue
        if name != label_name:
            raise ValueError(
                f'The batch has "{name}" for each token, which an edit would put out of step. '
                "Drop that column, or use a collator that only pads."
            )
        if not values.is_floating_point() and not takes_tags:  # Floats are scores, as many as tokens by chance.
            raise ValueError(
                "AdversarialCallback cannot work with a language model's token-level labels, as an edit would put "
                "them out of step. It is for classifiers and taggers; for other tasks, leave the callback out."
            )
    if "start_positions" in batch:
        raise ValueError(
            "AdversarialCallback does not support question answering: an edit would move token-level labels such as "
            "start_positions. It is for classifiers and taggers; for other tasks, leave the callback out."
        )
    if needs_classes and not are_classes(labels):
        raise ValueError(
            f'An attack needs one class number a row in "{label_name}". For tags, regression, soft or multiple labels, '
            "leave out attack, refresh_steps and refresh_rows: the edits of each step need no classes."
        )


def are_classes(labels: object) -> bool:
    return isinstance(labels, Tensor) and not labels.is_floating_point() and labels.numel() == len(labels)


def split_batch(batch: Mapping[str, Any], label_name: str, pad_id: int) -> list[TokenRow]:
    ids, type_ids, labels = batch["input_ids"], batch.get("token_type_ids"), batch.get(label_name)
    masks = real_tokens(batch, pad_id)
    classes = batch[label_name].flatten().tolist() if are_classes(labels) else [IGNORED] * len(ids)
    tags = labels.cpu() if has_tags(batch, label_name) else None  # type: ignore[union-attr]
    is_scored = isinstance(labels, Tensor) and labels.is_floating_point()
    scores = batch[label_name].reshape(len(ids), -1).tolist() if is_scored else [()] * len(ids)
    by_token = [None if column is None else column.cpu() for column in (ids, type_ids, tags)]
    rows = []
    for row, mask in enumerate(masks):
        own = [() if column is None else tuple(column[row, mask].tolist()) for column in by_token]
        rows.append(TokenRow(own[0], own[1], classes[row] if classes[row] >= 0 else None, own[2], tuple(scores[row])))
    return rows


def has_tags(batch: Mapping[str, Any], label_name: str) -> bool:
    labels = batch.get(label_name)
    is_by_token = isinstance(labels, Tensor) and labels.shape == batch["input_ids"].shape
    return is_by_token and not batch[label_name].is_floating_point() and not are_classes(labels)


def join_batch(
    batch: Mapping[str, Any],
    rows: Sequence[TokenRow],
    pad_id: int,
    pads_left: bool,
    multiple: int,
    label_name: str = "labels",
) -> dict[str, Any]:
    """Return `batch` with the tokens of `rows`. It keeps its width if they fit, and else grows to a `multiple`."""
    masks = real_tokens(batch, pad_id)
    if not masks.all():  # What the collator did counts for more than what the tokenizer says.
        pads_left = not masks[:, 0].all()
    width, longest = masks.shape[1], max(len(row.ids) for row in rows)
    width = width if longest <= width else -(-longest // multiple) * multiple
    columns: dict[str, tuple[list[Sequence[int]], int]] = {
        "input_ids": ([row.ids for row in rows], pad_id),
        "attention_mask": ([[1] * len(row.ids) for row in rows], 0),
        "token_type_ids": ([row.type_ids for row in rows], 0),
    }
    if any(row.tags for row in rows):
        columns[label_name] = [row.tags for row in rows], IGNORED
    joined = dict(batch)
    for name, (values, fill) in columns.items():
        if batch.get(name) is not None:
            padded = pad([[fill] * width, *map(list, values)], fill, batch[name].device, pads_left)[1:]
            joined[name] = padded.to(batch[name].dtype)
    return joined


def real_tokens(batch: Mapping[str, Any], pad_id: int) -> Tensor:
    mask = batch.get("attention_mask")
    return (batch["input_ids"] != pad_id if mask is None else mask).to("cpu", torch.bool)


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
