"""Make a tagger change an entity that it had right: its type, or where it begins or ends."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.data.labels import ClassIndex, LabelMap
from hf_vlaug.data.lists import items_in, words_in
from hf_vlaug.goals.base import LabelReason, ScoredGoal
from hf_vlaug.runtime.host import to_device
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.tagged import Tagged, entity_type, is_inside, is_outside, joined, located_words
from hf_vlaug.victims.base import Output


class Entities(NamedTuple):
    """`names` has the tag for each of the victim's classes. `guarded` numbers the entities that count."""

    tagged: Tagged
    names: tuple[str, ...]
    guarded: tuple[int, ...]


class ChangedEntity(ScoredGoal):
    """An output holds each word's logits in turn. They are all 0 for a word that the victim does not read."""

    reads_excerpts = False

    def texts(self, given: list[Any]) -> list[str]:
        return [joined(words_in(cell)) for cell in given]

    def targets(self, labels: list[Any]) -> list[Any]:
        raise TypeError("a tagger's labels are read together with its words.")

    def row_targets(self, texts: list[Any], labels: list[Any], aims: list[Any] | None) -> list[Entities | None]:
        if aims is not None:
            return super().row_targets(texts, labels, aims)
        return [None if tags is None else self._read(words, tags) for words, tags in zip(texts, labels, strict=True)]

    def predicted_label(self, output: Output, text: str) -> list[int]:
        outside = next((index for index, name in self.class_names.items() if is_outside(name)), 0)
        found, count = self.prediction(output), len(located_words(text))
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

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[Entities]) -> Tensor:
        """How far a tag that would change an entity is ahead, at the word where it is furthest."""
        logits = outputs.unflatten(1, (-1, len(targets[0].names)))
        masks = to_device(np.stack([_changing_tags(target, logits.shape[1]) for target in targets], 1), logits.device)
        marked, others = (logits.masked_fill(mask, -torch.inf).amax(dim=-1) for mask in (~masks, masks))
        alone, leading, following = (marked - others).masked_fill((logits == 0).all(dim=2), -torch.inf)
        return torch.cat([alone, torch.minimum(leading[:, :-1], following[:, 1:])], dim=1).amax(dim=1)

    def prediction(self, output: Output) -> tuple[int, ...]:
        logits = np.reshape(output, (-1, len(self.class_names)))
        return tuple((np.trim_zeros(np.where(logits.any(axis=1), logits.argmax(axis=1) + 1, 0), "b") - 1).tolist())

    def _read(self, words: Any, tags: Any) -> Entities:
        own, given = getattr(tags, "names", ()), items_in(tags)
        label_map, names, numbers = _scheme(tuple(self.class_names.values()), own)
        classes = label_map.to_model(given)
        if None in classes:
            raise ValueError(f"every word needs a tag, but a row has {given!r:.80}.")
        read = [names[index] for index in classes]  # type: ignore[index]
        is_named = all(isinstance(tag, str) and not tag.isdecimal() for tag in given)
        spellings = {name: name if is_named else number for name, number in numbers.items()}
        spellings |= dict(zip(read, given, strict=True))
        tagged = Tagged(words_in(words), tuple(read), tuple(spellings.items()), self.misspells_entities)
        return Entities(tagged, names, tuple(range(len(tagged.entities))))


@lru_cache(maxsize=4)
def _scheme(classes: tuple[str, ...], own: tuple[str, ...]) -> tuple[LabelMap, tuple[str, ...], dict[str, int]]:
    """Name each class as the dataset does, as the model's may be LABEL_0 and so on. Number those that both have."""
    label_map = LabelMap(dict(enumerate(classes)), own)
    names = tuple(map(label_map.name_of, range(len(classes))))
    numbers = {name: label_map.to_dataset(index) for index, name in enumerate(names)}
    return label_map, names, {name: number for name, number in numbers.items() if number >= 0}


def _changing_tags(target: Entities, words: int) -> np.ndarray:
    """Return three masks over words and tags. A tag of the first changes a guarded entity by itself.

    One of the second does so if the next word has one of the third: the entity then begins too early. By itself, an
    entity that begins with I is the same entity, as seqeval reads it.
    """
    tags, names = target.tagged.tags, np.array(target.names)
    masks = np.zeros((3, max(words, len(tags) + 1), len(names)), bool)
    alone, leading, following = masks
    for entity in (target.tagged.entities[number] for number in target.guarded):
        kind = entity_type(tags[entity.start])
        is_kin = np.array([kind is not None and entity_type(name) == kind for name in target.names])
        goes_on = is_kin & np.array(list(map(is_inside, target.names)))
        for word in entity:
            alone[word] |= (names != tags[word]) & ~(is_kin & (word == entity.start))
        alone[entity.stop] |= goes_on
        if entity.start:
            leading[entity.start - 1], following[entity.start] = is_kin, goes_on
    return masks[:, :words]
