"""A goal turns a victim's output into one number, the margin. Above 0, the attack has succeeded."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from hf_vlaug.data.labels import LabelMap
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.inputs import as_texts
from hf_vlaug.victims.base import Output

# Why a row is not attacked, where its label is the reason.
LabelReason = Literal["already the target", "no entity"]


class Response(NamedTuple):
    output: Output
    margin: float


class Goal(ABC):
    """A target is a row's label, in the form that the goal needs."""

    reads_excerpts = True  # A passage of a long text then has a margin of its own.

    def __init__(self, victim: Any, misspells_entities: bool = True) -> None:
        self._victim, self.misspells_entities = victim, misspells_entities

    @property
    def class_names(self) -> Mapping[int, str] | None:
        return None

    @abstractmethod
    def targets(self, labels: list[Any]) -> list[Any]:
        """Read the user's labels. None stands for a missing one."""

    def texts(self, given: list[Any]) -> list[str]:
        return as_texts("texts", given)

    def row_targets(self, texts: list[Any], labels: list[Any], aims: list[Any] | None) -> list[Any]:
        """`texts` are as the user gave them, and `aims` has each row's `target=`."""
        if aims is not None:
            raise ValueError("target is for a model that classifies whole texts.")
        return self.targets(labels)

    def predicted_label(self, output: Output, text: str) -> Any:
        """Return the victim's own answer, as a label that `targets` reads."""
        return None

    def settled(self, target: Any, output: Output) -> Any:
        """Return the target, once the victim's output for the original is known."""
        return target

    def skip_reason(self, target: Any) -> LabelReason | None:
        return None

    def label(self, target: Any) -> Any:
        """Return what a second judge must still give."""
        return target

    def leaning(self, target: Any) -> Mapping[int, float]:
        """Return the weights of the classes whose usual gradients lead to a success."""
        return {}

    @staticmethod
    @abstractmethod
    def margin(outputs: Tensor, targets: Sequence[Any]) -> Tensor:
        """Return one margin a row. Searches rank by it, gradients are taken of it, and it decides success."""

    def responses(self, outputs: Sequence[Output], targets: Sequence[Any]) -> list[Response]:
        """An answer that is no class has NaN for scores. It is no success, and no step towards one."""
        longest = max(map(len, outputs))
        scores = torch.tensor([output + [0.0] * (longest - len(output)) for output in outputs], dtype=torch.float64)
        margins = self.margin(scores, targets).nan_to_num(-torch.inf, torch.inf, -torch.inf)
        return list(map(Response, outputs, margins.tolist()))

    def question(self, texts: Texts, target: Any) -> Texts:
        """Return what the victim is given."""
        return texts

    def carry(self, target: Any, edits: Sequence[Edit]) -> Any:
        """Return the target of the edited text."""
        return target

    def prediction(self, output: Output) -> Any:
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


class ScoredGoal(Goal, ABC):
    """For a victim that scores named classes."""

    @property
    def class_names(self) -> Mapping[int, str]:
        return self._victim.id2label

    def is_already_met(self, output: Output, target: Any) -> bool:
        return not -math.inf < self.responses([output], [target])[0].margin <= 0

    def confidence(self, margin: float) -> float:
        """The probability of the wrong answer, as against the right one alone."""
        return (1 + math.tanh(margin / 2)) / 2

    def read_aims(self, aims: list[Any] | None, count: int) -> list[int | None]:
        try:
            return [None] * count if aims is None else LabelMap(self.class_names).to_model(aims)
        except ValueError as error:
            raise ValueError(f"target must be a class of the model: {error}") from None
