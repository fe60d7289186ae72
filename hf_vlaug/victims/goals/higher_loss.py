"""Raise a translation model's loss on the reference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from hf_vlaug.text.draft import Texts
from hf_vlaug.text.inputs import as_texts
from hf_vlaug.victims.goals.base import Goal


class Reference(NamedTuple):
    """A translation and, once it is known, its loss under the original source."""

    text: str
    loss: float = 0.0


class HigherLoss(Goal):
    def targets(self, labels: list[Any]) -> list[Reference | None]:
        return [Reference(text) if text.strip() else None for text in as_texts("labels", labels)]

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[Reference]) -> Tensor:
        return outputs[:, 0] - outputs.new_tensor([target.loss for target in targets])

    def question(self, texts: Texts, target: Reference) -> Texts:
        if len(texts) > 1:
            raise ValueError(
                "a translation model takes no pairs. Give the sources as texts, and the targets as labels."
            )
        return *texts, target.text
