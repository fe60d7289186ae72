"""What `attack` and `augment` share: check a file's rows, and pass them through an `Augmenter` in shards."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.methods import NOISE
from hf_vlaug.augment.output_columns import check_clashes
from hf_vlaug.cli.attack_flags import helpers_given, load_attack
from hf_vlaug.cli.data_flags import data_source, read_data
from hf_vlaug.data.batch import TRANSLATION, Batch, values_of
from hf_vlaug.data.columns import find_column, matching_columns
from hf_vlaug.data.found_columns import FoundColumns, distinct, find_columns, table_of
from hf_vlaug.data.offsets import Offsets
from hf_vlaug.data.source import ROWS_AT_ONCE
from hf_vlaug.data.tags import holds_words
from hf_vlaug.data.writing import check_fits, check_format, check_holds
from hf_vlaug.reports.outcomes import Outcome, Summary, as_notes, from_notes, outcomes_of, texts_in
from hf_vlaug.reports.runs import AttackRun, figure
from hf_vlaug.reports.terminal import show_lines, summary_lines
from hf_vlaug.runtime.console import Tick
from hf_vlaug.runtime.processes import Process

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_vlaug.augment.augmenter import Augmenter
    from hf_vlaug.runtime.jobs import ShardedRun

_ROWS_AHEAD = 1000  # More than the copies that one row can sensibly have.


class FinishedRows(NamedTuple):
    """`run` has the rows' outcomes only where a report will show them. `lines` sum them up."""

    shards: "ShardedRun"
    run: AttackRun
    lines: dict[str, str]
    rows_written: int
    seconds: float


def read_checked(flags: Namespace, process: Process) -> tuple["Dataset", FoundColumns]:
    """Find what is wrong with the rows now, rather than on the last row hours later."""
    if flags.output:
        check_format(flags.output, has_outcomes=flags.mode == "annotate")
    dataset, columns = read_data(flags, process, partial(_checked_columns, flags))
    if flags.output:
        table = table_of(dataset)
        check_holds(flags.output, table, data_source(flags), _most_rows(flags, table, columns))
    return dataset, columns


def load_augmenter(flags: Namespace, columns: FoundColumns, process: Process) -> "Augmenter":
    from hf_vlaug.augment.augmenter import Augmenter

    device = None if flags.method == NOISE else process.device(flags.device)
    attack, source = load_attack(flags, device, process.console.quiet), data_source(flags)
    info = attack.info
    if info.labelling == "reference":  # Class names in a column "label" must not pass for translations.
        if source.label_column == "label" or flags.labels:
            raise ValueError(
                f'"{flags.model}" writes text. To attack its translations, name the column of references with '
                "--label-column. To classify with it, give --prompt and --class-names."
            )
        if flags.rows_per_class:
            raise ValueError("a translation has no class, so --rows-per-class does not apply.")
    elif info.labelling == "class" and info.class_names:
        columns.read_labels(info.class_names)
    is_as_typed = not columns.label or matching_columns(source.label_column, [columns.label])
    return Augmenter(
        attack,
        flags.mode,
        text_column=flags.text_column,
        pair_column=flags.pair_column,
        label_column=columns.several or (source.label_column if is_as_typed else columns.label),
        label_names=flags.label_names,
        keep=flags.keep or ("hardest" if flags.rows_per_class else "successes"),
        labels=PREDICTED if columns.is_predicted else None,  # type: ignore[arg-type]
        target_column=flags.target_column,
    )


