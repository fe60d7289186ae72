"""`hf-vlaug score-sheet`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from hf_vlaug.cli.flags import add_encoding_flag
from hf_vlaug.reports.rating_sheets import score_sheets
from hf_vlaug.reports.record import refuse_repeats
from hf_vlaug.reports.terminal import show_grid

HELP = "Sum up filled-in sheets."


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("sheets", nargs="+", type=Path, metavar="SHEET", help="one filled-in copy for each rater")
    parser.add_argument("--key", type=Path, required=True, help="the .key.json file that export-sheet wrote")
    add_encoding_flag(parser, "a CSV sheet")


def run(flags: Namespace, console: Console) -> None:
    refuse_repeats(flags.sheets)
    console.print(show_grid(score_sheets(flags.sheets, flags.key, flags.encoding)))
