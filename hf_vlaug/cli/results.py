"""Compare result files, and have people rate them. No model is loaded."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from hf_vlaug.data.files import check_writable
from hf_vlaug.reports.page import PAGE_SUFFIXES, write_page
from hf_vlaug.reports.ratings import score_sheets
from hf_vlaug.reports.record import record_beside
from hf_vlaug.reports.result_files import ResultColumns, read_run
from hf_vlaug.reports.runs import Run
from hf_vlaug.reports.sheet import export_sheet
from hf_vlaug.reports.sheet_files import SHEET_SUFFIXES
from hf_vlaug.reports.tables import class_grid, settings_grid, summary_grid
from hf_vlaug.reports.terminal import show_grid, tell


class ResultFiles(NamedTuple):
    paths: list[Path]
    columns: ResultColumns = ResultColumns()
    encoding: str = "utf-8"


def compare(files: ResultFiles, report: Path | None, console: Console, scratch: Path) -> None:
    if report:
        check_writable("--report", report, files.paths, PAGE_SUFFIXES)
    runs = _read_runs(files, scratch)
    rows = [Counter(example.texts for example in run.examples) for run in runs]
    facts = {"Files": ", ".join(map(str, files.paths))}
    if others := [run.name for run, texts in zip(runs, rows, strict=True) if texts != rows[0]]:
        facts["Caution"] = f"{others[0]} does not hold the same rows as {runs[0].name}, so the terms are not equal."
        warnings.warn(facts["Caution"], stacklevel=1)
    console.print(show_grid(summary_grid(runs)), "", show_grid(class_grid(runs)))
    for run in (run for run in runs if run.caution):
        tell(console, f"{run.name}: {run.caution}")
    if len(settings := settings_grid(runs)) > 1:
        console.print("", show_grid(settings))
        facts["Settings that differ"] = "; ".join(f"{name}: {' / '.join(values)}" for name, *values in settings[1:])
    if report:
        write_page(runs, report, facts)
        tell(console, f"Wrote the report to {report}.")


def export(files: ResultFiles, output: Path, rows: int, seed: int, console: Console, scratch: Path) -> None:
    check_writable("--output", output, files.paths, SHEET_SUFFIXES)
    key = output.with_suffix(".key.json")
    for path in (output, key):
        if path.exists():
            raise ValueError(f'"{path}" is there already, and ratings may depend on it. Choose another --output.')
    count = export_sheet(_read_runs(files, scratch), output, key, rows, seed)
    tell(console, f"Wrote {count} rows to {output}. Keep {key} from the raters.")


def score(sheets: list[Path], key: Path, encoding: str, console: Console) -> None:
    _require_distinct(sheets)
    console.print(show_grid(score_sheets(sheets, key, encoding)))


def _read_runs(files: ResultFiles, scratch: Path) -> list[Run]:
    paths, columns, encoding = files
    paths = [path for path in paths if path not in {record_beside(other) for other in paths}]  # As from results/*
    _require_distinct(paths)
    names = [path.name for path in paths] if len({path.name for path in paths}) == len(paths) else map(str, paths)
    runs = [read_run(name, path, columns, encoding, scratch) for name, path in zip(names, paths, strict=True)]
    if others := [run.name for run in runs if run.terms != runs[0].terms]:
        raise ValueError(f"{runs[0].name} and {others[0]} do not measure the same thing: their labels differ in kind.")
    # One file's names serve for the others' bare numbers.
    if lent := next((run.class_names for run in runs if not all(map(str.isdecimal, run.class_names))), None):
        runs = [run.with_class_names(lent) if _can_borrow(run, lent) else run for run in runs]
    numbered = [run.name for run in runs if run.by_class and all(map(str.isdecimal, run.by_class))]
    if numbered and (named := [run.name for run in runs if run.by_class and run.name not in numbered]):
        raise ValueError(f"{numbered[0]} numbers its classes, and {named[0]} names them. Pass --label-names.")
    return runs


def _can_borrow(run: Run, names: Sequence[str]) -> bool:
    if not run.is_numbered or not set(names).isdisjoint(run.class_names):
        return False
    used = (name for example in run.examples for name in (example.label, example.prediction) if name)
    return len(run.class_names) == len(names) if run.class_names else all(int(name) < len(names) for name in used)


def _require_distinct(paths: list[Path]) -> None:
    path, count = Counter(path.resolve() for path in paths).most_common(1)[0]
    if count > 1:
        raise ValueError(f'"{path.name}" is named twice.')
