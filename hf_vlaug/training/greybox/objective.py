"""What a training step must compute, for the two generators that write words."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from hf_vlaug.attacks.greybox.attack import GreyBoxAttack
from hf_vlaug.attacks.greybox.rewriting import Reading, WordWriter
from hf_vlaug.attacks.greybox.writer import writer_of
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.training.greybox.arguments import GreyBoxTrainingArguments
from hf_vlaug.victims.classifier import ClassifierVictim

Figures = dict[str, Tensor | float]  # "loss" is minimised, and the rest is logged.


class Objective(ABC):
    def __init__(
        self,
        args: GreyBoxTrainingArguments,
        attack: GreyBoxAttack,
        victim: ClassifierVictim,
        defended: ClassifierVictim | None,
    ) -> None:
        self._args, self._attack, self._victim, self._defended = args, attack, victim, defended
        self._generator, self.rewriter = attack.generator, writer_of(attack.recipe, WordWriter)

    def step(self, rows: Sequence[TextRow], step: int, total_steps: int) -> Figures:
        with self._victim.borrowed():
            readings = self.rewriter.read(rows)
        return (
            self.defence_step(readings, self._defended) if self._defended and step % 2 else self.attack_step(readings)
        )

    @abstractmethod
    def attack_step(self, readings: Sequence[Reading]) -> Figures:
        """Teach the generator to fool the static victim."""

    @abstractmethod
    def defence_step(self, readings: Sequence[Reading], defended: ClassifierVictim) -> Figures:
        """Teach the defended copy the true labels of the originals and of the generator's texts."""


def labels_of(readings: Sequence[Reading], device: torch.device) -> Tensor:
    return torch.tensor([reading.row.target for reading in readings], device=device)


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    """Return, for each row, the mean of `values` over the rows of its class. A batch may lack a class."""
    is_same = (labels[:, None] == labels).to(values.dtype)
    return (is_same * values).sum(dim=1) / is_same.sum(dim=1)
