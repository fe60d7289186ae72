"""An audit's figures in plain sentences and small tables."""

from collections.abc import Sequence

from hf_vlaug.auditing.comparison import FigureChange
from hf_vlaug.auditing.figures import AuditFigures, Routing
from hf_vlaug.auditing.options import CLEAN, TESTS
from hf_vlaug.reports.runs import Grid
from hf_vlaug.text.messages import in_prose

# The most that a test may turn, of the rows that were right, for each grade.
GRADES = {"holds": 0.05, "slips": 0.2, "breaks": 1.0}
_VERDICTS = {"same": "within chance", "too few rows": "could not have failed"}
_FEW_EDITED = 0.5


def described(test: str, figures: AuditFigures) -> str:
    count = figures.settings["max_edits"]
    return "the rows as they are" if test == CLEAN else TESTS[test].described.format(count=count, s="s" * (count > 1))


def grade(test: str, figures: AuditFigures) -> str:
    """A model with no row right has nothing to hold."""
    if test == CLEAN or test in figures.untested or not figures.right_before(test):
        return ""
    return next(name for name, most in GRADES.items() if round(figures.turned(test), 9) <= most)


def totals(changes: Sequence[FigureChange]) -> dict[str, FigureChange]:
    return {change.test: change for change in changes if change.part == "total"}


def figure_grid(figures: AuditFigures) -> Grid:
    rows = [["Test", figures.measure.capitalize(), "95% interval", "Macro F1", "Grade"]]
    for test in figures.shown:
        share, f1 = figures.shares[test], figures.macro_f1(test)
        interval = "{:.1%} to {:.1%}".format(*share.interval)
        rows.append([test, f"{share.value:.1%}", interval, "" if f1 is None else f"{f1:.1%}", grade(test, figures)])
    return rows + [[test, "not tested", "", "", ""] for test in figures.untested]


def baseline_grid(figures: AuditFigures, changes: Sequence[FigureChange]) -> Grid:
    rows, moved = [["Test", "Baseline", "Change", "Would fail at", "Verdict"]], totals(changes)
    for test in (*figures.shown, *figures.untested):
        if change := moved.get(test):
            least = f"{-100 * change.least_shown:+.1f}" * (change.least_shown <= change.before)
            verdict = _VERDICTS.get(change.verdict, change.verdict)
            if change.verdict != "worse" and any(own.verdict == "worse" for own in changes if own.test == test):
                verdict = "worse in part"
            rows.append([test, f"{change.before:.1%}", f"{100 * (change.after - change.before):+.1f}", least, verdict])
        else:
            rows.append([test, "", "", "", "not compared"])
    return rows


def routing_grid(figures: AuditFigures) -> Grid:
    return _routing_grid("Test", {test: figures.routing(test) for test in figures.shown if figures.other is not None})


def threshold_grid(figures: AuditFigures) -> Grid:
    now = figures.about["threshold"] or 0
    named = {f"{least:g}{' (now)' * (least == now)}": own for least, own in figures.thresholds().items()}
    return _routing_grid("Threshold", named)


def _routing_grid(title: str, lines: dict[str, Routing]) -> Grid:
    rows = [[name, *(f"{share:.1%}" for share in own[1:] if share is not None)] for name, own in lines.items()]
    header = [title, "Rightly routed", "Wrongly routed", "Passed on", "Out of scope, yet routed"]
    return [header[: max(map(len, rows))], *rows] if rows else []


def sentences(figures: AuditFigures) -> list[str]:
    """The first is the headline."""
    clean, graded = figures.shares[CLEAN], [test for test in figures.tests if grade(test, figures)]
    if not clean.right:
        return [f"The model gets none of the {clean.rows} rows right, so nothing was tested.", "Check the labels."]
    by_grade = {name: [test for test in graded if grade(test, figures) == name] for name in reversed(GRADES)}
    verdicts = "; it ".join(f"{name} under {in_prose(tests)}" for name, tests in by_grade.items() if tests)
    found = [f"The model {verdicts}." if graded else "Only the clean rows were measured."]
    is_consistency = figures.measure == "consistency"
    if is_consistency:
        found.append(f"The {clean.rows} rows have no labels, so each figure is how often it keeps its own answer.")
    else:
        what = {"tags": "has every entity right in", "classes": "has every label right in"}
        found.append(f"It {what.get(figures.labelling, 'is right on')} {_percent(clean.value)} of {clean.rows} rows.")
    usual = [test for test in by_grade["breaks"] if test != "evasion"]  # Slips matter to more people.
    if (worst := max(usual or graded, key=figures.turned, default=None)) and (is_consistency or figures.turned(worst)):
        falls = "it does so on" if is_consistency else "that falls to"
        found.append(f"With {described(worst, figures)}, {falls} {_percent(figures.shares[worst].value)}.")
    for test in graded:
        for style, share in list(figures.by_style(test).items())[:1]:
            found.append(f'The worst style of {test} is "{style}", which alone leaves {share:.0%}.')
        if (edited := sum(own.has_edits for own in figures.by_test[test])) < _FEW_EDITED * figures.shares[test].rows:
            found.append(f"The test of {test} could edit only {edited} of {figures.shares[test].rows} rows.")
    if figures.untested:
        found.append(f"Not tested, as no row could be edited: {in_prose(figures.untested)}.")
    if figures.about["other_label"] is not None and not is_consistency and figures.other not in figures.class_shares:
        found.append(f'No row has the label "{figures.other}", so messages out of scope were not tested.')
    if figures.settings["target"] is not None:
        found.append("Rows of the target's own class do not count, and an edit counts only if it reached the target.")
    return found


def beside_the_baseline(figures: AuditFigures, changes: Sequence[FigureChange]) -> list[str]:
    found, moved = [], totals(changes)
    for verdict in ("worse", "better"):
        places = [
            f"{'on clean rows' if test == CLEAN else f'under {test}'} ({change.before:.0%} to {change.after:.0%})"
            for test, change in moved.items()
            if change.verdict == verdict
        ]
        found += [f"It is {verdict} than the baseline {in_prose(places)}."] if places else []
    if not any(change.verdict in ("worse", "better") for change in changes) and any(
        change.verdict == "same" for change in changes
    ):
        found.append("No figure differs from the baseline's by more than chance.")
    if (first := next(iter(moved.values()), None)) and first.least_shown <= first.before:
        where = "on clean rows" if first.test == CLEAN else f"under {first.test}"
        found.append(f"These rows could have shown a loss of {100 * first.least_shown:.0f} points or more {where}.")
    blind = [own.name for own in changes if (own.test, own.part, own.verdict) == (CLEAN, "class", "too few rows")]
    if blind:
        which = in_prose([f'"{name}"' for name in blind]) if len(blind) <= 3 else f"{len(blind)} classes"
        found.append(f"Too few rows were right in {which} for a loss there to show by itself.")
    if left_out := [test for test in figures.shown if test not in moved]:
        found.append(f"Not compared, as the baseline had other edits or none: {in_prose(left_out)}.")
    return found


def _percent(share: float) -> str:
    """Nearly all is not all."""
    return f"{share:.1%}" if 0.995 <= share < 1 else f"{share:.0%}"
