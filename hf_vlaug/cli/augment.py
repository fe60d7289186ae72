"""`hf-vlaug augment`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import pyarrow as pa
from rich.console import Console

from hf_vlaug.attacks.result import Keep
from hf_vlaug.cli.attack_flags import add_attack_flags, check_attack_flags
from hf_vlaug.cli.data_flags import add_data_flags, data_source
from hf_vlaug.cli.flags import count, refuse_flags
from hf_vlaug.cli.sharded_rows import augmented_in_shards, load_augmenter, read_checked
from hf_vlaug.data.files import remove_partials
from hf_vlaug.data.reading import stored
from hf_vlaug.data.writing import write_tables
from hf_vlaug.reports.terminal import show_grid
from hf_vlaug.runtime.console import tell
from hf_vlaug.runtime.processes import Process, launched_process

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_vlaug.augment.augmenter import Augmenter

HELP = "Write each row, followed by its adversarial copy."
_ROWS_AT_ONCE = 10_000


def add_flags(parser: ArgumentParser) -> None:
    add_data_flags(parser, ["train"])
    add = parser.add_argument
    add("--output", type=Path, help="a .jsonl, .csv, .tsv, .xlsx, .parquet or .conll file")
    add("--mode", choices=("append", "replace"), default="append", help="replace swaps texts and adds no rows")
    add("--keep", choices=get_args(Keep), help="hardest also copies the rows that no edit flips (successes)")
    add("--rows-per-class", type=count, metavar="N", help="only top up the smaller classes to N rows (--keep hardest)")
    add("--push-to-hub", metavar="REPO", help="push the rows to this dataset, with a card")
    add("--private", action="store_true", default=None, help="if that repository is new")
    add_attack_flags(parser)
    parser.set_defaults(report=None)


def run(flags: Namespace, console: Console) -> None:
    if not (flags.output or flags.push_to_hub):
        refuse_flags("the following arguments are required: --output (or --push-to-hub)")
    if flags.private and not flags.push_to_hub:
        refuse_flags("--private is for --push-to-hub")
    if flags.rows_per_class and (flags.mode != "append" or flags.num_examples):
        refuse_flags("--rows-per-class decides how many copies are added, so it takes no --mode or --num-examples")
    check_attack_flags(flags)
    with launched_process(console) as process:
        dataset, columns = read_checked(flags, process)
        beside = flags.output or Path(Path(flags.push_to_hub).name)
        if flags.push_to_hub and process.is_main:
            from hf_vlaug.hub.pushing import created_repository

            flags.push_to_hub = created_repository(flags.push_to_hub, "dataset", flags.private, flags.data)
        augmenter = load_augmenter(flags, columns, process)
        if flags.rows_per_class:
            _top_up(flags, dataset, augmenter, process)
            return
        with augmented_in_shards(flags, dataset, columns, augmenter, process, beside) as finished:
            if finished and flags.output:
                _write(flags, finished.shards.tables(), finished.rows_written, console)
            if finished and flags.push_to_hub:
                batches = (batch for table in finished.shards.tables() for batch in table.to_batches())
                rows = stored(batches, next(finished.shards.tables()).schema, process.scratch)
                _push(flags, rows, augmenter, str(dataset.split or "train"), "", finished.lines, console)


def _top_up(flags: Namespace, dataset: "Dataset", augmenter: "Augmenter", process: Process) -> None:
    """What is asked of a row depends on the others' answers, so this keeps no shards."""
    from hf_vlaug.augment.balancing import balanced

    def shared_out(ask: Callable[[Sequence[int]], list[Any]], rows: Sequence[int]) -> list[Any]:
        shares = process.gather(ask(rows[process.rank :: process.count]))
        return [shares[place % process.count][place // process.count] for place in range(len(rows))]

    console = process.console
    found = balanced(dataset, augmenter, flags.rows_per_class, shared_out, console.quiet)
    if not process.is_main:
        return
    rows = found.dataset
    console.print(show_grid([["Class", "Rows before", "After"], *(list(map(str, size)) for size in found.sizes)]))
    found.warn_of_shortfall()
    if flags.output:
        metadata = rows.features.arrow_schema.metadata  # Parquet keeps a `ClassLabel`'s names.
        tables = (table.replace_schema_metadata(metadata) for table in rows.with_format("arrow").iter(_ROWS_AT_ONCE))
        _write(flags, tables, len(rows), console)
    if flags.push_to_hub:
        added = f", of which {len(rows) - len(dataset)} top up the smaller classes"
        _push(flags, rows, augmenter, str(dataset.split or "train"), added, {}, console)


def _write(flags: Namespace, tables: Iterable[pa.Table], rows: int, console: Console) -> None:
    remove_partials(flags.output)
    write_tables(tables, flags.output, data_source(flags))
    tell(console, f"Wrote {rows} rows to {flags.output}.")


def _push(
    flags: Namespace,
    rows: "Dataset",
    augmenter: "Augmenter",
    split: str,
    of_which: str,
    figures: Mapping[str, str],
    console: Console,
) -> None:
    from hf_vlaug.augment.augmenter import dataset_card
    from hf_vlaug.hub.dataset_pushing import push_dataset

    results = {f"Rows in {split}": f"{len(rows)}{of_which}", **figures}
    card = dataset_card(augmenter, results, data=flags.data, subset=flags.subset, generator=flags.generator)
    push_dataset(rows, card, flags.push_to_hub, split=split)
    tell(console, f"Pushed {len(rows)} rows to the dataset {flags.push_to_hub}.")
