"""Make a multi-label classifier gain or lose a label. It gives those whose probability is above a half."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_vlaug.data.labels import ClassIndex, LabelMap
from hf_vlaug.data.lists import read_label_sets
from hf_vlaug.victims.base import Output
from hf_vlaug.victims.goals.base import ScoredGoal


class LabelSet(NamedTuple):
    """With `watched`, only that label counts."""

    present: tuple[int, ...]
    watched: int | None = None


class ChangedSet(ScoredGoal):
    def targets(self, labels: list[Any]) -> list[LabelSet | None]:
        rows = read_label_sets(LabelMap(self.class_names), labels, len(self.class_names))
        return [None if row is None else LabelSet(tuple(row)) for row in rows]

    def row_targets(self, texts: list[Any], labels: list[Any], aims: list[Any] | None) -> list[LabelSet | None]:
        rows = zip(self.targets(labels), self.read_aims(aims, len(labels)), strict=True)
        return [target and target._replace(watched=watched) for target, watched in rows]

    def predicted_label(self, output: Output, text: str) -> list[int]:
        return list(map(ClassIndex, self.prediction(output)))

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[LabelSet]) -> Tensor:
        """How far the label that is nearest to changing is on the wrong side."""
        classes = range(outputs.shape[1])
        signs = outputs.new_tensor(
            [[(watched in (None, n)) * (-1 if n in present else 1) for n in classes] for present, watched in targets]
        )
        return (outputs * signs).masked_fill(signs == 0, -torch.inf).amax(dim=1)

    def prediction(self, output: Output) -> tuple[int, ...]:
        return tuple(index for index, logit in enumerate(output) if logit > 0)
