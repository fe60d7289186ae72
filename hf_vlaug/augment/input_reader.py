"""Find a batch's texts, labels and targets by the user's column names, and read them as a source takes them."""

import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.inputs import Inputs, Labels
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.cells import items_in
from hf_vlaug.data.columns import find_column, lacks_labels, matching_columns, one_or_several
from hf_vlaug.data.label_sets import check_for_label_columns, label_names_of, read_label_columns, read_label_sets
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.tags import holds_nothing, holds_spans, holds_tags, holds_words, usual_tag_column
from hf_vlaug.edits.registry import check_texts
from hf_vlaug.text.languages import ROWS_JUDGED
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.tagged import TagList

_ENOUGH_ROWS = 32  # To tell their language.


class InputReader:
    """`Augmenter` and the audit read their rows with this. The arguments are described under `Augmenter`."""

    def __init__(
        self,
        text_column: str = "text",
        pair_column: str | None = None,
        label_column: str | Sequence[str] = "label",
        label_names: Sequence[str] | None = None,
        labels: Literal["predicted"] | None = None,
        target_column: str | None = None,
    ) -> None:
        self.text_column = text_column
        self.pair_column = pair_column
        self.label_column = one_or_several(label_column)
        self.label_names = label_names
        self.labels = labels
        self.target_column = target_column
        self._numbers_seen = set[int]()  # With classes "1" and "2", a 2 in one batch shows that every 1 is a name.
        self._latest_rows: deque[tuple[str, ...]] = deque(maxlen=_ENOUGH_ROWS)

    def sides(self, batch: Batch) -> list[str]:
        """Return the text columns."""
        wanted = {"text": self.text_column, "pair": self.pair_column}
        return [find_column(role, name, batch.names) for role, name in wanted.items() if name is not None]

    def read(
        self,
        batch: Batch,
        info: SourceInfo,
        all_labels: Sequence[Any] = (),
        indices: Sequence[int] | None = None,
        replaces_texts: bool = False,
    ) -> Inputs:
        """`all_labels` are those of the whole column, if known. They can settle how a number is read."""
        sides = self.sides(batch)
        inputs = Inputs(batch, sides, self._labels(batch, info, sides[0], all_labels), indices, replaces_texts)
        if self.target_column is not None:
            inputs.targets = _targets(self.target_column, batch, inputs.labels, info)
        self._check_language(inputs, info)
        return inputs

    def _check_language(self, inputs: Inputs, info: SourceInfo) -> None:
        """A source judges the rows of one call, which may be too few: a small batch's, or one class's in `balance`."""
        sides = info.editable_sides(len(inputs.texts))
        rows = [tuple(str(row[side] or "") for side in sides) for row in inputs.originals[:ROWS_JUDGED]]
        self._latest_rows.extend(rows[-_ENOUGH_ROWS:])
        check_texts(info.kinds, zip(*(rows if len(rows) >= _ENOUGH_ROWS else self._latest_rows), strict=True))

    def _labels(self, batch: Batch, info: SourceInfo, text: str, all_labels: Sequence[Any]) -> Labels:
        wanted, is_tagger = self.label_column, info.labelling == "tags"
        if self.labels:
            return self._predicted(batch, info, text)
        if not isinstance(wanted, str):
            return self._from_several_columns(wanted, batch, info)
        if is_tagger or not info.needs_labels:
            wanted = usual_tag_column(wanted, batch.names, batch.values, text) or wanted
        if not info.needs_labels:
            return self._for_noise(wanted, batch, text)
        if info.class_names and info.verifies and lacks_labels(wanted, batch.names):
            check_for_label_columns(batch.names, batch.values)
            warnings.warn(
                f"There is no label column among {quoted_list(batch.names)}, so the model's own answers serve as "
                'labels. If that is meant, pass labels="predicted"; if not, pass label_column.',
                stacklevel=2,
            )
            return self._predicted(batch, info, text)
        column = find_column("label", wanted, batch.names)
        given, own_names = batch.labels(column), self.label_names or batch.class_names(column)
        if info.class_names is None:
            return Labels(given, None, column)
        label_map = LabelMap(info.class_names, own_names)
        if is_tagger:
            return self._for_words(column, batch, text)._replace(label_map=label_map)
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

    def _predicted(self, batch: Batch, info: SourceInfo, text: str) -> Labels:
        is_tagger = info.labelling == "tags"
        is_running = is_tagger and not holds_words(batch.values(text)) and not batch.columns_by_word(text)
        label_map = LabelMap(info.class_names or {}, self.label_names)
        return Labels(PREDICTED, label_map, None, is_tagger, is_running, self.label_names or ())

    def _from_several_columns(self, wanted: list[str], batch: Batch, info: SourceInfo) -> Labels:
        columns = [find_column("label", name, batch.names) for name in wanted]
        if not info.needs_labels:
            return Labels()
        if info.class_names is None or info.labelling == "tags":
            raise ValueError("several label columns are for a model that classifies whole texts. Name one.")
        names = label_names_of(columns, self.label_names)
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

    def _for_noise(self, wanted: str, batch: Batch, text: str) -> Labels:
        """Tags that went unnoticed would be left out of line."""
        if not holds_words(texts := batch.values(text)):
            for column in matching_columns(wanted, batch.names, or_position=True):
                cells = batch.values(column)
                has_spans = holds_spans(cells, column) or (holds_nothing(cells) and not batch.has_flat_lists(column))
                if holds_tags(cells, texts) or (has_spans and not self.pair_column):
                    return self._for_words(column, batch, text)
            return Labels()
        by_word = batch.columns_by_word(text)
        if wanted != "label" or set(matching_columns("label", batch.names)) & set(by_word):
            return self._for_words(find_column("label", wanted, batch.names), batch, text)
        if by_word:
            raise ValueError(
                f'column "{by_word[0]}" has a value for each word. Name the tags in label_column (--label-column).'
            )
        return Labels(are_for_words=True)

    def _for_words(self, column: str, batch: Batch, text: str) -> Labels:
        cells, names = batch.values(column), self.label_names or batch.class_names(column) or ()
        has_spans, has_lists = holds_spans(cells, column), holds_words(batch.values(text))
        if has_spans and has_lists:
            raise ValueError(f'column "{column}" holds spans, which need running text, but "{text}" has word lists.')
        if has_spans or (holds_nothing(cells) and not has_lists):
            return Labels(None, None, column, True, True, names)
        tags = [None if cell is None else TagList(items_in(cell), names) for cell in cells]
        return Labels(tags, None, column, True, False, names)


def _targets(name: str, batch: Batch, labels: Labels, info: SourceInfo) -> list[Any]:
    """A column of numbers with no names of its own counts the classes as the labels do."""
    if labels.label_map is None or info.class_names is None:
        raise ValueError("target_column is for an attack on a classifier.")
    column = find_column("target", name, batch.names)
    own_names = batch.class_names(column)
    return (LabelMap(info.class_names, own_names) if own_names else labels.label_map).to_model(batch.labels(column))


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
