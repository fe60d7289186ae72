"""Take a padded training batch apart into rows of token ids, and put it together again."""

import random
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_vlaug.runtime.batching import IGNORED, pad

_TOKEN_COLUMNS = ("input_ids", "attention_mask", "token_type_ids")
OFFLINE = "Add adversarial rows before training, with Augmenter, and leave the callback out."


class TokenRow(NamedTuple):
    """One row without its padding. `type_ids` is empty if the model takes none; `label` is -1 if there is none.

    `tags` has a tagger's label for each token, and `scores` a row's number for each class. No pool holds such rows.
    """

    ids: tuple[int, ...]
    type_ids: tuple[int, ...] = ()
    label: int = -1
    tags: tuple[int, ...] = ()
    scores: tuple[float, ...] = ()


def check_batch(batch: Mapping[str, Any], label_name: str, needs_classes: bool, takes_tags: bool = False) -> None:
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
    if needs_classes and not _are_classes(labels):
        raise ValueError(
            f'An attack needs one class number a row in "{label_name}". For tags, regression, soft or multiple labels, '
            "leave out attack, refresh_steps and refresh_rows: the edits of each step need no classes."
        )


def _are_classes(labels: object) -> bool:
    return isinstance(labels, Tensor) and not labels.is_floating_point() and labels.numel() == len(labels)


def split_batch(batch: Mapping[str, Any], label_name: str, pad_id: int) -> list[TokenRow]:
    ids, type_ids, labels = batch["input_ids"], batch.get("token_type_ids"), batch.get(label_name)
    masks = real_tokens(batch, pad_id)
    classes = batch[label_name].flatten().tolist() if _are_classes(labels) else [-1] * len(ids)
    tags = labels.cpu() if has_tags(batch, label_name) else None  # type: ignore[union-attr]
    is_scored = isinstance(labels, Tensor) and labels.is_floating_point()
    scores = batch[label_name].reshape(len(ids), -1).tolist() if is_scored else [()] * len(ids)
    by_token = [None if column is None else column.cpu() for column in (ids, type_ids, tags)]
    rows = []
    for row, mask in enumerate(masks):
        own = [() if column is None else tuple(column[row, mask].tolist()) for column in by_token]
        rows.append(TokenRow(own[0], own[1], classes[row], own[2], tuple(scores[row])))
    return rows


def has_tags(batch: Mapping[str, Any], label_name: str) -> bool:
    labels = batch.get(label_name)
    is_by_token = isinstance(labels, Tensor) and labels.shape == batch["input_ids"].shape
    return is_by_token and not batch[label_name].is_floating_point() and not _are_classes(labels)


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


def with_blanks(
    row: TokenRow, blank: int, probability: float, framing: Set[int], window: int | None, rng: random.Random
) -> TokenRow:
    """Put `blank` before each token of the text with `probability`, as far as the window has room."""
    places = [place for place, token in enumerate(row.ids) if token not in framing]
    # A coin for each token would give some row several times its share, and the whole batch is padded to that row.
    count = min(int(probability * len(places) + rng.random()), len(places))
    if window is not None:
        count = min(count, max(window - len(row.ids), 0))
    ids, type_ids, tags = list(row.ids), list(row.type_ids), list(row.tags)
    for place in sorted(rng.sample(places, count), reverse=True):
        ids[place:place], type_ids[place:place] = [blank], type_ids[place : place + 1]
        tags[place:place] = [IGNORED] * bool(tags)
    return row._replace(ids=tuple(ids), type_ids=tuple(type_ids), tags=tuple(tags))
