"""The tables that the terminal and the page share, as rows of strings under a header."""

import math
from collections.abc import Callable, Sequence

from hf_vlaug.reports.runs import Run
from hf_vlaug.reports.summary import Summary

Grid = list[list[str]]
_MOST_WORDS, _MOST_SUBSTITUTES = 10, 4


def figure(value: float | None, spec: str) -> str:
    return "n/a" if value is None or math.isnan(value) else format(value, spec)


def summary_grid(runs: Sequence[Run]) -> Grid:
    terms = runs[0].terms
    lines: dict[str | None, Callable[[Summary], str]] = {
        "Rows": lambda s: str(s.rows),
        "Succeeded": lambda s: str(s.successes),
        "Failed": lambda s: str(s.failures),
        "Already misclassified": lambda s: str(s.classified - s.attacked),
        "Skipped otherwise": lambda s: str(s.rows - s.classified),
        terms.before: lambda s: figure(s.accuracy_before, ".1%"),
        terms.under: lambda s: figure(s.accuracy_under_attack, ".1%"),
        "Its 95% interval": lambda s: "{:.1%} to {:.1%}".format(*s.interval) if s.interval else "n/a",
        "Words edited": lambda s: figure(s.words_edited, ".1%"),
        "Similarity": lambda s: figure(s.similarity, ".3f"),
        "Queries a row": lambda s: figure(s.queries, ".1f"),
    }
    rows = [[name, *(show(run.summary) for run in runs)] for name, show in lines.items() if name]
    return [["", *(run.name for run in runs)], *rows]


def class_grid(runs: Sequence[Run]) -> Grid:
    def cell(summary: Summary | None) -> str:
        if summary is None or not summary.classified:
            return "n/a"
        return f"{summary.accuracy_before:.1%} -> {summary.accuracy_under_attack:.1%} of {summary.classified}"

    labels = sorted(
        {label for run in runs for label in run.by_class}, key=lambda name: name.rjust(9 * name.isdecimal())
    )
    rows = [[label, *(cell(run.by_class.get(label)) for run in runs)] for label in labels]
    return [["By class", *(run.name for run in runs)], *rows]


def settings_grid(runs: Sequence[Run]) -> Grid:
    """List the settings that differ, among those that every file with a record has."""
    known = [run for run in runs if run.settings]
    shared = [name for run in known[:1] for name in run.settings if all(name in other.settings for other in known)]
    rows = [[name, *(str(run.settings[name]) for run in known)] for name in shared]
    return [["Settings that differ", *(run.name for run in known)], *(row for row in rows if len(set(row[1:])) > 1)]


def word_grid(run: Run) -> Grid:
    changes = sorted(run.edited_words().items(), key=lambda change: -change[1].total())[:_MOST_WORDS]
    rows = [
        [
            old or "(inserted)",
            str(news.total()),
            ", ".join(f"{new or '(deleted)'} ({count})" for new, count in news.most_common(_MOST_SUBSTITUTES)),
        ]
        for old, news in changes
    ]
    return [["Word", "Edits", "Became"], *rows]
