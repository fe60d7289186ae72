"""Pass an audit's rows through all its tests, in shards that processes share and that outlast a kill."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.auditing.battery import Battery
from hf_vlaug.auditing.figures import UNCOUNTED, Figures
from hf_vlaug.auditing.gate import resolved
from hf_vlaug.auditing.plan import COMPARED, AuditPlan
from hf_vlaug.auditing.result import AuditResult
from hf_vlaug.auditing.sampling import WITHOUT_LABELS, Sample, sample
from hf_vlaug.auditing.tests import CLEAN
from hf_vlaug.augment.augmenter import Augmented, Augmenter
from hf_vlaug.cli.checks import DataColumns
from hf_vlaug.cli.sharded import ShardedRun
from hf_vlaug.data.label_sets import read_label_columns
from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.data.tags import tag_reader
from hf_vlaug.hub.card import public_name
from hf_vlaug.reports.notes import add_notes, notes_on
from hf_vlaug.reports.runs import Example
from hf_vlaug.reports.summary import Summary
from hf_vlaug.reports.terminal import progress_bar, tell
from hf_vlaug.runtime.processes import Processes

if TYPE_CHECKING:
    from datasets import Dataset


def choose_rows(
    plan: AuditPlan, dataset: "Dataset", columns: DataColumns, info: SourceInfo
) -> tuple["Dataset", Sample]:
    answers = [name for name in (columns.label, columns.target) if name]
    names = _label_names(dataset, columns)
    classes = map(spell_label, (*(info.class_names or {}).values(), *(names or ())))
    unusable = {"o"} if info.labelling == "tags" else {"-1", "nan", "<na>"}.difference(classes)
    seed = info.settings["seed"]
    rows = dataset.select_columns(list(dict.fromkeys([*columns.texts, *columns.several, *answers])))
    if columns.several:
        dataset, names = _with_one_label_column(rows, columns, info), None
    chosen = sample(dataset, columns.texts, answers, names, plan.rows, seed, unusable if columns.label else ())
    if plan.baseline:
        plan.baseline.check_rows(chosen.digest, len(chosen.indices))
    return rows.select(chosen.longest_first, keep_in_memory=True), chosen


def _with_one_label_column(rows: "Dataset", columns: DataColumns, info: SourceInfo) -> "Dataset":
    """The same rows are then sampled as from a column that names the labels."""
    cells = (rows.with_format("arrow")[:][name].to_pylist() for name in columns.several)
    found: list[Any] = read_label_columns(dict(zip(columns.label_names or (), cells, strict=True)))
    if info.labelling == "class":
        found = [names[0] if names else None for names in found]
    else:
        found = [[""] if names is None else names for names in found]
    return rows.remove_columns(columns.label).add_column(columns.label, found)


def run_tests(
    plan: AuditPlan,
    dataset: "Dataset",
    columns: DataColumns,
    folder: Path | None,
    processes: Processes,
    console: Console,
    scratch: Path,
    deliver: Callable[[AuditResult], None],
    may_fork: bool = False,
) -> AuditResult | None:
    """Only the main process gets the result. The shards stay until `deliver` has written it."""
    job = plan.job
    battery = job.choice.load(processes.device(job.choice.device), console.quiet)
    assert isinstance(battery, Battery)
    info = battery.info
    settings = _settings(info, plan, columns)
    rows, chosen = choose_rows(plan, dataset, columns, info)
    if plan.baseline:
        plan.baseline.check_settings(settings)
    floors = resolved(plan.floors, _classes(info, _label_names(dataset, columns)), columns.is_predicted)
    if len(rows) < len(dataset):
        why = "sampled by class" if len(rows) == plan.rows else "as the others lack a text or a label"
        tell(console, f"Auditing {len(rows)} of the {len(dataset)} rows, {why}.")

    names: dict[str, Any] = dict(zip(("text_column", "pair_column"), columns.texts, strict=False))
    names |= {"labels": PREDICTED} if columns.is_predicted else {"label_column": columns.several or columns.label}
    names["target_column"] = columns.target
    augmenter = Augmenter(battery, "annotate", label_names=job.label_names, **names)
    run, result = ShardedRun(rows, augmenter, folder or scratch / "shards", processes), None
    with run.resumable(console, is_kept=bool(folder)):
        describe, bar = partial(_notes_by_test, info=info), partial(progress_bar, "Auditing", is_quiet=console.quiet)
        # A function may keep a count or a connection, and each fork would load the thesaurus's models for itself.
        if may_fork and info.settings["has_gradients"] and not battery.finds_synonyms:
            run.work_in_forks(battery.model, bar(run.own_rows), describe, all_labels=columns.labels)
        if run.own_rows:
            with bar(run.own_rows) as tick:
                run.work(describe, progress=tick, all_labels=columns.labels)
        run.collect()
        if processes.is_main:
            about = _about(plan, info, dataset)
            numbers = [index + 1 for index in chosen.indices]
            figures = Figures(_examples(run, chosen), numbers, chosen.digest, settings, about)
            _account_for_skipped(figures, console)
            deliver(result := AuditResult(figures, plan.baseline, floors))
    return result


def _label_names(dataset: "Dataset", columns: DataColumns) -> Sequence[str] | None:
    return columns.label_names or getattr(getattr(dataset.features.get(columns.label), "feature", None), "names", None)


def _classes(info: SourceInfo, label_names: Sequence[str] | None) -> LabelMap:
    """A tagger's figures go by type of entity."""
    if info.labelling != "tags":
        return LabelMap(info.class_names or {}, label_names)
    return LabelMap(dict(enumerate(sorted(tag_reader(list((info.class_names or {}).values()), label_names).kinds))))