@contextmanager
def augmented_in_shards(
    flags: Namespace,
    dataset: "Dataset",
    columns: FoundColumns,
    augmenter: "Augmenter",
    process: Process,
    beside: Path | None,
) -> Iterator[FinishedRows | None]:
    """Only the main process gets the results, once it has printed their summary."""
    from datasets import Features

    from hf_vlaug.augment.augmenter import augment_batch, column_settings
    from hf_vlaug.runtime.jobs import NOISY_ROWS_WORTH_A_FORK, ROWS_WORTH_A_FORK, Job, ShardOutput, run_in_shards

    info, tables, features = augmenter.attack.info, dataset.with_format("arrow"), dataset.features

    def augment_shard(rows: range, tick: Tick) -> ShardOutput:
        started, given = time.perf_counter(), tables[rows.start : rows.stop]
        following = Batch(tables[rows.stop : rows.stop + _ROWS_AHEAD], features) if "source_id" in features else None
        found = augment_batch(augmenter, Batch(given, features), rows, columns.labels, following, progress=tick)
        table: pa.Table = found.output
        kept = {name: features[name] for name in given.column_names if table[name].type == given[name].type}
        typed = Features({**Features.from_arrow_schema(table.schema), **kept})  # Parquet keeps a `ClassLabel`'s names.

        outcomes = list(outcomes_of(found.results, found.originals, found.labels, info))
        notes = as_notes(outcomes, keeps_texts=augmenter.mode == "annotate")
        notes["refusals"] = sum((Counter(result.refusals) for result in found.results), Counter())
        notes["seconds"] = time.perf_counter() - started
        copies = (copy for result in found.results for copy in (*result.alternatives, *result.hardest))
        texts = texts_in(outcomes) | {text for copy in copies for text in (copy.text, copy.pair)}
        return ShardOutput(table.replace_schema_metadata(typed.arrow_schema.metadata), notes, texts)

    job = Job(
        title="Attacking",
        work=augment_shard,
        rows=dataset,
        label_names=augmenter.label_names,
        settings={**column_settings(augmenter), "attack": info.name, **info.settings, **info.reading},
        digests=info.digests(),
        device=info.device,
        forks_from_rows=NOISY_ROWS_WORTH_A_FORK if flags.method == NOISE else ROWS_WORTH_A_FORK,
    )
    with run_in_shards(job, process, beside) as shards:
        yield _summed_up(flags, shards, augmenter, process) if shards else None


def _summed_up(flags: Namespace, shards: "ShardedRun", augmenter: "Augmenter", process: Process) -> FinishedRows:
    info, summary, written, seconds = augmenter.attack.info, Summary(), 0, 0.0
    kept: list[Outcome] = []
    refusals: Counter[str] = Counter()
    for rows, table, notes in shards.results():
        summary.add(outcomes := from_notes(notes, rows, flags.method))
        kept += outcomes if flags.report else []
        refusals.update(notes["refusals"])
        written, seconds = written + len(table), seconds + notes["seconds"] / shards.side_by_side
    settings = {**info.settings, **info.model_names, **helpers_given(flags)}
    run = AttackRun(kept, info.labelling, name=flags.method, settings=settings, is_predicted=bool(augmenter.labels))
    lines = summary_lines(summary, refusals, run.terms, info.verifies)
    process.console.print(show_lines(lines | {"Rows a second": figure(summary.statuses.total() / seconds, ".2f")}))
    return FinishedRows(shards, run, lines, written, seconds)


def _checked_columns(flags: Namespace, table: pa.Table) -> FoundColumns:
    source, table = data_source(flags), _with_languages(table, flags.text_column)
    columns = find_columns(
        table,
        source,
        flags.label_names,
        flags.target_column,
        is_predicted=bool(flags.labels),
        may_predict=bool(flags.model) and not flags.rows_per_class,
        needs_labels=flags.method != NOISE or bool(flags.rows_per_class),
    )
    if flags.rows_per_class:  # Tags are no classes.
        find_column("label", source.label_column, table.column_names)
    check_clashes(
        flags.mode, table.column_names, lambda name: distinct(table[name]), columns.texts, flags.keep == "hardest"
    )
    if not holds_words(values_of(table[columns.texts[0]][:ROWS_AT_ONCE])):
        read = [*columns.texts, *[columns.label] * columns.has_spans]
        _check_offsets(table.select(read) if flags.mode == "annotate" else table, columns)
    for output in filter(None, [flags.output, flags.push_to_hub and Path("pushed.parquet")]):
        check_fits(output, table.schema)
    return columns


def _with_languages(table: pa.Table, text_column: str) -> pa.Table:
    """Each language of a "translation" column counts as a column."""
    names = table.column_names
    if (
        TRANSLATION in names
        and pa.types.is_struct(table[TRANSLATION].type)
        and not matching_columns(text_column, names)
    ):
        for language, texts in zip(table[TRANSLATION].type.names, table[TRANSLATION].flatten(), strict=True):
            table = table.append_column(language, texts)
    return table


def _check_offsets(table: pa.Table, columns: FoundColumns) -> None:
    def check(rows: pa.Table, numbers: range) -> Any:
        return Offsets(rows.column_names, lambda name: values_of(rows[name]), columns.texts, columns.label, numbers)

    for start in range(0, len(table), ROWS_AT_ONCE) if table.num_columns > len(columns.texts) else ():
        check(table.slice(start, ROWS_AT_ONCE), range(start, len(table)))


def _most_rows(flags: Namespace, table: pa.Table, columns: FoundColumns) -> int:
    if flags.rows_per_class:
        sizes = Counter(map(str, table[columns.label].to_pylist())).values()
        return sum(max(size, flags.rows_per_class) for size in sizes)
    copies = 1 if flags.mode == "annotate" else flags.num_examples or 1
    return len(table) * (copies + (flags.mode == "append"))
