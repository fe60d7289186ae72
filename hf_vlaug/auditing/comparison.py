"""Tell a loss from luck: that of the rows, and that of training. `docs/audit.md` gives the rules in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import NormalDist, fmean, stdev
from typing import Literal, NamedTuple

from hf_vlaug.auditing.baseline import Baseline
from hf_vlaug.auditing.figures import AuditFigures, Errors, Finding, Tally
from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.data.labels import spell_label

Part = Literal["total", "macro F1", "in scope", "class"]
FALSE_ALARMS = 0.05  # By the luck of the rows alone: over all totals, and again over all classes.
# In margins: one class's, a search's, the most that close calls excuse, and the most that baselines widen it to.
_OF_A_CLASS, _OF_A_SEARCH, _MOST_EXCUSED, _WIDEST = 10, 2, 5, 3
_MOST_OF_A_CLASS = 0.3
_FEWEST_WIPED_OUT = 4
_SEEDS_ODDS = 10  # So many times as high are the odds that one seed may give a row, as another's.
_MARGIN_COUNTS_AS = 2  # Beside the spread of several baselines, as so many more of them.


class FigureChange(NamedTuple):
    """One figure beside the baselines' mean.

    Attributes:
        name: The class, where `part` is one.
        lost, gained: The rows on which the audits differ.
        steps: What each such row adds to the figure's change.
        worth: How many equal rows the figure is worth.
        margin: The loss that the luck of training may explain.
        excused: The loss on rows that a seed may decide, as far as it does not count.
        is_gone: No row is right, and most are not even near it.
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
    excused: float = 0.0
    is_gone: bool = False
    z: float = math.inf

    @property
    def verdict(self) -> Literal["worse", "better", "same", "too few rows"]:
        luck, loss = math.hypot(self.margin, self.z * math.hypot(*self.steps)), self.before - self.after
        if self.could_be_wiped_out and self.is_gone:
            return "worse"
        if self.least_shown > self.before and loss >= 0:
            return "same" if self.could_be_wiped_out else "too few rows"
        return "worse" if loss - self.excused > luck else "better" if -loss > luck else "same"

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


def compare(figures: AuditFigures, baselines: Sequence[Baseline], margin: float) -> list[FigureChange]:
    """Compare each figure with those of the baselines that made the same test."""
    changes: list[FigureChange] = []
    for test in figures.shown:
        if own := [it for it in baselines if test in it.held and test not in it.outdated(figures.settings)]:
            changes += _changes(figures, test, own, margin)
    totals, classes = ([change for change in changes if (change.part == "class") == kind] for kind in (False, True))
    return [*_with_level(totals), *_with_level(classes)]


def _with_level(changes: Sequence[FigureChange]) -> list[FigureChange]:
    """Bonferroni's correction, for only those figures that have enough rows to fail (Tarone, 1990)."""
    for count in range(1, len(changes) + 1):
        z = NormalDist().inv_cdf(1 - FALSE_ALARMS / count)
        levelled = [change._replace(z=z) for change in changes]
        if sum(change._replace(steps=()).least_shown <= change.before for change in levelled) <= count:
            return levelled
    return []


