"""`hf-vlaug compare`. No model is loaded."""

import warnings
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from rich.console import Console

from hf_vlaug.cli.flags import add_encoding_flag
from hf_vlaug.data.files import check_writable
from hf_vlaug.reports.page import PAGE_SUFFIXES, write_page
from hf_vlaug.reports.result_files import ResultColumns, read_runs
from hf_vlaug.reports.runs import AttackRun, class_grid, settings_grid, summary_grid
from hf_vlaug.reports.terminal import show_grid
from hf_vlaug.runtime.console import tell

HELP = "Put the result files of attack side by side."


def add_flags(parser: ArgumentParser) -> None:
    add_result_flags(parser)
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write an .html page")


def run(flags: Namespace, console: Console) -> None:
    if flags.report:
        check_writable("--report", flags.report, (), PAGE_SUFFIXES)
    runs = read_results(flags)
    rows = [Counter(outcome.texts for outcome in own) for own in runs]
    facts = {"Files": ", ".join(map(str, flags.results))}
    if others := [own.name for own, texts in zip(runs, rows, strict=True) if texts != rows[0]]:
        facts["Caution"] = f"{others[0]} does not hold the same rows as {runs[0].name}, so the terms are not equal."
        warnings.warn(facts["Caution"], stacklevel=1)
    console.print(show_grid(summary_grid(runs)), "", show_grid(class_grid(runs)))
    for own in (own for own in runs if own.caution):
        tell(console, f"{own.name}: {own.caution}")
    if len(settings := settings_grid(runs)) > 1:
        console.print("", show_grid(settings))
        facts["Settings that differ"] = "; ".join(f"{name}: {' / '.join(values)}" for name, *values in settings[1:])
    if flags.report:
        write_page(runs, flags.report, facts)
        tell(console, f"Wrote the report to {flags.report}.")


def add_result_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="+", type=Path, metavar="RESULTS", help="files that attack --output wrote")
    add("--text-column", metavar="C", help="(the one that adv_text was made from)")
    add("--pair-column", metavar="C", help="(the one that adv_pair was made from)")
    add("--label-column", metavar="C", help="(the one recorded, else label)")
    add("--label-names", nargs="+", metavar="NAME", help="the names of the label numbers, from 0")
    add_encoding_flag(parser, "the files")


def read_results(flags: Namespace) -> list[AttackRun]:
    columns = ResultColumns(flags.text_column, flags.pair_column, flags.label_column, flags.label_names)
    return read_runs(flags.results, columns, flags.encoding)
