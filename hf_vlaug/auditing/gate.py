"""Decide whether an audit passes: beside a baseline by a paired test, and above its floors."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Literal, NamedTuple

from hf_vlaug.auditing.figures import HELD, LOST, Figures, Share
from hf_vlaug.auditing.stored import Baseline
from hf_vlaug.auditing.tests import CLEAN
from hf_vlaug.data.labels import LabelMap, spell_label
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
    for test in (test for test in figures.shown if test not in baseline.outdated):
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
    floors: list[Floor] = []
    for key, least in ({} if given is None else given if isinstance(given, Mapping) else {"": given}).items():
        test, _, of_class = (part.strip() for part in str(key).partition(":"))
        if test.lower() not in ("", CLEAN, *tests):
            raise ValueError(f'a floor is for one of {quoted_list([CLEAN, *tests])}, not "{test}".')
        if not isinstance(least, Real) or not 0 <= float(least) <= 1:
            raise ValueError(f"a floor must be a share from 0 to 1, not {least!r}.")
        floors += [Floor(name, of_class, float(least)) for name in ([test.lower()] if test else [CLEAN, *tests])]
    return floors


def resolved(floors: Sequence[Floor], classes: LabelMap, is_consistency: bool) -> list[Floor]:
    """Name each floor's class as the figures do. It may be written in any way that a label may."""
    if is_consistency:
        if {floor.test for floor in floors} == {CLEAN}:
            raise ValueError("there are no labels, so a floor for clean could never fail. Name the label column.")
        floors = [floor for floor in floors if floor.test != CLEAN]

    def name(given: str) -> str:
        with suppress(ValueError):
            if (number := classes.to_model([given])[0]) is not None:
                return classes.name_of(number)
        raise ValueError(f'a floor names the class "{given}", which the model does not have.')

    return [f if spell_label(f.of_class) in ("", EACH) else f._replace(of_class=name(f.of_class)) for f in floors]


def failures(
    figures: Figures, baseline: Baseline | None, moved: Mapping[str, Shift], floors: Sequence[Floor]
) -> list[str]:
    found = [
        f"{test} fell from {shift.before.value:.1%} to {figures.shares[test].value:.1%}, which is more than chance "
        f"({shift.lost} rows lost, {shift.gained} gained)."
        for test, shift in moved.items()
        if shift.verdict == "worse"
    ]
    if baseline and figures.measure == "consistency" and len(figures.by_class) <= 1 < len(baseline.classes):
        found.append("The model now gives every row the same answer, so its consistency means nothing.")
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
