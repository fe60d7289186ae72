"""An audit from start to end: load the victim, sample the rows, test them in shards, and gate the figures."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeGuard

import numpy as np
import pyarrow as pa
from datasets import Dataset
from rich.console import Console
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.auditing.advice import defences_of
from hf_vlaug.auditing.baseline import Baseline, as_stored, read_baseline
from hf_vlaug.auditing.deployed import goal_for
from hf_vlaug.auditing.figures import AuditFigures, Finding
from hf_vlaug.auditing.gate import Gate
from hf_vlaug.auditing.options import CLEAN, AuditOptions
from hf_vlaug.auditing.result import AuditResult
from hf_vlaug.auditing.row_tests import AuditRunner
from hf_vlaug.auditing.sample import WITHOUT_LABELS, Sample, label_names_in, sample_rows
from hf_vlaug.augment.input_reader import InputReader
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import one_or_several
from hf_vlaug.data.files import check_writable, is_stream, scratch_folder
from hf_vlaug.data.found_columns import FoundColumns, find_columns, refuse_overlooked_labels, table_of
from hf_vlaug.data.in_memory import as_dataset
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import HELD_OUT, DataSource
from hf_vlaug.data.tags import tag_reader
from hf_vlaug.hub.attack_files import read_saved
from hf_vlaug.hub.card import public_name
from hf_vlaug.reports.outcomes import texts_in
from hf_vlaug.runtime.console import Tick, loading_models, tell
from hf_vlaug.runtime.fetching import fetching
from hf_vlaug.runtime.jobs import ROWS_WORTH_A_FORK, Job, ShardedRun, ShardOutput, run_in_shards
from hf_vlaug.runtime.loading import Device, lasting_name
from hf_vlaug.runtime.processes import Process
from hf_vlaug.victims.loading import load_victim
from hf_vlaug.victims.translator import translates
from hf_vlaug.victims.wrapping import as_victim

Name = str | os.PathLike[str]


def audit(
    model: Any,
    tokenizer: Any = None,
    data: Any = None,
    *,
    baseline: Any = None,
    fail_under: float | Mapping[str, float] | None = None,
    text_column: str = "text",
    pair_column: str | None = None,
    label_column: str | Sequence[str] = "label",
    label_names: Sequence[str] | None = None,
    labels: Literal["predicted"] | None = None,
    target_column: str | None = None,
    output: Name | None = None,
    device: Device = None,
    progress: bool = True,
    **options: Any,
) -> AuditResult:
    """Measure a model under random noise, and under the worst typos, synonyms and evasion within a small budget.

    Args:
        model: Any victim that `VLAttack` takes, or its Hub id or folder. One that needs no `tokenizer` may be followed
            by `data` at once.
        data: A `Dataset`, a data frame, a mapping of columns, a list of rows or of texts, or a file's name.
        baseline: An earlier audit of the same rows or its file; or the earlier model, by name, as a (model, tokenizer)
            pair or as `model` is given. A list has several, such as the seeds of one recipe. A figure that is worse
            by more than chance fails.
        fail_under: A floor for every figure, or floors by "TEST", "TEST:CLASS" or "TEST:each".
        label_column: Classes, tags or spans. A list names a column of 0 and 1 for each label.
        labels: With "predicted", the model's own answers serve as labels.
        output: Writes `audit.json` here. An interrupted audit then goes on from where it was.
        device: For a model that is given by name.
        **options: Fields of `AuditOptions`. `rows` is the most that are edited (500), and more are sampled by class.
            `tests` are some of "noise", "typos", "synonyms" and "evasion" (all). Under the probability `threshold`,
            the answer is `other_label`. `margin` is the loss that the luck of training may explain (0.03). Most
            others are as for `VLAttack`, such as `class_names`, `language` and `max_edits`.
    """
    if data is None and not isinstance(tokenizer, PreTrainedTokenizerBase):
        tokenizer, data = None, tokenizer
    if (labels is not None and str(labels) != PREDICTED) or isinstance(tokenizer, list | tuple):
        raise ValueError('give the labels as a column of the data, as in {"text": texts, "label": labels}.')
    if _is_name(model) and tokenizer is not None:
        raise TypeError("a model that is given by name brings its own tokenizer. Call audit(name, data).")
    chosen = _read_options(options)
    if chosen.target is not None and target_column is not None:
        raise ValueError("give target or target_column, not both.")
    baselines = _read_baselines(baseline, tokenizer)
    gate = Gate.of(baselines, fail_under, chosen)
    if output is not None:
        inputs, models = (data, *baselines, chosen.thesaurus), (model, *baselines, chosen.masked_lm)
        check_writable("output", Path(output), filter(_is_name, inputs), (".json",), filter(_is_name, models))
    label, *more = [wanted] if isinstance(wanted := one_or_several(label_column), str) else wanted
    texts = [str(name) for name in (text_column, pair_column) if name]
    source = DataSource(os.fspath(data) if _is_name(data) else "", texts, label, HELD_OUT, more_label_columns=more)

    with scratch_folder() as scratch:
        dataset = read_dataset(source, scratch) if source.name else as_dataset(data, source)
        columns = find_columns(table_of(dataset), source, label_names, target_column, is_predicted=bool(labels))
        if columns.is_predicted and not labels and dataset.num_columns > len(columns.texts):
            refuse_overlooked_labels(table_of(dataset), columns, gate.is_set)
            warnings.warn("There is no label column, so the model's own answers serve as labels.", stacklevel=2)
        # A training script may call this in one process alone, so it never waits for the others, and never forks.
        process = Process(Console(stderr=True, quiet=not progress, force_jupyter=False, markup=False), scratch)
        plan = AuditPlan(model, tokenizer, device, dataset, source, columns, chosen, gate)
        with run_audit(plan, process, Path(output) if output else None) as result:
            assert result
            if output:
                result.save(output)
    return result


@dataclass(frozen=True)
class AuditPlan:
    """What the function and the command both come to. `model` is a victim in memory, or the name of one."""

    model: Any
    tokenizer: Any
    device: Device
    dataset: Dataset
    source: DataSource
    columns: FoundColumns
    options: AuditOptions
    gate: Gate
    model_name: str | None = None
    may_fork: bool = False


@contextmanager
def run_audit(plan: AuditPlan, process: Process, output: Path | None) -> Iterator[AuditResult | None]:
    """Only the main process gets the result. The work stays beside `output` until the caller has written it."""
    dataset, columns = plan.dataset, plan.columns
    tests = _tests_of(plan, process)
    rows, sample = sample_rows(
        dataset, columns, tests.info, plan.options, [it.rows_digest for it in plan.gate.baselines]
    )
    gate = plan.gate.fitted(sample.digest, len(sample.edited), _settings(plan, tests), _classes(plan, tests.info))
    if len(sample.edited) < len(dataset):
        why = "sampled by class" if len(sample.edited) == plan.options.rows else "as the others lack a text or a label"
        more = f" The clean figures are of {len(rows)}." * (len(rows) > len(sample.edited))
        tell(process.console, f"Auditing {len(sample.edited)} of the {len(dataset)} rows, {why}.{more}")

    with ExitStack() as kept_work:

        def measure(own: AuditPlan, tests: AuditRunner, title: str, suffix: str = "") -> AuditFigures | None:
            beside = output.with_name(output.name + suffix) if output and not is_stream(output) else None
            run = kept_work.enter_context(run_in_shards(_job(own, tests, rows, sample, title), process, beside))
            return _figures(own, tests, sample, run) if run else None

        def audited(number: int, old: Any) -> list[Baseline]:
            model, tokenizer = old if isinstance(old, tuple) else (old, None)
            own, name = replace(plan, model=model, tokenizer=tokenizer, model_name=None), "the baseline"
            old_tests = _tests_of(own, process, list((tests.victim.id2label).values()))
            Baseline(name, "", _settings(own, old_tests), {}, {}, []).check_settings(_settings(plan, tests))
            found = measure(own, old_tests, f"Auditing baseline {number}", f".baseline-{number}")
            return [read_baseline(as_stored(found))] if found else []

        earlier = [own for number, old in enumerate(gate.old_models, start=1) for own in audited(number, old)]
        if figures := measure(plan, tests, "Auditing"):
            _tell_of_skipped(figures, process.console)
        yield AuditResult(figures, gate._replace(baselines=[*gate.baselines, *earlier])) if figures else None


def _tests_of(plan: AuditPlan, process: Process, later_classes: Sequence[str] = ()) -> AuditRunner:
    with loading_models(process.console.quiet):
        victim = _victim_of(plan, process)
        goal = goal_for(victim, plan.options, label_names_in(plan.dataset, plan.columns), later_classes)
        return AuditRunner(victim, goal, plan.options)


def _victim_of(plan: AuditPlan, process: Process) -> Any:
    model, tokenizer, options = plan.model, plan.tokenizer, plan.options
    if _is_name(model):
        saved = read_saved(model)  # Of a saved attack, only its victim is audited.
        name = saved.victim_beside(model) if saved else model
        with fetching(name, **saved.victim_place if saved and name is not model else {}):
            model, tokenizer = load_victim(name, process.device(plan.device), options.prompt is not None)
    elif options.prompt is None and tokenizer is not None and translates(model):
        raise ValueError("an audit is for classifiers and taggers, and this is a translation model.")
    return as_victim(model, tokenizer, options.batch_tokens, options.class_names, options.prompt, options.multi_label)


def reader_of(columns: FoundColumns) -> InputReader:
    return InputReader(**_column_names(columns), label_names=columns.given_names, target_column=columns.target)


def _column_names(columns: FoundColumns) -> dict[str, Any]:
    names = dict(zip(("text_column", "pair_column"), columns.texts, strict=False))
    return names | (
        {"labels": PREDICTED} if columns.is_predicted else {"label_column": columns.several or columns.label}
    )


def _job(plan: AuditPlan, tests: AuditRunner, rows: Dataset, sample: Sample, title: str) -> Job:
    columns, tables, reader = plan.columns, rows.with_format("arrow"), reader_of(plan.columns)

    def test_shard(numbers: range, tick: Tick) -> ShardOutput:
        batch = Batch(tables[numbers.start : numbers.stop], rows.features)
        places = sample.order[numbers.start : numbers.stop]
        inputs = reader.read(batch, tests.info, columns.labels, places)
        findings = tests.run(inputs, [place in sample.edited for place in places], len(sample.edited), tick)
        return ShardOutput(pa.table({}), findings, texts_in(own.outcome for own in findings))

    reading = {"labels": None, **_column_names(columns), "target_column": columns.target, **tests.info.reading}
    reading |= {"threshold": plan.options.threshold, "other": getattr(tests.goal, "other", None)}
    return Job(
        title=title,
        work=test_shard,
        rows=rows,
        label_names=columns.given_names,
        settings={**reading, **tests.info.settings, **tests.settings, "edited rows": len(sample.edited)},
        digests=tests.digests,
        device=str(tests.victim.device),
        forks_from_rows=ROWS_WORTH_A_FORK if plan.may_fork else math.inf,
    )


def _settings(plan: AuditPlan, tests: AuditRunner) -> dict[str, Any]:
    settings = {"measure": "consistency" if plan.columns.is_predicted else "accuracy", **tests.settings}
    return settings | ({"target": "a column"} if plan.columns.target else {})


def _figures(plan: AuditPlan, tests: AuditRunner, sample: Sample, run: ShardedRun) -> AuditFigures:
    """Put the findings back in the sample's order, which a baseline shares."""
    findings = (Finding.from_json(values) for _, _, notes in run.results() for values in notes)
    found = {(own.outcome.test, own.outcome.row): own for own in findings}
    weights = {CLEAN: sample.clean} | dict.fromkeys(plan.options.tests, sample.edited)
    other = getattr(tests.goal, "other", None)
    figures = AuditFigures(
        sampled={test: [found[test, n]._replace(weight=w) for n, w in own.items()] for test, own in weights.items()},
        labelling=tests.info.labelling,
        other=None if other is None else _classes(plan, tests.info).name_of(other),
        rows_digest=sample.digest,
        settings=_settings(plan, tests),
        about=_about(plan, tests) | {"rows_left_out": sample.left_out},
    )
    if not all(figures.by_test.values()):
        tally = _skipped(figures)
        raise ValueError(f"no row could be audited ({tally}).{WITHOUT_LABELS * ('unlabelled' in tally)}")
    if plan.options.threshold and figures.labelling == "class" and not figures.tells_confidence:
        raise ValueError("a threshold needs probabilities, and this model gives only classes. Leave it out.")
    return figures


