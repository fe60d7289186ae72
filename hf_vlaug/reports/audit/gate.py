"""Decide whether an audit passes: beside a baseline by a paired test, and above its floors."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Literal, NamedTuple

from hf_vlaug.attacks.vl.audit_tests import CLEAN
from hf_vlaug.data.labels import spell_label
from hf_vlaug.reports.audit.figures import HELD, LOST, Figures, Share
from hf_vlaug.reports.audit.stored import Baseline
from hf_vlaug.text.listing import quoted_list

FALSE_ALARMS = 0.05  # At most this share of audits fails by chance alone, over all its figures.
EACH = "each"
_MOST_NAMED = 5


class Shift(NamedTuple):
    """`lost` and `gained` count the rows on which the two audits differ."""

    before: Share
    lost: int
    gained: int
    verdict: Literal["worse", "better", "same"]


def shifts(figures: Figures, baseline: Baseline) -> dict[str, Shift]:
    """McNemar's exact test, one-sided, with Bonferroni's correction."""
    found, level = {}, FALSE_ALARMS / len(figures.shown)
    for test in figures.shown:
        pairs = list(zip(baseline.outcomes[test], figures.outcomes[test], strict=True))
        lost, gained = pairs.count((HELD, LOST)), pairs.count((LOST, HELD))
        is_real = chance_of_at_most(min(lost, gained), lost + gained) <= level
        found[test] = Shift(
            Share.of(baseline.outcomes[test]),
            lost,
            gained,
            ("worse" if lost > gained else "better") if is_real else "same",
        )
    return found


def chance_of_at_most(heads: int, tosses: int) -> float:
    whole = math.lgamma(tosses + 1) - tosses * math.log(2)
    return sum(math.exp(whole - math.lgamma(n + 1) - math.lgamma(tosses - n + 1)) for n in range(heads + 1))


class Floor(NamedTuple):
    """`of_class` is a class's name, "each", or empty for all the rows together."""

    test: str
    of_class: str
    least: float


def read_floors(given: float | Mapping[str, float] | None, tests: Sequence[str]) -> list[Floor]:
    """A key is "TEST", "TEST:CLASS" or "TEST:each". With no test, as in "" or ":each", it is for every figure."""
    floors = []
    for key, least in ({} if given is None else given if isinstance(given, Mapping) else {"": given}).items():
        test, _, of_class = (part.strip() for part in str(key).partition(":"))
        if test.lower() not in ("", CLEAN, *tests):
            raise ValueError(f'a floor is for one of {quoted_list([CLEAN, *tests])}, not "{test}".')
        if not isinstance(least, Real) or not 0 <= float(least) <= 1:
            raise ValueError(f"a floor must be a share from 0 to 1, not {least!r}.")
        floors += [Floor(name, of_class, float(least)) for name in ([test.lower()] if test else [CLEAN, *tests])]
    return floors


def check_classes(floors: Sequence[Floor], classes: Collection[str]) -> None:
    known = {"", EACH, *map(spell_label, classes)}
    if unknown := [floor.of_class for floor in floors if spell_label(floor.of_class) not in known]:
        raise ValueError(f'a floor names the class "{unknown[0]}", but there are only {quoted_list(classes)}.')


def failures(figures: Figures, moved: Mapping[str, Shift], floors: Sequence[Floor]) -> list[str]:
    found = [
        f"{test} fell from {shift.before.value:.1%} to {figures.shares[test].value:.1%}, which is more than chance "
        f"({shift.lost} rows lost, {shift.gained} gained)."
        for test, shift in moved.items()
        if shift.verdict == "worse"
    ]
    return found + [fault for floor in floors if (fault := _fault(figures, floor))]


def _fault(figures: Figures, floor: Floor) -> str | None:
    test, wanted, least = floor.test, spell_label(floor.of_class), floor.least
    if not wanted:
        share = figures.shares[test]
        is_under = share.value < least
        return f"{test} is {share.value:.1%} ({share.right} of {share.rows}), under {least:.1%}." if is_under else None
    shares = {name: own[test] for name, own in figures.by_class.items() if wanted in (EACH, spell_label(name))}
    if not shares:
        return f'{test} has a floor for "{floor.of_class}", but no audited row has that class.'
    under = sorted((share.value, name, share) for name, share in shares.items() if share.value < least)
    named = [f'"{name}" ({share.right} of {share.rows})' for _, name, share in under[:_MOST_NAMED]]
    rest = f", and {len(under) - _MOST_NAMED} more classes" * (len(under) > _MOST_NAMED)
    return f"{test} is under {least:.1%} for {', '.join(named)}{rest}." if under else None
