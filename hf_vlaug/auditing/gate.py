"""Decide whether an audit passes: beside a baseline by a paired test, and above its floors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, Literal, NamedTuple

from hf_vlaug.auditing.baseline import Baseline, read_baseline
from hf_vlaug.auditing.figures import Figures
from hf_vlaug.auditing.options import CLEAN, AuditOptions
from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.reports.outcomes import Outcomes, Share
from hf_vlaug.text.messages import quoted_list

FALSE_ALARMS = 0.05  # At most this share of audits fails by chance alone, over all its figures.
EACH = "each"
_MOST_NAMED = 5


class BaselineChange(NamedTuple):
    """`lost` and `gained` count the rows on which the two audits differ."""

    before: Share
    lost: int
    gained: int
    verdict: Literal["worse", "better", "same"]

    @classmethod
    def between(cls, held: Mapping[int, bool | None], outcomes: Outcomes, level: float) -> "BaselineChange":
        """McNemar's exact test, one-sided, on any of one test's rows. `held` is the baseline's, by row."""
        pairs = [(held[outcome.row], outcome.held) for outcome in outcomes]
        before = [old for old, _ in pairs if old is not None]
        lost, gained = pairs.count((True, False)), pairs.count((False, True))
        is_real = chance_of_at_most(min(lost, gained), lost + gained) <= level
        verdict = ("worse" if lost > gained else "better") if is_real else "same"
        return cls(Share(sum(before), len(before)), lost, gained, verdict)  # type: ignore[arg-type]


class Floor(NamedTuple):
    """`of_class` is a class's name, "each", or empty for all the rows together."""

    test: str
    of_class: str
    least: float


class Gate(NamedTuple):
    """It is checked as soon as it can be, so that no audit runs in vain: `of` needs no model, and `fitted` no query."""

    baseline: Baseline | None
    floors: list[Floor]

    @classmethod
    def of(cls, baseline: Any, fail_under: float | Mapping[str, float] | None, options: AuditOptions) -> "Gate":
        """`baseline` is the path of an `audit.json`, or what that holds."""
        earlier = None if baseline is None else read_baseline(baseline)
        if earlier:
            earlier.check_settings({"tests": options.tests, "max_edits": options.max_edits})
        return cls(earlier, _read_floors(fail_under, options.tests))

    def fitted(self, digest: str, count: int, settings: Mapping[str, Any], classes: LabelMap) -> "Gate":
        """Refuse a baseline of other rows or settings, and name each floor's class as the figures will."""
        if self.baseline:
            self.baseline.check_rows(digest, count)
            self.baseline.check_settings(settings)
        floors = self.floors
        if settings["measure"] == "consistency":
            if {floor.test for floor in floors} == {CLEAN}:
                raise ValueError("there are no labels, so a floor for clean could never fail. Name the label column.")
            floors = [floor for floor in floors if floor.test != CLEAN]
        return self._replace(
            floors=[floor._replace(of_class=_class_named(floor.of_class, classes)) for floor in floors]
        )

    def shifts(self, figures: Figures) -> dict[str, BaselineChange]:
        """Compare each figure with the baseline's, with Bonferroni's correction."""
        if not self.baseline:
            return {}
        rows, level = [outcome.row for outcome in figures.by_test[CLEAN]], FALSE_ALARMS / len(figures.shown)
        return {
            test: BaselineChange.between(
                dict(zip(rows, self.baseline.held[test], strict=True)), figures.by_test[test], level
            )
            for test in figures.shown
            if test not in self.baseline.outdated
        }

    def failures(self, figures: Figures) -> Iterator[str]:
        """Yield one sentence for each reason to fail."""
        for test, shift in self.shifts(figures).items():
            if shift.verdict == "worse":
                yield (
                    f"{test} fell from {shift.before.value:.1%} to {figures.shares[test].value:.1%}, which is more "
                    f"than chance ({shift.lost} rows lost, {shift.gained} gained)."
                )
        is_consistency = figures.measure == "consistency"
        if is_consistency and self.baseline and len(figures.class_shares) <= 1 < len(self.baseline.classes):
            yield "The model now gives every row the same answer, so its consistency means nothing."
        for floor in self.floors:
            yield from _classes_under(figures, floor) if floor.of_class else _total_under(figures, floor)


def chance_of_at_most(heads: int, tosses: int) -> float:
    whole = math.lgamma(tosses + 1) - tosses * math.log(2)
    return sum(math.exp(whole - math.lgamma(n + 1) - math.lgamma(tosses - n + 1)) for n in range(heads + 1))


def _read_floors(given: float | Mapping[str, float] | None, tests: Sequence[str]) -> list[Floor]:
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


def _class_named(given: str, classes: LabelMap) -> str:
    """A floor's class may be written in any way that a label may."""
    if spell_label(given) in ("", EACH):
        return given
    with suppress(ValueError):
        if (number := classes.to_model([given])[0]) is not None:
            return classes.name_of(number)
    raise ValueError(f'a floor names the class "{given}", which the model does not have.')


def _total_under(figures: Figures, floor: Floor) -> Iterator[str]:
    if (share := figures.shares[floor.test]).value < floor.least:
        yield f"{floor.test} is {share.value:.1%} ({share.right} of {share.rows}), under {floor.least:.1%}."


def _classes_under(figures: Figures, floor: Floor) -> Iterator[str]:
    test, wanted = floor.test, spell_label(floor.of_class)
    shares = {name: own[test] for name, own in figures.class_shares.items() if wanted in (EACH, spell_label(name))}
    if not shares:
        yield f'{test} has a floor for "{floor.of_class}", but no audited row has that class.'
    if under := sorted((share.value, name, share) for name, share in shares.items() if share.value < floor.least):
        named = [f'"{name}" ({share.right} of {share.rows})' for _, name, share in under[:_MOST_NAMED]]
        rest = f", and {len(under) - _MOST_NAMED} more classes" * (len(under) > _MOST_NAMED)
        yield f"{test} is under {floor.least:.1%} for {', '.join(named)}{rest}."
