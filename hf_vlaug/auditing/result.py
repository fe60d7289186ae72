"""What `audit` returns."""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

from rich.console import Console, Group
from rich.text import Text

from hf_vlaug.auditing import wording
from hf_vlaug.auditing.advice import remedies
from hf_vlaug.auditing.baseline import as_stored
from hf_vlaug.auditing.card import add_to_card
from hf_vlaug.auditing.comparison import compare
from hf_vlaug.auditing.figures import AuditFigures
from hf_vlaug.auditing.gate import Gate
from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.reports.page import listed_example, render, write_rendered
from hf_vlaug.reports.runs import Grid
from hf_vlaug.reports.terminal import show_grid
from hf_vlaug.runtime.console import printable

_ROWS_IN_BRIEF = 5
_ROWS_A_CLASS = 10  # With fewer, their order is mostly chance.


class AuditResult:
    """It prints as a table, in a terminal or a notebook.

    Attributes:
        failures: One sentence for each figure that is worse than the baseline's, or under its floor.
    """

    def __init__(self, figures: AuditFigures, gate: Gate) -> None:
        self._figures, self._is_gated, self._has_baseline = figures, gate.is_set, bool(gate.baselines)
        self._changes = compare(figures, gate.baselines, gate.margin)
        self.failures = list(gate.failures(figures, self._changes))

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        """Return what `audit.json` holds."""
        stored: dict[str, Any] = as_stored(self._figures) | {"failures": self.failures}
        for test, change in wording.totals(self._changes).items():
            entry = stored[CLEAN] if test == CLEAN else stored["tests"][test]
            entry["baseline"] = {
                "accuracy": change.before,
                "lost": round(change.lost),
                "gained": round(change.gained),
                "verdict": change.verdict,
                "least_loss_shown": change.least_shown if change.least_shown <= change.before else None,
            }
        return json.loads(json.dumps(stored))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `audit.json`, which a later audit can take as its baseline."""
        with appearing_whole(Path(path)) as file:
            file.write(f"{json.dumps(self.to_dict(), indent=2)}\n".encode())

    def save_report(self, path: str | os.PathLike[str]) -> None:
        """Write the HTML page. It holds the texts of the rows that a test turned."""
        figures, moved = self._figures, wording.totals(self._changes)
        turned = sorted(figures.successes, key=lambda own: own.outcome.edits)
        examples = [  # The tests take turns, so that the first page shows some of each.
            (place, listed_example(own.outcome, own.groups))
            for test in sorted(figures.tests, key=lambda test: test != "typos")
            for place, own in enumerate(own for own in turned if own.outcome.test == test)
        ]
        facts, edited = {**figures.about, **figures.settings}, len(figures.sampled[figures.tests[0]])
        write_rendered(
            "audit",
            Path(path),
            **self._in_brief(),
            measure=figures.measure,
            bars=[(t, wording.described(t, figures), figures.shares[t], moved.get(t)) for t in figures.shown],
            has_small_classes=edited < _ROWS_A_CLASS * len(figures.class_shares),
            has_more_rows=figures.about["rows_left_out"] > 0,
            labelling=figures.labelling,
            grades=wording.GRADES,
            thresholds=wording.threshold_grid(figures),
            classes=figures.weakest_classes(),
            clean_confusions=figures.clean_confusions(),
            confusions=figures.edited_confusions(),
            words=figures.words_leant_on(),
            examples=[example for _, example in sorted(examples, key=lambda entry: entry[0])],
            remedies=list(remedies(figures, self._has_baseline)),
            facts={name: json.dumps(value, ensure_ascii=False).strip('"') for name, value in facts.items() if value},
        )

    def save_to_card(self, path: str | os.PathLike[str]) -> None:
        """Put the figures among the evaluation results of a model's README.md."""
        add_to_card(self._figures, Path(path))

    def to_markdown(self) -> str:
        """Return a short summary, as for a pull request."""
        brief = self._in_brief()
        headline, *rest = brief["sentences"]
        parts = [
            f"### Robustness audit{f': {self._outcome}' * self._is_gated}",
            "\n".join(f"- {_escaped(failure)}" for failure in self.failures),
            f"**{headline}** {_escaped(' '.join(rest))}",
            *map(_markdown_table, brief["grids"]),
            "<details><summary>The weakest classes</summary>",
            _markdown_table(self._figures.weakest_classes()[: _ROWS_IN_BRIEF + 1]),
            "</details>\n",
        ]
        return "\n\n".join(filter(None, parts))

    def __rich__(self) -> Group:
        brief, classes = self._in_brief(), self._figures.weakest_classes()
        classes[0][0] = "Weakest classes"
        grids = *brief["grids"], classes[: _ROWS_IN_BRIEF + 1], self._figures.clean_confusions()[: _ROWS_IN_BRIEF + 1]
        tables = (show_grid(grid) for grid in grids if len(grid) > 1)
        outcome = [f"The gate {self._outcome}.", *self.failures] if self._is_gated else []
        lines = (Text(printable(line)) for line in (" ".join(brief["sentences"]), *outcome))
        return Group(*(part for table in tables for part in (table, Text())), *lines)

    def __repr__(self) -> str:
        Console(file=(text := io.StringIO()), width=100, force_jupyter=False, color_system=None).print(self)
        return "\n".join(map(str.rstrip, text.getvalue().splitlines()))

    def _repr_html_(self) -> str:
        return render("audit_brief", **self._in_brief())

    @property
    def _outcome(self) -> str:
        return "passed" if self.passed else "failed"

    def _in_brief(self) -> dict[str, Any]:
        figures, changes = self._figures, self._changes
        grids = wording.figure_grid(figures), wording.routing_grid(figures)
        return {
            "sentences": wording.sentences(figures)
            + wording.beside_the_baseline(figures, changes) * self._has_baseline,
            "grids": [*filter(None, grids), *[wording.baseline_grid(figures, changes)] * self._has_baseline],
            "outcome": self._outcome * self._is_gated,
            "failures": self.failures,
        }


def _markdown_table(grid: Grid) -> str:
    header, *rows = (f"| {' | '.join(map(_escaped, row))} |" for row in grid)
    return "\n".join([header, "|---" + "|--:" * (len(grid[0]) - 1) + "|", *rows])


def _escaped(text: str) -> str:
    """A class's name must not become markup, a link or a mention."""
    text = re.sub(r"[\\`*_\[\]<>|&~$!#]", r"\\\g<0>", printable(text))
    return re.sub(r"@|:(?=\S)|(?<=www)\.", "\\g<0>\u200b", text)
