"""Hand each command's flags to its job. Imports take seconds, so each comes as late as it can."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from rich.console import Console

from hf_vlaug.attacks.methods import METHODS, NOISE, VICTIM_ARGUMENTS
from hf_vlaug.cli.choices import AttackChoice, AttackJob, NoiseChoice
from hf_vlaug.cli.option_flags import OPTIONS_OF
from hf_vlaug.cli.outputs import check_outputs
from hf_vlaug.data.source import DataSource


def run(flags: Namespace, scratch: Path) -> str | None:
    """Return why a gate failed, if one did."""
    check_outputs(flags)
    commands = {"audit": _audit, "attack": _attack, "augment": _attack, "demo": _demo, "translate": _translate}
    return commands.get(flags.command, _read)(flags, Console(highlight=False, markup=False, emoji=False), scratch)


def _audit(flags: Namespace, console: Console, scratch: Path) -> str | None:
    from hf_vlaug.auditing.command import AuditFiles, run_audit
    from hf_vlaug.auditing.plan import OPTIONS, AuditChoice, AuditPlan

    options = {name: value for name, value in _given(flags).items() if name in OPTIONS}
    choice = AuditChoice.of(flags.model, flags.device, flags.tests, options, None)
    columns = {name: vars(flags)[name] for name in ("label_names", "labels", "target_column")}
    job = AttackJob(choice, _source(flags), **columns)
    plan = AuditPlan.checked(job, flags.rows, flags.baseline, dict(sorted(flags.fail_under or ())))  # The highest wins.
    files = AuditFiles(flags.output, flags.report, flags.summary, flags.model_card)
    files.check()
    return run_audit(plan, files, console, scratch)


def _source(flags: Namespace) -> DataSource:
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


def _attack(flags: Namespace, console: Console, scratch: Path) -> str | None:
    choice, source = _choice(flags), _source(flags)
    from hf_vlaug.cli.attacking import run_job

    job = AttackJob(
        choice,
        source,
        flags.mode,
        flags.label_names,
        flags.output,
        flags.report,
        flags.push_to_hub,
        flags.private,
        flags.fail_under,
        flags.keep,
        flags.rows_per_class,
        flags.labels,
        flags.target_column,
    )
    return run_job(job, console, scratch)


def _demo(flags: Namespace, console: Console, scratch: Path) -> None:
    choice = _choice(flags)
    from hf_vlaug.cli.demo import run_demo

    run_demo(choice, console, scratch)


def _translate(flags: Namespace, console: Console, scratch: Path) -> None:
    from hf_vlaug.cli.translating import translate_file

    names = ("encoding", "prefix", "device", "batch_tokens", "num_beams", "num_iterations")
    path = None if flags.input in (None, "-") else Path(flags.input)
    translate_file(flags.model, path, flags.output, **{name: value for name in names if (value := vars(flags)[name])})


def _read(flags: Namespace, console: Console, scratch: Path) -> None:
    from hf_vlaug.cli import results
    from hf_vlaug.reports.result_files import ResultColumns

    if flags.command == "score-sheet":
        return results.score(flags.sheets, flags.key, flags.encoding, console)
    columns = ResultColumns(flags.text_column, flags.pair_column, flags.label_column, flags.label_names)
    files = results.ResultFiles(flags.results, columns, flags.encoding)
    if flags.command == "compare":
        return results.compare(files, flags.report, console, scratch)
    return results.export(files, flags.output, flags.rows, flags.seed, console, scratch)


def _choice(flags: Namespace) -> AttackChoice:
    given = _given(flags)
    settings = {name: given[name] for name in OPTIONS_OF[flags.method] if name in given}
    if flags.method == NOISE:
        return NoiseChoice(None, NOISE, settings=settings | {"thesaurus": flags.thesaurus})
    names = (*METHODS[flags.method].helpers, "rewriter", "prefix", *VICTIM_ARGUMENTS)
    helpers = {name: given[name] for name in names if given.get(name)}
    settings.pop("prefix", None)  # Only the victim tells whether it is a translator's.
    return AttackChoice(flags.model, flags.method, flags.generator, flags.preset, flags.device, settings, helpers)


def _given(flags: Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(flags).items() if value is not None}
