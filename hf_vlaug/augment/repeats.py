"""Keep a second round of "append" from adding the first round's copies again."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.cells import words_in
from hf_vlaug.text.tagged import joined


def without_repeats(
    batch: Batch, sides: Sequence[str], found: list[list[AttackResult]], following: Batch | None, has_words: bool
) -> list[list[AttackResult]]:
    """`found` holds each row's new copies. `following` has the next rows, which `map` does not show."""
    sources, marks = batch.values("source_id"), batch.values("is_adversarial")
    present = {
        (row[0], joined(words_in(row[1])), *row[2:]) if has_words else row
        for part in filter(None, [batch, following])
        for row in zip(part.values("source_id"), *map(part.values, sides), strict=True)
    }
    new = [
        [copy for copy in copies if (source, copy.text, copy.pair)[: 1 + len(sides)] not in present]
        for source, copies in zip(sources, found, strict=True)
    ]
    if not any(new):
        return new
    if any(mark and before != source for (before, source), mark in zip(pairwise(sources), marks[1:], strict=True)):
        _warn("their copies are not beside them in one batch. New copies may repeat old ones")
    if following:
        return new

    # The last row's earlier copies may be in the next batch. The other rows show whether that is likely.
    last = sources[-1]
    gaining = {(source, mark) for source, mark, copies in zip(sources, marks, new, strict=True) if copies}
    if not any(marks):
        if gaining == {(last, False)}:
            _warn("a batch ends where a copy could follow. The new copy may repeat it")
        return new
    copied = {source for source, mark in zip(sources, marks, strict=True) if mark and source != last}
    unlike_before = {mark for source, mark in gaining if source in copied}  # Originals and copies are judged apart.
    kept = [
        copies if source != last or mark in unlike_before else []
        for source, mark, copies in zip(sources, marks, new, strict=True)
    ]
    if kept != new:
        _warn("the next batch may hold the copy of a batch's last row. It was left out, though it may have been new")
    return kept


def _warn(doubt: str) -> None:
    warnings.warn(f"These rows were augmented before, and {doubt}. Augment the original rows instead.", stacklevel=3)