def _settings(info: SourceInfo, plan: AuditPlan, columns: DataColumns) -> dict[str, Any]:
    own = {name: info.settings[name] for name in ("has_gradients", "tests", "noise_rate", *COMPARED, "thesaurus")}
    target = "a column" if plan.job.target_column else info.settings["target"]
    measure = "consistency" if columns.is_predicted else "accuracy"
    return {
        "measure": measure,
        "labelling": info.labelling,
        **own,
        "target": target,
        "masked_lm": public_name(info.model_names.get("masked_lm")),
    }


def _about(plan: AuditPlan, info: SourceInfo, dataset: "Dataset") -> dict[str, Any]:
    name = info.model_names["victim"] if plan.job.choice.held else plan.job.choice.model  # type: ignore[attr-defined]
    names = {"model": public_name(name), "data": public_name(plan.job.data.name or None)}
    names |= {"subset": plan.job.data.subset, "split": dataset.split and str(dataset.split)}
    return names | {"rows_in_data": len(dataset), "task": info.task}


def _notes_by_test(augmented: Augmented, info: SourceInfo) -> dict[str, Any]:
    by_test = {CLEAN: augmented.results}
    for number, test in enumerate(info.settings["tests"]):
        by_test[test] = [
            replace(r.alternatives[number], label=r.label) if r.alternatives else r for r in by_test[CLEAN]
        ]
    return {test: notes_on(augmented._replace(results=own), info, 0, keeps_texts=True) for test, own in by_test.items()}


def _examples(run: ShardedRun, chosen: Sample) -> dict[str, list[Example]]:
    examples: dict[str, list[Example]] = {}
    for _, by_test in run.results():
        for test, notes in by_test.items():
            examples.setdefault(test, []).extend(add_notes(Summary(), notes))
    places = {index: place for place, index in enumerate(chosen.longest_first)}
    return {test: [own[places[index]] for index in chosen.indices] for test, own in examples.items()}


def _account_for_skipped(figures: Figures, console: Console) -> None:
    rows = zip(figures.examples[CLEAN], figures.outcomes[CLEAN], strict=True)
    reasons = Counter(example.score.outcome for example, mark in rows if mark == UNCOUNTED)
    tally = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    if not figures.shares[CLEAN].rows:
        raise ValueError(f"no row could be audited ({tally}).{WITHOUT_LABELS * ('unlabelled' in reasons)}")
    if reasons:
        tell(console, f"Rows that do not count: {tally}.")
