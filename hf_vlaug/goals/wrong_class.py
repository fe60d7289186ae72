"""Make a classifier give any class but the label."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from hf_vlaug.data.labels import LabelMap
from hf_vlaug.goals.base import Goal, Response
from hf_vlaug.victims.base import Output


class WrongClass(Goal):
    @property
    def class_names(self) -> Mapping[int, str]:
        return self._victim.id2label

    def targets(self, labels: list[Any]) -> list[int | None]:
        return LabelMap(self.class_names).to_model(labels)

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[int]) -> Tensor:
        """How far the best wrong class is ahead of the label. Unlike cross-entropy, it does not saturate."""
        labels = torch.tensor(targets, device=outputs.device)[:, None]
        return outputs.scatter(1, labels, -torch.inf).amax(dim=1) - outputs.gather(1, labels)[:, 0]

    def prediction(self, output: Output) -> int:
        return output.index(max(output))

    def is_already_met(self, output: Output, target: int) -> bool:
        return self.prediction(output) != target

    def confidence(self, margin: float) -> float:
        """The probability of the best wrong class, as against the label alone."""
        return (1 + math.tanh(margin / 2)) / 2

    def damage(self, response: Response, target: int, unit: float) -> float:
        """The log-odds against the label, which rank as its probability does."""
        others = response.output[:target] + response.output[target + 1 :]
        best = max(others)
        return response.margin / unit + math.log(sum(math.exp((logit - best) / unit) for logit in others))
