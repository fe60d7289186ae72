"""The columns that augmenting adds, and the user's own that would stand in their way."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import pyarrow as pa
import xxhash

from hf_vlaug.attacks.result import AttackResult, Status
from hf_vlaug.augment.inputs import Changes, Inputs
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.labels import NO_CLASS, Labelling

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


def with_copies(
    rows: Inputs, found: Sequence[Sequence[AttackResult]], adds_rows: bool, marks_hardest: bool
) -> tuple[list[int], dict[str, Any]]:
    """Return the input row behind each output row, and the columns that are new or changed.

    Args:
        found: Each row's copies. One that the row's offsets cannot follow is left out.
    """
    batch = rows.batch
    origins: list[int] = []
    shown: list[AttackResult | None] = []
    changes: list[Changes] = []
    for row, own in enumerate(found):
        copies = [(copy, cells) for copy in own if (cells := rows.after(row, copy)) is not None]
        for version, cells in [(None, {}), *copies] if adds_rows or not copies else copies:
            origins.append(row)
            shown.append(version)
            changes.append(cells)

    columns = {name: rows.column(name, origins, changes) for name in rows.columns}
    # Rows of an earlier round keep their mark and their source.
    marks = {"is_adversarial": [result and True for result in shown]}
    if marks_hardest or ("is_adversarial" in batch.names and "is_hardest" in batch.names):
        marks["is_hardest"] = [result and result.status == "failed" for result in shown]
    for name, new in marks.items():
        earlier = batch.values(name) if name in batch.names else [False] * len(found)
        values = [bool(earlier[row]) if mark is None else mark for row, mark in zip(origins, new, strict=True)]
        columns[name] = batch.typed(values, pa.bool_())
    if adds_rows and "source_id" not in batch.names:
        sources = rows.numbers or _hash_rows(batch, rows.sides[0] if rows.labels.are_for_a_list else None)
        columns["source_id"] = batch.typed([sources[row] for row in origins], pa.int64())
    return origins, columns


def annotations(rows: Inputs, results: list[AttackResult], labelling: Labelling) -> dict[str, Any]:
    batch, labels, every = rows.batch, rows.labels, range(len(results))
    texts = {"adv_text": batch.typed([result.text for result in results], pa.string())}
    if len(rows.sides) > 1:
        texts["adv_pair"] = batch.typed([result.pair for result in results], pa.string())
    if labels.are_for_words:
        if "adv_tags" in batch.names and not is_annotated(batch.names, batch.values):
            raise ValueError('this dataset has a column "adv_tags" of its own. Rename it, or it would be lost.')
        changes = [rows.after(row, result) or {} for row, result in enumerate(results)]
        if labels.are_for_a_list:
            texts["adv_text"] = rows.column(rows.sides[0], every, changes)
        if labels.column:
            texts["adv_tags"] = rows.column(labels.column, every, changes)
        elif "adv_tags" in batch.names:  # An earlier attack's would be out of line.
            texts["adv_tags"] = batch.like("adv_tags", [None] * len(results))
    if "adv_label" in batch.names and is_annotated(batch.names, batch.values):  # The command may have written it.
        warn_of_kept_label()
    number = labels.label_map.to_dataset if labels.label_map else lambda _: NO_CLASS
    if labelling in ("classes", "tags"):
        lists = [None if r.prediction is None else list(map(number, r.prediction)) for r in results]
        predictions = batch.typed(lists, pa.list_(pa.int64()))
    else:
        predictions = batch.typed([number(result.prediction) for result in results], pa.int64())
    return {
        **texts,
        "adv_status": batch.typed([result.status for result in results], pa.string()),
        "adv_edits": batch.typed([len(result.edits) for result in results], pa.int64()),
        "adv_prediction": predictions,
        "adv_similarity": batch.typed([result.similarity for result in results], pa.float64()),
        "adv_queries": batch.typed([result.queries for result in results], pa.int64()),
    }


def _hash_rows(batch: Batch, words: str | None) -> list[int]:
    """Identify rows by content, which no batch, worker or order changes. 53 bits survive JSON readers."""
    rows = zip(*(batch.values(name) for name in batch.names), strict=True)
    scalars = ([value if isinstance(value, str | int | float) else None for value in row] for row in rows)
    if words is not None:
        scalars = ([*row, cell] for row, cell in zip(scalars, batch.values(words), strict=True))
    return [xxhash.xxh3_64_intdigest(repr(row).encode()) >> 11 for row in scalars]
