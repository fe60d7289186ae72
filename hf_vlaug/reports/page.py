"""One self-contained HTML page about one run, or several side by side."""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined

from hf_vlaug.data.files import appearing_whole
from hf_vlaug.reports.outcomes import Outcome
from hf_vlaug.reports.runs import AttackRun, class_grid, summary_grid, word_grid
from hf_vlaug.text.characters import revealed
from hf_vlaug.version import __version__

PAGE_SUFFIXES = (".html", ".htm")
_MOST_TICKS = 10


def write_page(runs: Sequence[AttackRun], path: Path, facts: Mapping[str, str]) -> None:
    write_rendered(
        "attack",
        path,
        facts=facts,
        runs=runs,
        summary=summary_grid(runs),
        classes=class_grid(runs),
        words=[(run.name, word_grid(run)) for run in runs],
        chart=_chart(runs),
        examples=_examples(runs),
    )


def write_rendered(template: str, path: Path, **values: Any) -> None:
    style, script = _asset("page.css"), _asset("page.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = render(template, style=style, script=script, script_hash=script_hash, version=__version__, **values)
    with appearing_whole(path) as file:
        file.write(page.encode(errors="replace"))  # A file's name need not be valid Unicode.


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=FunctionLoader(_asset), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return environment.get_template(f"{template}.html").render(**values)


def _asset(name: str) -> str:
    return files("hf_vlaug.reports.pages").joinpath(name).read_text("utf-8")


def _chart(runs: Sequence[AttackRun]) -> dict[str, Any]:
    most = max([1, *(outcome.edits for run in runs for outcome in run.successes)])
    curves = [(n, run.name, run.accuracy_by_budget(most)) for n, run in enumerate(runs) if run.summary.held.rows]
    return {"most": most, "ticks": range(0, most + 1, math.ceil(most / _MOST_TICKS)), "curves": curves}


def _examples(runs: Sequence[AttackRun]) -> list[dict[str, Any]]:
    """Put a text's versions together, in the first run's order."""
    versions = defaultdict(list)
    for run in runs:
        for outcome in run:
            versions[outcome.texts if len(runs) > 1 else outcome.row].append(
                listed_example(outcome, run.classes_of(outcome))
            )
    return list(chain.from_iterable(versions.values()))


def listed_example(outcome: Outcome, classes: Iterable[str]) -> dict[str, Any]:
    """An unchanged hunk is one string."""
    return {
        "run": outcome.test,
        "row": outcome.row + 1,
        "label": outcome.label,
        "classes": list(classes),
        "prediction": outcome.prediction,
        "outcome": outcome.status,
        "edits": outcome.edits,
        "similarity": round(outcome.similarity, 3) if math.isfinite(outcome.similarity) else None,
        "queries": outcome.queries,
        "sides": [[old if old == new else (old, revealed(old, new)) for old, new in side] for side in outcome.hunks()],
    }
