"""Pass checked rows through an attack, and write the rows, the summary and the report."""

import time
from pathlib import Path
from typing import Any

from datasets import Dataset
from rich.console import Console

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.augmenter import Augmented, Augmenter, dataset_card
from hf_vlaug.cli.balancing import top_up
from hf_vlaug.cli.checks import DataColumns
from hf_vlaug.cli.choices import AttackJob
from hf_vlaug.cli.recording import without_earlier_label, write_annotated
from hf_vlaug.cli.sharded import ShardedRun
from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.files import remove_partials
from hf_vlaug.data.writing import write_tables
from hf_vlaug.hub.card import hub_id
from hf_vlaug.hub.dataset_pushing import create_dataset_repo, push_dataset
from hf_vlaug.reports.naming import caution_for, terms_for
from hf_vlaug.reports.notes import add_notes, notes_on
from hf_vlaug.reports.page import write_page
from hf_vlaug.reports.record import ORIGINAL_LABEL
from hf_vlaug.reports.runs import Run
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.terminal import progress_bar, show_summary, summary_lines, tell
from hf_vlaug.runtime.processes import Processes


def work(
    job: AttackJob,
    dataset: Dataset,
    columns: DataColumns,
    folder: Path | None,
    processes: Processes,
    console: Console,
    scratch: Path,
) -> str | None:
    """Keep the shards in `folder`, and return why `fail_under` failed, if it did."""
    if job.repo_id and processes.is_main:
        job = job._replace(repo_id=(repo_id := create_dataset_repo(job.repo_id, job.private)))
        if repo_id.casefold() == (hub_id(job.data.name) or "").casefold():
            raise ValueError(f'--push-to-hub "{repo_id}" would change the input. Choose another name.')
    attack = job.choice.load(processes.device(job.choice.device), console.quiet)
    if not attack.info.verifies and (job.report or job.fail_under is not None):
        raise ValueError("this attack was saved to ask no classifier, so it takes no --report or --fail-under.")
    sides: dict[str, Any] = dict(zip(("text_column", "pair_column"), job.data.text_columns, strict=False))
    label = columns.label if columns.label and not matching_columns(job.data.label_column, [columns.label]) else None
    sides |= {"label_column": columns.several or label or job.data.label_column, "label_names": job.label_names}
    sides |= {"labels": PREDICTED if columns.is_predicted else None, "target_column": job.target_column}
    augmenter = Augmenter(
        attack, job.mode, keep=job.keep or ("hardest" if job.rows_per_class else "successes"), **sides
    )
    if job.rows_per_class:
        top_up(job, dataset, augmenter, processes, console)
        return None
    if job.mode == "annotate" and ORIGINAL_LABEL in dataset.column_names:  # An earlier attack's.
        dataset = dataset.remove_columns(
            [name for name in dataset.column_names if name in (ORIGINAL_LABEL, "adv_label")]
        )
    if job.mode == "annotate" and "adv_label" in dataset.column_names:
        if columns.is_predicted or columns.several or attack.info.labelling != "class":
            raise ValueError('this dataset has a column "adv_label", which would be overwritten. Rename it.')
        dataset = without_earlier_label(dataset, columns, attack.info.class_names or {})
    run = ShardedRun(dataset, augmenter, folder or scratch / "shards", processes)
    with run.resumable(console, is_kept=bool(folder)):
        _fill_shards(run, processes, columns.labels)
        failure = _deliver(run, job, columns, console, scratch) if processes.is_main else None
    processes.close()
    return failure


def _fill_shards(run: ShardedRun, processes: Processes, all_labels: list[Any]) -> None:
    started = time.perf_counter()

    def describe(augmented: Augmented) -> dict[str, Any]:
        nonlocal started
        earlier, started = started, time.perf_counter()
        seconds = (started - earlier) / run.workers
        return notes_on(augmented, run.augmenter.attack.info, seconds, keeps_texts=run.augmenter.mode == "annotate")

    title = "Attacking" if processes.count == 1 else f"Attacking (the first of {processes.count} processes)"
    with progress_bar(title, run.own_rows, not processes.is_main) as tick:
        run.work(describe, progress=tick, all_labels=all_labels)
    run.collect()


def _deliver(run: ShardedRun, job: AttackJob, columns: DataColumns, console: Console, scratch: Path) -> str | None:
    info, summary, examples, written = run.augmenter.attack.info, Summary(), [], 0
    for table, notes in run.results():
        kept = add_notes(summary, notes)
        examples += kept if job.report else []
        written += len(table)
    terms = terms_for(info.labelling, columns.is_predicted)
    console.print(show_summary(summary, info.verifies, terms))
    settings = {**info.settings, **info.model_names, **job.choice.helpers}
    if job.mode == "annotate" and info.verifies and (caution := caution_for(settings)):
        console.print(caution)
    if job.output:
        remove_partials(job.output)
        if job.mode == "annotate" and info.class_names:
            write_annotated(run, job, columns, job.output)
        else:
            write_tables((table for table, _ in run.results()), job.output, job.data)
        tell(console, f"Wrote {written} rows to {job.output}.")
    if job.report:
        found = Run(
            job.choice.method, examples, settings=settings, labelling=info.labelling, is_predicted=columns.is_predicted
        )
        write_page([found], job.report, _facts(job, info, summary))
        tell(console, f"Wrote the report to {job.report}.")
    if job.repo_id:
        split = str(run.dataset.split or "train")
        results = {f"Rows in {split}": str(written), **summary_lines(summary, info.verifies, terms)}
        about = {"data": job.data.name, "subset": job.data.subset, "generator": job.choice.generator}
        push_dataset(run.as_dataset(scratch), dataset_card(run.augmenter, results, **about), job.repo_id, split=split)
        tell(console, f"Pushed {written} rows to the dataset {job.repo_id}.")
    return _gate(summary, job.fail_under, terms.under.lower())


def _gate(summary: Summary, least: float | None, name: str) -> str | None:
    accuracy = summary.accuracy_under_attack
    if least is None or (accuracy is not None and accuracy >= least):
        return None
    if accuracy is None:
        return f"no row could be classified, so there is no {name}."
    return f"{name} is {accuracy:.2%} ({summary.failures} of {summary.classified}), under {least:.2%}."


def _facts(job: AttackJob, info: SourceInfo, summary: Summary) -> dict[str, str]:
    choice = job.choice
    settings = {name: value for name, value in info.settings.items() if value not in (None, ())}
    return {
        "Model": choice.model or info.model_names["victim"] or "",
        **({"Generator": choice.generator} if choice.generator else {}),
        "Data": job.data.name,
        "Attack": f"{choice.method}, with the preset {info.preset}",
        "Settings": ", ".join(f"{name}={value}" for name, value in {**settings, **choice.helpers}.items()),
        "Time": f"{summary.seconds:.1f} s on {info.device}",
    }
