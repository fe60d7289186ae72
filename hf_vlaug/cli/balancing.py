"""`augment --rows-per-class`. What is asked of a row depends on the others' answers, so it keeps no shards."""

from collections.abc import Callable, Sequence

from datasets import Dataset
from rich.console import Console

from hf_vlaug.augment.augmenter import Augmenter, dataset_card
from hf_vlaug.augment.balancing import Answers, balanced
from hf_vlaug.cli.choices import AttackJob
from hf_vlaug.data.files import remove_partials
from hf_vlaug.data.writing import write_tables
from hf_vlaug.hub.dataset_pushing import push_dataset
from hf_vlaug.reports.terminal import show_grid, tell
from hf_vlaug.runtime.processes import Processes

_ROWS_AT_ONCE = 10_000


def top_up(job: AttackJob, dataset: Dataset, augmenter: Augmenter, processes: Processes, console: Console) -> None:
    def shared_out(ask: Callable[[Sequence[int]], Answers], rows: Sequence[int]) -> Answers:
        shares = processes.gather(ask(rows[processes.rank :: processes.count]))
        return [shares[place % processes.count][place // processes.count] for place in range(len(rows))]

    found = balanced(dataset, augmenter, job.rows_per_class, shared_out, console.quiet)
    processes.close()
    if not processes.is_main:
        return
    rows = found.dataset
    console.print(show_grid([["Class", "Rows before", "After"], *(list(map(str, size)) for size in found.sizes)]))
    found.warn_of_shortfall()
    if job.output:
        remove_partials(job.output)
        metadata = rows.features.arrow_schema.metadata  # Parquet keeps a `ClassLabel`'s names.
        tables = rows.with_format("arrow").iter(_ROWS_AT_ONCE)
        write_tables((table.replace_schema_metadata(metadata) for table in tables), job.output)
        tell(console, f"Wrote {len(rows)} rows to {job.output}.")
    if job.repo_id:
        split = str(dataset.split or "train")
        results = {f"Rows in {split}": f"{len(rows)}, of which {len(rows) - len(dataset)} top up the smaller classes"}
        about = {"data": job.data.name, "subset": job.data.subset, "generator": job.choice.generator}
        push_dataset(rows, dataset_card(augmenter, results, **about), job.repo_id, split=split)
        tell(console, f"Pushed {len(rows)} rows to the dataset {job.repo_id}.")
