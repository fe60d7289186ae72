"""What a training script needs before it tokenises: rows with known columns, and labels as class numbers."""

import atexit
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from datasets import ClassLabel, Dataset, DatasetDict, Features, Value

from hf_vlaug.data.columns import find_column, matching_columns
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.languages import TRANSLATION
from hf_vlaug.data.reading import DataSource, read_dataset


def read_rows(
    source: str | os.PathLike[str] | Dataset,
    text_column: str | Sequence[str] = "text",
    pair_column: str | None = None,
    label_column: str = "label",
    *,
    separator: str = " ",
    needs_labels: bool = True,
    split: str = "train",
    encoding: str = "utf-8",
    limit: int | None = None,
) -> Dataset:
    """Read a file, folder or Hub id as the command line does. Return the columns text, label and, if named, pair.

    Args:
        text_column: Several are joined by `separator`. A missing text is "". Each language of a "translation" column
            counts as a column.
        needs_labels: If not, the label column may be absent, and every label is then None.
    """
    texts = [text_column] if isinstance(text_column, str) else list(text_column)
    if isinstance(source, Dataset):
        rows = source.with_format(None).take(min(limit or len(source), len(source)))
    else:
        scratch = Path(mkdtemp())
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)  # The rows are mapped from a file there.
        wanted = [*texts, *filter(None, [pair_column])]
        file = DataSource(os.fspath(source), wanted, label_column, splits=[split], encoding=encoding, limit=limit)
        rows = read_dataset(file, scratch)
    if not matching_columns(texts[0], rows.column_names):
        rows = rows.flatten()
        rows = rows.rename_columns({name: name.removeprefix(f"{TRANSLATION}.") for name in rows.column_names})
    sides = {"text": [find_column("text", name, rows.column_names) for name in texts]}
    if pair_column:
        sides["pair"] = [find_column("pair", pair_column, rows.column_names)]
    has_labels = needs_labels or matching_columns(label_column, rows.column_names)
    label = find_column("label", label_column, rows.column_names) if has_labels else None
    if label in sides["text"]:
        raise ValueError(f'column "{label}" cannot hold both the texts and their labels.')

    def picked(batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        cells = {side: zip(*(batch[name] for name in names), strict=True) for side, names in sides.items()}
        joined = {
            side: [separator.join("" if x is None else str(x) for x in row) for row in cells[side]] for side in cells
        }
        return joined | {"label": batch[label] if label else [None] * len(joined["text"])}

    features = Features(
        {side: Value("string") for side in sides}, label=rows.features[label] if label else Value("null")
    )
    return rows.map(picked, batched=True, remove_columns=rows.column_names, features=features)


def number_labels(splits: Mapping[str, Dataset], config: Any, for_training: bool = False) -> DatasetDict:
    """Turn each split's label column into the class numbers of a model, and leave out the unlabelled rows.

    Args:
        config: The model's. For training it takes on the rows' classes, unless it has them; load the model with it.
    """
    names = {split: [_name(label, rows.features["label"]) for label in rows["label"]] for split, rows in splits.items()}
    found = {name for labels in names.values() for name in labels} - {""}
    classes = sorted(found, key=int if all(re.fullmatch(r"-?\d+", name) for name in found) else None)
    for rows in list(splits.values())[:1]:
        if isinstance(feature := rows.features["label"], ClassLabel):
            classes = list(map(_name, feature.names))
    if others := found - set(classes):
        raise ValueError(f"some rows have the labels {sorted(others)}, but the classes are {classes}.")
    if for_training and len(classes) < 2:
        raise ValueError(f"training needs two classes or more, but the rows have {classes}.")
    if for_training and sorted(map(_name, config.id2label.values())) != sorted(classes):
        config.id2label = dict(enumerate(classes))
    config.label2id = {name: number for number, name in config.id2label.items()}
    numbers: dict[str, Any] = {_name(name): number for name, number in config.label2id.items()}
    if not set(classes) <= set(numbers):
        in_order = len(classes) == len(numbers)
        labels = LabelMap(config.id2label, classes if in_order else None)
        numbers = dict(zip(classes, labels.to_model(range(len(classes)) if in_order else classes), strict=True))
    numbered = DatasetDict()
    for split, rows in splits.items():
        rows = rows.rename_column("label", "_").add_column("label", [numbers.get(name) for name in names[split]])
        numbered[split] = rows.remove_columns("_").select([row for row, name in enumerate(names[split]) if name])
    return numbered


def _name(label: object, feature: object = None) -> str:
    if isinstance(feature, ClassLabel):
        return "" if label in (None, -1) else _name(feature.int2str(label))
    name = "" if label is None else str(label).strip().casefold()
    if isinstance(label, list) or (feature and re.fullmatch(r"-?\d*\.\d*[1-9]\d*", name)):
        raise ValueError(f"the label {label} is not a class: each row needs one class number or name.")
    return re.sub(r"^(-?\d+)\.0*$", r"\1", name)
