"""A dataset's usable rows, as texts and the victim's class numbers."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import datasets
from torch.utils.data import Dataset

from hf_vlaug.attacks.result import MAX_CHARACTERS
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import find_column
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.text.draft import Texts

_ROWS_AT_ONCE = 10_000


class Columns(NamedTuple):
    text: str
    pair: str | None
    label: str


class LabelledTexts(Dataset):
    """Every label is checked at once, and the texts stay in the dataset's own storage."""

    def __init__(self, rows: datasets.Dataset, columns: Columns, id2label: Mapping[int, str]) -> None:
        if not isinstance(rows, datasets.Dataset):
            raise TypeError(f"GreyBoxTrainer needs a datasets.Dataset of texts and labels, not {type(rows).__name__}.")
        wanted = {role: name for role, name in columns._asdict().items() if name is not None}
        *self._sides, label = (find_column(role, name, rows.column_names) for role, name in wanted.items())
        self._rows = rows.select_columns([*self._sides, label]).with_format(None)
        self._usable: list[tuple[int, int]] = []
        for number, table in enumerate(self._rows.with_format("arrow").iter(_ROWS_AT_ONCE)):
            batch = Batch(table, self._rows.features)
            labels = LabelMap(id2label, batch.class_names(label)).to_model(batch.labels(label))
            texts = zip(*(self._texts(batch, name) for name in self._sides), strict=True)
            for index, (sides, known) in enumerate(zip(texts, labels, strict=True), start=number * _ROWS_AT_ONCE):
                if known is not None and all(map(str.strip, sides)) and sum(map(len, sides)) <= MAX_CHARACTERS:
                    self._usable.append((index, known))
        if not self._usable:
            raise ValueError(f"none of the {len(rows)} rows has both a text and a label.")
        if left_out := len(rows) - len(self._usable):
            warnings.warn(f"{left_out} of {len(rows)} rows are blank, unlabelled or too large.", stacklevel=3)

    @staticmethod
    def _texts(batch: Batch, name: str) -> list[str]:
        values = batch.values(name)
        if odd := [value for value in values if not isinstance(value, str | None)]:
            raise ValueError(f'column "{name}" must hold text, but it holds {odd[0]!r:.40}.')
        return [value or "" for value in values]

    def __len__(self) -> int:
        return len(self._usable)

    def __getitem__(self, index: int) -> tuple[Texts, int]:
        number, label = self._usable[index]
        row = self._rows[number]
        return tuple(row[name] for name in self._sides), label


def collate(rows: list[tuple[Texts, int]]) -> dict[str, Any]:
    return {"texts": [texts for texts, _ in rows], "classes": [label for _, label in rows]}
