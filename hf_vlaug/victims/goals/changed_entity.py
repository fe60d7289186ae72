"""Make a tagger change an entity that it had right: its type, or where it begins or ends."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.data.labels import ClassIndex
from hf_vlaug.data.lists import words_in
from hf_vlaug.data.tags import tag_reader
from hf_vlaug.runtime.host import to_device
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.schemes import Scheme, Tag
from hf_vlaug.text.tagged import Pieces, Tagged, for_a_tagger, word_spans
from hf_vlaug.victims.base import Output
from hf_vlaug.victims.goals.base import LabelReason, ScoredGoal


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
        return [for_a_tagger(cell if isinstance(cell, Pieces) else words_in(cell)) for cell in given]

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

    @staticmethod
    def margin(outputs: Tensor, targets: Sequence[Entities]) -> Tensor:
        """How far a tag that would change an entity is ahead, at the word where it is furthest."""
        logits = outputs.unflatten(1, (-1, len(targets[0].classes)))
        masks = to_device(np.stack([_changing_tags(target, logits.shape[1]) for target in targets], 1), logits.device)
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


def _changing_tags(target: Entities, words: int) -> np.ndarray:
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