def _changes(figures: AuditFigures, test: str, baselines: Sequence[Baseline], margin: float) -> Iterator[FigureChange]:
    rows = figures.sampled[test]
    counted = [place for place, own in enumerate(rows) if own.outcome.held is not None]

    close = _up_to_luck(figures, baselines)
    most_excused, margin = _MOST_EXCUSED * margin, margin * (1 if test in (CLEAN, "noise") else _OF_A_SEARCH)

    def share(part: Part, name: str, places: Sequence[int], margin: float, most_excused: float) -> FigureChange:
        weights = {place: rows[place].weight for place in places}
        total = sum(weights.values())
        moves = {p: bool(rows[p].outcome.held) - fmean(bool(own.held[test][p]) for own in baselines) for p in places}
        before = [sum(weights[place] for place in places if own.held[test][place]) / total for own in baselines]
        by_luck = -sum(weights[p] * moves[p] for p in places if rows[p].outcome.row in close) / total
        return FigureChange(
            *(test, part, name, fmean(before)),
            after=sum(weights[place] for place in places if rows[place].outcome.held) / total,
            lost=-sum(move for move in moves.values() if move < 0),
            gained=sum(move for move in moves.values() if move > 0),
            steps=[weights[place] * move / total for place, move in moves.items() if move],
            worth=total**2 / sum(weight**2 for weight in weights.values()),
            margin=_margin(margin, before),
            excused=min(max(by_luck, 0), most_excused),
            is_gone=not any(rows[p].outcome.held for p in places) and fmean(rows[p].is_near for p in places) < 1 / 3,
        )

    yield (total := share("total", "", counted, margin, most_excused))
    if figures.measure == "consistency":  # Each model has its own classes for the rows.
        return
    if with_errors := [own for own in baselines if test in own.errors and _has_the_classes(own, figures)]:
        yield from _macro_f1(total, figures, counted, with_errors, margin, close, most_excused)
    classes = defaultdict(list)
    for place in counted:
        for name in rows[place].groups:
            classes[name].append(place)
    inside = [place for place in counted if figures.other not in rows[place].classes]
    if test == CLEAN and 0 < len(inside) < len(counted):
        yield share("in scope", "", inside, _WIDEST * margin, most_excused)  # A seed trades these against the others.
    for name, places in classes.items() if len(classes) > 1 else ():
        if name == figures.other:  # It is large, and no seed has it barely learnt.
            yield share("class", name, places, max(margin, most_excused), most_excused)
        else:
            yield share(
                "class", name, places, max(margin, min(_OF_A_CLASS * margin, _MOST_OF_A_CLASS)), float(margin > 0)
            )


def _up_to_luck(figures: AuditFigures, baselines: Sequence[Baseline]) -> set[int]:
    """Return the rows that a seed may decide. It moves a whole class just behind another, or across the threshold."""
    threshold, found = figures.about["threshold"], set()
    for old in baselines:
        for at, row in enumerate(figures.sampled[CLEAN]):
            wavers = False
            if old.confidences and old.threshold == threshold and row.likeliest:
                name, now = row.likeliest
                odds = sorted(own / (1.001 - own) for own in (now, old.confidences[at]))
                wavers = not {name, figures.other}.isdisjoint(row.classes) and odds[1] < _SEEDS_ODDS * odds[0]
                wavers &= (now < threshold) != (old.confidences[at] < threshold)
            if wavers or (row.is_close_call and old.close_calls and old.close_calls[at]):
                found.add(row.outcome.row)
    return found


def _macro_f1(
    total: FigureChange,
    figures: AuditFigures,
    counted: Sequence[int],
    baselines: Sequence[Baseline],
    margin: float,
    close: set[int],
    most_excused: float,
) -> Iterator[FigureChange]:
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
    # As the figure would be, had each close call gone as it did before.
    unlucky = ([own[at] if row.outcome.row in close else row.errors for at, row in enumerate(rows)] for own in earlier)
    by_luck = fmean(Tally(rows, errors).macro_f1 for errors in unlucky) - now.macro_f1
    before = [Tally(rows, errors).macro_f1 for errors in earlier]
    yield total._replace(
        part="macro F1",
        before=fmean(before),
        after=now.macro_f1,
        steps=list(filter(None, steps)),
        margin=_margin(margin, before),
        excused=min(max(by_luck, 0), most_excused),
    )


def _has_the_classes(baseline: Baseline, figures: AuditFigures) -> bool:
    """Where the labels are numbers, two models may name the same classes otherwise."""
    return sorted(map(spell_label, baseline.classes)) == list(map(spell_label, _spelt_order(figures)))


def _spelt_order(figures: AuditFigures) -> list[str]:
    return sorted(figures.class_shares, key=spell_label)


def _margin(usual: float, figures: Sequence[float]) -> float:
    """Several baselines move the margin towards three times the spread that they foretell for another seed."""
    if (count := len(figures)) == 1:
        return usual
    foretold = 3 * stdev(figures) * math.sqrt(1 + 1 / count)
    return min(math.sqrt(fmean([usual**2, foretold**2], [_MARGIN_COUNTS_AS, count - 1])), _WIDEST * usual)
