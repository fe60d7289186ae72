"""`attack` and `augment`. Each check comes before the slow imports that it can do without."""

import warnings
from contextlib import nullcontext
from pathlib import Path

from rich.console import Console

from hf_vlaug.data.files import check_writable
from hf_vlaug.data.reading import preview_file, read_dataset
from hf_vlaug.data.writing import check_output
from hf_vlaug.internals.datasets import class_names_in
from hf_vlaug.jobs.checks import DataColumns, checked_columns, load_classes, peek_at_classes
from hf_vlaug.jobs.choices import AttackChoice, AttackJob
from hf_vlaug.jobs.libraries import quieten
from hf_vlaug.jobs.processes import Processes
from hf_vlaug.jobs.shards import claimed
from hf_vlaug.reports.page import PAGE_SUFFIXES
from hf_vlaug.reports.terminal import tell

_ROWS_PREVIEWED = 1000


def run_job(job: AttackJob, console: Console, scratch: Path) -> str | None:
    """Return why `fail_under` failed, if it did."""
    processes, data = Processes(), job.data
    console.quiet = not processes.is_main
    if job.report:
        check_writable("--report", job.report, [Path(data.name)], PAGE_SUFFIXES)
    if job.output:
        check_output(job.output, Path(data.name))
    if (preview := preview_file(data, _ROWS_PREVIEWED)) is not None:
        _check_labels(checked_columns(preview, job, class_names_in(preview.schema)), job.choice)

    quieten("datasets")
    dataset = read_dataset(data, scratch)
    columns = checked_columns(dataset.with_format("arrow")[:], job, class_names_in(dataset.features.arrow_schema))
    tell(console, f"Read {len(dataset)} rows from {data.name}{f', split {dataset.split}' * bool(dataset.split)}.")
    _check_labels(columns, job.choice)

    quieten("transformers")
    from hf_vlaug.jobs.working import work

    if job.choice.needs_labels and (classes := load_classes(job.choice)):
        columns.read_labels(classes)
    if columns.is_predicted and not job.labels:
        tell(
            console,
            "There is no label column (--label-column), so the model's own answers serve as labels.",
        )
    # Work is kept beside what it will become. A run that only prints keeps none.
    path = job.output or job.report or (job.repo_id and Path(Path(job.repo_id).name))
    folder = path.with_name(f".{path.name}.shards") if path else None
    with claimed(folder) if folder and processes.is_main else nullcontext():
        return work(job, dataset, columns, folder, processes, console, scratch)


def _check_labels(columns: DataColumns, choice: AttackChoice) -> None:
    quieten()
    if choice.needs_labels and (classes := peek_at_classes(choice)):
        with warnings.catch_warnings(action="ignore"):  # They come once all the rows and the model are known.
            columns.read_labels(classes)
