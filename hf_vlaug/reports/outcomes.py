"""The table of outcomes: a row for each input row and test. Every figure of an attack or an audit is a query on it."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.data.labels import Labelling
from hf_vlaug.data.tags import TagReader, tag_reader
from hf_vlaug.text.diff import Hunk, diff
from hf_vlaug.text.tagged import RUNNING, TagList, located_words
from hf_vlaug.text.words import count_words

if TYPE_CHECKING:
    from hf_vlaug.augment.inputs import Labels

WRONG_ALREADY = "already misclassified"
_Z = 1.96  # For 95%.
_TYPE = re.compile(r"\(([^()]*)\)(?=; |$)")  # Of an entity, in words.


class Outcome(NamedTuple):
    """
    Attributes:
        status: "success", "failed", "unchecked", or why the row was skipped.
        words: How many the editable texts have.
        label, prediction: In words, or empty where they are not known.
        row: The input row's place in its data, from 0.
        test: The name of the audit's test, or of the attack's run.
    """

    status: str
    edits: int
    words: int
    similarity: float
    queries: int
    texts: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    label: str = ""
    prediction: str = ""
    row: int = 0
    test: str = ""

    @classmethod
    def of(cls, result: AttackResult, originals: Sequence[str | None], editable: Sequence[int]) -> "Outcome":
        texts = tuple(text or "" for text in originals)
        words = 0 if result.reason == "too large" else sum(count_words(texts[side]) for side in editable)
        status, edited = result.reason or result.status, (result.text, result.pair or "")[: len(texts)]
        return cls(status, len(result.edits), words, result.similarity, result.queries, texts, edited)

    @property
    def held(self) -> bool | None:
        """Whether the victim was right both before and after the edits. None if the row does not count."""
        return {"failed": True, "success": False, WRONG_ALREADY: False}.get(self.status)

    def hunks(self) -> list[list[Hunk]]:
        return [list(diff(*pair)) for pair in zip(self.texts, self.edited, strict=True)]


class Share(NamedTuple):
    right: int
    rows: int

    @property
    def value(self) -> float:
        return _ratio(self.right, self.rows)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, of 95%."""
        right, rows = self
        middle = (right + _Z**2 / 2) / (rows + _Z**2)
        reach = _Z * math.sqrt(right * (rows - right) / rows + _Z**2 / 4) / (rows + _Z**2)
        return max(middle - reach, 0) if right else 0.0, min(middle + reach, 1) if right < rows else 1.0


