"""The adversarial rows in use, and how they take the place of clean ones."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

import xxhash

from hf_vlaug.training.batches import Example


def key_of(clean: Example) -> int:
    return xxhash.xxh3_64_intdigest(repr((clean.ids, clean.label)).encode())


class Pool:
    """Maps the key of a clean row to its adversarial version."""

    def __init__(self, entries: Iterable[tuple[int, Example]] = ()) -> None:
        self.entries = dict(entries)
        self._by_label = defaultdict(list)
        for example in self.entries.values():
            self._by_label[example.label].append(example)

    def __len__(self) -> int:
        return len(self.entries)

    def mixed_into(self, rows: Sequence[Example], share: float, rng: random.Random) -> list[Example]:
        """Replace `share` of `rows`, each by its own version if possible, or else by another row of its label."""
        own = [self.entries.get(key_of(row)) for row in rows]
        places = [place for place, row in enumerate(rows) if row.label in self._by_label]
        rng.shuffle(places)
        places.sort(key=lambda place: own[place] is None)
        mixed = list(rows)
        for place in places[: int(share * len(rows) + rng.random())]:
            mixed[place] = own[place] or rng.choice(self._by_label[rows[place].label])
        return mixed
