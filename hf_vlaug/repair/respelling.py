"""The rules that turn a marked misspelling into its word, one letter at a time, so that the word keeps its offsets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from hf_vlaug.repair.patterns import CLOSE, KEEP, UNKNOWN, Rule, any_of, either_case, one_of
from hf_vlaug.repair.slips import MASK, Misspelling, slip_between


class _Step(NamedTuple):
    """Between `before` and `after`, write `new` for `old`."""

    before: str
    old: str
    after: str
    new: str


def respelling_rules(misspellings: Mapping[str, Misspelling]) -> Iterator[Rule]:
    """A first round leaves each word one step from its end, and a second takes that step."""
    first, last = list[_Step](), list[_Step]()
    for typed, own in misspellings.items():
        steps = _steps(typed, own.nearer)
        if own.nearer == own.word:
            last.append(steps.pop())
        first += steps
    yield from _rules(first)
    yield from _rules(last)


def _steps(typed: str, word: str) -> list[_Step]:
    _, start, end, old = slip_between(word, typed)
    before, new, after = word[:start], word[start:end], word[end:]
    if len(new) == 2:  # Swapped. The mark tells what is left to do from any misspelling.
        return [
            _Step(before, old[0], old[1] + after, new[0] + KEEP),
            _Step(before + new[0], KEEP + old[1], after, new[1]),
        ]
    if not old and not before:  # A letter that was put first would take the offset of the space before it.
        return [_Step("", after[0], after[1:], new + KEEP), _Step(new, KEEP, after[1:], after[0])]
    if not new and not after:  # What is written takes the place of the last letter that it replaces.
        return [_Step(before[:-1], before[-1] + old, "", before[-1])]
    return [_Step(before, old, after, new)]


def _rules(steps: Iterable[_Step]) -> Iterator[Rule]:
    places: defaultdict[str, defaultdict[tuple[str, str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
    for before, old, after, new in steps:
        places[new][before, old[:-1], after].add(old[-1:])
    for new, own in sorted(places.items()):
        options = (
            [*map(either_case, before[:1]), *map(_literal, before[1:]), _place(lead, olds, after)]
            for (before, lead, after), olds in own.items()
        )
        yield UNKNOWN + any_of(options), new


def _place(lead: str, olds: set[str], after: str) -> str:
    old = one_of(olds - {""}) + "?" * ("" in olds) if olds != {""} else ""
    return rf"\K{_literal(lead)}{old}" + f"(?={_literal(after)}{CLOSE})"


def _literal(letters: str) -> str:
    return letters.replace(MASK, rf"\{MASK}")
