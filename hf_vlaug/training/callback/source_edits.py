"""Edit a translation batch's sources at random, in ways that leave their targets true."""

import math
import random
import re
from collections.abc import Collection, Sequence

from transformers import PreTrainedTokenizerBase

from hf_vlaug.lexicon.spots import Spot, Spots
from hf_vlaug.proposers.drawing import Drawer
from hf_vlaug.proposers.kind import Kind
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.protection import Protected
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.step_edits import EditedRow
from hf_vlaug.training.callback.token_text import Splice, TokenText, spliced

# The most, as shares of a row's words. Each row draws its counts evenly, from none up to these.
_MOST_SLIPS, _MOST_STRAYS = 0.4, 0.3
# What may name a task: Marian's language tag, or a few words and a colon. Sparing a true sentence's start does no harm.
_TASK = re.compile(r">>\w+<<|(?:[^\s:]+ ){0,7}[^\s:]+:(?= )")


class SourceEditor:
    """Besides the edits of `kinds`, a row gets stray words: some of the batch's, which its target has no place for."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        kinds: Sequence[Kind],
        language: str | None,
        protected: Collection[Protected],
        prefixes: Collection[str],
    ) -> None:
        self._text, self._language = TokenText(tokenizer), language
        self._protection = self._text.protection_of(protected)
        self._drawer = Drawer(kinds, self._protection) if kinds else None
        self._prefixes = [self._text.as_read(prefix) for prefix in prefixes]

    def edit(self, rows: Sequence[TokenRow], window: int | None, rng: random.Random) -> list[EditedRow]:
        texts = list(map(self._text.read, rows))
        sides = [self._spots(text.text) for text in texts]
        spots = list(map(list, sides))
        words = [spot.word for own in spots for spot in own if not spot.is_unspaced]
        drawn = [self._draw(side, own, words, rng) for side, own in zip(sides, spots, strict=True)]
        splices = iter(
            self._text.splices([(text, edit) for text, own in zip(texts, drawn, strict=True) for edit in own])
        )
        edited = []
        for row, edits, own in zip(rows, drawn, spots, strict=True):
            chosen = _fitting([next(splices) for _ in edits], (window or math.inf) - len(row.ids))
            edited.append(EditedRow(spliced(row, chosen), len(chosen), len(own)))
        return edited

    def words_in(self, row: TokenRow) -> list[str]:
        return [spot.word for spot in self._spots(self._text.read(row).text)]

    def task_tokens(self, row: TokenRow) -> int:
        """Return how many of a row's tokens come before its sentence."""
        text = self._text.read(row)
        return text.tokens(0, end).stop if (end := self._task_end(text.text)) else 0

    def _task_end(self, text: str) -> int:
        known = (len(prefix) for prefix in self._prefixes if text.startswith(prefix))
        return max(known, default=0) or (found.end() if (found := _TASK.match(text)) else 0)

    def _spots(self, text: str) -> Spots:
        return Spots(text, 0, self._language, [*self._protection.spans(text), (0, self._task_end(text))])

    def _draw(self, side: Spots, spots: list[Spot], words: list[str], rng: random.Random) -> list[Edit]:
        slips, strays = (int(rng.random() * most * len(spots) + rng.random()) for most in (_MOST_SLIPS, _MOST_STRAYS))
        edits = self._drawer.edits([side], max(slips, not strays), rng) if self._drawer else []
        free = [s for s in spots if not s.is_unspaced and all(e.end < s.start or s.end < e.start for e in edits)]
        for spot in rng.sample(free, min(strays, len(free))):
            word = rng.choice(words)
            # A stray after a word must not split "Haus-Tür".
            is_after = rng.random() < 0.5 and spot.text[spot.end : spot.end + 1] in " .,!?"
            if is_after or not spot.text[max(spot.start - 1, 0) : spot.start].strip():
                at, text = (spot.end, f" {word}") if is_after else (spot.start, f"{word} ")
                edits.append(spot.edit(at, at, text))
        return edits


def _fitting(splices: list[Splice | None], room: float) -> list[Splice]:
    """Keep those that do not overlap, while the row has room. A source is never cut."""
    chosen: list[Splice] = []
    for splice in filter(None, splices):
        if splice.growth <= room and not any(map(splice.overlaps, chosen)):
            chosen.append(splice)
            room -= splice.growth
    return chosen
