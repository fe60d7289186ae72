"""Attack a built-in sample, and show the edits."""

import time
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from datasets import Dataset
from rich.console import Console
from rich.text import Text

from hf_vlaug.cli.checks import load_classes
from hf_vlaug.cli.choices import AttackChoice
from hf_vlaug.cli.libraries import quieten
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.hub.attack_files import read_saved
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.terminal import progress_bar, show_edits, show_summary
from hf_vlaug.text.listing import quoted_list

_SHOWN = {
    "safe": "synonyms, and words that a sentence can do without",
    "typos": "slips that leave the words plain to a reader",
}


def run_demo(choice: AttackChoice, console: Console, scratch: Path) -> None:
    quieten("datasets", "transformers")
    sample = read_dataset(DataSource(str(files("hf_vlaug.cli") / "demo_reviews.csv"), ["text"], "label"), scratch)
    if (classes := load_classes(choice)) is None:
        raise ValueError("demo needs a whole model with the classes negative and positive. Try hf-vlaug attack.")
    try:
        LabelMap(classes).to_model(sample["label"])
    except ValueError:
        raise ValueError(
            f"the sample's classes are negative and positive, but the model's are {quoted_list(classes.values())}. "
            "Choose another --model, or run hf-vlaug attack on rows of your own."
        ) from None
    is_plain = choice.method == "vl" and not choice.preset and not choice.settings.get("kinds")
    if not is_plain or "rewriter" in choice.helpers or read_saved(str(choice.model)):
        _show(choice, sample, classes, console)
        return
    for number, (preset, meaning) in enumerate(_SHOWN.items()):
        console.print(Text.assemble("\n" * number, (f"--preset {preset}", "bold"), f": {meaning}"))
        _show(replace(choice, preset=preset), sample, classes, console)


def _show(choice: AttackChoice, sample: Dataset, classes: Mapping[int, str], console: Console) -> None:
    attack = choice.load(choice.device)
    started = time.perf_counter()
    with progress_bar("Attacking", len(sample)) as tick:
        results = attack(sample["text"], sample["label"], progress=tick)
    summary = Summary(seconds=time.perf_counter() - started)
    for row, result in zip(sample, results, strict=True):
        summary.add(result, [row["text"]])
        if result.status == "success" and result.prediction is not None:
            outcome = f"{row['label']} -> {classes[result.prediction].lower()}"
        else:
            outcome = result.reason or result.status
        console.print(Text.assemble((f"{outcome:<22}", "dim"), show_edits(row["text"], result.edits)), soft_wrap=True)
    console.print()
    console.print(show_summary(summary))
