"""Refuse columns that augmenting would overwrite, or leave out of step. Nothing here is slow to import."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from hf_vlaug.attacks.result import Status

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
