"""Choose an audit's rows. The choice goes by what the rows hold, so their order and the file's format do not matter."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash
from datasets import Dataset, DatasetDict, IterableDataset

from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.auditing.options import AuditOptions
from hf_vlaug.data.batch import array_of, values_of
from hf_vlaug.data.cells import list_in, opened
from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.found_columns import FoundColumns
from hf_vlaug.data.label_sets import read_label_columns
from hf_vlaug.data.labels import NO_CLASS, spell_label
from hf_vlaug.data.offset_candidates import pointers_in
from hf_vlaug.data.source import DataSource, choose_split
from hf_vlaug.data.tags import holds_nothing, holds_spans

WITHOUT_LABELS = ' To go by the model\'s own answers, pass labels="predicted" (--labels predicted).'


class Sample(NamedTuple):
    """`longest_first` has the same indices. Rows of like length fill each other's batches, so they are run that way."""

    indices: list[int]
    digest: str
    longest_first: list[int]


def sample_rows(
    dataset: Dataset, columns: FoundColumns, info: SourceInfo, options: AuditOptions
) -> tuple[Dataset, Sample]:
    """Return the chosen rows, longest first, with only the columns that are read."""
    answers = [name for name in (columns.label, columns.target) if name]
    names = label_names_in(dataset, columns)
    classes = map(spell_label, (*(info.class_names or {}).values(), *(names or ())))
    unusable = {"o"} if info.labelling == "tags" else {"-1", "nan", "<na>"}.difference(classes)
    rows = dataset.select_columns(list(dict.fromkeys([*columns.texts, *columns.several, *answers])))
    if columns.several:
        dataset, names = _with_one_label_column(rows, columns, info), None
    chosen = draw_sample(
        dataset, columns.texts, answers, names, options.rows, options.seed, unusable if columns.label else ()
    )
    return rows.select(chosen.longest_first, keep_in_memory=True), chosen


def label_names_in(dataset: Dataset, columns: FoundColumns) -> Sequence[str] | None:
    """Tags and several labels have theirs in a list of `ClassLabel`."""
    return columns.label_names or getattr(getattr(dataset.features.get(columns.label), "feature", None), "names", None)


def draw_sample(
    dataset: Dataset,
    texts: Sequence[str],
    answers: Sequence[str],
    names: Sequence[str] | None,
    most: int,
    seed: int,
    unusable: Collection[str] = (),
) -> Sample:
    """Each class keeps its share of the rows, and gets one at least where there is room.

    Args:
        answers: The label column, if there is one, and the target column likewise.
        names: Those of the label numbers, if known.
        unusable: Labels that leave nothing to test, also where a list holds nothing else.
    """
    groups: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    lengths: dict[int, int] = {}
    read = list(dict.fromkeys([*texts, *answers]))
    tables = dataset.select_columns(read).with_format("arrow").iter(1000)
    cells = (row for table in tables for row in zip(*map(values_of, table.columns), strict=True))
    for index, row in enumerate(dict(zip(read, row, strict=True)) for row in cells):
        sides = [_as_text(row[name]) for name in texts]
        labels = [_spans(row[name], name, "o" in unusable) or _spelt(row[name], names) for name in answers]
        own = labels[0] if labels and isinstance(labels[0], list) else labels[:1]
        if all(map(str.strip, sides)) and not (own and all(label in ("", *unusable) for label in own)):
            key = xxhash.xxh3_128_hexdigest(json.dumps([int(seed), sides, labels]).encode())
            groups[labels[0] if labels and isinstance(labels[0], str) else ""].append((key, index))
            lengths[index] = sum(map(len, sides))
    if not groups:
        raise ValueError(f"no row has a text{' and a label' * bool(answers)}.{WITHOUT_LABELS * bool(answers)}")
    has_room = len(groups) <= most / 2
    queue = (
        (0 if has_room and not place else (place + 0.5) / len(rows), key, index)
        for rows in groups.values()
        for place, (key, index) in enumerate(sorted(rows))
    )
    chosen = sorted((key, index) for _, key, index in sorted(queue)[:most])
    digest = xxhash.xxh3_128_hexdigest("".join(key for key, _ in chosen).encode())
    indices = [index for _, index in chosen]
    return Sample(indices, digest, sorted(indices, key=lengths.__getitem__, reverse=True))


def _with_one_label_column(rows: Dataset, columns: FoundColumns, info: SourceInfo) -> Dataset:
    """The same rows are then sampled as from a column that names the labels."""
    cells = (rows.with_format("arrow")[:][name].to_pylist() for name in columns.several)
    found: list[Any] = read_label_columns(dict(zip(columns.label_names or (), cells, strict=True)))
    if info.labelling == "class":
        found = [names[0] if names else None for names in found]
    else:
        found = [[""] if names is None else names for names in found]
    return rows.remove_columns(columns.label).add_column(columns.label, found)


def _as_text(cell: Any) -> str:
    words = list_in(cell)
    return (cell or "").replace("\r\n", "\n") if words is None else " ".join(map(str, words))


def _spans(cell: Any, name: str, is_for_a_tagger: bool) -> list[Any]:
    """Spans are the same in any shape. A row with none is as one whose tags are all O."""
    if not holds_spans([cell], name):
        return ["o"] if is_for_a_tagger and holds_nothing([cell]) else []
    found = (pointer for pointer in pointers_in(opened(cell), (name,)) if not pointer.counts_words)
    return sorted([*(str(slot and slot.get()) for slot in (span.start, span.end)), str(span.kind)] for span in found)


def _spelt(cell: Any, names: Sequence[str] | None) -> Any:
    if (items := list_in(cell)) is not None:
        return [_spelt(item, names) for item in items]
    label = spell_label(cell)
    if names and label == str(NO_CLASS) and label not in map(spell_label, names):
        return ""
    return spell_label(names[int(label)]) if names and label.isdecimal() and int(label) < len(names) else label


def as_dataset(data: Any, source: DataSource) -> Dataset:
    """Take rows in whichever form a program holds them."""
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
