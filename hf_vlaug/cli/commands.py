"""What `attack`, `augment` and `demo` do with their arguments."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import huggingface_hub
import pyarrow as pa
import torch
import transformers
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

from hf_vlaug.attacks.vl_attack import HELPER_MODELS, VLAttack
from hf_vlaug.augment.augmenter import Augmenter
from hf_vlaug.augment.reading import DataSource, read_dataset
from hf_vlaug.augment.run import augment_in_slices, check_columns, check_labels
from hf_vlaug.augment.writing import check_fits, check_output, write_tables
from hf_vlaug.cli.arguments import attack_options
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.terminal import printable, show_edits, show_summary
from hf_vlaug.victims.loading import load_classifier_config


def run(arguments: Namespace) -> None:
    _quieten_libraries()
    console = Console(highlight=False, markup=False, emoji=False)
    with TemporaryDirectory(prefix="hf-vlaug-", ignore_cleanup_errors=True) as scratch:
        try:
            (_demo if arguments.command == "demo" else _attack_data)(arguments, console, Path(scratch))
        except torch.OutOfMemoryError as error:
            raise OSError("the GPU ran out of memory. Try a lower --batch-tokens, such as 2048.") from error


def _attack_data(arguments: Namespace, console: Console, scratch: Path) -> None:
    output = arguments.output
    if output:
        check_output(output, Path(arguments.data))
    source = DataSource(
        arguments.data,
        text_columns=[name for name in (arguments.text_column, arguments.pair_column) if name is not None],
        label_column=arguments.label_column,
        splits=[arguments.split] if arguments.split else arguments.splits,
        subset=arguments.subset,
        encoding=arguments.encoding,
        limit=arguments.limit,
    )
    dataset = read_dataset(source, scratch)
    check_columns(dataset, source)
    split = f", split {dataset.split}" if dataset.split else ""
    console.print(printable(f"Read {len(dataset)} rows from {arguments.data}{split}."), soft_wrap=True)
    if output:
        check_fits(output, dataset.features.arrow_schema)
    check_labels(dataset, source, load_classifier_config(arguments.model))

    attack = _load_attack(arguments)
    augmenter = Augmenter(
        attack,
        arguments.mode,
        text_column=arguments.text_column,
        pair_column=arguments.pair_column,
        label_column=arguments.label_column,
    )
    summary = Summary()
    written = 0

    def tables(tick: Callable[[], None]) -> Iterator[pa.Table]:
        nonlocal written
        for table, augmented in augment_in_slices(dataset, augmenter, tick):
            for texts, result in zip(augmented.originals, augmented.results, strict=True):
                summary.add(result, [texts[side] for side in attack.config.editable_sides(len(texts))])
            written += len(table)
            yield table

    with _timed_progress(len(dataset), summary) as tick:
        if output:
            write_tables(tables(tick), output)
        else:
            for _ in tables(tick):
                pass
    console.print(show_summary(summary))
    if output:
        console.print(printable(f"Wrote {written} rows to {output}."), soft_wrap=True)


def _demo(arguments: Namespace, console: Console, scratch: Path) -> None:
    source = DataSource(str(files("hf_vlaug.cli") / "demo_reviews.csv"), ["text"], "label")
    sample = read_dataset(source, scratch)
    check_labels(sample, source, load_classifier_config(arguments.model))
    attack = _load_attack(arguments)
    summary = Summary()
    with _timed_progress(len(sample), summary) as tick:
        results = attack(sample["text"], sample["label"], progress=tick)
    for row, result in zip(sample, results, strict=True):
        summary.add(result, [row["text"]])
        if result.status == "success":
            outcome = f"{row['label']} -> {attack.model.config.id2label[result.prediction].lower()}"
        else:
            outcome = result.reason or result.status
        console.print(Text.assemble((f"{outcome:<22}", "dim"), show_edits(row["text"], result.edits)), soft_wrap=True)
    console.print()
    console.print(show_summary(summary))


def _load_attack(arguments: Namespace) -> VLAttack:
    models = {name: value for name in HELPER_MODELS if (value := getattr(arguments, name))}
    options = {**attack_options(arguments), **models}
    with Console(stderr=True).status("Loading and calibrating the models"):
        return VLAttack.from_pretrained(arguments.model, arguments.preset, device=arguments.device, **options)


@contextmanager
def _timed_progress(rows: int, summary: Summary) -> Iterator[Callable[[], None]]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    started = time.perf_counter()
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=300) as progress:
        task = progress.add_task("Attacking", total=rows)
        yield lambda: progress.advance(task)
    summary.seconds = time.perf_counter() - started


def _quieten_libraries() -> None:
    """Their notes would bury ours. Download bars stay, on a terminal."""
    for library in (datasets, transformers, huggingface_hub):
        library.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    if sys.stderr.isatty():
        huggingface_hub.utils.enable_progress_bars()
