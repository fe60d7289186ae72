"""The adversarial rows in use, and how they join a batch."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence

import xxhash

from hf_vlaug.training.callback.batches import TokenRow

_MOST_LOANS = 2  # Of one example to other rows, on average. A label with few would have them learnt by heart.


def key_of(clean: TokenRow) -> int:
    return xxhash.xxh3_64_intdigest(repr((clean.ids, clean.label)).encode())


class Pool:
    """Maps the key of a clean row to its adversarial version."""

    def __init__(self, entries: Iterable[tuple[int, TokenRow]] = ()) -> None:
        self.entries = dict(entries)
        self._by_label = defaultdict(list)
        for example in self.entries.values():
            self._by_label[example.label].append(example)

    def __len__(self) -> int:
        return len(self.entries)

    def mixed_into(
        self, rows: Sequence[TokenRow], share: float, rows_to_come: int, rng: random.Random
    ) -> list[TokenRow]:
        """Replace `share` of `rows`, each by its own version if possible, or else by another row of its label.

        `rows_to_come` is how many rows this pool will meet in all.
        """
        own = [self.entries.get(key_of(row)) for row in rows]
        loans = {
            label: int(_MOST_LOANS * len(examples) * len(rows) / rows_to_come + rng.random())
            for label, examples in self._by_label.items()
        }
        mixed, left = list(rows), int(share * len(rows) + rng.random())
        for place in sorted(rng.sample(range(len(rows)), len(rows)), key=lambda place: own[place] is None):
            example, label = own[place], rows[place].label
            if example is None and loans.get(label):
                example = rng.choice(self._by_label[label])
                loans[label] -= 1
            if example and left:
                mixed[place], left = example, left - 1
        return mixed
