"""What a training script needs before it tokenises: rows with known columns, and labels as class numbers."""

import atexit
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any

from datasets import Dataset, DatasetDict, Features, LargeList, List, Value

from hf_vlaug.data.batch import TRANSLATION
from hf_vlaug.data.columns import find_column, matching_columns
from hf_vlaug.data.files import scratch_folder
from hf_vlaug.data.labels import LabelMap, class_name, classes_in, spell_label
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import ROWS_AT_ONCE, DataSource
from hf_vlaug.data.tags import usual_tag_column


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

    Tagging data keeps its lists of words, and has its tags or spans as the label.

    Args:
        text_column: Several are joined by `separator`. A missing text is "". Each language of a "translation" column
            counts as a column.
        needs_labels: If not, the label column may be absent, and every label is then None.
    """
    texts = [text_column] if isinstance(text_column, str) else list(text_column)
    cache = None
    if isinstance(source, Dataset):
        rows = source.with_format(None).take(min(limit or len(source), len(source)))
    else:
        atexit.register((stack := ExitStack()).close)
        scratch = stack.enter_context(scratch_folder())
        wanted = [*texts, *filter(None, [pair_column])]
        file = DataSource(os.fspath(source), wanted, label_column, splits=[split], encoding=encoding, limit=limit)
        rows = read_dataset(file, scratch)
        cache = None if rows.cache_files else str(scratch / "rows.arrow")  # Later maps then keep to the disk too.
    if not matching_columns(texts[0], rows.column_names):
        rows = rows.flatten()
        rows = rows.rename_columns({name: name.removeprefix(f"{TRANSLATION}.") for name in rows.column_names})
    sides = {"text": [find_column("text", name, rows.column_names) for name in texts]}
    if pair_column:
        sides["pair"] = [find_column("pair", pair_column, rows.column_names)]
    first, text = rows.take(min(ROWS_AT_ONCE, len(rows))), sides["text"][0]
    label_column = usual_tag_column(label_column, rows.column_names, lambda name: first[name][:], text) or label_column
    has_words = len(texts) == 1 and isinstance(rows.features[text], List | LargeList)
    has_labels = needs_labels or matching_columns(label_column, rows.column_names)
    label = find_column("label", label_column, rows.column_names) if has_labels else None
    if label in sides["text"]:
        raise ValueError(f'column "{label}" cannot hold both the texts and their labels.')

    def picked(batch: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        cells = {side: zip(*(batch[name] for name in names), strict=True) for side, names in sides.items()}
        joined = {
            side: [separator.join("" if x is None else str(x) for x in row) for row in cells[side]] for side in cells
        }
        words = {"text": batch[text]} if has_words else {}
        return joined | words | {"label": batch[label] if label else [None] * len(joined["text"])}

    features = Features(
        {side: Value("string") for side in sides}, label=rows.features[label] if label else Value("null")
    )
    if has_words:
        features["text"] = rows.features[text]
    return rows.map(picked, batched=True, remove_columns=rows.column_names, features=features, cache_file_name=cache)


def number_labels(splits: Mapping[str, Dataset], config: Any, for_training: bool = False) -> DatasetDict:
    """Turn each split's label column into the class numbers of a model, and leave out the unlabelled rows.

    Args:
        config: The model's. For training it takes on the rows' classes, unless it has them; load the model with it.
    """
    labels = {split: _as_names(rows) for split, rows in splits.items()}
    declared = next((getattr(rows.features["label"], "names", None) for rows in splits.values()), None)
    found = declared or list(dict.fromkeys(chain.from_iterable(labels.values())))
    is_named = any(name != f"LABEL_{number}" for number, name in config.id2label.items())
    has_head = is_named or "ForSequenceClassification" in str(config.architectures)
    classes = declared or classes_in(found, expected=2 if has_head and config.num_labels == 2 else 3)
    if for_training:
        if odd := [name for name in classes if not declared and re.fullmatch(r"-?\d+\.\d+", name)]:
            raise ValueError(f"the label {odd[0]} is not a class: each row needs one class number or name.")
        if len(classes) < 2:
            raise ValueError(f"training needs two classes or more, but the rows have {classes}.")
        config.id2label = dict(enumerate(_names_to_train(found, classes, config.id2label)))
        declared = None
    elif not is_named and len(classes) == config.num_labels:
        declared = classes  # Only their order is left to go by.
    config.label2id = {name: number for number, name in config.id2label.items()}
    numbered = DatasetDict()
    for split, rows in splits.items():
        numbers = LabelMap(config.id2label, declared).to_model(labels[split])
        rows = rows.rename_column("label", "_").add_column("label", numbers).remove_columns("_")
        numbered[split] = rows.select([row for row, number in enumerate(numbers) if number is not None])
    return numbered


def _as_names(rows: Dataset) -> list[str]:
    names, labels = getattr(rows.features["label"], "names", None), rows["label"][:]
    if names:
        return [class_name(number, names) or "" for number in labels]
    return [label.strip() if isinstance(label, str) else spell_label(label) for label in labels]


def _names_to_train(labels: list[str], classes: list[str], id2label: Mapping[int, str]) -> list[str]:
    """Keep a trained head's classes if the labels name them, so that training starts from what it knows."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        indices = LabelMap(id2label).to_model(labels)
        names = set(map(spell_label, id2label.values()))
        is_by_name = any(spell_label(label) in names for label in labels)
        if is_by_name and set(indices) >= set(id2label) and ("-1" in names or "-1" not in classes):
            return [id2label[index] for index in sorted(id2label)]
    codes = {spell_label(label): label for label in labels if label.isdecimal()}  # "007" keeps its zeros.
    return [codes.get(name, name.strip().casefold()) for name in classes]
