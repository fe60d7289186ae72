"""Tell a loss from luck: that of the rows, and that of training. `docs/audit.md` gives the rules in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Literal, NamedTuple

from hf_vlaug.auditing.baseline import Baseline
from hf_vlaug.auditing.figures import Errors, Figures, Finding, Tally
from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.data.labels import spell_label

Part = Literal["total", "macro F1", "in scope", "class"]
FALSE_ALARMS = 0.05  # By the luck of the rows alone: over all totals, and again over all classes.
_CLASS_MARGIN, _OF_SEARCHES = 0.3, 2  # Seeds differ twice as much under a search as on clean rows.
_NEAR, _MOST_FOR_DOUBT = 0.7, 3  # A finding's nearness, and a number of margins.
_FEWEST_WIPED_OUT = 4
_SLACK = 5  # In margins: how far from the threshold a probability may waver, and the most that this may cost a figure.
_MARGIN_COUNTS_AS = 2  # Beside the spread of several baselines, as so many more of them.


class Change(NamedTuple):
    """One figure beside the baselines' mean.

    Attributes:
        name: The class, where `part` is one.
        lost, gained: The rows on which the audits differ.
        steps: What each such row adds to the figure's change.
        worth: How many equal rows the figure is worth.
        margin: The loss that the luck of training may explain.
        is_wiped_out: A class that the baseline often had right now has no row right, and few near misses.
        z: How many standard errors the luck of the rows may explain.
    """

    test: str
    part: Part
    name: str
    before: float
    after: float
    lost: float
    gained: float
    steps: Sequence[float]
    worth: float
    margin: float
    is_wiped_out: bool = False
    z: float = math.inf

    @property
    def verdict(self) -> Literal["worse", "better", "same", "too few rows"]:
        luck = math.hypot(self.margin, self.z * math.hypot(*self.steps)) if self.steps else math.inf
        if self.is_wiped_out or abs(self.after - self.before) > luck:
            return "worse" if self.after < self.before else "better"
        return "same" if self.least_shown <= self.before or self.could_be_wiped_out else "too few rows"

    @property
    def could_be_wiped_out(self) -> bool:
        was_found = self.before >= 1 / 3 and round(self.before * self.worth, 6) >= _FEWEST_WIPED_OUT
        return (self.test, self.part) == (CLEAN, "class") and was_found

    @property
    def least_shown(self) -> float:
        """The smallest loss that would have failed, had as many rows been gained."""
        half = self.z**2 / self.worth / 2
        churn = 2 * min(sum(step**2 for step in self.steps if (step > 0) == side) for side in (True, False))
        return half + math.sqrt(half**2 + self.margin**2 + self.z**2 * churn) if self.z < math.inf else math.inf


def compare(figures: Figures, baselines: Sequence[Baseline], margin: float) -> list[Change]:
    """Compare each figure with those of the baselines that made the same test."""
    changes: list[Change] = []
    for test in figures.shown:
        if own := [it for it in baselines if test in it.held and test not in it.outdated(figures.settings)]:
            changes += _changes(figures, test, own, margin)
    totals, classes = ([change for change in changes if (change.part == "class") == kind] for kind in (False, True))
    return [*_with_level(totals), *_with_level(classes)]


def _with_level(changes: Sequence[Change]) -> list[Change]:
    """Bonferroni's correction, for only those figures that have enough rows to fail (Tarone, 1990)."""
    for count in range(1, len(changes) + 1):
        levelled = [change._replace(z=NormalDist().inv_cdf(1 - FALSE_ALARMS / count)) for change in changes]
        if sum(change._replace(steps=()).least_shown <= change.before for change in levelled) <= count:
            return levelled
    return []


