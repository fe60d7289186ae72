"""The user's rows, split into those to tune on and those to check on, each with the answer that it should get."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import xxhash
from datasets import Dataset

from hf_vlaug.auditing.audit import reader_of
from hf_vlaug.auditing.row_tests import AuditRunner
from hf_vlaug.augment.inputs import Inputs
from hf_vlaug.data.batch import Batch, values_of
from hf_vlaug.data.cells import as_text
from hf_vlaug.data.found_columns import FoundColumns
from hf_vlaug.repair.probing import outputs_with_progress
from hf_vlaug.runtime.jobs import digest_of
from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.base import Output
from hf_vlaug.victims.classifier import ClassifierVictim

_HELD_OUT, _MOST_HELD_OUT, _FEWEST = 0.1, 1000, 10
_AT_ONCE = 256


class TuningRow(NamedTuple):
    """`target` is the row's label, as the goal reads it, or None. Then `output` is the untuned model's."""

    texts: Texts
    target: Any
    output: Output | None = None


class HardeningRows:
    """A row's place goes by its text, so a repeated one is never both tuned on and held out."""

    def __init__(self, dataset: Dataset, columns: FoundColumns, seed: int) -> None:
        self._dataset, self._columns = dataset, columns
        keys = {
            number: xxhash.xxh3_64_intdigest(repr((seed, texts)).lower().encode())
            for number, texts in enumerate(self.texts())
            if all(map(str.strip, texts))
        }
        if len(distinct := sorted(set(keys.values()))) < _FEWEST:
            raise ValueError(
                f"--data has {len(distinct)} different texts, and at least {_FEWEST} are needed. Add rows, or leave "
                "--data out."
            )
        self.blank = len(dataset) - len(keys)
        held = set(distinct[: min(max(int(_HELD_OUT * len(distinct)), 2), _MOST_HELD_OUT)])
        self.held_out = list({key: number for number, key in keys.items() if key in held}.values())
        self.tuned_on = sorted((number for number, key in keys.items() if key not in held), key=keys.__getitem__)

    @property
    def has_labels(self) -> bool:
        return not self._columns.is_predicted

    def texts(self) -> Iterator[Texts]:
        return _texts_in(self._dataset, self._columns)

    def digest(self) -> str:
        return digest_of(self._dataset, self._columns)

    def inputs(self, numbers: Sequence[int], tests: AuditRunner) -> Inputs:
        batch = Batch(self._dataset.with_format("arrow")[list(numbers)], self._dataset.features)
        return reader_of(self._columns).read(batch, tests.info, self._columns.labels, numbers)

    def tuning_rows(self, numbers: Sequence[int], tests: AuditRunner) -> list[TuningRow]:
        found: list[TuningRow] = []
        for first in range(0, len(numbers), _AT_ONCE):
            inputs = self.inputs(numbers[first : first + _AT_ONCE], tests)
            targets: Sequence[Any] = [None] * len(inputs.texts[0])
            if self.has_labels:
                targets = tests.goal.row_targets(inputs.texts[0], inputs.labels.values, None)
            found += map(TuningRow, texts_of(inputs, tests), targets)
        return found

    def held_out_and_tidy(self, read: Callable[[str], str]) -> list[int]:
        """Return the held-out rows that the rules leave as they are."""
        texts = _texts_in(self._dataset.select(self.held_out), self._columns)
        return [number for number, own in zip(self.held_out, texts, strict=True) if tuple(map(read, own)) == own]


def with_answers(rows: Sequence[TuningRow], victim: ClassifierVictim, is_quiet: bool) -> list[TuningRow]:
    """A row with no label is to get the answer that it gets before tuning, through the new tokenizer."""
    asked = [row.texts for row in rows if row.target is None]
    with victim.borrowed():
        answers = iter(outputs_with_progress(victim, asked, "Reading the rows", is_quiet, exact=True))
    return [row._replace(output=next(answers)) if row.target is None else row for row in rows]


def _texts_in(dataset: Dataset, columns: FoundColumns) -> Iterator[Texts]:
    for table in dataset.select_columns(columns.texts).with_format("arrow").iter(1000):
        for cells in zip(*(values_of(table[name]) for name in columns.texts), strict=True):
            yield tuple(map(as_text, cells))


def texts_of(inputs: Inputs, tests: AuditRunner) -> list[Texts]:
    """Return each row as the victim is given it."""
    return list(zip(tests.goal.texts(inputs.texts[0]), *inputs.texts[1:], strict=True))