def _classes(plan: AuditPlan, info: SourceInfo) -> LabelMap:
    """A tagger's figures go by type of entity."""
    label_names = label_names_in(plan.dataset, plan.columns)
    if info.labelling != "tags":
        return LabelMap(info.class_names or {}, label_names)
    return LabelMap(dict(enumerate(sorted(tag_reader(list((info.class_names or {}).values()), label_names).kinds))))


def _about(plan: AuditPlan, tests: AuditRunner) -> dict[str, Any]:
    own_name = os.fspath(plan.model) if _is_name(plan.model) else lasting_name(getattr(tests.victim, "model", None))
    return {
        "model": public_name(plan.model_name or own_name),
        "data": public_name(plan.source.name or None),
        "subset": plan.source.subset,
        "split": plan.dataset.split and str(plan.dataset.split),
        "rows_in_data": len(plan.dataset),
        "task": tests.info.task,
        "other_label": plan.options.other_label,
        "threshold": plan.options.threshold,
        "defences": defences_of(tests.victim),
    }


def _skipped(figures: AuditFigures) -> str:
    reasons = Counter(own.outcome.status for own in figures.sampled[CLEAN] if own.outcome.held is None)
    return ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())


def _tell_of_skipped(figures: AuditFigures, console: Console) -> None:
    if tally := _skipped(figures):
        tell(console, f"Rows that do not count: {tally}.")


def _read_baselines(given: Any, tokenizer: Any) -> list[Any]:
    """A model that comes with no tokenizer shares the audited one's."""
    if isinstance(given, list | tuple) and not (given and isinstance(given[-1], PreTrainedTokenizerBase)):
        if not given:
            raise ValueError("baseline is an empty list, so nothing would be compared.")
        return [own for item in given for own in _read_baselines(item, tokenizer)]
    if isinstance(given, PreTrainedModel) or hasattr(given, "peft_config"):
        return [(given, tokenizer)]
    given = tuple(given) if isinstance(given, list) else given
    return [] if given is None else [given.to_dict() if isinstance(given, AuditResult) else given]


def _read_options(given: Mapping[str, Any]) -> AuditOptions:
    """None stands for the default, but for the language, where it means one that has no word list."""
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
    return AuditOptions.of(**{name: value for name, value in plain.items() if value is not None or name == "language"})


def _is_name(value: object) -> TypeGuard[Name]:
    return isinstance(value, str | os.PathLike)