class Summary:
    """The totals of some outcomes. It keeps no rows, so it can take millions. A mean of nothing is NaN."""

    def __init__(self, outcomes: Iterable[Outcome] = ()) -> None:
        self.statuses: Counter[str] = Counter()
        self._edited = self._similarity = self._queries = 0.0
        self.add(outcomes)

    def add(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.statuses[outcome.status] += 1
            if outcome.status in ("success", "failed"):
                self._queries += outcome.queries
            if outcome.status in ("success", "unchecked"):
                self._edited += outcome.edits / max(outcome.words, 1)
                self._similarity += outcome.similarity

    @property
    def before(self) -> Share:
        """The rows that the victim had right, of those that count."""
        attacked = self.statuses["success"] + self.statuses["failed"]
        return Share(attacked, attacked + self.statuses[WRONG_ALREADY])

    @property
    def held(self) -> Share:
        """The rows that it still has right after the edits."""
        return Share(self.statuses["failed"], self.before.rows)

    @property
    def skipped(self) -> Counter[str]:
        return Counter({why: n for why, n in self.statuses.items() if why not in ("success", "failed", "unchecked")})

    @property
    def words_edited(self) -> float:
        """Edits over whitespace-separated words, averaged over the examples."""
        return _ratio(self._edited, self.statuses["success"] + self.statuses["unchecked"])

    @property
    def similarity(self) -> float:
        return _ratio(self._similarity, self.statuses["success"])

    @property
    def queries(self) -> float:
        return _ratio(self._queries, self.before.right)


@dataclass(frozen=True)
class Outcomes:
    """The table. A query that picks rows returns another."""

    rows: Sequence[Outcome]
    labelling: Labelling = "class"

    def __iter__(self) -> Iterator[Outcome]:
        return iter(self.rows)

    @cached_property
    def summary(self) -> Summary:
        return Summary(self)

    @cached_property
    def successes(self) -> list[Outcome]:
        return [outcome for outcome in self if outcome.status == "success"]

    @cached_property
    def by_test(self) -> dict[str, "Outcomes"]:
        return self._grouped(lambda outcome: [outcome.test])

    @cached_property
    def by_class(self) -> dict[str, "Outcomes"]:
        return self._grouped(self.classes_of)

    def classes_of(self, outcome: Outcome) -> list[str]:
        """A row with several labels, or with entities of several types, counts towards each."""
        if not outcome.label or self.labelling not in ("classes", "tags"):
            return [outcome.label] * bool(outcome.label)
        if self.labelling == "classes":
            return outcome.label.split("; ")
        return list(dict.fromkeys(_TYPE.findall(outcome.label)))

    def _grouped(self, keys: Callable[[Outcome], list[str]]) -> dict[str, "Outcomes"]:
        groups = defaultdict(list)
        for outcome in self:
            for key in keys(outcome):
                groups[key].append(outcome)
        return {key: Outcomes(rows, self.labelling) for key, rows in groups.items()}


def outcomes_of(
    results: Sequence[AttackResult], originals: Sequence[Sequence[str | None]], labels: "Labels", info: SourceInfo
) -> Iterator[Outcome]:
    """Put each row's label and the victim's answer into words."""
    given = labels.values if isinstance(labels.values, list) else [result.label for result in results]

    def in_words(answer: Any, text: str) -> str:
        if answer is None:
            return ""
        if info.labelling == "tags":
            reader = tag_reader(list((info.class_names or {}).values()), labels.names)
            return _listed(_entities(answer, text + RUNNING * labels.are_in_running_text, reader))
        if labels.label_map is None:
            return ""
        name_of = labels.label_map.name_of
        return _listed(map(name_of, answer)) if info.labelling == "classes" else name_of(answer)

    for result, texts, label in zip(results, originals, given, strict=True):
        outcome = Outcome.of(result, texts, info.editable_sides(len(texts)))
        label, prediction = in_words(label, outcome.texts[0]), in_words(result.prediction, result.text)
        yield outcome._replace(label=label, prediction=prediction)


def as_notes(outcomes: Sequence[Outcome], keeps_texts: bool = True) -> dict[str, Any]:
    """Return the form in which a shard keeps its outcomes."""
    scores = [(own.status, own.edits, own.words, own.similarity, own.queries) for own in outcomes]
    examples = [(own.texts, own.edited, own.label, own.prediction) for own in outcomes if keeps_texts]
    return {"scores": scores, "examples": examples}


def from_notes(notes: dict[str, Any], rows: Iterable[int], test: str = "") -> list[Outcome]:
    examples = notes["examples"] or [((), (), "", "")] * len(notes["scores"])
    return [
        Outcome(*score)._replace(
            texts=tuple(texts), edited=tuple(edited), label=label, prediction=prediction, row=row, test=test
        )
        for score, (texts, edited, label, prediction), row in zip(notes["scores"], examples, rows, strict=True)
    ]


def texts_in(outcomes: Iterable[Outcome]) -> set[str | None]:
    return {text for outcome in outcomes for text in (*outcome.texts, *outcome.edited)}


def _entities(answer: Any, text: str, reader: TagReader) -> Iterator[str]:
    """`answer` is a row's own tags, or the victim's classes as far as it read. `text` is as a tagger gets it."""
    words = located_words(text)
    found: Iterable[tuple[range, str | None]]
    if isinstance(answer, TagList):
        row, kinds = reader.read([word for _, word in words], answer)
        found = zip(row.entities, kinds, strict=True)
    else:
        scheme = reader.scheme
        tags = [reader.classes[index] if index >= 0 else scheme.outside or reader.classes[0] for index in answer]
        found = ((own, scheme.tags[tags[own.start]].kind) for own in scheme.entities(tags) if answer[own.start] >= 0)
    for entity, kind in found:
        (start, _), (last_start, last) = words[entity[0]], words[entity[-1]]
        yield f"{' '.join((text[start:last_start] + last).split())} ({kind})"


def _listed(names: Iterable[str]) -> str:
    return "; ".join(names) or "(none)"


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan
