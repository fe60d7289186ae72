"""What `attack` and `augment` do with their arguments."""

import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from datasets import Dataset
from rich.console import Console

from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.augmenter import Augmented, Augmenter, dataset_card
from hf_vlaug.cli.attacking import config_with_classes, load_attack, progress_bar
from hf_vlaug.cli.libraries import quieten_libraries
from hf_vlaug.cli.methods import helper_models
from hf_vlaug.data.files import check_writable, remove_partials
from hf_vlaug.data.reading import DataSource, read_dataset
from hf_vlaug.data.writing import check_fits, check_output, write_tables
from hf_vlaug.hub.card import hub_id
from hf_vlaug.hub.dataset_pushing import create_dataset_repo, push_dataset
from hf_vlaug.jobs.checks import check_columns, check_labels
from hf_vlaug.jobs.processes import Processes
from hf_vlaug.jobs.sharded import ShardedRun
from hf_vlaug.reports.notes import add_notes, notes_on
from hf_vlaug.reports.page import PAGE_SUFFIXES, write_page
from hf_vlaug.reports.runs import Run
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.terminal import show_summary, summary_lines, tell


def run(arguments: Namespace, console: Console, scratch: Path) -> str | None:
    """Return why --fail-under failed, if it did."""
    quieten_libraries()
    processes = Processes()
    console.quiet = not processes.is_main
    dataset = _checked_data(arguments, console, scratch)
    if arguments.push_to_hub and processes.is_main:
        arguments.push_to_hub = create_dataset_repo(arguments.push_to_hub, arguments.private)
        if arguments.push_to_hub.casefold() == (hub_id(arguments.data) or "").casefold():
            raise ValueError(f'--push-to-hub "{arguments.push_to_hub}" would change the input. Choose another name.')
    attack = load_attack(arguments, processes.device(arguments.device), console.quiet)
    if not attack.info.verifies and (arguments.report or arguments.fail_under is not None):
        raise ValueError("this attack was saved with verify=False, so it takes no --report or --fail-under.")
    columns = {name: getattr(arguments, name) for name in ("text_column", "pair_column", "label_column")}
    folder = _shards_folder(arguments)
    job = ShardedRun(dataset, Augmenter(attack, arguments.mode, **columns), folder or scratch / "shards", processes)
    if job.saved_rows:
        tell(console, f"Going on from {job.saved_rows} rows, saved in {folder}.")
    try:
        _work(job, arguments, processes)
        failure = _deliver(job, arguments, console, scratch) if processes.is_main else None
        job.finish()
    except BaseException as error:
        if folder and any(folder.glob("*.arrow")):
            error.add_note(f'The work so far is saved in "{folder}"; the same command goes on from there.')
        elif folder and processes.count == 1:
            job.shards.discard()
        raise
    processes.close()
    return failure


def _checked_data(arguments: Namespace, console: Console, scratch: Path) -> Dataset:
    if arguments.report:
        check_writable("--report", arguments.report, [Path(arguments.data)], PAGE_SUFFIXES)
    if arguments.output:
        check_output(arguments.output, Path(arguments.data))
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
    tell(console, f"Read {len(dataset)} rows from {arguments.data}{f', split {dataset.split}' * bool(dataset.split)}.")
    for output in filter(None, [arguments.output, arguments.push_to_hub and Path("pushed.parquet")]):
        check_fits(output, dataset.features.arrow_schema)
    check_labels(dataset, source, config_with_classes(arguments))
    return dataset


def _shards_folder(arguments: Namespace) -> Path | None:
    """Work is kept beside what it will become. A run that only prints keeps none."""
    path = arguments.output or arguments.report or (arguments.push_to_hub and Path(Path(arguments.push_to_hub).name))
    return path.with_name(f".{path.name}.shards") if path else None


def _work(job: ShardedRun, arguments: Namespace, processes: Processes) -> None:
    started = time.perf_counter()

    def describe(augmented: Augmented) -> dict[str, Any]:
        nonlocal started
        earlier, started = started, time.perf_counter()
        seconds = (started - earlier) / job.workers
        return notes_on(augmented, job.augmenter.attack.info, seconds, keeps_texts=arguments.command == "attack")

    title = "Attacking" if processes.count == 1 else f"Attacking (the first of {processes.count} processes)"
    with progress_bar(title, job.own_rows, not processes.is_main) as tick:
        job.work(describe, tick)
    job.collect()


def _deliver(job: ShardedRun, arguments: Namespace, console: Console, scratch: Path) -> str | None:
    attack, summary, examples, written = job.augmenter.attack, Summary(), [], 0
    for table, notes in job.results():
        kept = add_notes(summary, notes)
        examples += kept if arguments.report else []
        written += len(table)
    console.print(show_summary(summary, attack.info.verifies))
    if output := arguments.output:
        remove_partials(output)
        write_tables((table for table, _ in job.results()), output)
        tell(console, f"Wrote {written} rows to {output}.")
    if report := arguments.report:
        write_page([Run(arguments.method, examples)], report, _facts(arguments, attack.info, summary))
        tell(console, f"Wrote the report to {report}.")
    if repo_id := arguments.push_to_hub:
        split = str(job.dataset.split or "train")
        results = {f"Rows in {split}": str(written), **summary_lines(summary, attack.info.verifies)}
        card = dataset_card(
            job.augmenter, results, data=arguments.data, subset=arguments.subset, generator=arguments.generator
        )
        push_dataset(job.as_dataset(scratch), card, repo_id, split=split)
        tell(console, f"Pushed {written} rows to the dataset {repo_id}.")
    return _gate(summary, arguments.fail_under)


def _gate(summary: Summary, least: float | None) -> str | None:
    accuracy = summary.accuracy_under_attack
    if least is None or (accuracy is not None and accuracy >= least):
        return None
    if accuracy is None:
        return "no row could be classified, so there is no accuracy under attack."
    return f"accuracy under attack is {accuracy:.2%} ({summary.failures} of {summary.classified}), under {least:.2%}."


def _facts(arguments: Namespace, info: SourceInfo, summary: Summary) -> dict[str, str]:
    settings = {name: value for name, value in info.settings.items() if value not in (None, ())}
    return {
        "Model": arguments.model or info.model_names["victim"] or "",
        **({"Generator": arguments.generator} if arguments.method == "greybox" else {}),
        "Data": arguments.data,
        "Attack": f"{arguments.method}, with the preset {info.preset}",
        "Settings": ", ".join(f"{name}={value}" for name, value in (settings | helper_models(arguments)).items()),
        "Time": f"{summary.seconds:.1f} s on {info.device}",
    }
