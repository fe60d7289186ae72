"""The outcomes of one attack, and the tables that the terminal and the page show of one run or several."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from hf_vlaug.reports.outcomes import WRONG_ALREADY, Outcomes, Summary
from hf_vlaug.text.characters import revealed

Grid = list[list[str]]  # Rows of cells, under a header.
_MOST_WORDS, _MOST_SUBSTITUTES = 10, 4


class AccuracyWording(NamedTuple):
    """What the share of rows that hold is called. `before` is None where it is all rows."""

    noun: str = "Accuracy"
    before: str | None = "Accuracy before attack"
    under: str = "Accuracy under attack"


@dataclass(frozen=True, kw_only=True)
class AttackRun(Outcomes):
    """
    Attributes:
        class_names: Classes that no row has are here too, where they are known.
        is_numbered: The labels are bare class numbers, so any names are only the model's.
        is_predicted: The victim's own answers served as labels.
    """

    name: str
    class_names: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_numbered: bool = False
    is_predicted: bool = False

    @property
    def terms(self) -> AccuracyWording:
        if self.is_predicted:
            return AccuracyWording("Consistency", None, "Consistency under attack")
        if self.labelling == "tags":
            return AccuracyWording("Rows intact", "Rows with an entity right", "Rows that keep all those under attack")
        if self.labelling == "reference":
            return AccuracyWording("Rows unharmed", None, "Rows on which no edit raised the loss")
        return AccuracyWording()

    @property
    def caution(self) -> str | None:
        """Warn of an attack in which nothing sees to it that the label holds."""
        settings = self.settings
        if settings.get("kinds") or settings.get("min_entailment", 0) is not None or "prefix" in settings:
            return None
        if settings.get("label_model"):
            return (
                "This attack may put in any word, and finds its label model's mistakes too. "
                "Read a sample of its examples."
            )
        return (
            "This attack may put in any word, so many of its successes change the true label, through no fault of the "
            "model. To judge or gate a model, use hf-vlaug audit."
        )

    def accuracy_by_budget(self, most_edits: int) -> list[float]:
        """Return the accuracy if only the successes with at most 0, 1, ... `most_edits` edits counted."""
        counts, (right, rows) = Counter(outcome.edits for outcome in self.successes), self.summary.before
        return [(right - fooled) / rows for fooled in accumulate(counts[edits] for edits in range(most_edits + 1))]


def figure(value: float, spec: str) -> str:
    return "n/a" if math.isnan(value) else format(value, spec)


def figure_lines(summary: Summary, terms: AccuracyWording) -> dict[str, str]:
    return {
        **({terms.before: figure(summary.before.value, ".1%")} if terms.before else {}),
        terms.under: figure(summary.held.value, ".1%"),
        "Its 95% interval": "{:.1%} to {:.1%}".format(*summary.held.interval) if summary.held.rows else "n/a",
        "Words edited": figure(summary.words_edited, ".1%"),
        "Similarity": figure(summary.similarity, ".3f"),
        "Queries a row": figure(summary.queries, ".1f"),
    }


def summary_grid(runs: Sequence[AttackRun]) -> Grid:
    def lines(run: AttackRun) -> dict[str, object]:
        statuses = run.summary.statuses
        return {
            "": run.name,
            "Rows": statuses.total(),
            "Succeeded": statuses["success"],
            "Failed": statuses["failed"],
            "Already misclassified": statuses[WRONG_ALREADY],
            "Skipped otherwise": statuses.total() - run.summary.held.rows,
            **figure_lines(run.summary, runs[0].terms),
        }

    columns = list(map(lines, runs))
    return [[name, *(str(column[name]) for column in columns)] for name in columns[0]]


def class_grid(runs: Sequence[AttackRun]) -> Grid:
    def cell(own: Outcomes | None) -> str:
        if own is None or not (held := own.summary.held).rows:
            return "n/a"
        return f"{own.summary.before.value:.1%} -> {held.value:.1%} of {held.rows}"

    labels = sorted(
        {label for run in runs for label in run.by_class}, key=lambda name: name.rjust(9 * name.isdecimal())
    )
    rows = [[label, *(cell(run.by_class.get(label)) for run in runs)] for label in labels]
    return [["By class", *(run.name for run in runs)], *rows]


def settings_grid(runs: Sequence[AttackRun]) -> Grid:
    """List the settings that differ, among those that every file with a record has."""
    known = [run for run in runs if run.settings]
    shared = [name for run in known[:1] for name in run.settings if all(name in other.settings for other in known)]
    rows = [[name, *(str(run.settings[name]) for run in known)] for name in shared]
    return [["Settings that differ", *(run.name for run in known)], *(row for row in rows if len(set(row[1:])) > 1)]


def word_grid(run: AttackRun) -> Grid:
    """List the words edited most, and what they became."""
    changes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for old, new in (hunk for outcome in run.successes for side in outcome.hunks() for hunk in side):
        if old.strip() != new.strip():
            changes[old.strip().lower()][revealed(old.strip().lower(), new.strip().lower())] += 1
    rows = [
        [
            old or "(inserted)",
            str(news.total()),
            ", ".join(f"{new or '(deleted)'} ({count})" for new, count in news.most_common(_MOST_SUBSTITUTES)),
        ]
        for old, news in sorted(changes.items(), key=lambda change: -change[1].total())[:_MOST_WORDS]
    ]
    return [["Word", "Edits", "Became"], *rows]
