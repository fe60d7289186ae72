"""What our `evaluate` modules share."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import Any, ClassVar

import evaluate
from datasets import Features


class Metric(evaluate.Metric):
    """Inputs stay in memory, and no rows give NaN, so that an evaluation with no success does not end a training."""

    _inputs: ClassVar[Features]

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=self._inputs)

    def _prepare(self, name: str, values: Iterable[Any]) -> list[Any]:
        """Bring one input into the type that `_inputs` gives it."""
        return as_texts(name, values)

    def add(self, *, prediction: Any = None, reference: Any = None, **others: Any) -> None:
        """Add one row."""
        inputs = {"predictions": prediction, "references": reference, **others}
        self.add_batch(**{name: [value] for name, value in inputs.items()})

    def add_batch(self, **inputs: Any) -> None:
        """Add rows, to be scored by the next `compute`."""
        if unknown := [name for name in inputs if name not in (*self._inputs, "originals")]:  # `combine` shares them.
            raise TypeError(f"{self.name} takes {', '.join(self._inputs)}, not {unknown[0]}.")
        for name in self._inputs:
            if isinstance(inputs.get(name), str | None):
                raise TypeError(f"{self.name} needs {name}, as a list with one item a row.")
        columns = {name: self._prepare(name, inputs[name]) for name in self._inputs}
        counts = {name: len(values) for name, values in columns.items()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"the inputs differ in length: {counts}.")
        if columns["predictions"]:
            super().add_batch(**columns)

    def compute(self, **inputs: Any) -> dict[str, float]:
        """Score the given rows, and those added since the last call."""
        if any(values is not None for values in inputs.values()):
            self.add_batch(**inputs)
        return self._compute(**{name: [] for name in self._inputs}) if self.writer is None else super().compute()


def as_texts(name: str, values: Iterable[Any]) -> list[str]:
    texts = list(values)
    if odd := [text for text in texts if not isinstance(text, str)]:
        raise TypeError(f"{name} must be texts, but one is {odd[0]!r:.40}.")
    return texts


def mean_or_nan(values: Iterable[float]) -> float:
    values = list(values)
    return fmean(values) if values else math.nan
