"""Write the rows of `attack` with each prediction's name, and a record of what made them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from datasets import Dataset

from hf_vlaug.augment.output_columns import is_annotated, warn_of_kept_label
from hf_vlaug.cli.checks import DataColumns
from hf_vlaug.cli.choices import AttackJob
from hf_vlaug.cli.sharded import ShardedRun
from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.hub.card import public_name, source_settings
from hf_vlaug.reports.notes import labels_in, predictions_in
from hf_vlaug.reports.record import ORIGINAL_LABEL, Record, write_results


def without_earlier_label(dataset: Dataset, columns: DataColumns, classes: Mapping[int, str]) -> Dataset:
    """Remove an earlier attack's `adv_label`, to write it afresh. The user's own stays, even in earlier results."""
    table = dataset.with_format("arrow")[:]

    def values(name: str) -> list[object]:
        return table[name].to_pylist()

    is_input = "adv_label" in (*columns.texts, columns.label)
    if not is_input and not table["adv_label"].type.num_fields and is_annotated(table.column_names, values):
        names = list(map(spell_label, values("adv_label")))
        known = set(
            map(spell_label, [None, *classes, *classes.values(), *columns.labels, *(columns.label_names or ())])
        )
        numbers = map(spell_label, values("adv_prediction")) if "adv_prediction" in table.column_names else names
        pairs = {(number, name) for number, name in zip(numbers, names, strict=True) if number != "-1"}
        if set(names) <= known and len(pairs) == len(dict(pairs)):  # Ours has one class's name for each prediction.
            return dataset.remove_columns("adv_label")
    warn_of_kept_label()
    return dataset


def write_annotated(run: ShardedRun, job: AttackJob, columns: DataColumns, path: Path) -> None:
    info = run.augmenter.attack.info
    classes = info.class_names or {}
    label_map = LabelMap(classes, columns.label_names)
    settings: dict[str, Any] = {"data": public_name(job.data.name), "method": job.choice.method}
    settings |= source_settings(info.name, info.preset, info.settings, info.model_names)
    if info.labelling != "class" or run.augmenter.labels or columns.several:
        settings |= {"labelling": info.labelling, "labels": run.augmenter.labels}
        record = Record(
            columns.texts, ORIGINAL_LABEL, list(map(label_map.name_of, classes)), {}, settings, len(run.dataset)
        )
        write_results((_with_answers(*shard) for shard in run.results()), path, record)
        return
    read = list(zip(columns.labels, columns.read_labels(classes), strict=True))
    # A class is spelled as the labels spell it, so that the two columns can be compared.
    names = {index: re.sub(r"^LABEL_(?=\d+$)", "", label_map.name_of(index)) for index in sorted(classes)}
    for label, index in reversed(read):
        if index is not None and isinstance(label, str) and spell_label(label)[0].isalpha():
            names[index] = label
    spellings = {label_map.name_of(index): name for index, name in names.items()}
    has_names = any(name != str(index) for index, name in names.items())

    def named(table: pa.Table, predictions: list[str]) -> pa.Table:
        if not has_names or "adv_label" in table.column_names:
            return table
        return table.append_column("adv_label", pa.array(map(spellings.get, predictions), pa.string()))

    by_number = dict(enumerate(columns.label_names or ()))
    by_number |= {label_map.to_dataset(index): name for index, name in names.items()}
    record = Record(
        columns.texts,
        columns.label,
        [name for number, name in sorted(by_number.items()) if number >= 0],
        {spell_label(label): "" if index is None else names[index] for label, index in read},
        settings,
        len(run.dataset),
    )
    write_results((named(table, predictions_in(notes)) for table, notes in run.results()), path, record)


def _with_answers(table: pa.Table, notes: dict[str, Any]) -> pa.Table:
    for name, answers in ((ORIGINAL_LABEL, labels_in(notes)), ("adv_label", predictions_in(notes))):
        table = table.append_column(name, pa.array([answer or None for answer in answers], pa.string()))
    return table
