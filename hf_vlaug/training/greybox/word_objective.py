"""What the objectives of the two generators that write words share: the masked LM's and the LSTM's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hf_vlaug.attacks.greybox.attack import GreyBoxAttack
from hf_vlaug.attacks.greybox.word_writer import GeneratorInput, WordWriter
from hf_vlaug.attacks.greybox.writer import writer_of
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.runtime import batching
from hf_vlaug.training.greybox.arguments import GreyBoxTrainingArguments
from hf_vlaug.training.greybox.trained_models import StepFigures
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.goals import WrongClass
from hf_vlaug.victims.tokens import Span


class WordObjective(ABC):
    def __init__(
        self,
        args: GreyBoxTrainingArguments,
        attack: GreyBoxAttack,
        victim: ClassifierVictim,
        defended: ClassifierVictim | None,
    ) -> None:
        self._args, self._attack, self._victim, self._defended = args, attack, victim, defended
        self._generator, self.writer = attack.generator, writer_of(attack.recipe, WordWriter)

    def step(self, rows: Sequence[TextRow], step: int, total_steps: int) -> StepFigures:
        with self._victim.borrowed():
            readings = self.writer.read(rows)
        if self._defended and (step % 2 or not self._args.learning_rate):
            return self.defence_step(readings, self._defended)
        return self.attack_step(readings)

    @abstractmethod
    def attack_step(self, readings: Sequence[GeneratorInput]) -> StepFigures:
        """Teach the generator to fool the static victim."""

    @abstractmethod
    def defence_step(self, readings: Sequence[GeneratorInput], defended: ClassifierVictim) -> StepFigures:
        """Teach the defended copy the true labels of the originals and of the generator's texts."""


def labels_of(readings: Sequence[GeneratorInput], device: torch.device) -> Tensor:
    return torch.tensor([reading.row.target for reading in readings], device=device)


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    """Return, for each row, the mean of `values` over the rows of its class. A batch may lack a class."""
    is_same = (labels[:, None] == labels).to(values.dtype)
    return (is_same * values).sum(dim=1) / is_same.sum(dim=1)


def selection_loss(
    importance: Tensor,
    readings: Sequence[GeneratorInput],
    victim: ClassifierVictim,
    at_hand: Sequence[Gradient | None] = (),
) -> Tensor:
    """Teach the generator which words the victim relies on, by the cross-entropy between their weights."""
    targets = torch.zeros(importance.shape)
    with victim.borrowed():
        reliance = _reliance(victim, readings, list(filter(None, at_hand)))
    for target, reading, weights in zip(targets, readings, reliance, strict=True):
        spans = (Span(site.side, site.start, site.end) for site in reading.places.values())
        sums = [sum(weights[index] for index in reading.row.tokens.covering(span)) for span in spans]
        target[list(reading.places)] = torch.tensor(sums, dtype=target.dtype)
    targets = normalize(targets.to(importance.device) * (importance > -1e4), p=1, dim=1, eps=1e-30)
    return -(targets * importance).sum(dim=1).mean()


def _reliance(
    victim: ClassifierVictim, readings: Sequence[GeneratorInput], gradients: list[Gradient]
) -> list[list[float]]:
    """Weigh each token by the pooling's attention, as the paper does, or else by its squared gradient."""
    rows = [reading.row.tokens for reading in readings]
    if hasattr(victim.model, "pooling_weights"):
        ids = batching.pad([row.ids for row in rows], victim.placeholder, victim.device)
        mask = batching.pad([[1] * len(row.ids) for row in rows], 0, victim.device)
        return victim.model.pooling_weights(ids, mask).tolist()
    if len(gradients) < len(rows):
        gradients = victim.gradients(rows, WrongClass.margin, [reading.row.target for reading in readings])
    return [gradient.values.double().square().sum(dim=1).tolist() for gradient in gradients]
