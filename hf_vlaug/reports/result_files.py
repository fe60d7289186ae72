"""Read back what `attack --output`, or the `annotate` mode, wrote."""

import operator
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from datasets import Dataset
from rapidfuzz.distance import Levenshtein
from rapidfuzz.fuzz import ratio

from hf_vlaug.attacks.config import PREDICTED, editable_sides
from hf_vlaug.augment.output_columns import ANNOTATIONS
from hf_vlaug.data.cells import words_in
from hf_vlaug.data.columns import find_column, matching_columns
from hf_vlaug.data.labels import spell_label
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.reports.record import ORIGINAL_LABEL, Record, distrust, read_record
from hf_vlaug.reports.result_labels import Outcome, are_positions, read_labels
from hf_vlaug.reports.runs import Example, Run, class_name
from hf_vlaug.reports.summary import Score
from hf_vlaug.text.tagged import joined
from hf_vlaug.text.words import count_words

_NUMBERS = {"adv_edits": int, "adv_prediction": int, "adv_similarity": float, "adv_queries": int}
_ROWS_MATCHED = 200
_LEAST_LIKENESS = 50


class ResultColumns(NamedTuple):
    """What is None comes from the file's record. With no record, a text column is found by its likeness."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None
    label_names: Sequence[str] | None = None


def read_run(name: str, path: Path, columns: ResultColumns, encoding: str, scratch: Path) -> Run:
    dataset = _read_results(path, columns, encoding, scratch)
    if ORIGINAL_LABEL in dataset.column_names:
        return _run_in_words(name, path, dataset)
    rows = dataset.select_columns(["adv_status", *_NUMBERS]).to_list()
    outcomes = [_outcome(row, f'row {index + 1} of "{path}"') for index, row in enumerate(rows)]
    record = _trusted_record(path, dataset)
    sides = _sides(dataset, path, columns, record, [outcome.edits for outcome in outcomes])
    texts, edited = ([_strings(dataset, column) for column in both] for both in zip(*sides, strict=True))
    if record:
        editable = [texts[side] for side in editable_sides(record.settings.get("edit", "both"), len(texts))]
    else:
        with_edits = [index for index, outcome in enumerate(outcomes) if outcome.edits]
        editable = [old for old, new in zip(texts, edited, strict=True) if any(old[i] != new[i] for i in with_edits)]

    column = find_column("label", columns.label or (record.label_column if record else "label"), dataset.column_names)
    given, own_names = dataset.data[column].to_pylist(), getattr(dataset.features[column], "names", None)
    if record and record.label_column == column:
        names = [spell_label(name) for name in record.class_names]
        labels = [spell_label(record.labels[spell_label(label)]) for label in given]
    else:
        given = [None if own_names and label == -1 else label for label in given]  # A ClassLabel's gap.
        labels, names = read_labels(given, columns.label_names or own_names, outcomes)
    is_numbered = not own_names and are_positions(given, labels, names)
    has_predictions = record or own_names or is_numbered

    examples = []
    for index, (outcome, label) in enumerate(zip(outcomes, labels, strict=True)):
        words = sum(count_words(side[index]) for side in editable)
        score = Score(outcome.status, outcome.edits, words, outcome.similarity, outcome.queries)
        prediction = class_name(outcome.prediction, names) if has_predictions and outcome.prediction >= 0 else ""
        old, new = (tuple(side[index] for side in both) for both in (texts, edited))
        examples.append(Example(old, new, label, prediction, score))
    if any(e.score.outcome == "failed" and e.prediction != e.label for e in examples):
        # Such labels as "1" to "5" were the model's class names, so its class numbers mean something else.
        examples = [example._replace(prediction="") for example in examples]
    run = Run(name, examples, names, record.settings if record else {}, is_numbered)
    return run.with_class_names(columns.label_names) if record and columns.label_names and is_numbered else run


def _run_in_words(name: str, path: Path, dataset: Dataset) -> Run:
    """Several labels, tags and predicted labels are read from the columns that have them in words."""
    if (record := read_record(path)) is None or not {*record.text_columns, "adv_label"} <= set(dataset.column_names):
        raise ValueError(f'"{path}" can be read only with its record and its columns, as attack wrote them.')
    settings, examples = record.settings, []
    labelling = settings.get("labelling", "class")
    for index, row in enumerate(dataset.to_list()):
        outcome = _outcome(row | {"adv_prediction": -1}, f'row {index + 1} of "{path}"')
        old, new = (
            tuple(joined(words_in(row[column])) if labelling == "tags" else row[column] or "" for column in columns)
            for columns in (record.text_columns, ["adv_text", "adv_pair"][: len(record.text_columns)])
        )
        words = sum(count_words(old[side]) for side in editable_sides(settings.get("edit", "both"), len(old)))
        score = Score(outcome.status, outcome.edits, words, outcome.similarity, outcome.queries)
        label, prediction = ("" if row[c] is None else str(row[c]) for c in (ORIGINAL_LABEL, "adv_label"))
        examples.append(Example(old, new, label, prediction, score))
    return Run(name, examples, record.class_names, settings, False, labelling, settings.get("labels") == PREDICTED)


def _read_results(path: Path, columns: ResultColumns, encoding: str, scratch: Path) -> Dataset:
    if not path.exists():
        raise ValueError(f'cannot read "{path}": there is no such file.')  # It would be looked for on the Hub.
    others = [*ANNOTATIONS, "adv_pair", columns.text or "text", columns.label or "label", *filter(None, [columns.pair])]
    source = DataSource(str(path), ["adv_text"], "adv_status", encoding=encoding, other_columns=others)
    dataset = read_dataset(source, scratch)
    for column in (*ANNOTATIONS, "adv_pair"):
        if (spellings := matching_columns(column, dataset.column_names)) and spellings[0] != column:
            dataset = dataset.rename_column(spellings[0], column)
    if missing := [column for column in ANNOTATIONS if column not in dataset.column_names]:
        raise ValueError(f'"{path}" is not a result of hf-vlaug attack: it has no column "{missing[0]}".')
    return dataset


def _trusted_record(path: Path, dataset: Dataset) -> Record | None:
    """Programs that change a Parquet file's values often keep its record."""
    if (record := read_record(path)) is None:
        return None
    if {*record.text_columns, record.label_column} <= set(dataset.column_names) and set(
        map(spell_label, dataset.data[record.label_column].to_pylist())
    ) <= set(record.labels):
        return record
    distrust(path)
    return None


