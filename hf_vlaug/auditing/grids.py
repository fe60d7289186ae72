"""An audit's tables, for the terminal, the page and Markdown."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from hf_vlaug.auditing.figures import HELD, Figures, Share
from hf_vlaug.auditing.gate import Shift
from hf_vlaug.auditing.tests import CLEAN
from hf_vlaug.auditing.verdict import grade
from hf_vlaug.reports.tables import Grid
from hf_vlaug.text.words import find_words

_MOST_LISTED = 10


def figure_grid(figures: Figures, moved: Mapping[str, Shift]) -> Grid:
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


def weakest_classes(figures: Figures) -> Grid:
    """List every class. Of two that score alike, the one with more rows is more surely weak, and comes first."""

    def best_case(shares: Mapping[str, Share]) -> float:
        return sum(shares[test].interval[1] + shares[test].value for test in figures.shown)

    ranked = sorted(figures.by_class.items(), key=lambda entry: best_case(entry[1]))
    rows = [[name, str(own[CLEAN].rows), *(f"{own[test].value:.0%}" for test in figures.shown)] for name, own in ranked]
    return [["Class", "Rows", *figures.shown], *rows]


def confusions(figures: Figures) -> Grid:
    rows = defaultdict(set)
    for test in figures.tests if figures.labelling == "class" else ():
        for row, example in figures.turned(test).items():
            rows[example.label, example.prediction or "(no class)"].add(row)
    ranked = sorted(rows, key=lambda pair: (-len(rows[pair]), pair))[:_MOST_LISTED]
    lines = [[old, new, f"{len(rows[old, new])} of {figures.by_class[old][CLEAN].right}"] for old, new in ranked]
    return [["Class", "Turns into", "Rows, of those it had right"], *lines]


def words_leant_on(figures: Figures) -> Grid:
    """Only the searches count, as each of their edits is needed and noise's are not."""
    turned: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for test in (test for test in figures.tests if test != "noise"):
        for row, example in figures.turned(test).items():
            for old, new in (hunk for side in example.hunks() for hunk in side):
                for word in _words(old) - _words(new):
                    turned[word][row] = example.label
    right = (
        example for example, mark in zip(figures.examples[CLEAN], figures.outcomes[CLEAN], strict=True) if mark == HELD
    )
    held = Counter(word for example in right for word in _words(" ".join(example.texts)))
    # A word such as "the" is in so many rows that some turn on it by chance.
    sureness = {word: Share(len(rows), max(held[word], len(rows))).interval[0] for word, rows in turned.items()}
    lines = []
    for word in sorted(turned, key=lambda word: (-sureness[word] * len(turned[word]), word))[:_MOST_LISTED]:
        label = Counter(turned[word].values()).most_common(1)[0][0]
        lines.append([word, *[label] * (figures.labelling == "class"), f"{len(turned[word])} of {held[word]}"])
    return [["Word", *["Mostly in"] * (figures.labelling == "class"), "Rows turned, of those with it"], *lines]


def _words(text: str) -> set[str]:
    return {text[start:end].lower() for start, end, _ in find_words(text)}