def _changes(figures: Figures, test: str, baselines: Sequence[Baseline], margin: float) -> Iterator[Change]:
    rows = figures.sampled[test]
    counted = [place for place, own in enumerate(rows) if own.outcome.held is not None]

    # A seed moves a whole class at once: under the threshold, or just behind another. Such near misses are one event.
    is_alike = all(own.threshold == figures.about["threshold"] for own in baselines)
    near = (own.outcome for own in figures.by_test[CLEAN] if own.nearness >= _NEAR and is_alike)
    doubted = {outcome.row for outcome in near if not outcome.held}

    # It also moves all confidence a little, as a slightly different threshold would.
    threshold, slack = figures.about["threshold"], _SLACK * margin * is_alike
    seen = (own for name in {CLEAN, test} & {CLEAN, "noise"} for own in figures.by_test[name] if threshold)
    wavering = {own.outcome.row for own in seen if own.likeliest and abs(own.likeliest[1] - threshold) < slack}
    margin *= 1 if test in (CLEAN, "noise") else _OF_SEARCHES

    def share(part: Part, name: str, places: Sequence[int], margin: float) -> Change:
        weights = {place: rows[place].weight for place in places}
        total = sum(weights.values())
        moves = {p: bool(rows[p].outcome.held) - fmean(bool(own.held[test][p]) for own in baselines) for p in places}
        before = [sum(weights[place] for place in places if own.held[test][place]) / total for own in baselines]
        doubt = defaultdict[str, float](float)
        for place in (place for place in places if rows[place].outcome.row in doubted):
            doubt[rows[place].classes[0]] += weights[place] * moves[place] / total
        shift = sum(weights[p] * moves[p] for p in places if rows[p].outcome.row in wavering) / total
        for_doubt = min(2 * math.hypot(*doubt.values()), _MOST_FOR_DOUBT * margin)
        change = Change(
            *(test, part, name, fmean(before)),
            after=sum(weights[place] for place in places if rows[place].outcome.held) / total,
            lost=-sum(move for move in moves.values() if move < 0),
            gained=sum(move for move in moves.values() if move > 0),
            steps=[weights[place] * move / total for place, move in moves.items() if move],
            worth=total**2 / sum(weight**2 for weight in weights.values()),
            margin=math.hypot(_margin(margin, before), for_doubt) + min(max(-shift, 0), _SLACK * margin),
        )
        is_gone = not change.after and abs(sum(doubt.values())) < change.before / 2
        return change._replace(is_wiped_out=is_gone and change.could_be_wiped_out)

    yield (total := share("total", "", counted, margin))
    if figures.measure == "consistency":  # Each model has its own classes for the rows.
        return
    if with_errors := [own for own in baselines if test in own.errors and _has_the_classes(own, figures)]:
        yield from _macro_f1(total, figures, counted, with_errors, margin)
    classes = defaultdict(list)
    for place in counted:
        for name in rows[place].groups:
            classes[name].append(place)
    if figures.other in classes and (
        inside := [place for place in counted if figures.other not in rows[place].classes]
    ):
        yield share("in scope", "", inside, margin)
    for name, places in classes.items() if len(classes) > 1 else ():
        yield share("class", name, places, max(margin, _CLASS_MARGIN))


def _macro_f1(
    total: Change, figures: Figures, counted: Sequence[int], baselines: Sequence[Baseline], margin: float
) -> Iterator[Change]:
    rows: list[Finding] = figures.by_test[total.test]
    if not (now := Tally(rows, [row.errors for row in rows])).true:
        return
    earlier: list[list[Errors]] = []
    for baseline in baselines:
        own_name = dict(zip(sorted(baseline.classes, key=spell_label), _spelt_order(figures), strict=True))
        errors = (baseline.errors[total.test][place] for place in counted)
        earlier.append([Errors(*([own_name[name] for name in names] for names in own)) for own in errors])
    steps = (
        fmean(now.gain_from(errors[place], row.errors, row.weight) for errors in earlier)
        for place, row in enumerate(rows)
        if any(errors[place] != row.errors for errors in earlier)
    )
    before = [Tally(rows, errors).macro_f1 for errors in earlier]
    yield total._replace(
        part="macro F1",
        before=fmean(before),
        after=now.macro_f1,
        steps=list(filter(None, steps)),
        margin=max(_margin(margin, before), total.margin),
    )


def _has_the_classes(baseline: Baseline, figures: Figures) -> bool:
    """Where the labels are numbers, two models may name the same classes otherwise."""
    return sorted(map(spell_label, baseline.classes)) == list(map(spell_label, _spelt_order(figures)))


def _spelt_order(figures: Figures) -> list[str]:
    return sorted(figures.class_shares, key=spell_label)


def _margin(usual: float, figures: Sequence[float]) -> float:
    """Several baselines move the margin towards three times the spread that they foretell for another seed."""
    if (count := len(figures)) == 1:
        return usual
    foretold = 3 * stdev(figures) * math.sqrt(1 + 1 / count)
    return math.sqrt(fmean([usual**2, foretold**2], [_MARGIN_COUNTS_AS, count - 1]))
