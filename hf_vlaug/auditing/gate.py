"""Decide whether an audit passes: beside its baselines, and above its floors."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from hf_vlaug.auditing.baseline import Baseline, read_baseline
from hf_vlaug.auditing.comparison import FigureChange
from hf_vlaug.auditing.figures import AuditFigures
from hf_vlaug.auditing.options import CLEAN, TESTS, AuditOptions
from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.text.messages import in_prose, quoted_list

EACH = "each"
_MOST_NAMED = 5
_ROUNDING = 1e-9  # Of a weighted share.


class Floor(NamedTuple):
    """`of_class` is a class's name, "each", or empty for all the rows together."""

    test: str
    of_class: str
    least: float


class Gate(NamedTuple):
    """It is checked as soon as it can be, so that no audit runs in vain: `of` needs no model, and `fitted` no query.

    Attributes:
        old_models: Baselines that have yet to be audited.
    """

    baselines: Sequence[Baseline]
    old_models: Sequence[Any]
    floors: Sequence[Floor]
    margin: float

    @classmethod
    def of(cls, given: Sequence[Any], fail_under: float | Mapping[str, float] | None, options: AuditOptions) -> "Gate":
        """Each of `given` is the path of an `audit.json`, what that holds, or a model."""
        baselines, models = [], []
        for own in given:
            if isinstance(own, Mapping):
                baselines.append(read_baseline(own))
            elif _names_an_audit(own):
                baselines.append(read_baseline(Path(own)))
            else:
                models.append(own)
        editions = {test: TESTS[test].edition for test in options.tests}
        for baseline in baselines:
            baseline.check_settings({"tests": options.tests, "editions": editions, "max_edits": options.max_edits})
        return cls(baselines, models, _read_floors(fail_under, options.tests), options.margin)

    @property
    def is_set(self) -> bool:
        return bool(self.baselines or self.old_models or self.floors)

    def fitted(self, digest: str, count: int, settings: Mapping[str, Any], classes: LabelMap) -> "Gate":
        """Refuse a baseline of other rows or settings, and name each floor's class as the figures will."""
        for baseline in self.baselines:
            baseline.check_rows(digest, count)
            baseline.check_settings(settings)
        floors = self.floors
        if settings["measure"] == "consistency":
            if {floor.test for floor in floors} == {CLEAN}:
                raise ValueError("there are no labels, so a floor for clean could never fail. Name the label column.")
            floors = [floor for floor in floors if floor.test != CLEAN]
        return self._replace(
            floors=[floor._replace(of_class=_class_named(floor.of_class, classes)) for floor in floors]
        )

    def failures(self, figures: AuditFigures, changes: Sequence[FigureChange]) -> Iterator[str]:
        """Yield one sentence for each reason to fail."""
        for test in figures.shown:
            yield from _losses([change for change in changes if change.test == test and change.verdict == "worse"])
        if self.baselines and not changes:
            yield "No test could be compared with the baseline's, so nothing was checked."
        elif self.baselines and all(change.verdict == "too few rows" for change in changes):
            right = max(change.before * change.worth for change in changes)
            yield f"There are too few rows to tell: the baseline has {right:.0f} right, so no loss could have failed."
        is_consistency = figures.measure == "consistency"
        if is_consistency and any(len(figures.class_shares) <= 1 < len(own.classes) for own in self.baselines):
            yield "The model now gives every row the same answer, so its consistency means nothing."
        for floor in self.floors:
            if floor.test in figures.untested:
                yield f"{floor.test} has a floor, but was not tested: it could edit no row."
            else:
                yield from _classes_under(figures, floor) if floor.of_class else _total_under(figures, floor)


def _names_an_audit(given: object) -> bool:
    return isinstance(given, str | os.PathLike) and (Path(given).suffix.lower() == ".json" or Path(given).is_file())


def _losses(changes: Sequence[FigureChange]) -> Iterator[str]:
    """Macro F1 and the rows in scope are named only where the total hides their loss."""
    totals = [change for change in changes if change.part != "class"]
    for change in totals[:1] if totals and totals[0].part == "total" else totals:
        what = {"total": "{}", "macro F1": "{}: macro F1", "in scope": "{}: accuracy on the rows in scope"}[change.part]
        rows = f" ({change.lost:.0f} rows lost, {change.gained:.0f} gained)" * (change.part != "macro F1")
        fall = f"fell from {change.before:.1%} to {change.after:.1%}"
        yield f"{what.format(change.test)} {fall}, which is more than chance{rows}."
    if classes := sorted((own for own in changes if own.part == "class"), key=lambda own: own.after - own.before):
        named = [f'"{own.name}" ({own.before:.0%} to {own.after:.0%})' for own in classes]
        yield f"{classes[0].test} fell by more than chance for {in_prose(named, _MOST_NAMED)}."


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


def _total_under(figures: AuditFigures, floor: Floor) -> Iterator[str]:
    if (share := figures.shares[floor.test]).value < floor.least - _ROUNDING:
        yield f"{floor.test} is {share.value:.1%} ({share.right} of {share.rows}), under {floor.least:.1%}."


def _classes_under(figures: AuditFigures, floor: Floor) -> Iterator[str]:
    test, wanted = floor.test, spell_label(floor.of_class)
    shares = {
        name: own[test]
        for name, own in figures.class_shares.items()
        if test in own and wanted in (EACH, spell_label(name))
    }
    if not shares:
        yield f'{test} has a floor for "{floor.of_class}", but no audited row has that class.'
    if under := sorted((own.value, name, own) for name, own in shares.items() if own.value < floor.least - _ROUNDING):
        named = [f'"{name}" ({share.right} of {share.rows})' for _, name, share in under]
        yield f"{test} is under {floor.least:.1%} for {in_prose(named, _MOST_NAMED)}."
