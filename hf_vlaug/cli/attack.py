"""`hf-vlaug attack`."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from rich.console import Console

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.output_columns import is_annotated, warn_of_kept_label
from hf_vlaug.cli.attack_flags import add_attack_flags, check_attack_flags, helpers_given
from hf_vlaug.cli.data_flags import add_data_flags, data_source
from hf_vlaug.cli.sharded_rows import augmented_in_shards, load_augmenter, read_checked
from hf_vlaug.data.files import check_writable, remove_partials
from hf_vlaug.data.found_columns import FoundColumns, table_of
from hf_vlaug.data.labels import NO_CLASS, LabelMap, spell_label
from hf_vlaug.data.source import HELD_OUT
from hf_vlaug.data.writing import write_tables
from hf_vlaug.reports.outcomes import Outcome, from_notes
from hf_vlaug.reports.page import PAGE_SUFFIXES, write_page
from hf_vlaug.reports.record import ORIGINAL_LABEL, Provenance, write_results
from hf_vlaug.runtime.console import tell
from hf_vlaug.runtime.processes import launched_process

if TYPE_CHECKING:
    from datasets import Dataset

    from hf_vlaug.runtime.jobs import ShardedRun

HELP = "Attack each row, and add the outcome to it as adv_* columns."


def add_flags(parser: ArgumentParser) -> None:
    add_data_flags(parser, HELD_OUT)
    parser.add_argument("--output", type=Path, help="a .jsonl, .csv, .tsv, .xlsx or .parquet file")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an .html page of the results")
    add_attack_flags(parser, without=["num_examples"])
    parser.set_defaults(mode="annotate", keep=None, rows_per_class=None, push_to_hub=None)


def run(flags: Namespace, console: Console) -> None:
    check_attack_flags(flags)
    if flags.report:
        check_writable("--report", flags.report, (), PAGE_SUFFIXES)
    with launched_process(console) as process:
        dataset, columns = read_checked(flags, process)
        augmenter = load_augmenter(flags, columns, process)
        info = augmenter.attack.info
        if flags.report and not info.verifies:
            raise ValueError("this attack was saved to ask no classifier, so it takes no --report.")
        dataset = _without_earlier_labels(dataset, columns, info)
        with augmented_in_shards(flags, dataset, columns, augmenter, process, flags.output or flags.report) as finished:
            if not finished:
                return
            if info.verifies and finished.run.caution:
                console.print(finished.run.caution)
            if flags.output:
                remove_partials(flags.output)
                _write(flags, finished.shards, columns, info, len(dataset))
                tell(console, f"Wrote {finished.rows_written} rows to {flags.output}.")
            if flags.report:
                write_page([finished.run], flags.report, _facts(flags, info, finished.seconds))
                tell(console, f"Wrote the report to {flags.report}.")


def _labels_need_words(columns: FoundColumns, info: SourceInfo) -> bool:
    """Tell whether a row's label is anything but one class in one column of the user's."""
    return info.labelling != "class" or columns.is_predicted or bool(columns.several)


def _without_earlier_labels(dataset: "Dataset", columns: FoundColumns, info: SourceInfo) -> "Dataset":
    """Remove an earlier attack's `adv_label`, to write it afresh. The user's own stays, even in earlier results."""
    if ORIGINAL_LABEL in dataset.column_names:
        return dataset.remove_columns([name for name in dataset.column_names if name in (ORIGINAL_LABEL, "adv_label")])
    if "adv_label" not in dataset.column_names:
        return dataset
    if _labels_need_words(columns, info):
        raise ValueError('this dataset has a column "adv_label", which would be overwritten. Rename it.')
    if _has_our_label(table_of(dataset), columns, info.class_names or {}):
        return dataset.remove_columns("adv_label")
    warn_of_kept_label()
    return dataset


def _has_our_label(table: pa.Table, columns: FoundColumns, classes: Mapping[int, str]) -> bool:
    """Ours has one class's name for each prediction."""

    def values(name: str) -> list[object]:
        return table[name].to_pylist()

    is_input = "adv_label" in (*columns.texts, columns.label)
    if is_input or table["adv_label"].type.num_fields or not is_annotated(table.column_names, values):
        return False
    names = list(map(spell_label, values("adv_label")))
    known = set(map(spell_label, [None, *classes, *classes.values(), *columns.labels, *(columns.label_names or ())]))
    numbers = map(spell_label, values("adv_prediction")) if "adv_prediction" in table.column_names else names
    pairs = {(number, name) for number, name in zip(numbers, names, strict=True) if number != str(NO_CLASS)}
    return set(names) <= known and len(pairs) == len(dict(pairs))


def _write(flags: Namespace, shards: "ShardedRun", columns: FoundColumns, info: SourceInfo, rows: int) -> None:
    """Add each prediction's name, and a record of what made the file."""
    from hf_vlaug.hub.card import public_name, source_settings

    if not (classes := info.class_names):
        write_tables(shards.tables(), flags.output, data_source(flags))
        return
    label_map = LabelMap(classes, columns.label_names)
    settings: dict[str, Any] = {"data": public_name(flags.data), "method": flags.method}
    settings |= source_settings(info.name, info.preset, info.settings, info.model_names)
    if _labels_need_words(columns, info):
        settings |= {"labelling": info.labelling, "labels": PREDICTED if columns.is_predicted else None}
        record = Provenance(columns.texts, ORIGINAL_LABEL, list(map(label_map.name_of, classes)), {}, settings, rows)
        added = {ORIGINAL_LABEL: lambda own: own.label or None, "adv_label": lambda own: own.prediction or None}
        write_results(_with_columns(shards, added), flags.output, record)
        return

    read = list(zip(columns.labels, columns.read_labels(classes), strict=True))
    # A class is spelled as the labels spell it, so that the two columns can be compared.
    names = {index: re.sub(r"^LABEL_(?=\d+$)", "", label_map.name_of(index)) for index in sorted(classes)}
    for label, index in reversed(read):
        if index is not None and isinstance(label, str) and spell_label(label)[0].isalpha():
            names[index] = label
    by_number = dict(enumerate(columns.label_names or ()))
    by_number |= {label_map.to_dataset(index): name for index, name in names.items()}
    class_names = [name for number, name in sorted(by_number.items()) if number >= 0]
    labels = {spell_label(label): "" if index is None else names[index] for label, index in read}
    spellings = {label_map.name_of(index): name for index, name in names.items()}
    has_names = any(name != str(index) for index, name in names.items())
    added = {"adv_label": lambda own: spellings.get(own.prediction)} if has_names else {}
    record = Provenance(columns.texts, columns.label, class_names, labels, settings, rows)
    write_results(_with_columns(shards, added), flags.output, record)


def _with_columns(shards: "ShardedRun", added: Mapping[str, Callable[[Outcome], str | None]]) -> Iterator[pa.Table]:
    for rows, table, notes in shards.results():
        for name in (name for name in added if name not in table.column_names):
            table = table.append_column(name, pa.array(map(added[name], from_notes(notes, rows)), pa.string()))
        yield table


def _facts(flags: Namespace, info: SourceInfo, seconds: float) -> dict[str, str]:
    settings = {name: value for name, value in info.settings.items() if value not in (None, ())}
    return {
        "Model": flags.model or info.model_names["victim"] or "",
        **({"Generator": flags.generator} if flags.generator else {}),
        "Data": flags.data,
        "Attack": f"{flags.method}, with the preset {info.preset}",
        "Settings": ", ".join(f"{name}={value}" for name, value in (settings | helpers_given(flags)).items()),
        "Time": f"{seconds:.1f} s on {info.device}",
    }
