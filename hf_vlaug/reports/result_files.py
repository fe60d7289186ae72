"""Read back what `attack --output`, or the `annotate` mode, wrote."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from datasets import ClassLabel, Dataset
from rapidfuzz.fuzz import ratio

from hf_vlaug.data.columns import find_column, matching_columns
from hf_vlaug.data.reading import DataSource, read_dataset
from hf_vlaug.reports.runs import Example, Run
from hf_vlaug.reports.summary import Score
from hf_vlaug.text.words import count_words

_NUMBERS = {"adv_edits": int, "adv_prediction": int, "adv_similarity": float, "adv_queries": int}
_REQUIRED = ("adv_text", "adv_status", *_NUMBERS)
_ROWS_MATCHED = 200
_LEAST_LIKENESS = 50


class ResultColumns(NamedTuple):
    """A text column that is None is found by its likeness to the adversarial one."""

    text: str | None = None
    pair: str | None = None
    label: str = "label"
    label_names: Sequence[str] | None = None


def read_run(name: str, path: Path, columns: ResultColumns, encoding: str, scratch: Path) -> Run:
    if not path.exists():
        raise ValueError(f'cannot read "{path}": there is no such file.')  # It would be looked for on the Hub.
    dataset = read_dataset(DataSource(str(path), ["adv_text"], "adv_status", encoding=encoding), scratch)
    for column in (*_REQUIRED, "adv_pair"):
        if (spellings := matching_columns(column, dataset.column_names)) and spellings[0] != column:
            dataset = dataset.rename_column(spellings[0], column)
    if missing := [column for column in _REQUIRED if column not in dataset.column_names]:
        raise ValueError(f'"{path}" is not a result of hf-vlaug attack: it has no column "{missing[0]}".')
    sides = [("text", columns.text, "adv_text"), ("pair", columns.pair, "adv_pair")]
    sides = [side for side in sides if side[2] in dataset.column_names]
    texts = [_strings(dataset, _source_of(dataset, path, *side)) for side in sides]
    edited = [_strings(dataset, side[2]) for side in sides]
    rows = dataset.select_columns(["adv_status", *_NUMBERS]).to_list()
    outcomes = [_outcome(row, f'row {index + 1} of "{path}"') for index, row in enumerate(rows)]
    # The file does not say which side of a pair was open to edits.
    with_edits = [index for index, (_, edits, *_) in enumerate(outcomes) if edits]
    editable = [old for old, new in zip(texts, edited, strict=True) if any(old[i] != new[i] for i in with_edits)]
    labels, names, are_numbers = _labels(dataset, columns)

    examples = []
    for index, (outcome, label) in enumerate(zip(outcomes, labels, strict=True)):
        status, edits, predicted, similarity, queries = outcome
        score = Score(status, edits, sum(count_words(side[index]) for side in editable), similarity, queries)
        prediction = _name(predicted, names) if are_numbers and predicted >= 0 else ""
        old, new = (tuple(side[index] for side in both) for both in (texts, edited))
        examples.append(Example(old, new, label, prediction, score))
    if any(e.score.outcome == "failed" and e.prediction != e.label for e in examples):
        # Such labels as "1" to "5" were the model's class names, so its class numbers mean something else.
        examples = [example._replace(prediction="") for example in examples]
    return Run(name, examples, [name.casefold() for name in names])


def _outcome(row: dict[str, Any], place: str) -> tuple[Any, ...]:
    status = str(row["adv_status"]).strip().lower()
    if status == "unchecked":
        raise ValueError(f"{place} is unchecked, so it has no outcome to count. Attack again without --no-verify.")
    if status not in ("success", "failed", "skipped"):
        raise ValueError(f'{place} has the adv_status "{row["adv_status"]}", not success, failed or skipped.')
    numbers = []
    for column, kind in _NUMBERS.items():
        try:
            numbers.append(kind(float(str(row[column]).replace(",", "."))))  # As a spreadsheet may have saved it.
        except (ValueError, OverflowError):
            raise ValueError(f"{place} has {row[column]!r} for {column}, which is not a number.") from None
    was_classified = numbers[-1] > 0
    return "already misclassified" if status == "skipped" and was_classified else status, *numbers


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


def _labels(dataset: Dataset, columns: ResultColumns) -> tuple[list[str], Sequence[str], bool]:
    """Return each row's class name, the known names of the classes, and whether the column holds numbers."""
    column = find_column("label", columns.label, dataset.column_names)
    feature = dataset.features[column]
    names = columns.label_names or (feature.names if isinstance(feature, ClassLabel) else [])
    labels = [value.strip().removesuffix(".0").casefold() for value in _strings(dataset, column)]
    labels = ["" if label in ("-1", "nan") else label for label in labels]
    if all(label.isdecimal() for label in labels if label):
        return [label and _name(int(label), names) for label in labels], names, True
    if names and (unknown := sorted(set(labels) - {"", *map(str.casefold, names)})):
        raise ValueError(f'the label "{unknown[0]}" is not among --label-names.')
    return labels, names, False


def _name(number: int, names: Sequence[str]) -> str:
    if names and number >= len(names):
        raise ValueError(f"class {number} has no name: there are only {len(names)} label names, numbered from 0.")
    return names[number].casefold() if names else str(number)
