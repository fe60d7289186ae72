"""Take rows in whichever form a program holds them."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetDict, IterableDataset

from hf_vlaug.data.batch import array_of
from hf_vlaug.data.cells import opened
from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.source import DataSource, choose_split
from hf_vlaug.data.tags import holds_spans


def as_dataset(data: Any, source: DataSource) -> Dataset:
    if isinstance(data, DatasetDict):
        data = data[choose_split(data, source)]
    if isinstance(data, IterableDataset):
        raise TypeError("a stream cannot be sampled by class. Pass some of its rows, as list(stream.take(5000)).")
    if isinstance(data, Dataset):
        dataset = data.with_format(None)
    elif hasattr(data, "columns") and hasattr(data, "iloc"):
        dataset = _of_columns(data.to_dict("list"), source)
    elif isinstance(data, Mapping):
        dataset = _of_columns(data, source)
    elif hasattr(data, "__iter__"):
        rows = [_as_row(row, source.text_columns[0]) for row in data]
        names = dict.fromkeys(name for row in rows for name in row)
        dataset = _of_columns({name: [row.get(name) for row in rows] for name in names}, source)
    else:
        raise TypeError(f"audit needs data, such as a Dataset, a list of texts or a file's name, not {data!r:.60}.")
    if not len(dataset):
        raise ValueError("the data has no rows.")
    return dataset


def _as_row(row: Any, text: str) -> Mapping[str, Any]:
    if isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[1], Mapping):  # As spaCy's examples are.
        return {text: row[0], **row[1]}
    return row if isinstance(row, Mapping) else {text: row}


def _of_columns(columns: Mapping[Any, Any], source: DataSource) -> Dataset:
    """A column that mixes types is no obstacle unless it is read."""
    names, arrays = list(map(str, columns)), []
    read = {
        name
        for wanted in (*source.text_columns, *source.label_columns)
        for name in matching_columns(wanted, names, True)
    }
    for name, values in zip(names, columns.values(), strict=True):
        try:
            arrays.append(pa.array(list(values), from_pandas=True))
        except pa.ArrowException as error:
            if holds_spans(list(values), name):
                cells = (None if isinstance(cell, float) else opened(cell) for cell in values)  # pandas' NaN.
                arrays.append(array_of(list(cells), pa.json_()))
            elif name in read:
                raise ValueError(f'column "{name}" mixes kinds of value ({error}).') from None
            else:
                arrays.append(pa.array(map(str, values)))
    return Dataset(pa.table(arrays, names))
