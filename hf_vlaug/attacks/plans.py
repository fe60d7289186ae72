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
    """A step's size is the share of the margin that it closes.

    Attributes:
        spare_visits: Visits beyond one for each edit of the budget.
        good_step: A step of this size ends a visit before its later waves.
        least_step: A smaller step is not worth an edit, or the guards' time.
        carried: How many of a draft's runner-up edits its successor tries, before it takes a gradient of its own.
    """

    waves: tuple[Wave, ...]
    spare_visits: int
    good_step: float = 1.0
    least_step: float = 0.0
    carried: int = 0


GOOD_CARRIED_STEP = 0.1
_SCREENED = (Wave(replacements=8, deletions=1, words=3, verified=3), Wave(insertions=3, verified=2))


def choose_plan(is_long: bool, is_guarded: bool) -> Plan:
    if is_guarded:
        waves = _SCREENED if is_long else (Wave(replacements=3, deletions=1), Wave(replacements=3), Wave(insertions=2))
        return Plan(waves, spare_visits=4, good_step=0.1 if is_long else 0.25, least_step=0.02, carried=3)
    if is_long:
        return Plan(_SCREENED, spare_visits=12, good_step=0.1)
    return Plan((Wave(replacements=1), Wave(replacements=2), Wave(deletions=1, insertions=2)), spare_visits=12)
