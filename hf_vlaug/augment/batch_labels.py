"""Read a batch's labels and targets as its source takes them."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.edited_cells import columns_by_word
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.cells import items_in
from hf_vlaug.data.columns import find_column, lacks_labels, matching_columns
from hf_vlaug.data.label_sets import check_for_label_columns, label_names_of, read_label_columns, read_label_sets
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.tags import holds_nothing, holds_spans, holds_tags, holds_words, usual_tag_column
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.text.tagged import TagList


class Labels(NamedTuple):
    """`values` is a list, "predicted", or None. `column` is where they were read.

    Attributes:
        are_in_running_text: The words are no list. Their tags come from the column's spans, once those are read.
        names: Those of the tags' numbers.
    """

    values: Any = None
    label_map: LabelMap | None = None
    column: str | None = None
    are_for_words: bool = False
    are_in_running_text: bool = False
    names: Sequence[str] = ()

    @property
    def are_for_a_list(self) -> bool:
        return self.are_for_words and not self.are_in_running_text


class LabelReader:
    def __init__(self) -> None:
        self._numbers_seen = set[int]()  # With classes "1" and "2", a 2 in one batch shows that every 1 is a name.

    def read(self, settings: Any, batch: Batch, text: str, all_labels: Sequence[Any]) -> Labels:
        """`settings` is the `Augmenter`, and `text` its first text column."""
        info: SourceInfo = settings.attack.info
        wanted, is_tagger = settings.label_column, info.labelling == "tags"
        if not isinstance(wanted, str) and not settings.labels:
            return _from_several_columns(settings, batch, info)
        if is_tagger or not info.needs_labels:
            wanted = usual_tag_column(wanted, batch.names, batch.values, text) or wanted
        if not info.needs_labels:
            return _for_noise(wanted, settings, batch, text)
        if info.class_names and info.verifies and _are_predicted(wanted, settings, batch):
            is_running = is_tagger and not holds_words(batch.values(text)) and not columns_by_word(batch, text)
            label_map = LabelMap(info.class_names, settings.label_names)
            return Labels(PREDICTED, label_map, None, is_tagger, is_running, settings.label_names or ())
        column = find_column("label", wanted, batch.names)
        given, own_names = batch.labels(column), settings.label_names or batch.class_names(column)
        if info.class_names is None:
            return Labels(given, None, column)
        label_map = LabelMap(info.class_names, own_names)
        if is_tagger:
            return _for_words(column, settings, batch, text)._replace(label_map=label_map)
        if holds_spans(given, column):
            raise ValueError(
                f'column "{column}" holds spans, which are for a tagger. Name the classes in label_column '
                '(--label-column). To go by the model\'s own answers, pass labels="predicted" (--labels predicted).'
            )
        if info.labelling == "classes":
            flags = None if batch.class_names(column) else len(own_names or info.class_names)
            return Labels(read_label_sets(label_map, given, flags), label_map, column)
        if not own_names and any(isinstance(label, int) for label in given):
            _warn_if_order_is_in_doubt(info.class_names, batch)
        labels = label_map.to_model([*given, *([] if own_names else all_labels), *self._numbers_seen])
        self._numbers_seen |= label_map.numbers_in(given)
        return Labels(labels[: len(given)], label_map, column)


def read_targets(name: str, batch: Batch, labels: Labels, info: SourceInfo) -> list[Any]:
    """A column of numbers with no names of its own counts the classes as the labels do."""
    if labels.label_map is None or info.class_names is None:
        raise ValueError("target_column is for an attack on a classifier.")
    column = find_column("target", name, batch.names)
    own_names = batch.class_names(column)
    return (LabelMap(info.class_names, own_names) if own_names else labels.label_map).to_model(batch.labels(column))


def _from_several_columns(settings: Any, batch: Batch, info: SourceInfo) -> Labels:
    columns = [find_column("label", name, batch.names) for name in settings.label_column]
    if not info.needs_labels:
        return Labels()
    if info.class_names is None or info.labelling == "tags":
        raise ValueError("several label columns are for a model that classifies whole texts. Name one.")
    names = label_names_of(columns, settings.label_names)
    rows = read_label_columns(dict(zip(names, map(batch.values, columns), strict=True)))
    label_map = LabelMap(info.class_names, names)
    if info.labelling == "classes":
        return Labels(read_label_sets(label_map, rows, None), label_map)
    if several := next((row for row in rows if row and len(row) > 1), None):
        raise ValueError(
            f"a row has the labels {quoted_list(several)}, but the model picks one class a text. "
            "If it can give several, say so with multi_label=True (--multi-label)."
        )
    return Labels(label_map.to_model(row[0] if row else None for row in rows), label_map)


def _are_predicted(wanted: Any, settings: Any, batch: Batch) -> bool:
    if settings.labels is None and lacks_labels(wanted, batch.names):
        check_for_label_columns(batch.names, batch.values)
        warnings.warn(
            f"There is no label column among {quoted_list(batch.names)}, so the model's own answers serve as labels. "
            'If that is meant, pass labels="predicted"; if not, pass label_column.',
            stacklevel=2,
        )
        return True
    return settings.labels == PREDICTED


def _for_noise(wanted: str, settings: Any, batch: Batch, text: str) -> Labels:
    """Tags that went unnoticed would be left out of line."""
    if not holds_words(texts := batch.values(text)):
        for column in matching_columns(wanted, batch.names, or_position=True):
            cells = batch.values(column)
            has_spans = holds_spans(cells, column) or (holds_nothing(cells) and not batch.has_flat_lists(column))
            if holds_tags(cells, texts) or (has_spans and not settings.pair_column):
                return _for_words(column, settings, batch, text)
        return Labels()
    by_word = columns_by_word(batch, text)
    if wanted != "label" or set(matching_columns("label", batch.names)) & set(by_word):
        return _for_words(find_column("label", wanted, batch.names), settings, batch, text)
    if by_word:
        raise ValueError(
            f'column "{by_word[0]}" has a value for each word. Name the tags in label_column (--label-column).'
        )
    return Labels(are_for_words=True)


def _for_words(column: str, settings: Any, batch: Batch, text: str) -> Labels:
    cells, names = batch.values(column), settings.label_names or batch.class_names(column) or ()
    has_spans, has_lists = holds_spans(cells, column), holds_words(batch.values(text))
    if has_spans and has_lists:
        raise ValueError(f'column "{column}" holds spans, which need running text, but "{text}" has lists of words.')
    if has_spans or (holds_nothing(cells) and not has_lists):
        return Labels(None, None, column, True, True, names)
    tags = [None if cell is None else TagList(items_in(cell), names) for cell in cells]
    return Labels(tags, None, column, True, False, names)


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
