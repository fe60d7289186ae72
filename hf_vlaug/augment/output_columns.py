"""The columns that augmenting returns."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import xxhash

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.augment.clashes import is_annotated
from hf_vlaug.augment.labelling import Labels
from hf_vlaug.augment.word_columns import edited_columns
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.lists import Labelling


def rewritten(
    batch: Batch,
    sides: list[str],
    found: list[list[AttackResult]],
    indices: Sequence[int] | None,
    adds_rows: bool,
    marks_hardest: bool,
    labels: Labels,
) -> dict[str, Any]:
    """`found` holds each row's copies."""
    rows: list[int] = []
    shown: list[AttackResult | None] = []
    for row, successes in enumerate(found):
        versions = [None, *successes] if adds_rows or not successes else [*successes]
        rows += [row] * len(versions)
        shown += versions

    columns = {name: batch.take(name, rows) for name in batch.names}
    if labels.are_for_words:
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
        sources = _hash_rows(batch, sides[0] if labels.are_for_words else None) if indices is None else indices
        columns["source_id"] = batch.typed([sources[row] for row in rows], pa.int64())
    return columns


def annotated(
    batch: Batch, sides: list[str], results: list[AttackResult], labels: Labels, labelling: Labelling
) -> dict[str, Any]:
    rows, label_map = range(len(results)), labels.label_map
    texts = {"adv_text": batch.typed([result.text for result in results], pa.string())}
    if len(sides) > 1:
        texts["adv_pair"] = batch.typed([result.pair for result in results], pa.string())
    if labels.are_for_words:
        edited = edited_columns(batch, sides[0], labels.column, rows, [r if r.edits else None for r in results])
        texts = {"adv_text": edited[sides[0]]} | ({"adv_tags": edited[labels.column]} if labels.column else {})
        if "adv_tags" in batch.names:  # An earlier attack's would be out of line.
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
