"""Read back what `attack --output`, or the `annotate` mode, wrote."""

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rapidfuzz.distance import Levenshtein
from rapidfuzz.fuzz import ratio

from hf_vlaug.attacks.config import PREDICTED, editable_sides
from hf_vlaug.augment.output_columns import ANNOTATIONS
from hf_vlaug.data.cells import words_in
from hf_vlaug.data.columns import find_column, matching_columns
from hf_vlaug.data.files import scratch_folder
from hf_vlaug.data.labels import NO_CLASS, classes_in, spell_label, spell_labels
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.reports.outcomes import WRONG_ALREADY, Outcome
from hf_vlaug.reports.record import ORIGINAL_LABEL, Provenance, distrust, read_record, record_beside, refuse_repeats
from hf_vlaug.reports.runs import AttackRun
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.tagged import joined
from hf_vlaug.text.words import count_words

if TYPE_CHECKING:
    from datasets import Dataset

_NUMBERS = ("adv_edits", "adv_prediction", "adv_similarity", "adv_queries")
_ROWS_MATCHED = 200
_LEAST_LIKENESS = 50
_MOST_CLASSES = 10_000


class ResultColumns(NamedTuple):
    """What is None comes from the file's record. With no record, a text column is found by its likeness."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None
    label_names: Sequence[str] | None = None


def read_runs(paths: Sequence[Path], columns: ResultColumns, encoding: str = "utf-8") -> list[AttackRun]:
    """Read files that are to stand side by side."""
    paths = [path for path in paths if path not in {record_beside(other) for other in paths}]  # As from results/*
    refuse_repeats(paths)
    names = [path.name for path in paths] if len({path.name for path in paths}) == len(paths) else map(str, paths)
    with scratch_folder() as scratch:
        datasets = [_read_results(path, columns, encoding, scratch) for path in paths]
        runs = [_read_run(*file, columns) for file in zip(names, paths, datasets, strict=True)]
    if others := [run.name for run in runs if run.terms != runs[0].terms]:
        raise ValueError(f"{runs[0].name} and {others[0]} do not measure the same thing: their labels differ in kind.")
    # One file's names serve for the others' bare numbers.
    if lent := next((run.class_names for run in runs if not all(map(str.isdecimal, run.class_names))), None):
        runs = [_with_class_names(run, lent) if _can_borrow(run, lent) else run for run in runs]
    numbered = [run.name for run in runs if run.by_class and all(map(str.isdecimal, run.by_class))]
    if numbered and (named := [run.name for run in runs if run.by_class and run.name not in numbered]):
        raise ValueError(f"{numbered[0]} numbers its classes, and {named[0]} names them. Pass --label-names.")
    return runs


def _read_run(name: str, path: Path, dataset: "Dataset", columns: ResultColumns) -> AttackRun:
    rows = dataset.select_columns(["adv_status", *_NUMBERS]).to_list()
    outcomes = [_outcome(cells, row, path)._replace(test=name) for row, cells in enumerate(rows)]
    if ORIGINAL_LABEL in dataset.column_names:
        return _run_in_words(name, path, dataset, outcomes)
    record = _trusted_record(path, dataset)
    sides = _sides(dataset, path, columns, record, [outcome.edits for outcome in outcomes])
    texts, edited = ([_strings(dataset, column) for column in both] for both in zip(*sides, strict=True))
    outcomes = _with_texts(outcomes, texts, edited, record)
    predictions = [int(_number(cells, "adv_prediction", row, path)) for row, cells in enumerate(rows)]

    column = find_column("label", columns.label or (record.label_column if record else "label"), dataset.column_names)
    given, own_names = dataset.data[column].to_pylist(), getattr(dataset.features[column], "names", None)
    if record and record.label_column == column:
        names = [spell_label(name) for name in record.class_names]
        labels = [spell_label(record.labels[spell_label(label)]) for label in given]
    else:
        given = [None if own_names and label == NO_CLASS else label for label in given]  # A ClassLabel's gap.
        order = columns.label_names or own_names or _order_by_predictions(given, outcomes, predictions)
        labels, names = _read_labels(given, order), [spell_label(name) for name in order]
    is_numbered = not own_names and _are_positions(given, labels, names)

    has_predictions = record or own_names or is_numbered
    answers = [_class_name(number, names) if has_predictions and number >= 0 else "" for number in predictions]
    if any(own.held and answer != label for own, answer, label in zip(outcomes, answers, labels, strict=True)):
        # Such labels as "1" to "5" were the model's class names, so its class numbers mean something else.
        answers = [""] * len(answers)
    outcomes = _with_answers(outcomes, labels, answers)
    settings = record.settings if record else {}
    run = AttackRun(outcomes, name=name, class_names=names, settings=settings, is_numbered=is_numbered)
    return _with_class_names(run, columns.label_names) if record and columns.label_names and is_numbered else run


def _run_in_words(name: str, path: Path, dataset: "Dataset", outcomes: list[Outcome]) -> AttackRun:
    """Several labels, tags and predicted labels are read from the columns that have them in words."""
    if (record := read_record(path)) is None or not {*record.text_columns, "adv_label"} <= set(dataset.column_names):
        raise ValueError(f'"{path}" can be read only with its record and its columns, as attack wrote them.')
    settings = record.settings
    labelling = settings.get("labelling", "class")

    def texts(column: str) -> list[str]:
        return (
            [joined(words_in(cell)) for cell in dataset[column]] if labelling == "tags" else _strings(dataset, column)
        )

    edited = ["adv_text", "adv_pair"][: len(record.text_columns)]
    outcomes = _with_texts(outcomes, list(map(texts, record.text_columns)), list(map(texts, edited)), record)
    outcomes = _with_answers(outcomes, _strings(dataset, ORIGINAL_LABEL), _strings(dataset, "adv_label"))
    is_predicted = settings.get("labels") == PREDICTED
    return AttackRun(
        outcomes, labelling, name=name, class_names=record.class_names, settings=settings, is_predicted=is_predicted
    )


def _with_texts(
    outcomes: list[Outcome], texts: list[list[str]], edited: list[list[str]], record: Provenance | None
) -> list[Outcome]:
    """`texts` and `edited` have a column for each side. With no record, the sides that have edits were editable."""
    if record:
        editable = [texts[side] for side in editable_sides(record.settings.get("edit", "both"), len(texts))]
    else:
        with_edits = [outcome.row for outcome in outcomes if outcome.edits]
        editable = [old for old, new in zip(texts, edited, strict=True) if any(old[i] != new[i] for i in with_edits)]
    return [
        outcome._replace(texts=old, edited=new, words=sum(count_words(side[outcome.row]) for side in editable))
        for outcome, old, new in zip(outcomes, zip(*texts, strict=True), zip(*edited, strict=True), strict=True)
    ]


def _with_answers(outcomes: Sequence[Outcome], labels: list[str], answers: list[str]) -> list[Outcome]:
    rows = zip(outcomes, labels, answers, strict=True)
    return [outcome._replace(label=label, prediction=answer) for outcome, label, answer in rows]


def _read_results(path: Path, columns: ResultColumns, encoding: str, scratch: Path) -> "Dataset":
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


def _trusted_record(path: Path, dataset: "Dataset") -> Provenance | None:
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
    dataset: "Dataset", path: Path, columns: ResultColumns, record: Provenance | None, edits: list[int]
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


def _outcome(cells: dict[str, Any], row: int, path: Path) -> Outcome:
    status, place = str(cells["adv_status"]).strip().lower(), f'row {row + 1} of "{path}"'
    if status == "unchecked":
        raise ValueError(f"{place} is unchecked, so it has no outcome to count. Attack again with a classifier.")
    if status not in ("success", "failed", "skipped"):
        raise ValueError(f'{place} has the adv_status "{cells["adv_status"]}", not success, failed or skipped.')
    edits, queries = (int(_number(cells, column, row, path)) for column in ("adv_edits", "adv_queries"))
    status = WRONG_ALREADY if status == "skipped" and queries > 0 else status
    return Outcome(status, edits, 0, _number(cells, "adv_similarity", row, path), queries, row=row)


def _number(cells: dict[str, Any], column: str, row: int, path: Path) -> float:
    may_be_missing = column == "adv_similarity"  # Some presets measure none.
    with suppress(ValueError):
        number = math.nan if cells[column] is None else float(str(cells[column]).replace(",", "."))  # As Excel saves.
        if may_be_missing or math.isfinite(number):
            return number
    raise ValueError(f'row {row + 1} of "{path}" has {cells[column]!r} for {column}, which is not a number.')


def _strings(dataset: "Dataset", column: str, limit: int | None = None) -> list[str]:
    return ["" if value is None else str(value) for value in dataset.data[column][:limit].to_pylist()]


def _source_of(dataset: "Dataset", path: Path, role: str, given: str | None, adversarial: str) -> str:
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


def _read_labels(given: list[Any], names: Sequence[str]) -> list[str]:
    try:
        return spell_labels(given, names)
    except ValueError:
        if not names:
            raise
        classes = classes_in(given)
        for number in filter(str.isdecimal, classes):
            _class_name(int(number), names)
        raise ValueError(f"the labels {quoted_list(classes)} are not all among --label-names.") from None


def _are_positions(given: list[Any], labels: list[str], names: Sequence[str]) -> bool:
    """Tell whether each label was given as its class's number."""
    numbers = {name: str(number) for number, name in enumerate(names)}
    pairs = zip(map(spell_label, given), labels, strict=True)
    return all(spelled.isdecimal() and spelled == numbers.get(label, label) for spelled, label in pairs if label)


