"""The columns that augmenting adds, and the user's own that would stand in their way."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import pyarrow as pa
import xxhash

from hf_vlaug.attacks.result import AttackResult, Status
from hf_vlaug.augment.batch_labels import Labels
from hf_vlaug.augment.edited_cells import columns_by_word, edited_columns
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.labels import Labelling
from hf_vlaug.data.offsets import Offsets

Mode = Literal["append", "replace", "annotate"]
ANNOTATIONS = ("adv_text", "adv_status", "adv_edits", "adv_prediction", "adv_similarity", "adv_queries")


def check_clashes(
    mode: Mode,
    names: Sequence[str],
    values: Callable[[str], list[Any]],
    sides: Sequence[str],
    marks_hardest: bool = False,
) -> None:
    """`values` returns a column, and `sides` are the text columns."""
    if mode == "annotate":
        added = [*ANNOTATIONS, *["adv_pair"] * (len(sides) > 1)]
        is_ours = is_annotated(names, values)
        if is_ours and "adv_pair" in names and "adv_pair" not in added:
            raise ValueError('column "adv_pair" is from an earlier attack, and would not match this one. Remove it.')
    else:
        if "input_ids" in names:
            raise ValueError(
                'this dataset has "input_ids", which would not follow the new texts. Tokenise it afterwards.'
            )
        added = ["is_adversarial", *["source_id"] * (mode == "append"), *["is_hardest"] * marks_hardest]
        is_ours = "is_adversarial" in names and all(isinstance(mark, bool) for mark in values("is_adversarial"))
    for name in added:
        if name in names and (name in sides or not is_ours):
            raise ValueError(f'this dataset has a column "{name}" of its own, which would be overwritten. Rename it.')


def is_annotated(names: Sequence[str], values: Callable[[str], list[Any]]) -> bool:
    """Tell whether the `adv_*` columns are an earlier attack's, though some may have been removed."""
    if "adv_status" in names:
        return all(value in get_args(Status) for value in values("adv_status"))
    return set(ANNOTATIONS) - set(names) == {"adv_status"}


def warn_of_kept_label() -> None:
    warnings.warn(
        'The column "adv_label" is kept as it was, so it does not name the predictions of this attack.', stacklevel=2
    )


def offsets_in(
    batch: Batch, sides: list[str], labels: Labels, indices: Sequence[int] | None, replaces_texts: bool = True
) -> Offsets:
    """Where the texts stay as they are, only the spans that serve as labels are read."""
    spans = [labels.column] if labels.are_in_running_text and labels.column else []
    names = batch.names if replaces_texts else [*sides, *spans]
    if labels.are_for_a_list and replaces_texts:  # These follow their words.
        by_word = {labels.column, *columns_by_word(batch, sides[0])}
        names = [name for name in names if name not in by_word]
    return Offsets(names, batch.values, sides, labels.column, indices, labels.are_for_a_list)


def rewritten(
    batch: Batch,
    sides: list[str],
    found: list[list[AttackResult]],
    indices: Sequence[int] | None,
    adds_rows: bool,
    marks_hardest: bool,
    labels: Labels,
    offsets: Offsets | None = None,
) -> dict[str, Any]:
    """`found` holds each row's copies. One that the row's offsets cannot follow is left out."""
    offsets = offsets or offsets_in(batch, sides, labels, indices)
    rows: list[int] = []
    shown: list[AttackResult | None] = []
    moved: list[dict[str, Any]] = []
    for row, own in enumerate(found):
        copies = [(copy, cells) for copy in own if (cells := offsets.after(row, copy.edits)) is not None]
        for version, cells in [(None, {}), *copies] if adds_rows or not copies else copies:
            rows.append(row)
            shown.append(version)
            moved.append(cells)

    columns = {name: batch.take(name, rows) for name in batch.names}
    columns |= {name: _moved(batch, name, rows, moved) for name in offsets.columns}
    if labels.are_for_a_list:
        columns |= edited_columns(batch, sides[0], labels.column, rows, shown)
    else:
        columns.update(zip(sides, _texts(batch, sides, rows, shown), strict=True))
    # Rows of an earlier round keep their mark and their source.
    marks = {"is_adversarial": [result and True for result in shown]}
    if marks_hardest or ("is_adversarial" in batch.names and "is_hardest" in batch.names):
        marks["is_hardest"] = [result and result.status == "failed" for result in shown]
    for name, new in marks.items():
        earlier = batch.values(name) if name in batch.names else [False] * len(found)
        values = [bool(earlier[row]) if mark is None else mark for row, mark in zip(rows, new, strict=True)]
        columns[name] = batch.typed(values, pa.bool_())
    if adds_rows and "source_id" not in batch.names:
        sources = _hash_rows(batch, sides[0] if labels.are_for_a_list else None) if indices is None else indices
        columns["source_id"] = batch.typed([sources[row] for row in rows], pa.int64())
    return columns


