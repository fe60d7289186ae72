"""One self-contained HTML page about one run, or several side by side."""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from hf_vlaug.data.files import appearing_whole
from hf_vlaug.reports.naming import classes_named
from hf_vlaug.reports.runs import Run
from hf_vlaug.reports.tables import class_grid, summary_grid, word_grid
from hf_vlaug.text.disguises import revealed
from hf_vlaug.version import __version__

PAGE_SUFFIXES = (".html", ".htm")
_MOST_TICKS = 10


def write_page(runs: Sequence[Run], path: Path, facts: Mapping[str, str]) -> None:
    template, style, script = (_asset(suffix) for suffix in ("html", "css", "js"))
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.from_string(template).render(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        facts=facts,
        runs=runs,
        summary=summary_grid(runs),
        classes=class_grid(runs),
        words=[(run.name, word_grid(run)) for run in runs],
        chart=_chart(runs),
        examples=_examples(runs),
    )
    with appearing_whole(path) as file:
        file.write(page.encode(errors="replace"))  # A file's name need not be valid Unicode.


def _asset(suffix: str) -> str:
    return files("hf_vlaug.reports").joinpath(f"page.{suffix}").read_text("utf-8")


def _chart(runs: Sequence[Run]) -> dict[str, Any]:
    most = max([1, *(example.score.edits for run in runs for example in run.successes)])
    curves = [(n, run.name, run.accuracy_by_budget(most)) for n, run in enumerate(runs) if run.summary.classified]
    return {"most": most, "ticks": range(0, most + 1, math.ceil(most / _MOST_TICKS)), "curves": curves}


def _examples(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Put a text's versions together, in the first run's order. An unchanged hunk is one string."""
    versions = defaultdict(list)
    for run in runs:
        for row, example in enumerate(run.examples, start=1):
            versions[example.texts if len(runs) > 1 else row].append((run, row, example))
    return [
        {
            "run": run.name,
            "row": row,
            "label": example.label,
            "classes": classes_named(example.label, run.labelling),
            "prediction": example.prediction,
            "outcome": example.score.outcome,
            "edits": example.score.edits,
            "similarity": round(example.score.similarity, 3) if math.isfinite(example.score.similarity) else None,
            "queries": example.score.queries,
            "sides": [
                [old if old == new else (old, revealed(old, new)) for old, new in side] for side in example.hunks()
            ],
        }
        for run, row, example in chain.from_iterable(versions.values())
    ]
