"""How wide the verified search looks. Tuned on SST-2's dev rows, IMDB's training rows and SNLI's dev rows."""

from typing import NamedTuple


class Wave(NamedTuple):
    """How many places of each kind to take, how many words to try in each, and how many edits to verify in full."""

    replacements: int = 0
    deletions: int = 0
    insertions: int = 0
    words: int = 2
    verified: int | None = None


class Plan(NamedTuple):
    """A step that closes the share `good_step` of the margin ends a visit before its later waves."""

    waves: tuple[Wave, ...]
    good_step: float


SPARE_VISITS = 12  # Beyond one for each edit of the budget.
SHORT_PLAN = Plan((Wave(replacements=1), Wave(replacements=2), Wave(deletions=1, insertions=2)), good_step=1.0)
LONG_PLAN = Plan((Wave(replacements=8, deletions=1, words=3, verified=3), Wave(insertions=3, verified=2)), 0.1)
