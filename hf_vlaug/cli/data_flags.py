"""The flags that name a model and its rows, and the reading of those rows."""

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.methods import NOISE
from hf_vlaug.cli.flags import add_encoding_flag, count, refuse_flags
from hf_vlaug.data.found_columns import FoundColumns, table_of
from hf_vlaug.data.reading import preview_file, read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.runtime.console import quieten, tell
from hf_vlaug.runtime.processes import Process

if TYPE_CHECKING:
    from datasets import Dataset

_ROWS_PREVIEWED = 1000


def add_data_flags(parser: argparse.ArgumentParser, splits: Sequence[str], needs_model: bool = False) -> None:
    add = parser.add_argument
    add(
        "--model",
        required=needs_model,
        help="a model, a PEFT adapter or a saved attack, by Hub id or folder; or package.module:function",
    )
    add("--prompt", metavar="TEXT", help="for a language model: holds {text}, and asks for a class's name")
    add = add_row_flags(parser, splits).add_argument
    add("--target-column", metavar="C", help="the class that each row's success must reach")


def add_row_flags(
    parser: argparse.ArgumentParser, splits: Sequence[str], needs_data: bool = True
) -> argparse._ArgumentGroup:
    parser.set_defaults(splits=splits)
    add = parser.add_argument
    add("--class-names", nargs="+", metavar="NAME", help="in order, where the model does not name them")
    add("--multi-label", action="store_true", default=None, help="a text may have several classes (as the model says)")
    add(
        "--data",
        required=needs_data,
        help="a CSV, TSV, JSON, Excel, CoNLL or Parquet file, a saved dataset or a Hub id",
    )
    group = parser.add_argument_group("data")
    add = group.add_argument
    add("--text-column", default="text", metavar="C", help="a name, or a position from 1 (text)")
    add("--pair-column", metavar="C", help="the second text, for tasks such as NLI")
    add(
        "--label-column",
        nargs="+",
        action="extend",
        metavar="C",
        help="classes, tags, spans or translations; repeat it where each label has a column of 0 and 1 (label)",
    )
    add("--labels", choices=[PREDICTED], help="take the model's own answers as labels (if there is no label column)")
    add("--label-names", nargs="+", metavar="NAME", help="the names of the label numbers, from 0 (the model's order)")
    add_encoding_flag(group, "a text file")
    add("--split", help=f"of a saved or Hub dataset ({', else '.join(splits)})")
    add("--subset", help="of a Hub dataset, such as sst2 for nyu-mll/glue")
    add("--limit", type=count, metavar="N", help="use the first N rows")
    return group


def data_source(flags: argparse.Namespace) -> DataSource:
    if flags.target is not None and flags.target_column is not None:
        refuse_flags("give --target or --target-column, not both")
    label, *more_labels = flags.label_column or ["label"]
    return DataSource(
        flags.data,
        text_columns=[name for name in (flags.text_column, flags.pair_column) if name is not None],
        label_column=label,
        more_label_columns=more_labels,
        splits=[flags.split] if flags.split else flags.splits,
        subset=flags.subset,
        encoding=flags.encoding,
        limit=flags.limit,
    )


def read_data(
    flags: argparse.Namespace, process: Process, find: Callable[[pa.Table], FoundColumns]
) -> tuple["Dataset", FoundColumns]:
    """`find` sees a file's first rows before the slow imports, so that a wrong column is refused at once."""
    source = data_source(flags)
    if (preview := preview_file(source, _ROWS_PREVIEWED)) is not None:
        find(preview)
    quieten("datasets")
    dataset = read_dataset(source, process.scratch)
    columns = find(table_of(dataset))
    split = f", split {dataset.split}" * bool(dataset.split)
    tell(process.console, f"Read {len(dataset)} rows from {source.name}{split}.")
    if columns.is_predicted and not flags.labels:
        tell(process.console, "There is no label column (--label-column), so the model's own answers serve as labels.")
    if getattr(flags, "method", None) != NOISE:
        quieten("transformers")
    return dataset, columns
