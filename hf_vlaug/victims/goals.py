"""A goal turns a victim's output into one number, the margin. Above 0, the attack has succeeded."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.data.cells import words_in
from hf_vlaug.data.label_sets import read_label_sets
from hf_vlaug.data.labels import ClassIndex, Labelling, LabelMap
from hf_vlaug.data.tags import tag_reader
from hf_vlaug.runtime.batching import to_device
from hf_vlaug.text.arguments import as_texts
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.schemes import Scheme, Tag
from hf_vlaug.text.tagged import Tagged, WordsOfText, for_a_tagger, word_spans
from hf_vlaug.victims.base import Output, best_class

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


class TargetedLabel(NamedTuple):
    """The target of a row that must go to one class. Any other row's is its label alone."""

    label: int
    wanted: int


class WrongClass(ScoredGoal):
    def targets(self, labels: list[Any]) -> list[int | None]:
        return LabelMap(self.class_names).to_model(labels)

    def row_targets(
        self, texts: list[Any], labels: list[Any], aims: list[Any] | None
    ) -> list[int | TargetedLabel | None]:
        rows = zip(self.targets(labels), self.read_aims(aims, len(labels)), strict=True)
        return [label if label is None or wanted is None else TargetedLabel(label, wanted) for label, wanted in rows]

    def predicted_label(self, output: Output, text: str) -> int | None:
        return None if (index := self.prediction(output)) is None else ClassIndex(index)

    def skip_reason(self, target: int | TargetedLabel) -> LabelReason | None:
        return "already the target" if isinstance(target, TargetedLabel) and target.label == target.wanted else None

    def label(self, target: int | TargetedLabel) -> int:
        return target.label if isinstance(target, TargetedLabel) else target

    def leaning(self, target: int | TargetedLabel) -> Mapping[int, float]:
        return {target.label: 0.5, target.wanted: -0.5} if isinstance(target, TargetedLabel) else {target: 1.0}

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[int | TargetedLabel]) -> Tensor:
        """How far the best wrong class is ahead of the label, or the wanted class ahead of the rest.

        Unlike cross-entropy, it does not saturate.
        """
        pivots = torch.tensor([_pivot(target) for target in targets], device=outputs.device)
        classes, signs = pivots[:, :1], pivots[:, 1]
        return signs * (outputs.scatter(1, classes, -torch.inf).amax(dim=1) - outputs.gather(1, classes)[:, 0])

    def prediction(self, output: Output) -> int | None:
        return best_class(output)

    def is_already_met(self, output: Output, target: int | TargetedLabel) -> bool:
        return self.prediction(output) != self.label(target)

    def damage(self, response: Response, target: int | TargetedLabel, unit: float) -> float:
        """The log-odds against the label, or for the wanted class, which rank as its probability does."""
        if response.margin == -math.inf:
            return response.margin
        pivot, sign = _pivot(target)
        others = response.output[:pivot] + response.output[pivot + 1 :]
        best = max(others)
        return response.margin / unit + sign * math.log(sum(math.exp((logit - best) / unit) for logit in others))


def _pivot(target: int | TargetedLabel) -> tuple[int, int]:
    """Return the class that is set against all others, and 1 if it must lose or -1 if it must win."""
    return (target.wanted, -1) if isinstance(target, TargetedLabel) else (target, 1)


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


class Entities(NamedTuple):
    """`classes` are the victim's, and `kinds` its names for the entities' types. `guarded` numbers those that count."""

    tagged: Tagged
    classes: tuple[Tag, ...]
    kinds: Sequence[str]
    guarded: tuple[int, ...]


