"""No search at all: one draw of random edits, as `Noise` makes them."""

import random
from collections.abc import Set

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.edits.chance import count_near
from hf_vlaug.edits.drawing import RandomEdits
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.words import count_words


class ChanceSearch(Search):
    def __init__(self, random_edits: RandomEdits, rate: float) -> None:
        self._random_edits, self._rate = random_edits, rate

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        texts = row.original.texts
        rng = random.Random(repr((row.rules.config.seed, texts)))  # Every victim meets the same noise.
        row.max_edits = count_near(self._rate * sum(count_words(texts[side]) for side in row.sides), rng)
        draft = Draft.of_edits(texts, self._random_edits.edits(row.word_sites_by_side, row.max_edits, rng, row.tagged))
        return draft if (yield from row.is_success(draft)) else None
