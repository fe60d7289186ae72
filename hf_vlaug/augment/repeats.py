"""Keep a second round of "append" from adding the first round's copies again."""

import warnings
from collections.abc import Sequence
from itertools import pairwise

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.data.batch import Batch


def without_repeats(batch: Batch, sides: Sequence[str], found: list[list[AttackResult]]) -> list[list[AttackResult]]:
    """`found` holds each row's new copies. `map` shows one batch at a time, so this counts on the rows' order."""
    sources, marks = batch.values("source_id"), batch.values("is_adversarial")
    present = set(zip(sources, *map(batch.values, sides), strict=True))
    new = [
        [copy for copy in copies if (source, copy.text, copy.pair)[: 1 + len(sides)] not in present]
        for source, copies in zip(sources, found, strict=True)
    ]
    # The last row's earlier copies may be in the next batch. It gets more only if the others show that ours differ.
    copied = {source for source, mark in zip(sources, marks, strict=True) if mark and source != sources[-1]}
    is_another_attack = any(copies and source in copied for source, copies in zip(sources, new, strict=True))
    is_shuffled = any(
        mark and before != source for (before, source), mark in zip(pairwise(sources), marks[1:], strict=True)
    )
    if any(new) and (is_shuffled or len(set(sources)) == 1):
        warnings.warn(
            "These rows were augmented before, and their copies are not beside them in one batch. New copies may "
            "repeat old ones, or be left out. Augment the original rows instead.",
            stacklevel=2,
        )
    return [
        copies if is_another_attack or source != sources[-1] else []
        for source, copies in zip(sources, new, strict=True)
    ]