class ChangedEntity(ScoredGoal):
    """An output holds each word's logits in turn. They are all 0 for a word that the victim does not read."""

    reads_excerpts = False

    def texts(self, given: list[Any]) -> list[str]:
        return [for_a_tagger(cell if isinstance(cell, WordsOfText) else words_in(cell)) for cell in given]

    def targets(self, labels: list[Any]) -> list[Any]:
        raise TypeError("a tagger's labels are read together with its words.")

    def row_targets(self, texts: list[Any], labels: list[Any], aims: list[Any] | None) -> list[Entities | None]:
        if aims is not None:
            return super().row_targets(texts, labels, aims)
        return [None if tags is None else self._read(words, tags) for words, tags in zip(texts, labels, strict=True)]

    def predicted_label(self, output: Output, text: str) -> list[int]:
        name = Scheme(self.class_names.values()).outside
        outside = next((index for index, own in self.class_names.items() if own == name), 0)
        found, count = self.prediction(output), len(word_spans(text))
        return [ClassIndex(outside if tag < 0 else tag) for tag in (*found, *[-1] * (count - len(found)))]

    def settled(self, target: Entities, output: Output) -> Entities:
        """Only the entities that the victim has right count. If it has none, all stay, and the row is skipped."""
        singles = [target._replace(guarded=(number,)) for number in target.guarded]
        right = tuple(single.guarded[0] for single in singles if not self.is_already_met(output, single))
        return target._replace(guarded=right or target.guarded)

    def skip_reason(self, target: Entities) -> LabelReason | None:
        return None if target.guarded else "no entity"

    def carry(self, target: Entities, edits: Sequence[Edit]) -> Entities:
        return target._replace(tagged=(edits and target.tagged.after(edits)) or target.tagged)

    @classmethod
    def margin(cls, outputs: Tensor, targets: Sequence[Entities]) -> Tensor:
        """How far a tag that would change an entity is ahead, at the word where it is furthest."""
        logits = outputs.unflatten(1, (-1, len(targets[0].classes)))
        changing = [cls.changing_tags(target, logits.shape[1]) for target in targets]
        masks = to_device(np.stack(changing, 1), logits.device)
        marked, others = (logits.masked_fill(mask, -torch.inf).amax(dim=-1) for mask in (~masks, masks))
        ahead = (marked - others).masked_fill((logits == 0).all(dim=2), -torch.inf)
        pairs = torch.minimum(ahead[1::2, :, :-1], ahead[2::2, :, 1:])
        return torch.cat([ahead[0], *pairs], dim=1).amax(dim=1)

    def prediction(self, output: Output) -> tuple[int, ...]:
        logits = np.reshape(output, (-1, len(self.class_names)))
        return tuple((np.trim_zeros(np.where(logits.any(axis=1), logits.argmax(axis=1) + 1, 0), "b") - 1).tolist())

    def _read(self, words: Any, tags: Any) -> Entities:
        reader = tag_reader(list(self.class_names.values()), getattr(tags, "names", ()))
        tagged, kinds = reader.read(words, tags, self.misspells_entities)
        return Entities(
            tagged, tuple(map(reader.scheme.tags.__getitem__, reader.classes)), kinds, tuple(range(len(kinds)))
        )

    @staticmethod
    def changing_tags(target: Entities, words: int) -> np.ndarray:
        """Return five masks over words and classes. A class of the first changes a guarded entity by itself.

        The others are two pairs. An entity begins too early, or ends too late, if a word has a class of a pair's first
        mask and the next word one of its second. So an entity is the same in any scheme, even if it begins with I.
        """
        masks = np.zeros((5, max(words, len(target.tagged.tags) + 1), len(target.classes)), bool)
        kinds, opens, closes = (np.array(part) for part in zip(*target.classes, strict=True))
        for number in target.guarded:
            entity, is_kin = target.tagged.entities[number], kinds == target.kinds[number]
            for word in entity:
                masks[0, word] = ~is_kin | (opens & (word > entity.start)) | (closes & (word < entity[-1]))
            for first, edge in ((1, entity.start), (3, entity.stop)):
                if edge:
                    masks[first, edge - 1], masks[first + 1, edge] = is_kin & ~closes, is_kin & ~opens
        return masks[:, :words]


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


GOALS: dict[Labelling, type[Goal]] = {
    "class": WrongClass,
    "classes": ChangedSet,
    "tags": ChangedEntity,
    "reference": HigherLoss,
}
