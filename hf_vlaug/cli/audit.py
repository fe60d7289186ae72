"""`hf-vlaug audit`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path

import pyarrow as pa
from rich.console import Console

from hf_vlaug.auditing.gate import Gate
from hf_vlaug.auditing.options import AuditOptions
from hf_vlaug.cli.data_flags import add_data_flags, data_source, read_data
from hf_vlaug.cli.flags import add_device_flag, add_option_flags, flag, given, share
from hf_vlaug.cli.functions import named_victim, names_a_function
from hf_vlaug.data.files import appending, check_writable
from hf_vlaug.data.found_columns import FoundColumns, find_columns, refuse_overlooked_labels
from hf_vlaug.data.source import HELD_OUT
from hf_vlaug.reports.page import PAGE_SUFFIXES
from hf_vlaug.runtime.console import tell
from hf_vlaug.runtime.processes import launched_process

HELP = "Find where a model breaks, and fail if it is worse than a baseline."
_SUFFIXES = {"output": (".json",), "report": PAGE_SUFFIXES, "summary": (), "model_card": (".md",)}


def add_flags(parser: ArgumentParser) -> None:
    add_data_flags(parser, HELD_OUT, needs_model=True)
    add = parser.add_argument_group("results").add_argument
    add("--output", type=Path, metavar="FILE", help="a .json file of the figures, to serve as a baseline")
    add("--report", type=Path, metavar="FILE", help="an .html page: the verdict, the weak spots and examples")
    add("--summary", type=Path, metavar="FILE", help="gets a short Markdown summary added, as for a pull request")
    add("--model-card", type=Path, metavar="FILE", help="a model's README.md, whose results get the figures")
    add = parser.add_argument_group("the gate, which fails with exit code 3").add_argument
    add(
        "--baseline",
        nargs="+",
        action="extend",
        metavar="OLD",
        help="an earlier --output or the earlier model, or several seeds of it: no figure may be worse beyond chance",
    )
    add(
        "--fail-under",
        type=_floor,
        nargs="+",
        action="extend",
        metavar="FLOOR",
        help="0.4 for every figure, typos=40%% for one, typos:each=0.2 for each class, or typos:CLASS=0.2 for one",
    )
    add_option_flags(group := parser.add_argument_group("tests"), fields(AuditOptions))
    add_device_flag(group)


def run(flags: Namespace, console: Console) -> str | None:
    """Return why the gate failed, if it did."""
    source, options = data_source(flags), AuditOptions(**given(flags, (own.name for own in fields(AuditOptions))))
    floors = dict(sorted(flags.fail_under or ()))  # Of two, the higher wins.
    gate = Gate.of(flags.baseline or (), floors, options)
    _check_files(flags)

    def find(table: pa.Table) -> FoundColumns:
        found = find_columns(table, source, flags.label_names, flags.target_column, is_predicted=bool(flags.labels))
        if found.is_predicted and not flags.labels:
            refuse_overlooked_labels(table, found, gate.is_set)
        return found

    with launched_process(console) as process:
        dataset, columns = read_data(flags, process, find)
        from hf_vlaug.auditing.audit import AuditPlan, run_audit

        model, *old = (named_victim(own) if names_a_function(own) else own for own in (flags.model, *gate.old_models))
        gate = gate._replace(old_models=old)
        plan = AuditPlan(model, None, flags.device, dataset, source, columns, options, gate, flags.model, may_fork=True)
        with run_audit(plan, process, flags.output or flags.report or flags.summary) as result:
            if not result:
                return None
            console.print("", result, "")
            writers: dict[str, Callable[[Path], None]] = {
                "output": result.save,
                "report": result.save_report,
                "summary": partial(_append, result.to_markdown()),
                "model_card": result.save_to_card,
            }
            for name, write in writers.items():
                if path := getattr(flags, name):
                    write(path)
                    tell(console, f"Wrote {path}.")
    return " ".join(result.failures) or None


def _floor(text: str) -> tuple[str, float]:
    """Read "0.4", "typos=40%" or "typos:each=0.2"."""
    name, _, least = text.rpartition("=")
    return name, share(least)


def _check_files(flags: Namespace) -> None:
    from hf_vlaug.auditing.card import check_card

    for name, path in given(flags, _SUFFIXES).items():
        check_writable(flag(name), path, (), _SUFFIXES[name])
    if flags.summary and flags.summary.name.lower() == "readme.md" and flags.summary.exists():
        raise ValueError(
            f'--summary would add to "{flags.summary}" at each run. --model-card would replace earlier figures.'
        )
    if flags.model_card:
        check_card(flags.model_card)


def _append(text: str, path: Path) -> None:
    """Other steps of a job may have written their summaries there."""
    gap = "\n\n" if path.is_file() and path.stat().st_size else ""
    with appending(path) as file:
        file.write(f"{gap}{text}".encode())
