"""Gather a class's missing rows: distinct copies, spread evenly over its originals, with few questions to spare."""

import math
from collections.abc import Mapping, Sequence

from hf_vlaug.attacks.result import AttackResult

Key = tuple[str, ...]


def key_of(texts: Sequence[str | None]) -> Key:
    """Rows that differ in the spaces at their ends alone are the same."""
    return tuple((text or "").strip() for text in texts)


class TopUp:
    """`earlier` has each original's row number, and how many copies it has already. The classes share `seen`."""

    def __init__(self, earlier: Mapping[int, int], missing: int, seen: set[Key], sides: int) -> None:
        self._earlier, self._missing, self._seen, self._sides = earlier, missing, seen, sides
        originals = sorted(earlier, key=earlier.__getitem__)
        self._copies: dict[int, list[AttackResult]] = {row: [] for row in originals}
        self._asked = dict.fromkeys(originals, 0)  # A row leaves once it gives fewer than it was asked for.

    @property
    def shortfall(self) -> int:
        return max(self._missing - sum(map(len, self._copies.values())), 0)

    def next_questions(self) -> dict[int, int]:
        """Return how many examples to ask of which rows. No row is asked twice before all have been asked once."""
        if not (shortfall := self.shortfall) or not self._asked:
            return {}
        if fresh := [row for row, count in self._asked.items() if not count]:
            total = self._missing + sum(self._earlier.values())
            return dict.fromkeys(fresh[:shortfall], math.ceil(total / len(self._copies)))
        # Asking again repeats the earlier work, so the count grows by half at least.
        more = math.ceil(shortfall / len(self._asked))
        return {row: count + max(more, count // 2) for row, count in self._asked.items()}

    def take(self, row: int, asked: int, examples: list[AttackResult]) -> None:
        self._asked[row] = asked
        if len(examples) < asked:
            del self._asked[row]
        for example in examples:
            if (key := key_of((example.text, example.pair)[: self._sides])) not in self._seen:
                self._seen.add(key)
                self._copies[row].append(example)

    def chosen(self) -> list[tuple[int, AttackResult]]:
        """Take each original's first copy, then each one's second, and so on."""
        turns = [
            (turn, row, copy)
            for row, copies in self._copies.items()
            for turn, copy in enumerate(copies, self._earlier[row])
        ]
        return [(row, copy) for _, row, copy in sorted(turns, key=lambda entry: entry[0])[: self._missing]]