def _sides(
    dataset: Dataset, path: Path, columns: ResultColumns, record: Record | None, edits: list[int]
) -> list[tuple[str, str]]:
    """Return the names of each side's original and adversarial columns."""
    recorded = [*record.text_columns, None] if record else [None, None]
    text = (_source_of(dataset, path, "text", columns.text or recorded[0], "adv_text"), "adv_text")
    given = columns.pair or recorded[1]
    if "adv_pair" not in dataset.column_names or (record and not given):
        return [text]
    pair = (_source_of(dataset, path, "pair", given, "adv_pair"), "adv_pair")
    if given:
        return [text, pair]
    # An adv_pair that an earlier attack left has changes, though the first text alone accounts for every edit.
    changes = [
        [
            Levenshtein.distance(old.split(), new.split())
            for old, new in zip(*map(partial(_strings, dataset), side), strict=True)
        ]
        for side in (text, pair)
    ]
    is_stale = pair[0] == text[0] or (any(changes[1]) and all(map(operator.ge, changes[0], edits)))
    return [text] if is_stale else [text, pair]


def _outcome(row: dict[str, Any], place: str) -> Outcome:
    status = str(row["adv_status"]).strip().lower()
    if status == "unchecked":
        raise ValueError(f"{place} is unchecked, so it has no outcome to count. Attack again with a classifier.")
    if status not in ("success", "failed", "skipped"):
        raise ValueError(f'{place} has the adv_status "{row["adv_status"]}", not success, failed or skipped.')
    numbers = []
    for column, kind in _NUMBERS.items():
        value = "nan" if kind is float and row[column] is None else row[column]  # Some presets measure no similarity.
        try:
            numbers.append(kind(float(str(value).replace(",", "."))))  # As a spreadsheet may have saved it.
        except (ValueError, OverflowError):
            raise ValueError(f"{place} has {row[column]!r} for {column}, which is not a number.") from None
    was_classified = numbers[-1] > 0
    return Outcome("already misclassified" if status == "skipped" and was_classified else status, *numbers)


def _strings(dataset: Dataset, column: str, limit: int | None = None) -> list[str]:
    return ["" if value is None else str(value) for value in dataset.data[column][:limit].to_pylist()]


def _source_of(dataset: Dataset, path: Path, role: str, given: str | None, adversarial: str) -> str:
    if given is not None:
        return find_column(role, given, dataset.column_names)
    edited = _strings(dataset, adversarial, _ROWS_MATCHED)
    likeness = {
        column: sum(map(ratio, _strings(dataset, column, _ROWS_MATCHED), edited)) / len(edited)
        for column in dataset.column_names
        if column not in ("adv_text", "adv_pair")
    }
    best = max(likeness, key=likeness.__getitem__)
    if likeness[best] < _LEAST_LIKENESS:
        raise ValueError(f'no column of "{path}" is like {adversarial}. Name the originals with --{role}-column.')
    return best