def annotated(
    batch: Batch, sides: list[str], results: list[AttackResult], labels: Labels, labelling: Labelling, offsets: Offsets
) -> dict[str, Any]:
    rows, label_map = range(len(results)), labels.label_map
    texts = {"adv_text": batch.typed([result.text for result in results], pa.string())}
    if len(sides) > 1:
        texts["adv_pair"] = batch.typed([result.pair for result in results], pa.string())
    if labels.are_in_running_text and labels.column:
        moved = [offsets.after(row, result.edits) or {} for row, result in enumerate(results)]
        texts["adv_tags"] = _moved(batch, labels.column, rows, moved)
    elif labels.are_for_a_list:
        edited = edited_columns(batch, sides[0], labels.column, rows, [r if r.edits else None for r in results])
        texts = {"adv_text": edited[sides[0]]} | ({"adv_tags": edited[labels.column]} if labels.column else {})
    if labels.are_for_words and "adv_tags" in batch.names:  # An earlier attack's would be out of line.
        if not is_annotated(batch.names, batch.values):
            raise ValueError('this dataset has a column "adv_tags" of its own. Rename it, or it would be lost.')
        texts.setdefault("adv_tags", batch.like("adv_tags", [None] * len(results)))
    number = label_map.to_dataset if label_map else lambda _: -1
    if labelling in ("classes", "tags"):
        lists = [None if r.prediction is None else list(map(number, r.prediction)) for r in results]
        predictions = batch.typed(lists, pa.list_(pa.int64()))
    else:
        predictions = batch.typed([number(result.prediction) for result in results], pa.int64())
    return {
        **{name: batch.take(name, rows) for name in batch.names},
        **texts,
        "adv_status": batch.typed([result.status for result in results], pa.string()),
        "adv_edits": batch.typed([len(result.edits) for result in results], pa.int64()),
        "adv_prediction": predictions,
        "adv_similarity": batch.typed([result.similarity for result in results], pa.float64()),
        "adv_queries": batch.typed([result.queries for result in results], pa.int64()),
    }


def _moved(batch: Batch, name: str, rows: Sequence[int], moved: Sequence[dict[str, Any]]) -> Any:
    cells = batch.values(name)
    return batch.like(name, [new.get(name, cells[row]) for row, new in zip(rows, moved, strict=True)])


def _texts(batch: Batch, sides: list[str], rows: Sequence[int], shown: Sequence[AttackResult | None]) -> list[Any]:
    """Build each side's column from the results shown, and from the input where a result did not edit that side."""
    columns = []
    for side, name in enumerate(sides):
        originals = batch.values(name)
        texts = [
            (result.text, result.pair)[side] if result and any(e.side == side for e in result.edits) else originals[row]
            for row, result in zip(rows, shown, strict=True)
        ]
        columns.append(batch.typed(texts, batch.text_type(name)))
    return columns


def _hash_rows(batch: Batch, words: str | None) -> list[int]:
    """Identify rows by content, which no batch, worker or order changes. 53 bits survive JSON readers."""
    rows = zip(*(batch.values(name) for name in batch.names), strict=True)
    scalars = ([value if isinstance(value, str | int | float) else None for value in row] for row in rows)
    if words is not None:
        scalars = ([*row, cell] for row, cell in zip(scalars, batch.values(words), strict=True))
    return [xxhash.xxh3_64_intdigest(repr(row).encode()) >> 11 for row in scalars]
