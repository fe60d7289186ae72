"""Coloured edits and the closing summary. Users' text goes through `Text`, so it is never read as markup."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import regex
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from hf_vlaug.reports.naming import ACCURACY, Terms
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.tables import Grid, figure
from hf_vlaug.text.disguises import revealed
from hf_vlaug.text.edits import Edit


def printable(text: str) -> str:
    """Put `text` on one line, without the control characters that a terminal would obey."""
    return regex.sub(r"\p{Cc}+", " ", text)


def tell(console: Console, line: str) -> None:
    console.print(printable(line), soft_wrap=True)


@contextmanager
def progress_bar(title: str, rows: int, is_quiet: bool = False) -> Iterator[Callable[[], None]]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=Console(stderr=True, quiet=is_quiet, force_jupyter=False), speed_estimate_period=300
    ) as progress:
        task = progress.add_task(title, total=rows)
        yield lambda: progress.advance(task)


def show_edits(original: str, edits: Sequence[Edit]) -> Text:
    """Mark edits as `git diff --word-diff` does, so that they can be read without colour too."""
    shown = Text()
    cursor = 0
    for edit in edits:
        shown.append(printable(original[cursor : edit.start]))
        for words, marks, style in (
            (old := original[edit.start : edit.end], "[-{}-]", "red"),
            (revealed(old, edit.text), "{{+{}+}}", "bold green"),
        ):
            if words:
                before, word, after = words.partition(words.strip())
                shown.append(before).append(marks.format(word), style).append(after)
        cursor = edit.end
    return shown.append(printable(original[cursor:]))


def show_summary(summary: Summary, is_verified: bool = True, terms: Terms = ACCURACY) -> Table:
    table = Table.grid(padding=(0, 2))
    speed = {"Rows a second": figure(summary.rows_per_second, ".2f")}
    for name, value in (summary_lines(summary, is_verified, terms) | speed).items():
        table.add_row(Text(name, "bold"), Text(value))
    return table


def summary_lines(summary: Summary, is_verified: bool, terms: Terms = ACCURACY) -> dict[str, str]:
    """Where no classifier was asked, there is no accuracy to give."""
    lines = {
        "Rows": f"{summary.rows}: {summary.successes} succeeded, {summary.failures} failed",
        "Rows skipped": _tally(summary.skipped, "{} {}"),
        **({terms.before: figure(summary.accuracy_before, ".1%")} if terms.before else {}),
        terms.under: figure(summary.accuracy_under_attack, ".1%"),
        "Words edited": figure(summary.words_edited, ".1%"),
        "Similarity": figure(summary.similarity, ".3f"),
        "Edits refused": _tally(summary.refusals, "{} by {}"),
        "Queries a row": figure(summary.queries, ".1f"),
    }
    if is_verified:
        return lines
    rows = f"{summary.rows}: {summary.unchecked} edited and unchecked, {summary.failures} left as they were"
    return {"Rows": rows} | {name: lines[name] for name in ("Rows skipped", "Words edited", "Edits refused")}


def show_grid(grid: Grid) -> Table:
    header, *rows = ([Text(printable(cell)) for cell in row] for row in grid)
    table = Table(box=None, pad_edge=False)
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _tally(counts: Counter[str], template: str) -> str:
    parts = ", ".join(template.format(count, name) for name, count in counts.most_common())
    return f"{counts.total()}: {parts}" if parts else "0"
