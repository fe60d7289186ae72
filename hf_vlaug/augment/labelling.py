"""Read a batch's labels and targets as its source takes them."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.numbers import NumbersSeen
from hf_vlaug.augment.word_columns import columns_by_word, holds_words
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import find_column, lacks_labels, matching_columns
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.lists import items_in, read_label_sets
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.text.tagged import TagList, are_bio


class Labels(NamedTuple):
    """`values` is a list, "predicted", or None. `column` is where they were read."""

    values: Any = None
    label_map: LabelMap | None = None
    column: str | None = None
    are_for_words: bool = False


class LabelReader:
    def __init__(self) -> None:
        self._numbers_seen = NumbersSeen()

    def read(self, settings: Any, batch: Batch, text: str, all_labels: Sequence[Any]) -> Labels:
        """`settings` is the `Augmenter`, and `text` its first text column."""
        info: SourceInfo = settings.attack.info
        has_words = info.labelling == "tags" or (not info.needs_labels and _has_words(settings, batch, text))
        if not info.needs_labels:
            return _tags_for_noise(settings, batch, text) if has_words else Labels()
        if info.class_names and info.verifies and _are_predicted(settings, batch):
            return Labels(PREDICTED, LabelMap(info.class_names, settings.label_names), None, has_words)
        column = find_column("label", settings.label_column, batch.names)
        given, own_names = batch.labels(column), settings.label_names or batch.class_names(column)
        if info.class_names is None:
            return Labels(given, None, column)
        label_map = LabelMap(info.class_names, own_names)
        if has_words:
            return Labels(_tag_lists(given, own_names), label_map, column, True)
        if info.labelling == "classes":
            flags = None if batch.class_names(column) else len(own_names or info.class_names)
            return Labels(read_label_sets(label_map, given, flags), label_map, column)
        if not own_names and any(isinstance(label, int) for label in given):
            _warn_if_order_is_in_doubt(info.class_names, batch)
        labels = self._numbers_seen.to_model(label_map, [*given, *([] if own_names else all_labels)])
        return Labels(labels[: len(given)], label_map, column)


def read_targets(name: str, batch: Batch, labels: Labels, info: SourceInfo) -> list[Any]:
    """A column of numbers with no names of its own counts the classes as the labels do."""
    if labels.label_map is None or info.class_names is None:
        raise ValueError("target_column is for an attack on a classifier.")
    column = find_column("target", name, batch.names)
    own_names = batch.class_names(column)
    return (LabelMap(info.class_names, own_names) if own_names else labels.label_map).to_model(batch.labels(column))


def _are_predicted(settings: Any, batch: Batch) -> bool:
    if settings.labels is None and lacks_labels(settings.label_column, batch.names):
        warnings.warn(
            f"There is no label column among {quoted_list(batch.names)}, so the model's own answers serve as labels. "
            'If that is meant, pass labels="predicted"; if not, pass label_column.',
            stacklevel=2,
        )
        return True
    return settings.labels == PREDICTED


def _has_words(settings: Any, batch: Batch, text: str) -> bool:
    """Words and their BIO tags may also be plain strings, with spaces between."""
    for column in matching_columns(settings.label_column, batch.names):
        rows = [cell.split() for cell in batch.values(column) if isinstance(cell, str)]
        if any(len(tags) > 1 for tags in rows) and all(map(are_bio, rows)):
            return True
    return holds_words(batch, text)


def _tags_for_noise(settings: Any, batch: Batch, text: str) -> Labels:
    """Tags that went unnoticed would be left out of line."""
    by_word = columns_by_word(batch, text)
    is_named = settings.label_column != "label" or set(matching_columns("label", batch.names)) & set(by_word)
    is_named = is_named or not holds_words(batch, text)
    if not is_named and by_word:
        raise ValueError(
            f'column "{by_word[0]}" has a value for each word. Name the tags in label_column (--label-column).'
        )
    if not is_named:
        return Labels(are_for_words=True)
    column = find_column("label", settings.label_column, batch.names)
    return Labels(
        _tag_lists(batch.values(column), settings.label_names or batch.class_names(column)), None, column, True
    )


def _tag_lists(cells: list[Any], names: Sequence[str] | None) -> list[TagList | None]:
    return [None if cell is None else TagList(items_in(cell), names or ()) for cell in cells]


def _warn_if_order_is_in_doubt(id2label: Mapping[int, str], batch: Batch) -> None:
    """Cover the mix-ups that would not bring accuracy far under chance."""
    names = {index: str(name) for index, name in id2label.items()}
    are_words = names[0] != "LABEL_0" and not names[0].lstrip("-").isdecimal()  # LabelMap speaks up for numbers.
    if len(names) > 2 and are_words and not batch.has_features:
        warnings.warn(
            f"Labels are taken as the model's class numbers, {names}. If yours mean something else, give them as "
            "names or pass label_names. A stream or a formatted dataset does not show its own class names.",
            stacklevel=2,
        )
