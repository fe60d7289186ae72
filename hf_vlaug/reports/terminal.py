"""Coloured edits and the closing summary. Users' text goes through `Text`, so it is never read as markup."""

from collections import Counter
from collections.abc import Mapping, Sequence

from rich.table import Table
from rich.text import Text

from hf_vlaug.reports.outcomes import Summary
from hf_vlaug.reports.runs import AccuracyWording, Grid, figure_lines
from hf_vlaug.runtime.console import printable
from hf_vlaug.text.characters import revealed
from hf_vlaug.text.edits import Edit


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


def summary_lines(
    summary: Summary, refusals: Counter[str], terms: AccuracyWording, is_verified: bool
) -> dict[str, str]:
    """Where no classifier was asked, there is no accuracy to give."""
    statuses, figures = summary.statuses, figure_lines(summary, terms)
    if is_verified:
        rows = f"{statuses['success']} succeeded, {statuses['failed']} failed"
    else:
        rows = f"{statuses['unchecked']} edited and unchecked, {statuses['failed']} left as they were"
    return {
        "Rows": f"{statuses.total()}: {rows}",
        "Rows skipped": _tally(summary.skipped, "{} {}"),
        **(figures if is_verified else {"Words edited": figures["Words edited"]}),
        "Edits refused": _tally(refusals, "{} by {}"),
    }


def show_lines(lines: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    for name, value in lines.items():
        table.add_row(Text(name, "bold"), Text(value))
    return table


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
