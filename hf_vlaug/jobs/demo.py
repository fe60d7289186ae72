"""Attack a built-in sample, and show the edits."""

import time
from importlib.resources import files
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from hf_vlaug.data.reading import DataSource, read_dataset
from hf_vlaug.jobs.checks import check_labels
from hf_vlaug.jobs.recipe import Recipe
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.terminal import progress_bar, show_edits, show_summary


def run_demo(recipe: Recipe, console: Console, scratch: Path) -> None:
    source = DataSource(str(files("hf_vlaug.jobs") / "demo_reviews.csv"), ["text"], "label")
    sample = read_dataset(source, scratch)
    check_labels(sample, source, recipe)
    attack = recipe.load(recipe.device)
    classes: Any = attack.info.class_names
    started = time.perf_counter()
    with progress_bar("Attacking", len(sample)) as tick:
        results = attack(sample["text"], sample["label"], progress=tick)
    summary = Summary(seconds=time.perf_counter() - started)
    for row, result in zip(sample, results, strict=True):
        summary.add(result, [row["text"]])
        if result.status == "success":
            outcome = f"{row['label']} -> {classes[result.prediction].lower()}"
        else:
            outcome = result.reason or result.status
        console.print(Text.assemble((f"{outcome:<22}", "dim"), show_edits(row["text"], result.edits)), soft_wrap=True)
    console.print()
    console.print(show_summary(summary))
