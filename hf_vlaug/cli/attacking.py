"""`attack` and `augment`. Each check comes before the slow imports that it can do without."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from rich.console import Console

from hf_vlaug.cli.checks import DataColumns, checked_columns, load_classes, peek_at_classes
from hf_vlaug.cli.choices import AttackChoice, AttackJob
from hf_vlaug.cli.libraries import quieten
from hf_vlaug.data.files import check_writable, is_stream
from hf_vlaug.data.internals import class_names_in
from hf_vlaug.data.reading import preview_file, read_dataset
from hf_vlaug.data.writing import check_format, check_holds
from hf_vlaug.reports.page import PAGE_SUFFIXES
from hf_vlaug.reports.terminal import tell
from hf_vlaug.runtime.processes import Processes
from hf_vlaug.runtime.shards import claimed

if TYPE_CHECKING:
    from datasets import Dataset

_ROWS_PREVIEWED = 1000


def run_job(job: AttackJob, console: Console, scratch: Path) -> str | None:
    """Return why `fail_under` failed, if it did."""
    processes, data = Processes(), job.data
    console.quiet = not processes.is_main
    if job.report:
        check_writable("--report", job.report, (), PAGE_SUFFIXES)
    if job.output:
        check_format(job.output, has_outcomes=job.mode == "annotate")
    dataset, columns = read_checked(job, console, scratch)
    if job.output:
        table = dataset.with_format("arrow")[:]
        check_holds(job.output, table, data, _most_rows(job, table, columns))
    from hf_vlaug.cli.working import work

    check_against_model(job, columns, console)
    with work_folder(job.output or job.report or (job.repo_id and Path(Path(job.repo_id).name)), processes) as folder:
        return work(job, dataset, columns, folder, processes, console, scratch)


def _most_rows(job: AttackJob, table: pa.Table, columns: DataColumns) -> int:
    if job.rows_per_class:
        sizes = Counter(map(str, table[columns.label].to_pylist())).values()
        return sum(max(size, job.rows_per_class) for size in sizes)
    copies = 1 if job.mode == "annotate" else job.choice.settings.get("num_examples", 1)
    return len(table) * (copies + (job.mode == "append"))


def read_checked(job: AttackJob, console: Console, scratch: Path) -> tuple["Dataset", DataColumns]:
    data = job.data
    if (preview := preview_file(data, _ROWS_PREVIEWED)) is not None:
        _check_labels(checked_columns(preview, job, class_names_in(preview.schema)), job.choice)

    quieten("datasets")
    dataset = read_dataset(data, scratch)
    columns = checked_columns(dataset.with_format("arrow")[:], job, class_names_in(dataset.features.arrow_schema))
    tell(console, f"Read {len(dataset)} rows from {data.name}{f', split {dataset.split}' * bool(dataset.split)}.")
    _check_labels(columns, job.choice)
    quieten("transformers")
    return dataset, columns


def check_against_model(job: AttackJob, columns: DataColumns, console: Console) -> None:
    if job.choice.needs_labels and (classes := load_classes(job.choice, job)):
        columns.read_labels(classes)
    if columns.is_predicted and not job.labels:
        tell(console, "There is no label column (--label-column), so the model's own answers serve as labels.")


@contextmanager
def work_folder(path: Path | str | None, processes: Processes) -> Iterator[Path | None]:
    """Work is kept beside the file that it will become. A run that only prints keeps none."""
    folder = Path(path).with_name(f".{Path(path).name}.shards") if path and not is_stream(Path(path)) else None
    with claimed(folder) if folder and processes.is_main else nullcontext():
        yield folder


def _check_labels(columns: DataColumns, choice: AttackChoice) -> None:
    quieten()
    if choice.needs_labels and (classes := peek_at_classes(choice)):
        with warnings.catch_warnings(action="ignore"):  # They come once all the rows and the model are known.
            columns.read_labels(classes)
