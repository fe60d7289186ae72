"""Goals that judge a model as it is deployed: behind its threshold, and with every label or entity counting."""

from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hf_vlaug.auditing.options import AuditOptions
from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.text.schemes import Tag, entities_in
from hf_vlaug.victims.base import Output
from hf_vlaug.victims.goals import ChangedEntity, ChangedSet, Entities, LabelSet, TargetedLabel, WrongClass

PASSED_ON = "(passed on)"  # The answer under a threshold, where no label stands for it.
_NEVER = -1e4  # The score of a class that the model lacks.
_ROUNDING = 1e-5  # A probability that equals the threshold is not under it.
Answers = Set[tuple[int | str, object]]  # Each is a class's number or an entity's type, and its place in the text.


class ThresholdGoal(WrongClass):
    """Under the threshold, the answer is `other`. That class, and the `absent` ones, may be added to the model's."""

    def __init__(self, victim: Any, options: AuditOptions, label_names: Sequence[str] | None, absent: Sequence[str]):
        super().__init__(victim)
        self._names = [*(victim.id2label[number] for number in range(len(victim.id2label))), *absent]
        self._own_count, self._threshold, self.other = len(victim.id2label), options.threshold, None
        if (name := PASSED_ON if options.other_label is None else options.other_label) != PASSED_ON or self._threshold:
            self.other = _own_class(name, self._names, label_names)
            if self.other is None:
                self.other, self._names = len(self._names), [*self._names, str(name).strip()]

    @property
    def class_names(self) -> Mapping[int, str]:
        return dict(enumerate(self._names))

    def margin(self, outputs: Tensor, targets: Sequence[int | TargetedLabel]) -> Tensor:  # type: ignore[override]
        return super().margin(self._scores(outputs), targets)

    def prediction(self, output: Output) -> int | None:
        if not self._threshold and len(self._names) == self._own_count:
            return super().prediction(output)
        return super().prediction(self._scores(torch.tensor([output], dtype=torch.float64))[0].tolist())

    def leaning(self, target: int | TargetedLabel) -> Mapping[int, float]:
        return {number: weight for number, weight in super().leaning(target).items() if number < self._own_count}

    def answers(self, output: Output, target: int | TargetedLabel) -> tuple[Answers, Answers]:
        """Return the true ones and the model's."""
        return {(self.label(target), None)}, {(given, None) for given in [self.prediction(output)] if given is not None}

    def likeliest(self, output: Output) -> tuple[int, float] | None:
        """Return the answer before any threshold, and its probability."""
        if (best := super().prediction(output)) is None:
            return None
        return best, torch.tensor(output, dtype=torch.float64).softmax(dim=0)[best].item()

    def nearness(self, output: Output, target: int | TargetedLabel) -> float:
        scores, true = np.nan_to_num(output, neginf=_NEVER).tolist(), self.label(target)
        middle, (second, best) = median(scores), sorted(scores)[-2:]
        rival = min(second, scores[true]) if true < len(scores) else middle
        return (rival - middle) / (best - middle + _ROUNDING)

    def _scores(self, outputs: Tensor) -> Tensor:
        added = (0, len(self._names) - outputs.shape[1])
        if not self._threshold:
            return pad(outputs, added, value=_NEVER)
        # Log-odds rank as probabilities do, and still show a step in a row of which the model is sure.
        chances, best = outputs.log_softmax(dim=1), outputs.argmax(dim=1, keepdim=True)
        rest = chances.scatter(1, best, -torch.inf).logsumexp(dim=1, keepdim=True)
        odds = pad(chances - (-chances.exp().clamp(max=0.5)).log1p().scatter(1, best, rest), added, value=_NEVER)
        is_other = odds.new_tensor([number == self.other for number in range(odds.shape[1])], dtype=torch.bool)
        return torch.where(is_other, odds.clamp(min=_log_odds(self._threshold)), odds)


class AllLabelsGoal(ChangedSet):
    """A label is given if its probability reaches the threshold."""

    def __init__(self, victim: Any, threshold: float | None) -> None:
        super().__init__(victim)
        self._least = 0.0 if threshold is None else _log_odds(threshold)

    def margin(self, outputs: Tensor, targets: Sequence[LabelSet]) -> Tensor:  # type: ignore[override]
        return super().margin(outputs - self._least, targets)

    def prediction(self, output: Output) -> tuple[int, ...]:
        return super().prediction([logit - self._least for logit in output])

    def answers(self, output: Output, target: LabelSet) -> tuple[Answers, Answers]:
        true, given = target.present, self.prediction(output)
        return {(number, None) for number in true}, {(number, None) for number in given}


class AllEntitiesGoal(ChangedEntity):
    """An invented entity is an error too, so a row with none counts."""

    def settled(self, target: Entities, output: Output) -> Entities:
        return target

    def skip_reason(self, target: Entities) -> None:
        return None

    def answers(self, output: Output, target: Entities) -> tuple[Answers, Answers]:
        tags = [target.classes[number] if number >= 0 else Tag(None) for number in self.prediction(output)]
        given = {(str(tags[entity.start].kind), entity) for entity in entities_in(tags)}
        return set(zip(target.kinds, target.tagged.entities, strict=True)), given

    @staticmethod
    def changing_tags(target: Entities, words: int) -> np.ndarray:
        masks = ChangedEntity.changing_tags(target, words)
        outside = set(range(words)).difference(*target.tagged.entities)
        masks[0, list(outside)] = [tag.kind is not None for tag in target.classes]
        return masks


DeployedGoal = ThresholdGoal | AllLabelsGoal | AllEntitiesGoal


def goal_for(
    victim: Any, options: AuditOptions, label_names: Sequence[str] | None, later_classes: Sequence[str] = ()
) -> DeployedGoal:
    """`later_classes` are those of the model for which this one is a baseline. It is wrong on the ones that are new."""
    if victim.labelling == "class":
        own = set(map(spell_label, victim.id2label.values()))
        absent = [name for name in later_classes if spell_label(name) not in own]
        is_renamed = len(later_classes) - len(absent) < len(absent)  # As from LABEL_0 to real names.
        return ThresholdGoal(victim, options, label_names, [] if is_renamed else absent)
    if options.other_label is not None:
        raise ValueError("other_label is for a model that picks one class a text.")
    if victim.labelling == "classes":
        return AllLabelsGoal(victim, options.threshold)
    if options.threshold is not None:
        raise ValueError("threshold is for a model that classifies whole texts, and this is a tagger.")
    return AllEntitiesGoal(victim, options.misspell_entities)


def _own_class(label: object, names: Sequence[str], label_names: Sequence[str] | None) -> int | None:
    """Unlike a row's label, it is never a short form: "other" does not stand for "other_payments"."""
    with suppress(ValueError):
        classes = LabelMap(dict(enumerate(names)), label_names)
        if (number := classes.to_model([label])[0]) is not None:
            spellings = map(spell_label, (names[number], classes.name_of(number), classes.to_dataset(number)))
            return number if spell_label(label) in spellings else None
    return None


def _log_odds(probability: float) -> float:
    return torch.tensor(probability, dtype=torch.float64).logit(1e-12).item() - _ROUNDING
