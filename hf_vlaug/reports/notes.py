"""What a shard keeps beside its rows, so that a resumed run has its whole summary and report."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.augment.augmenter import Augmented
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.tags import TagReader, tag_reader
from hf_vlaug.reports.naming import entities_in_words, set_in_words
from hf_vlaug.reports.runs import Example
from hf_vlaug.reports.summary import Score, Summary
from hf_vlaug.text.tagged import RUNNING, TagList, located_words
from hf_vlaug.text.words import count_words


def notes_on(augmented: Augmented, info: SourceInfo, seconds: float, keeps_texts: bool) -> dict[str, Any]:
    examples = list(_examples(augmented, info))
    return {
        "scores": [example.score for example in examples],
        "examples": [example[:-1] for example in examples] if keeps_texts else [],
        "refusals": sum((Counter(result.refusals) for result in augmented.results), Counter()),
        "seconds": seconds,
    }


def add_notes(summary: Summary, notes: dict[str, Any]) -> list[Example]:
    """Count a shard's rows, and return its examples if it kept them."""
    scores = [Score(*score) for score in notes["scores"]]
    for score in scores:
        summary.count(score)
    summary.refusals.update(notes["refusals"])
    summary.seconds += notes["seconds"]
    rows = zip(notes["examples"], scores, strict=False)
    return [Example(tuple(old), tuple(new), label, found, score) for (old, new, label, found), score in rows]


def predictions_in(notes: dict[str, Any]) -> list[str]:
    return [prediction for *_, prediction in notes["examples"]]


def labels_in(notes: dict[str, Any]) -> list[str]:
    return [label for *_, label, _ in notes["examples"]]


def _examples(augmented: Augmented, info: SourceInfo) -> Iterator[Example]:
    given, classes = augmented.labels.values, augmented.labels.label_map
    labels = given if isinstance(given, list) else [result.label for result in augmented.results]
    for originals, result, label in zip(augmented.originals, augmented.results, labels, strict=True):
        texts = tuple(text or "" for text in originals)
        sides = () if result.reason == "too large" else info.editable_sides(len(texts))
        words = sum(count_words(texts[side]) for side in sides)
        if info.labelling == "tags":
            reader = tag_reader(list((info.class_names or {}).values()), augmented.labels.names)
            ending = RUNNING * augmented.labels.are_in_running_text
            answers = (label, texts[0] + ending), (result.prediction, result.text + ending)
            names = [_entities(*answer, reader) for answer in answers]
        else:
            names = [_in_words(answer, classes, info) for answer in (label, result.prediction)]
        edited = (result.text, result.pair or "")[: len(texts)]
        yield Example(texts, edited, names[0], names[1], Score.of(result, words))


def _entities(answer: Any, text: str, reader: TagReader) -> str:
    """`answer` is a row's own tags, or the victim's classes as far as it read."""
    if answer is None:
        return ""
    if isinstance(answer, TagList):
        row, kinds = reader.read([word for _, word in located_words(text)], answer)
        return entities_in_words(text, zip(row.entities, kinds, strict=True))
    tags = [reader.classes[index] if index >= 0 else reader.scheme.outside or reader.classes[0] for index in answer]
    found = (entity for entity in reader.scheme.entities(tags) if answer[entity.start] >= 0)
    return entities_in_words(text, ((entity, reader.scheme.tags[tags[entity.start]].kind) for entity in found))


def _in_words(answer: Any, classes: LabelMap | None, info: SourceInfo) -> str:
    if classes is None or answer is None:
        return ""
    return set_in_words(map(classes.name_of, answer)) if info.labelling == "classes" else classes.name_of(answer)
