"""Run many one-row searches side by side, so that each model is called on full batches.

A search is a generator that reads as if it were alone: `logits = yield from ask(service, texts)`. The scheduler
pools what all live searches ask of one service into one call. No search sees another, so a row's result cannot
depend on its neighbours.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Result = TypeVar("Result")
Request = tuple[Callable[[list[Any]], Sequence[Any]], Sequence[Any]]
Steps = Generator[Request, Any, Result]


def ask(service: Callable[[list[Item]], Sequence[Answer]], items: Sequence[Item]) -> Steps[list[Answer]]:
    """Wait for `service(items)`."""
    if not items:
        return []
    answers: list[Answer] = yield service, items
    return answers


def run_together(searches: Iterable[tuple[int, Steps[Result]]], capacity: int) -> Iterator[tuple[int, Result]]:
    """Yield (position, outcome) as searches end. Each comes with a size, and new ones start while there is room."""
    waiting = enumerate(searches)
    live: dict[int, tuple[int, Steps[Result]]] = {}
    requests: dict[int, Request] = {}
    load = 0

    def advance(position: int, answers: Sequence[Any] | None) -> Iterator[tuple[int, Result]]:
        nonlocal load
        try:
            requests[position] = live[position][1].send(answers)
        except StopIteration as stop:
            load -= live.pop(position)[0]
            yield position, stop.value

    while True:
        while load < capacity and (entry := next(waiting, None)):
            position, live[position] = entry
            load += live[position][0]
            yield from advance(position, None)
        if not live:
            return
        # Serve the service with most rows waiting. The others' queues grow meanwhile, which fills their batches.
        queues = defaultdict(list)
        for position, (service, _) in requests.items():
            queues[service].append(position)
        service, positions = max(queues.items(), key=lambda queue: len(queue[1]))
        asked = [requests.pop(position)[1] for position in positions]
        answers = iter(service([item for items in asked for item in items]))
        for position, items in zip(positions, asked, strict=True):
            yield from advance(position, [next(answers) for _ in items])


def run_all(searches: Iterable[Steps[Result]]) -> list[Result]:
    """Start every search at once, and return the outcomes in order."""
    outcomes = dict(run_together(((0, steps) for steps in searches), capacity=1))
    return [outcomes[position] for position in range(len(outcomes))]
