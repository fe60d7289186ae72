"""What `attack`, `augment` and `demo` do with their arguments."""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import pyarrow as pa
import torch
import transformers
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.text import Text

import hf_vlaug
from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.greybox import load_generator_config
from hf_vlaug.augment.augmenter import Augmented, Augmenter
from hf_vlaug.augment.reading import DataSource, read_dataset
from hf_vlaug.augment.run import augment_in_slices, check_columns, check_labels
from hf_vlaug.augment.writing import check_fits, check_output, write_tables
from hf_vlaug.cli.libraries import quieten_libraries
from hf_vlaug.cli.methods import METHODS, attack_settings, helper_models
from hf_vlaug.reports.page import PAGE_SUFFIXES, write_page
from hf_vlaug.reports.runs import Example, Run
from hf_vlaug.reports.summary import Score, Summary
from hf_vlaug.reports.terminal import printable, show_edits, show_summary, show_unchecked
from hf_vlaug.text.files import check_writable
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.loading import load_classifier_config


def run(arguments: Namespace, console: Console, scratch: Path) -> str | None:
    """Return why --fail-under failed, if it did."""
    quieten_libraries()
    try:
        summary = (_demo if arguments.command == "demo" else _attack_data)(arguments, console, scratch)
    except torch.OutOfMemoryError as error:
        raise OSError("the GPU ran out of memory. Try a lower --batch-tokens, such as 2048.") from error
    least, accuracy = getattr(arguments, "fail_under", None), summary.accuracy_under_attack
    if least is None or (accuracy is not None and accuracy >= least):
        return None
    if accuracy is None:
        return "no row could be classified, so there is no accuracy under attack."
    return f"accuracy under attack is {accuracy:.2%} ({summary.failures} of {summary.classified}), under {least:.2%}."


def _attack_data(arguments: Namespace, console: Console, scratch: Path) -> Summary:
    output, report = arguments.output, getattr(arguments, "report", None)
    if report:
        check_writable("--report", report, [Path(arguments.data)], PAGE_SUFFIXES)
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
    check_labels(dataset, source, _config_with_classes(arguments))

    attack = _load_attack(arguments)
    augmenter = Augmenter(
        attack,
        arguments.mode,
        text_column=arguments.text_column,
        pair_column=arguments.pair_column,
        label_column=arguments.label_column,
    )
    summary = Summary()
    examples: list[Example] = []
    written = 0

    def tables(tick: Callable[[], None]) -> Iterator[pa.Table]:
        nonlocal written
        for table, augmented in augment_in_slices(dataset, augmenter, tick):
            for texts, result in zip(augmented.originals, augmented.results, strict=True):
                summary.add(result, [texts[side] for side in attack.config.editable_sides(len(texts))])
            if report:
                examples.extend(_examples(augmented, attack))
            written += len(table)
            yield table

    with _timed_progress(len(dataset), summary) as tick:
        if output:
            write_tables(tables(tick), output)
        else:
            for _ in tables(tick):
                pass
    console.print(show_summary(summary) if attack._verifies else show_unchecked(summary))
    if output:
        console.print(printable(f"Wrote {written} rows to {output}."), soft_wrap=True)
    if report:
        write_page([Run(arguments.method, examples)], report, _facts(arguments, attack, summary))
        console.print(printable(f"Wrote the report to {report}."), soft_wrap=True)
    return summary


def _examples(augmented: Augmented, attack: Attack) -> Iterator[Example]:
    for originals, result, label in zip(augmented.originals, augmented.results, augmented.labels, strict=True):
        texts = tuple(text or "" for text in originals)
        words = sum(count_words(texts[side]) for side in attack.config.editable_sides(len(texts)))
        names = ["" if index is None else augmented.label_map.name_of(index) for index in (label, result.prediction)]
        edited = (result.text, result.pair or "")[: len(texts)]
        yield Example(texts, edited, names[0], names[1], Score.of(result, words))


def _facts(arguments: Namespace, attack: Attack, summary: Summary) -> dict[str, str]:
    settings = {name: value for name, value in asdict(attack.config).items() if value not in (None, ())}
    return {
        "Model": arguments.model or attack.model.name_or_path,
        **({"Generator": arguments.generator} if arguments.method == "greybox" else {}),
        "Data": arguments.data,
        "Attack": f"{arguments.method}, with the preset {arguments.preset}",
        "Settings": ", ".join(f"{name}={value}" for name, value in (settings | helper_models(arguments)).items()),
        "Time": f"{summary.seconds:.1f} s on {attack.model.device}",
    }


def _demo(arguments: Namespace, console: Console, scratch: Path) -> Summary:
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
    return summary


def _load_attack(arguments: Namespace) -> Attack:
    attack_class = getattr(hf_vlaug, METHODS[arguments.method].class_name)
    options = attack_settings(arguments) | helper_models(arguments)
    name = arguments.model
    if arguments.method == "greybox":
        name, options["victim"] = arguments.generator, arguments.model
    with Console(stderr=True).status("Loading and calibrating the models"):
        return attack_class.from_pretrained(name, arguments.preset, device=arguments.device, **options)


def _config_with_classes(arguments: Namespace) -> transformers.PreTrainedConfig:
    if arguments.model:
        return load_classifier_config(arguments.model)
    return load_generator_config(arguments.generator)


@contextmanager
def _timed_progress(rows: int, summary: Summary) -> Iterator[Callable[[], None]]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    started = time.perf_counter()
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=300) as progress:
        task = progress.add_task("Attacking", total=rows)
        yield lambda: progress.advance(task)
    summary.seconds = time.perf_counter() - started
