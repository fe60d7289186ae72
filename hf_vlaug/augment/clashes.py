"""Refuse columns that augmenting would overwrite, or leave out of step. Nothing here is slow to import."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

from hf_vlaug.attacks.result import Status

Mode = Literal["append", "replace", "annotate"]
ANNOTATIONS = ("adv_text", "adv_status", "adv_edits", "adv_prediction", "adv_similarity", "adv_queries")


def check_clashes(
    mode: Mode, names: Sequence[str], values: Callable[[str], list[Any]], sides: Sequence[str], also: Sequence[str] = ()
) -> None:
    """`values` returns a column, `sides` are the text columns, and `also` the columns that the caller will add."""
    if mode == "annotate":
        added = [*ANNOTATIONS, *["adv_pair"] * (len(sides) > 1), *also]
        is_ours = set(ANNOTATIONS) <= set(names) and all(value in get_args(Status) for value in values("adv_status"))
        for name in {"adv_pair", "adv_label"}.intersection(names).difference(added) if is_ours else ():
            raise ValueError(f'column "{name}" is from an earlier attack, and would not match this one. Remove it.')
    else:
        if "input_ids" in names:
            raise ValueError(
                'this dataset has "input_ids", which would not follow the new texts. Tokenise it afterwards.'
            )
        added = ["is_adversarial", *["source_id"] * (mode == "append")]
        is_ours = "is_adversarial" in names and all(isinstance(mark, bool) for mark in values("is_adversarial"))
    for name in added:
        if name in names and (name in sides or not is_ours):
            raise ValueError(f'this dataset has a column "{name}" of its own, which would be overwritten. Rename it.')
