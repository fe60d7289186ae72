"""Make a classifier give any class but the label, or one chosen class."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_vlaug.data.labels import ClassIndex, LabelMap
from hf_vlaug.victims.base import Output
from hf_vlaug.victims.goals.base import LabelReason, Response, ScoredGoal


class Aim(NamedTuple):
    """The target of a row that must go to one class. Any other row's is its label alone."""

    label: int
    wanted: int


class WrongClass(ScoredGoal):
    def targets(self, labels: list[Any]) -> list[int | None]:
        return LabelMap(self.class_names).to_model(labels)

    def row_targets(self, texts: list[Any], labels: list[Any], aims: list[Any] | None) -> list[int | Aim | None]:
        rows = zip(self.targets(labels), self.read_aims(aims, len(labels)), strict=True)
        return [label if label is None or wanted is None else Aim(label, wanted) for label, wanted in rows]

    def predicted_label(self, output: Output, text: str) -> int | None:
        return None if (index := self.prediction(output)) is None else ClassIndex(index)

    def skip_reason(self, target: int | Aim) -> LabelReason | None:
        return "already the target" if isinstance(target, Aim) and target.label == target.wanted else None

    def label(self, target: int | Aim) -> int:
        return target.label if isinstance(target, Aim) else target

    def leaning(self, target: int | Aim) -> Mapping[int, float]:
        return {target.label: 0.5, target.wanted: -0.5} if isinstance(target, Aim) else {target: 1.0}

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[int | Aim]) -> Tensor:
        """How far the best wrong class is ahead of the label, or the wanted class ahead of the rest.

        Unlike cross-entropy, it does not saturate.
        """
        pivots = torch.tensor([_pivot(target) for target in targets], device=outputs.device)
        classes, signs = pivots[:, :1], pivots[:, 1]
        return signs * (outputs.scatter(1, classes, -torch.inf).amax(dim=1) - outputs.gather(1, classes)[:, 0])

    def prediction(self, output: Output) -> int | None:
        return None if math.isnan(output[0]) else output.index(max(output))

    def is_already_met(self, output: Output, target: int | Aim) -> bool:
        return self.prediction(output) != self.label(target)

    def damage(self, response: Response, target: int | Aim, unit: float) -> float:
        """The log-odds against the label, or for the wanted class, which rank as its probability does."""
        if response.margin == -math.inf:
            return response.margin
        pivot, sign = _pivot(target)
        others = response.output[:pivot] + response.output[pivot + 1 :]
        best = max(others)
        return response.margin / unit + sign * math.log(sum(math.exp((logit - best) / unit) for logit in others))


def _pivot(target: int | Aim) -> tuple[int, int]:
    """Return the class that is set against all others, and 1 if it must lose or -1 if it must win."""
    return (target.wanted, -1) if isinstance(target, Aim) else (target, 1)
