"""Find which columns of a whole table hold the texts and the labels, before any model is loaded."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from hf_vlaug.data.batch import values_of
from hf_vlaug.data.columns import find_column, lacks_labels, matching_columns
from hf_vlaug.data.internals import class_names_in
from hf_vlaug.data.label_sets import check_for_label_columns, label_names_of
from hf_vlaug.data.labels import NO_CLASS, LabelMap
from hf_vlaug.data.source import ROWS_AT_ONCE, DataSource
from hf_vlaug.data.tags import holds_spans, usual_tag_column
from hf_vlaug.text.messages import quoted_list

if TYPE_CHECKING:
    from datasets import Dataset

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_FEWEST_IDS = 20  # With fewer rows, even labels may all differ.


class FoundColumns(NamedTuple):
    """Each name is as the data spells it.

    Attributes:
        label: Empty if there is none. Where each label has a column, it is the first of `several`.
        labels: The distinct values of that column, unless they are spans.
        label_names: Those of the label numbers: the user's `given_names`, or else the data's own.
        is_predicted: The model's own answers serve as labels.
    """

    texts: list[str]
    target: str | None
    label: str = ""
    several: Sequence[str] = ()
    labels: Sequence[Any] = ()
    given_names: Sequence[str] | None = None
    label_names: Sequence[str] | None = None
    is_class_label: bool = False
    has_spans: bool = False
    is_predicted: bool = False

    def read_labels(self, classes: Mapping[int, str]) -> list[int | None]:
        """A `ClassLabel` stores a missing label as -1, even if it has a class called "-1"."""
        labels = (None if self.is_class_label and label == NO_CLASS else label for label in self.labels)
        return LabelMap(classes, self.label_names).to_model(labels)


def find_columns(
    table: pa.Table,
    source: DataSource,
    label_names: Sequence[str] | None,
    target_column: str | None,
    *,
    is_predicted: bool,
    may_predict: bool = True,
    needs_labels: bool = True,
) -> FoundColumns:
    """With `may_predict`, a table that plainly has no labels is taken as if `is_predicted`."""
    names, first_rows = table.column_names, table.slice(0, ROWS_AT_ONCE)
    texts = [find_column(role, name, names) for role, name in zip(("text", "pair"), source.text_columns, strict=False)]
    for name in texts:
        kind = table[name].type
        if getattr(kind, "value_type", kind) not in _TEXT_TYPES or pa.types.is_dictionary(kind):
            raise ValueError(f'column "{name}" must hold text, but it holds {kind}.')
    target = target_column and find_column("target", target_column, names)
    found = FoundColumns(texts, target, given_names=label_names, label_names=label_names)

    tags = usual_tag_column(source.label_column, names, lambda name: values_of(first_rows[name]), texts[0])
    wanted = tags or source.label_column
    if not is_predicted and may_predict and lacks_labels(wanted, names):
        check_for_label_columns(names, lambda name: distinct(table[name]))
        is_predicted = True
    if is_predicted or not (needs_labels or wanted != "label" or matching_columns("label", names)):
        return found._replace(is_predicted=is_predicted)

    label, *more = (find_column("label", name, names) for name in (wanted, *source.more_label_columns))
    if more:
        return found._replace(
            label=label, several=[label, *more], label_names=label_names_of([label, *more], label_names)
        )
    own_names, has_spans = class_names_in(table.schema).get(label), holds_spans(values_of(first_rows[label]), label)
    return found._replace(
        label=label,
        labels=[] if has_spans or not needs_labels else distinct(table[label]),
        label_names=label_names or own_names,
        is_class_label=own_names is not None,
        has_spans=has_spans,
    )


def refuse_overlooked_labels(table: pa.Table, found: FoundColumns, is_gated: bool) -> None:
    """Where no label column was found, any column that repeats a value may be one. A gate takes no chance at all."""

    def may_hold_labels(name: str) -> bool:
        cells = table[name].slice(0, ROWS_AT_ONCE).drop_null()
        return len(cells) > 0 and (is_gated or len(cells) < _FEWEST_IDS or len(distinct(cells)) < len(cells))

    if others := [n for n in table.column_names if n not in (*found.texts, found.target) and may_hold_labels(n)]:
        raise ValueError(
            f'there is no column "label", but {quoted_list(others)} may hold the labels. Name them in label_column '
            '(--label-column). To measure consistency with the model\'s own answers, pass labels="predicted" '
            "(--labels predicted)."
        )


def table_of(dataset: "Dataset") -> pa.Table:
    """Its schema has the names of each `ClassLabel`."""
    return dataset.with_format("arrow")[:].replace_schema_metadata(dataset.features.arrow_schema.metadata)


def distinct(column: pa.ChunkedArray) -> list[Any]:
    try:
        return column.unique().to_pylist()
    except pa.ArrowNotImplementedError:  # Lists and the like, of which any one is refused.
        return column.drop_null()[:1].to_pylist()
