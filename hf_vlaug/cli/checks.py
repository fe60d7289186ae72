"""Find what is wrong with the rows before torch is imported, rather than on the last row hours later."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import pyarrow as pa

from hf_vlaug.augment.output_columns import check_clashes
from hf_vlaug.cli.choices import AttackChoice, AttackJob
from hf_vlaug.data.batch import values_of
from hf_vlaug.data.columns import find_column, lacks_labels, matching_columns
from hf_vlaug.data.label_sets import check_for_label_columns, label_names_of
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.offsets import Offsets
from hf_vlaug.data.source import ROWS_AT_ONCE
from hf_vlaug.data.tags import holds_spans, holds_words, usual_tag_column
from hf_vlaug.data.writing import check_fits

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.null())


class DataColumns(NamedTuple):
    """The columns' names as the data spells them, its distinct labels, and the names of its label numbers."""

    texts: list[str]
    label: str  # Empty if there is none, as noise needs none.
    labels: list[Any]
    label_names: Sequence[str] | None
    is_class_label: bool
    is_predicted: bool = False
    target: str | None = None
    several: Sequence[str] = ()  # Where each label has a column. `label` is the first.

    def read_labels(self, classes: Mapping[int, str]) -> list[int | None]:
        """A `ClassLabel` stores a missing label as -1, even if it has a class called "-1"."""
        labels = (None if self.is_class_label and label == -1 else label for label in self.labels)
        return LabelMap(classes, self.label_names).to_model(labels)


def checked_columns(table: pa.Table, job: AttackJob, own_names: Mapping[str, Sequence[str]]) -> DataColumns:
    """`own_names` are those of each `ClassLabel` column."""
    table = _with_languages(table, job.data.text_columns[0])
    names = table.column_names
    wanted = zip(("text", "pair"), job.data.text_columns, strict=False)
    texts = [find_column(role, name, names) for role, name in wanted]
    for name in texts:
        if getattr(table[name].type, "value_type", table[name].type) not in _TEXT_TYPES or pa.types.is_dictionary(
            table[name].type
        ):
            raise ValueError(f'column "{name}" must hold text, but it holds {table[name].type}.')
    may_predict = job.choice.needs_labels and job.choice.model and not job.rows_per_class
    first_rows = table.slice(0, ROWS_AT_ONCE)
    tags = usual_tag_column(job.data.label_column, names, lambda name: values_of(first_rows[name]), texts[0])
    wanted_label = job.data.label_column if job.rows_per_class else tags or job.data.label_column
    is_predicted = bool(job.labels or (may_predict and lacks_labels(wanted_label, names)))
    if is_predicted and not job.labels:
        check_for_label_columns(names, lambda name: _distinct(table[name]))
    target = job.target_column and find_column("target", job.target_column, names)
    has_labels = not is_predicted and (
        job.choice.needs_labels or job.rows_per_class or wanted_label != "label" or matching_columns("label", names)
    )
    label = find_column("label", wanted_label, names) if has_labels else ""
    several = [label, *(find_column("label", name, names) for name in job.data.more_label_columns)] if label else []
    several = several if len(several) > 1 else []
    has_spans = bool(label) and holds_spans(values_of(first_rows[label]), label)
    if job.choice.writes_rows:
        check_clashes(job.mode, names, lambda name: _distinct(table[name]), texts, job.keep == "hardest")
    if not holds_words(values_of(first_rows[texts[0]])):
        _check_offsets(table if job.mode != "annotate" else table.select([*texts, *[label] * has_spans]), texts, label)
    for output in filter(None, [job.output, Path("pushed.parquet") if job.repo_id else None]):
        check_fits(output, table.schema)
    return DataColumns(
        texts,
        label,
        _distinct(table[label]) if job.choice.needs_labels and label and not (several or has_spans) else [],
        label_names_of(several, job.label_names) if several else job.label_names or own_names.get(label),
        label in own_names,
        is_predicted,
        target,
        several,
    )


def _check_offsets(table: pa.Table, texts: list[str], label: str) -> None:
    for start in range(0, len(table), ROWS_AT_ONCE) if table.num_columns > len(texts) else ():
        rows = table.slice(start, ROWS_AT_ONCE)
        Offsets(rows.column_names, lambda name: values_of(rows[name]), texts, label, range(start, len(table)))  # noqa: B023


def _with_languages(table: pa.Table, text_column: str) -> pa.Table:
    """Each language of a "translation" column counts as a column."""
    names = table.column_names
    if (
        "translation" in names
        and pa.types.is_struct(table["translation"].type)
        and not matching_columns(text_column, names)
    ):
        for language, texts in zip(table["translation"].type.names, table["translation"].flatten(), strict=True):
            table = table.append_column(language, texts)
    return table


def _distinct(column: pa.ChunkedArray) -> list[Any]:
    try:
        return column.unique().to_pylist()
    except pa.ArrowNotImplementedError:  # Lists and the like, of which any one is refused.
        return column.drop_null()[:1].to_pylist()


def peek_at_classes(choice: AttackChoice) -> dict[int, str] | None:
    """Read a classifier's config.json without transformers. Return None if in any doubt: loading will say more."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        name = choice.model or str(choice.generator)
        if not choice.has_a_config:
            return None
        config = _json_in(name, "config.json") or _json_in(
            _json_in(name, "attack_config.json")["victim"], "config.json"
        )
        is_known = config["architectures"][0].endswith("ForSequenceClassification" if choice.model else "Generator")
        classes = config.get("id2label") or {number: f"LABEL_{number}" for number in range(config.get("num_labels", 2))}
        if is_known and len(classes) > 1 and config.get("problem_type") in (None, "single_label_classification"):
            return {int(number): name for number, name in classes.items()}
    return None


def _json_in(name: str, file: str) -> Any:
    with suppress(Exception):  # The Hub's HTTP client has errors of its own.
        return json.loads(
            Path(Path(name, file) if Path(name).is_dir() else huggingface_hub.hf_hub_download(name, file)).read_bytes()
        )
    return None


def load_classes(choice: AttackChoice, job: AttackJob | None = None) -> Mapping[int, str] | None:
    """Return a plain classifier's classes, or refuse it, before its weights are fetched. This imports torch."""
    from hf_vlaug.hub.attack_files import read_saved
    from hf_vlaug.models.generators.base import load_generator_config
    from hf_vlaug.victims.loading import is_plain_classifier, load_classifier_config, names_a_translator

    if not choice.model:
        return load_generator_config(str(choice.generator)).id2label
    if not choice.has_a_config:
        return None
    name = saved.victim_beside(choice.model) if (saved := read_saved(choice.model)) else choice.model
    if job and choice.takes_translators and names_a_translator(name):
        _check_translation(job, str(name))
        return None
    if "prefix" in choice.helpers:
        raise ValueError(f'--prefix is for a translation model, and "{name}" is none.')
    return load_classifier_config(name).id2label if is_plain_classifier(name) else None


def _check_translation(job: AttackJob, name: str) -> None:
    """Class names in a column "label" must not pass for translations."""
    if job.data.label_column == "label" or job.labels:
        raise ValueError(
            f'"{name}" writes text. To attack its translations, name the column of references with --label-column. '
            "To classify with it, give --prompt and --class-names."
        )
    if job.fail_under is not None or job.rows_per_class:
        raise ValueError("a translation has no class, so --fail-under and --rows-per-class do not apply.")
