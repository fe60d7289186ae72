"""`hf-vlaug demo`."""

import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from importlib.resources import files
from typing import Any

from rich.console import Console
from rich.text import Text

from hf_vlaug.attacks.methods import NOISE
from hf_vlaug.cli.attack_flags import add_attack_flags, check_attack_flags, load_attack
from hf_vlaug.cli.flags import refuse_flags
from hf_vlaug.cli.functions import names_a_function
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.reading import preview_file
from hf_vlaug.data.source import ROWS_AT_ONCE, DataSource
from hf_vlaug.reports.outcomes import Outcome, Summary
from hf_vlaug.reports.runs import AccuracyWording, figure
from hf_vlaug.reports.terminal import show_edits, show_lines, summary_lines
from hf_vlaug.runtime.console import progress_bar, quieten
from hf_vlaug.text.messages import quoted_list

HELP = "Attack a sentiment model on a built-in sample with safe and typos, and show the edits."
DEMO_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_SHOWN = {
    "safe": "synonyms, and words that a sentence can do without",
    "typos": "slips that leave the words plain to a reader",
}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default=DEMO_MODEL, help="a classifier with the classes negative and positive")
    add_attack_flags(parser, without=("num_examples", "verify"))


def run(flags: Namespace, console: Console) -> None:
    if flags.method == NOISE:
        refuse_flags("demo attacks a model, so it takes no --method noise")
    check_attack_flags(flags)
    quieten("transformers")
    from hf_vlaug.hub.attack_files import read_saved

    sample: Any = preview_file(
        DataSource(str(files("hf_vlaug.cli") / "demo_reviews.csv"), ["text"], "label"), ROWS_AT_ONCE
    )
    rows = sample["text"].to_pylist(), sample["label"].to_pylist()
    is_chosen = flags.method != "vl" or flags.preset or flags.kinds or flags.rewriter
    if is_chosen or (not names_a_function(flags.model) and read_saved(flags.model)):
        _show(flags, *rows, console)
        return
    for number, (preset, meaning) in enumerate(_SHOWN.items()):
        console.print(Text.assemble("\n" * number, (f"--preset {preset}", "bold"), f": {meaning}"))
        _show(Namespace(**vars(flags) | {"preset": preset}), *rows, console)


def _show(flags: Namespace, texts: list[str], labels: list[str], console: Console) -> None:
    attack = load_attack(flags, flags.device)
    if attack.info.labelling != "class" or not (classes := attack.info.class_names):
        raise ValueError("demo needs a model that picks one class, negative or positive. Try hf-vlaug attack.")
    try:
        LabelMap(classes).to_model(labels)
    except ValueError:
        raise ValueError(
            f"the sample's classes are negative and positive, but the model's are {quoted_list(classes.values())}. "
            "Choose another --model, or run hf-vlaug attack on rows of your own."
        ) from None
    started = time.perf_counter()
    with progress_bar("Attacking", len(texts)) as tick:
        results = attack(texts, labels, progress=tick)
    speed = len(texts) / (time.perf_counter() - started)
    for text, label, result in zip(texts, labels, results, strict=True):
        outcome = result.reason or result.status
        shown = f"{label} -> {classes[result.prediction].lower()}" if outcome == "success" else outcome
        console.print(Text.assemble((f"{shown:<22}", "dim"), show_edits(text, result.edits)), soft_wrap=True)
    summary = Summary(Outcome.of(result, [text], [0]) for text, result in zip(texts, results, strict=True))
    refusals: Counter[str] = sum((Counter(result.refusals) for result in results), Counter())
    lines = summary_lines(summary, refusals, AccuracyWording(), attack.info.verifies)
    console.print("", show_lines(lines | {"Rows a second": figure(speed, ".2f")}))
