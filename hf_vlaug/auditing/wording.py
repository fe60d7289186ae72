"""An audit's figures in plain sentences, and the code that would help."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hf_vlaug.auditing.figures import Figures
from hf_vlaug.auditing.gate import BaselineChange
from hf_vlaug.auditing.options import CLEAN, TESTS
from hf_vlaug.reports.runs import Grid

# The most that a test may turn, of the rows that were right, for each grade.
GRADES = {"holds": 0.05, "slips": 0.2, "breaks": 1.0}


def described(test: str, figures: Figures) -> str:
    count = figures.settings["max_edits"]
    return "the rows as they are" if test == CLEAN else TESTS[test].described.format(count=count, s="s" * (count > 1))


def share_turned(test: str, figures: Figures) -> float:
    return 1 - figures.shares[test].right / (figures.shares[CLEAN].right or 1)


def grade(test: str, figures: Figures) -> str:
    """A model with no row right has nothing to hold."""
    if test == CLEAN or not figures.shares[CLEAN].right:
        return ""
    return next(name for name, most in GRADES.items() if round(share_turned(test, figures), 9) <= most)


def figure_grid(figures: Figures, moved: Mapping[str, BaselineChange]) -> Grid:
    rows = [["Test", figures.measure.capitalize(), "95% interval", "Grade", *["Baseline", "Change"] * bool(moved)]]
    for test in figures.shown:
        share = figures.shares[test]
        rows.append([test, f"{share.value:.1%}", "{:.1%} to {:.1%}".format(*share.interval), grade(test, figures)])
        if shift := moved.get(test):
            verdict = "within chance" if shift.verdict == "same" else shift.verdict
            rows[-1] += [f"{shift.before.value:.1%}", f"{100 * (share.value - shift.before.value):+.1f}, {verdict}"]
        elif moved:
            rows[-1] += ["", "not compared"]
    return rows


def sentences(figures: Figures, moved: Mapping[str, BaselineChange]) -> list[str]:
    """The first is the headline."""
    clean = figures.shares[CLEAN]
    if not clean.right:
        return [f"The model gets none of the {clean.rows} rows right, so nothing was tested.", "Check the labels."]
    graded = {name: [test for test in figures.tests if grade(test, figures) == name] for name in reversed(GRADES)}
    found = [f"The model {'; it '.join(f'{name} under {_and(tests)}' for name, tests in graded.items() if tests)}."]
    usual = [test for test in figures.tests if test != "evasion" and grade(test, figures) == "breaks"]
    worst = max(usual or figures.tests, key=lambda test: share_turned(test, figures))  # Slips matter to more people.
    under = f"With {described(worst, figures)}"
    if figures.measure == "consistency":
        found.append(f"The {clean.rows} rows have no labels, so each figure is how often it keeps its own answer.")
        found.append(f"{under}, it does so on {figures.shares[worst].value:.0%}.")
    else:
        what = {"tags": "has every entity right in", "classes": "has every label right in"}
        found.append(f"It {what.get(figures.labelling, 'is right on')} {clean.value:.0%} of {clean.rows} rows.")
        if figures.shares[worst].right < clean.right:
            found.append(f"{under}, that falls to {figures.shares[worst].value:.0%}.")
    if figures.settings["target"] is not None:
        found.append("Rows of the target's own class do not count, and an edit counts only if it reached the target.")
    return found + _beside_the_baseline(figures, moved)


def _beside_the_baseline(figures: Figures, moved: Mapping[str, BaselineChange]) -> list[str]:
    found = []
    for verdict in ("worse", "better"):
        changes = [
            f"{'on clean rows' if test == CLEAN else f'under {test}'} "
            f"({shift.before.value:.0%} to {figures.shares[test].value:.0%})"
            for test, shift in moved.items()
            if shift.verdict == verdict
        ]
        found += [f"It is {verdict} than the baseline {_and(changes)}."] if changes else []
    return found or ["No figure differs from the baseline's by more than chance."] * bool(moved)


def _and(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


class Remedy(NamedTuple):
    why: str
    code: str


def remedies(figures: Figures) -> list[Remedy]:
    weak = [test for test in figures.tests if grade(test, figures) in ("slips", "breaks")]
    found, can_train = [], figures.settings["has_gradients"]
    if slips := [test for test in weak if test != "evasion"]:
        train = "trainer = Trainer(..., callbacks=[AdversarialCallback()])"
        found.append(
            Remedy(
                f"Against {_and(slips)}: train on edited rows, chosen afresh at every step.",
                f"from hf_vlaug import AdversarialCallback\n\n{train}",
            )
            if can_train
            else _noisy_copies(slips, ["typos", "formatting", *["synonyms"] * ("synonyms" in slips)])
        )
    if "evasion" in weak and can_train:
        found.append(
            Remedy(
                "Against evasion, if people will try to fool this model: let its tokenizer undo look-alike and "
                "invisible characters. That needs no training. Spaced letters and digits do need it.",
                "from hf_vlaug import AdversarialCallback, harden_tokenizer\n\n"
                "tokenizer = harden_tokenizer(tokenizer)\n"
                'callback = AdversarialCallback(kinds=["typos", "synonyms", "lookalikes"])',
            )
        )
    elif "evasion" in weak:
        found.append(_noisy_copies(["evasion"], ["lookalikes", "invisible"]))
    why = "To keep it from getting worse: save this audit with --output, and check each new model against it in CI."
    return [*found, Remedy(why, "hf-vlaug audit --model NEW_MODEL --data SAME_DATA --baseline audit.json")]


def _noisy_copies(tests: list[str], kinds: list[str]) -> Remedy:
    code = f"from hf_vlaug import Augmenter, Noise\n\ntrain = train.map(Augmenter(Noise({kinds})), batched=True)"
    return Remedy(f"Against {_and(tests)}: train on noisy copies of your rows too.", code)
