"""`hf_vlaug.audit`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
from datasets import Dataset, DatasetDict, IterableDataset
from rich.console import Console
from transformers import PreTrainedTokenizerBase

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.auditing.plan import AuditChoice, AuditPlan
from hf_vlaug.auditing.result import AuditResult
from hf_vlaug.auditing.running import run_tests
from hf_vlaug.auditing.tests import ROWS
from hf_vlaug.cli.attacking import work_folder
from hf_vlaug.cli.checks import checked_columns
from hf_vlaug.cli.choices import AttackJob
from hf_vlaug.data.batch import array_of
from hf_vlaug.data.cells import opened
from hf_vlaug.data.columns import matching_columns, one_or_several
from hf_vlaug.data.files import check_writable, scratch_folder
from hf_vlaug.data.internals import class_names_in
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import HELD_OUT, DataSource, choose_split
from hf_vlaug.data.tags import holds_spans
from hf_vlaug.runtime.loading import Device
from hf_vlaug.runtime.processes import Processes

Name = str | os.PathLike[str]


def audit(
    model: Any,
    tokenizer: Any = None,
    data: Any = None,
    *,
    baseline: AuditResult | Name | Mapping[str, Any] | None = None,
    fail_under: float | Mapping[str, float] | None = None,
    rows: int = ROWS,
    tests: Sequence[str] | None = None,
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
        baseline: An earlier audit of the same rows, or its file. A figure that is worse by more than chance fails.
        fail_under: A floor for every figure, or floors by "TEST", "TEST:CLASS" or "TEST:each".
        rows: The most rows audited. More are sampled by class.
        tests: Some of "noise", "typos", "synonyms" and "evasion". By default, all.
        label_column: Classes, tags or spans. A list names a column of 0 and 1 for each label.
        labels: With "predicted", the model's own answers serve as labels.
        output: Writes `audit.json` here. An interrupted audit then goes on from where it was.
        device: For a model that is given by name.
        **options: Those of `VLAttack` that suit an audit, such as `class_names`, `language` and `max_edits`.
    """
    if data is None and not isinstance(tokenizer, PreTrainedTokenizerBase):
        tokenizer, data = None, tokenizer
    if (labels is not None and str(labels) != PREDICTED) or isinstance(tokenizer, list | tuple):
        raise ValueError('give the labels as a column of the data, as in {"text": texts, "label": labels}.')
    is_named = isinstance(model, str | os.PathLike)
    if is_named and tokenizer is not None:
        raise TypeError("a model that is given by name brings its own tokenizer. Call audit(name, data).")
    name = os.fspath(model) if is_named else type(model).__name__
    choice = AuditChoice.of(name, device, tests, options, None if is_named else (model, tokenizer))
    file = os.fspath(data) if isinstance(data, str | os.PathLike) else ""
    label, *more = [wanted] if isinstance(wanted := one_or_several(label_column), str) else wanted
    texts = [str(name) for name in (text_column, pair_column) if name]
    source = DataSource(file, texts, label, HELD_OUT, more_label_columns=more)
    job = AttackJob(choice, source, label_names=label_names, labels=labels, target_column=target_column)
    earlier = Path(baseline) if isinstance(baseline, str | os.PathLike) else baseline
    plan = AuditPlan.checked(job, rows, earlier.to_dict() if isinstance(earlier, AuditResult) else earlier, fail_under)
    if output is not None:
        named = [path for path in (file, earlier, options.get("thesaurus")) if path and isinstance(path, str | Path)]
        models = [path for path in (model, options.get("masked_lm")) if isinstance(path, str | Path)]
        check_writable("output", Path(output), named, (".json",), models)

    # A training script may call this in one process alone, so it never waits for the others.
    processes, console = (
        Processes(is_alone=True),
        Console(stderr=True, quiet=not progress, force_jupyter=False, markup=False),
    )
    with scratch_folder() as scratch:
        dataset = read_dataset(source, scratch) if file else _as_dataset(data, source)
        columns = checked_columns(dataset.with_format("arrow")[:], job, class_names_in(dataset.features.arrow_schema))
        if columns.is_predicted and not labels and dataset.num_columns > len(columns.texts):
            warnings.warn("There is no label column, so the model's own answers serve as labels.", stacklevel=2)
        with work_folder(Path(output) if output else None, processes) as folder:
            deliver = (lambda result: result.save(output)) if output else (lambda _: None)
            result = run_tests(plan, dataset, columns, folder, processes, console, scratch, deliver)
    assert result
    return result


def _as_dataset(data: Any, source: DataSource) -> Dataset:
    if isinstance(data, DatasetDict):
        data = data[choose_split(data, source)]
    if isinstance(data, IterableDataset):
        raise TypeError("a stream cannot be sampled by class. Pass some of its rows, as list(stream.take(5000)).")
    if isinstance(data, Dataset):
        dataset = data.with_format(None)
    elif hasattr(data, "columns") and hasattr(data, "iloc"):
        dataset = _of_columns(data.to_dict("list"), source)
    elif isinstance(data, Mapping):
        dataset = _of_columns(data, source)
    elif hasattr(data, "__iter__"):
        rows = [_as_row(row, source.text_columns[0]) for row in data]
        names = dict.fromkeys(name for row in rows for name in row)
        dataset = _of_columns({name: [row.get(name) for row in rows] for name in names}, source)
    else:
        raise TypeError(f"audit needs data, such as a Dataset, a list of texts or a file's name, not {data!r:.60}.")
    if not len(dataset):
        raise ValueError("the data has no rows.")
    return dataset


def _as_row(row: Any, text: str) -> Mapping[str, Any]:
    if isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[1], Mapping):  # As spaCy's examples are.
        return {text: row[0], **row[1]}
    return row if isinstance(row, Mapping) else {text: row}


def _of_columns(columns: Mapping[Any, Any], source: DataSource) -> Dataset:
    """A column that mixes types is no obstacle unless it is read."""
    names, arrays = list(map(str, columns)), []
    read = {
        name
        for wanted in (*source.text_columns, *source.label_columns)
        for name in matching_columns(wanted, names, True)
    }
    for name, values in zip(names, columns.values(), strict=True):
        try:
            arrays.append(pa.array(list(values), from_pandas=True))
        except pa.ArrowException as error:
            if holds_spans(list(values), name):
                cells = (None if isinstance(cell, float) else opened(cell) for cell in values)  # pandas' NaN.
                arrays.append(array_of(list(cells), pa.json_()))
            elif name in read:
                raise ValueError(f'column "{name}" mixes kinds of value ({error}).') from None
            else:
                arrays.append(pa.array(map(str, values)))
    return Dataset(pa.table(arrays, names))
