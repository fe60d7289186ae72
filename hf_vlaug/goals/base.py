"""A goal turns a victim's output into one number, the margin. Above 0, the attack has succeeded."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_vlaug.text.draft import Texts
from hf_vlaug.text.edits import Edit
from hf_vlaug.victims.base import Output


class Response(NamedTuple):
    output: Output
    margin: float


class Goal(ABC):
    """A target is a row's label, in the form that the goal needs."""

    def __init__(self, victim: Any) -> None:
        self._victim = victim

    @property
    def class_names(self) -> Mapping[int, str] | None:
        return None

    @abstractmethod
    def targets(self, labels: list[Any]) -> list[Any]:
        """Read the user's labels. None stands for a missing one."""

    @staticmethod
    @abstractmethod
    def margin(outputs: Tensor, targets: Sequence[Any]) -> Tensor:
        """Return one margin a row. Searches rank by it, gradients are taken of it, and it decides success."""

    def responses(self, outputs: Sequence[Output], targets: Sequence[Any]) -> list[Response]:
        return list(map(Response, outputs, self.margin(torch.tensor(outputs, dtype=torch.float64), targets).tolist()))

    def question(self, texts: Texts, target: Any) -> Texts:
        """Return what the victim is given."""
        return texts

    def carry(self, target: Any, edits: Sequence[Edit]) -> Any:
        """Return the target of the edited text."""
        return target

    def prediction(self, output: Output) -> int | None:
        return None

    def is_already_met(self, output: Output, target: Any) -> bool:
        """Tell whether the victim errs on the original, which leaves nothing to attack."""
        return False

    def confidence(self, margin: float) -> float:
        """Return how sure the victim is of its error, for `max_confidence`."""
        return 0.0

    def damage(self, response: Response, target: Any, unit: float) -> float:
        """Rank texts for a search that has no gradients. `unit` is the row's, in which logits are measured."""
        return response.margin
