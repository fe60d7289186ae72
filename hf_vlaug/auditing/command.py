"""`hf-vlaug audit`."""

from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from hf_vlaug.auditing.card import check_card
from hf_vlaug.auditing.plan import AuditPlan
from hf_vlaug.auditing.result import AuditResult
from hf_vlaug.cli.attacking import check_against_model, read_checked, work_folder
from hf_vlaug.data.files import appending, check_writable
from hf_vlaug.reports.page import PAGE_SUFFIXES
from hf_vlaug.reports.terminal import tell
from hf_vlaug.runtime.processes import Processes

_SUFFIXES = (".json",), PAGE_SUFFIXES, (), (".md",)


class AuditFiles(NamedTuple):
    output: Path | None = None
    report: Path | None = None
    summary: Path | None = None
    model_card: Path | None = None

    def check(self) -> None:
        for (name, path), suffixes in zip(self._asdict().items(), _SUFFIXES, strict=True):
            if path:
                check_writable(f"--{name.replace('_', '-')}", path, (), suffixes)
        if self.summary and self.summary.name.lower() == "readme.md" and self.summary.exists():
            raise ValueError(
                f'--summary would add to "{self.summary}" at each run. --model-card would replace earlier figures.'
            )
        if self.model_card:
            check_card(self.model_card)


def run_audit(plan: AuditPlan, files: AuditFiles, console: Console, scratch: Path) -> str | None:
    """Return why the gate failed, if it did."""
    processes = Processes()
    console.quiet = not processes.is_main
    dataset, columns = read_checked(plan.job, console, scratch)
    from hf_vlaug.auditing.running import run_tests

    def deliver(result: AuditResult) -> None:
        console.print("", result, "")
        writers = result.save, result.save_report, lambda path: _add(path, result.to_markdown()), result.save_to_card
        for path, write in zip(files, writers, strict=True):
            if path:
                write(path)
                tell(console, f"Wrote {path}.")

    check_against_model(plan.job, columns, console)
    with work_folder(files.output or files.report or files.summary, processes) as folder:
        result = run_tests(plan, dataset, columns, folder, processes, console, scratch, deliver, may_fork=True)
    processes.close()
    return " ".join(result.failures) or None if result else None


def _add(path: Path, text: str) -> None:
    """Other steps of a job may have written their summaries there."""
    gap = "\n\n" if path.is_file() and path.stat().st_size else ""
    with appending(path) as file:
        file.write(f"{gap}{text}".encode())
