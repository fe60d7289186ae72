"""An audit's table of outcomes, and the queries on it that its result shows."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.reports.outcomes import Outcomes, Share
from hf_vlaug.reports.runs import Grid
from hf_vlaug.text.words import find_words

_MOST_LISTED = 10


@dataclass(frozen=True, kw_only=True)
class Figures(Outcomes):
    """Each test has the same rows, in the sample's order. A success is a row that was right until a test edited it.

    Attributes:
        rows_digest: A hash of those rows' texts and labels.
        settings: All else that two audits must share to be compared.
        about: The model's name and the like, which they need not share.
    """

    rows_digest: str
    settings: Mapping[str, Any]
    about: Mapping[str, Any]

    @property
    def measure(self) -> str:
        return self.settings["measure"]

    @property
    def tests(self) -> list[str]:
        return [name for name in self.by_test if name != CLEAN]

    @property
    def shown(self) -> list[str]:
        """A model always agrees with itself on the unedited rows."""
        return self.tests if self.measure == "consistency" else list(self.by_test)

    @cached_property
    def shares(self) -> dict[str, Share]:
        return _shares(self)

    @cached_property
    def class_shares(self) -> dict[str, dict[str, Share]]:
        return {name: _shares(own) for name, own in sorted(self.by_class.items()) if own.summary.held.rows}

    def weakest_classes(self) -> Grid:
        """List every class. Of two that score alike, the one with more rows is more surely weak, and comes first."""

        def best_case(shares: Mapping[str, Share]) -> float:
            return sum(shares[test].interval[1] + shares[test].value for test in self.shown)

        ranked = sorted(self.class_shares.items(), key=lambda entry: best_case(entry[1]))
        rows = [
            [name, str(own[CLEAN].rows), *(f"{own[test].value:.0%}" for test in self.shown)] for name, own in ranked
        ]
        return [["Class", "Rows", *self.shown], *rows]

    def confusions(self) -> Grid:
        rows = defaultdict(set)
        for outcome in self.successes if self.labelling == "class" else ():
            rows[outcome.label, outcome.prediction or "(no class)"].add(outcome.row)
        ranked = sorted(rows, key=lambda pair: (-len(rows[pair]), pair))[:_MOST_LISTED]
        lines = [[old, new, f"{len(rows[old, new])} of {self.class_shares[old][CLEAN].right}"] for old, new in ranked]
        return [["Class", "Turns into", "Rows, of those it had right"], *lines]

    def words_leant_on(self) -> Grid:
        """Only the searches count, as each of their edits is needed and noise's are not."""
        turned: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for outcome in (outcome for outcome in self.successes if outcome.test != "noise"):
            for old, new in (hunk for side in outcome.hunks() for hunk in side):
                for word in _words(old) - _words(new):
                    turned[word][outcome.row] = outcome.label
        held = Counter(word for own in self.by_test[CLEAN] if own.held for word in _words(" ".join(own.texts)))
        # A word such as "the" is in so many rows that some turn on it by chance.
        sureness = {word: Share(len(rows), max(held[word], len(rows))).interval[0] for word, rows in turned.items()}
        has_one_class, lines = self.labelling == "class", []
        for word in sorted(turned, key=lambda word: (-sureness[word] * len(turned[word]), word))[:_MOST_LISTED]:
            label = Counter(turned[word].values()).most_common(1)[0][0]
            lines.append([word, *[label] * has_one_class, f"{len(turned[word])} of {held[word]}"])
        return [["Word", *["Mostly in"] * has_one_class, "Rows turned, of those with it"], *lines]


def _shares(outcomes: Outcomes) -> dict[str, Share]:
    return {test: own.summary.held for test, own in outcomes.by_test.items()}


def _words(text: str) -> set[str]:
    return {text[start:end].lower() for start, end, _ in find_words(text)}
