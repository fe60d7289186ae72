"""No search at all: one draw of random edits, as `Noise` makes them."""

import random
from collections.abc import Set

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.edits.drawing import Drawer
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.words import count_words


class ChanceSearch(Search):
    def __init__(self, drawer: Drawer, rate: float) -> None:
        self._drawer, self._rate = drawer, rate

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        texts = row.original.texts
        rng = random.Random(repr((row.rules.seed, texts)))  # Every victim meets the same noise.
        row.max_edits = max(int(self._rate * sum(count_words(texts[side]) for side in row.sides) + rng.random()), 1)
        draft = Draft.of_edits(texts, self._drawer.edits(row.spots_by_side, row.max_edits, rng, row.tagged))
        return draft if (yield from row.is_success(draft)) else None
