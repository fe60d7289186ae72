"""The ways in which anything is drawn at random."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Drawn = TypeVar("Drawn")


def count_near(mean: float, rng: random.Random) -> int:
    """Round at random, so that the mean is kept, but to 1 at least."""
    return max(int(mean + rng.random()), 1)


def one_of(items: Sequence[Item], rng: random.Random) -> Item:
    """It takes half the time of `rng.choice`."""
    return items[int(rng.random() * len(items))]


def shuffled(items: Sequence[Item], rng: random.Random) -> Iterator[Item]:
    """Yield `items` in random order. The first is usually all that is read, so the rest cost nothing."""
    left = list(items)
    while left:
        place = int(rng.random() * len(left))
        left[place], left[-1] = left[-1], left[place]
        yield left.pop()


def by_weight(items: Iterable[Item], weight: Callable[[Item], float], rng: random.Random) -> list[Item]:
    """Return `items` in random order. Each comes next with a chance in proportion to its weight."""
    return sorted(items, key=lambda item: rng.expovariate(weight(item) or 1e-200))


def first_edits(order: Iterable[Item], edit: Callable[[Item], Drawn | None], count: int) -> list[Drawn]:
    """Go through sites in their drawn `order`, until `count` of them have given an edit."""
    return list(islice(filter(None, map(edit, order)), count))