def _order_by_predictions(labels: Sequence[Any], outcomes: Sequence[Outcome], predictions: Sequence[int]) -> list[str]:
    """Where a class may be spelled in two ways, find the one order that the outcomes leave, if there is one."""
    classes = classes_in(labels)
    numbers = {int(name) for name in classes if name.isdecimal()} | set(predictions)
    words = [name for name in classes if not name.isdecimal()]
    has_short_forms = any(longer.startswith(word) for word, longer in pairwise(sorted(words)))
    if not (0 < len(words) < len(classes) or has_short_forms) or max(numbers) > _MOST_CLASSES:
        return []
    count = max(2, max(numbers) + 1)
    possible = {word: set(range(count)) for word in words}
    for label, outcome, prediction in zip(map(spell_label, labels), outcomes, predictions, strict=True):
        if label in possible and prediction >= 0:
            left = possible[label]
            possible[label] = left & {prediction} if outcome.held else left - {prediction}
    names = [str(number) for number in range(count)]
    for word in sorted(words, key=len):
        if len(possible[word]) != 1:
            return []
        (number,) = possible[word]
        if not (names[number].isdecimal() or word.startswith(names[number])):  # Only a short form may share a number.
            return []
        names[number] = word
    return names


def _class_name(number: int, names: Sequence[str]) -> str:
    if names and number >= len(names):
        raise ValueError(f"class {number} has no name: there are only {len(names)} label names, numbered from 0.")
    return spell_label(names[number]) if names else str(number)


def _can_borrow(run: AttackRun, names: Sequence[str]) -> bool:
    if not run.is_numbered or not set(names).isdisjoint(run.class_names):
        return False
    used = (name for outcome in run for name in (outcome.label, outcome.prediction) if name)
    return len(run.class_names) == len(names) if run.class_names else all(int(name) < len(names) for name in used)


def _with_class_names(run: AttackRun, names: Sequence[str]) -> AttackRun:
    """Rename the classes of a numbered run."""
    numbers = {name: number for number, name in enumerate(run.class_names)}

    def renamed(name: str) -> str:
        return name and _class_name(numbers[name] if numbers else int(name), names)

    rows = [own._replace(label=renamed(own.label), prediction=renamed(own.prediction)) for own in run]
    return replace(run, rows=rows, class_names=[spell_label(name) for name in names])
