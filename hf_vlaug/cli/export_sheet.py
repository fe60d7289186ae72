"""`hf-vlaug export-sheet`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from hf_vlaug.cli.compare import add_result_flags, read_results
from hf_vlaug.cli.flags import count
from hf_vlaug.data.files import check_writable
from hf_vlaug.reports.rating_sheets import SHEET_SUFFIXES, export_sheet
from hf_vlaug.runtime.console import tell

HELP = "Write a blind, shuffled sheet of successes for people to rate, and its key."


def add_flags(parser: ArgumentParser) -> None:
    add_result_flags(parser)
    parser.add_argument("--output", type=Path, required=True, help="an .xlsx or .csv file; the key goes beside it")
    parser.add_argument("--rows", type=count, default=100, metavar="N", help="most successes from each file (100)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(0)")


def run(flags: Namespace, console: Console) -> None:
    check_writable("--output", flags.output, (), SHEET_SUFFIXES)
    key = flags.output.with_suffix(".key.json")
    for path in (flags.output, key):
        if path.exists():
            raise ValueError(f'"{path}" is there already, and ratings may depend on it. Choose another --output.')
    rows = export_sheet(read_results(flags), flags.output, key, flags.rows, flags.seed)
    tell(console, f"Wrote {rows} rows to {flags.output}. Keep {key} from the raters.")
