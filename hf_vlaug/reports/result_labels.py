"""Tell the classes of a result file that has no record."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from hf_vlaug.data.labels import classes_in, spell_label, spell_labels
from hf_vlaug.reports.runs import class_name
from hf_vlaug.text.listing import quoted_list

_MOST_CLASSES = 10_000


class Outcome(NamedTuple):
    status: str
    edits: int
    prediction: int
    similarity: float
    queries: int


def read_labels(
    given: list[Any], names: Sequence[str] | None, outcomes: Sequence[Outcome]
) -> tuple[list[str], list[str]]:
    """Return each row's class, and the classes by number if their order is known."""
    names = names or _order_by_predictions(given, outcomes)
    try:
        return spell_labels(given, names), [spell_label(name) for name in names]
    except ValueError:
        if not names:
            raise
        classes = classes_in(given)
        for number in filter(str.isdecimal, classes):
            class_name(int(number), names)
        raise ValueError(f"the labels {quoted_list(classes)} are not all among --label-names.") from None


def are_positions(given: list[Any], labels: list[str], names: Sequence[str]) -> bool:
    """Tell whether each label was given as its class's number."""
    numbers = {name: str(number) for number, name in enumerate(names)}
    pairs = zip(map(spell_label, given), labels, strict=True)
    return all(spelled.isdecimal() and spelled == numbers.get(label, label) for spelled, label in pairs if label)


def _order_by_predictions(labels: Sequence[Any], outcomes: Sequence[Outcome]) -> list[str]:
    """Where a class may be spelled in two ways, find the one order that the outcomes leave, if there is one."""
    classes = classes_in(labels)
    numbers = {int(name) for name in classes if name.isdecimal()} | {outcome.prediction for outcome in outcomes}
    words = [name for name in classes if not name.isdecimal()]
    has_short_forms = any(longer.startswith(word) for word, longer in pairwise(sorted(words)))
    if not (0 < len(words) < len(classes) or has_short_forms) or max(numbers) > _MOST_CLASSES:
        return []
    count = max(2, max(numbers) + 1)
    possible = {word: set(range(count)) for word in words}
    for label, outcome in zip(map(spell_label, labels), outcomes, strict=True):
        if label in possible and outcome.prediction >= 0:
            left = possible[label]
            possible[label] = left & {outcome.prediction} if outcome.status == "failed" else left - {outcome.prediction}
    names = [str(number) for number in range(count)]
    for word in sorted(words, key=len):
        if len(possible[word]) != 1:
            return []
        (number,) = possible[word]
        if not (names[number].isdecimal() or word.startswith(names[number])):  # Only a short form may share a number.
            return []
        names[number] = word
    return names
