"""Edit a translation batch's sources at random, in ways that leave their targets true."""

import math
import random
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from hf_vlaug.edits.chance import by_weight, count_near, first_edits
from hf_vlaug.edits.kind import Kind
from hf_vlaug.edits.random_edits import RandomEdits
from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.training.callback.token_rows import TokenRow
from hf_vlaug.training.callback.token_text import Splice, TokenText, fitting, spliced
from hf_vlaug.training.callback.uneditable_words import UneditableWords

_FEWEST_EDITS, _MOST_EDITS = 0.15, 0.5  # As shares of a row's words. Each row draws its count evenly between them.
# Each row has one of these shares of strays among its edits. If they always came with typos, only typos would tell.
_STRAY_SHARES = (0, 0.5, 0.5, 1, 1, 1)
_LEAST_ROOM, _ROOM = 10, 0.5  # How far a batch may grow: in tokens, and as a share of its width.
_CONFIRMED = 0.2  # The share of the other tokens that are tagged as themselves. Else every whole word would be a stray.
# What may name a task: Marian's language tag, or a few words and a colon. Sparing a true sentence's start does no harm.
_TASK = re.compile(r">>\w+<<|(?:[^\s:]+ ){0,7}[^\s:]+:(?= )")


class EditedSource(NamedTuple):
    """The row's tags say which token each new one stands for. `task_tokens` come before its sentence."""

    row: TokenRow
    edits: int
    words: int
    task_tokens: int


class TranslatorEditor:
    """Besides the edits of `kinds`, a row gets stray words: some of the batch's, which its target has no place for."""

    def __init__(
        self, text: TokenText, closed: UneditableWords, kinds: Sequence[Kind], prefixes: Collection[str], stray_tag: int
    ) -> None:
        self._text, self._closed, self._kinds, self._stray_tag = text, closed, kinds, stray_tag
        self._slips = RandomEdits(kinds, closed.protection) if kinds else None
        self._prefixes = list(map(text.as_read, prefixes))

    def edit(self, rows: Sequence[TokenRow], window: int | None, rng: random.Random) -> list[EditedSource]:
        texts = list(map(self._text.read, rows))
        sites = [self._closed.open_sites(text.text, self.task_end(text.text)) for text in texts]
        counts = Counter(site.word for own in sites for site in own)
        for kind in self._kinds:
            kind.learn(counts)
        chances = {word: count**-0.5 for word, count in counts.items()}  # Else articles would take most of the edits.
        words = [site.word for own in sites for site in own if not site.is_unspaced]
        strays = _strays(words, chances, rng)
        drawn = [self._draw(own, chances, strays, rng) for own in sites]
        splices = iter(
            self._text.splices([(text, edit) for text, own in zip(texts, drawn, strict=True) for edit in own])
        )
        width, edited = max(len(row.ids) for row in rows), []
        widest = min(width + max(_LEAST_ROOM, int(_ROOM * width)), window or math.inf)  # A source is never cut.
        for row, text, edits, own in zip(rows, texts, drawn, sites, strict=True):
            chosen = fitting([next(splices) for _ in edits], widest - len(row.ids))
            tags = tuple(token if rng.random() < _CONFIRMED else IGNORED for token in row.ids)
            new = spliced(row._replace(tags=tags), [self._tagged(row, splice) for splice in chosen])
            start = text.tokens(0, end).stop if (end := self.task_end(text.text)) else 0
            edited.append(EditedSource(new, len(chosen), len(own), start))
        return edited

    def task_end(self, text: str) -> int:
        known = (len(prefix) for prefix in self._prefixes if text.startswith(prefix))
        return max(known, default=0) or (found.end() if (found := _TASK.match(text)) else 0)

    def _draw(
        self, sites: list[WordSite], chances: Mapping[str, float], strays: Iterator[str], rng: random.Random
    ) -> list[Edit]:
        count = count_near(rng.uniform(_FEWEST_EDITS, _MOST_EDITS) * len(sites), rng)
        share = rng.choice(_STRAY_SHARES) if not all(site.is_unspaced for site in sites) else 0
        slips = int((1 - share) * count + rng.random())
        edits = first_edits(by_weight(sites, lambda site: chances[site.word], rng), partial(self._slip, rng=rng), slips)
        free = [s for s in sites if not s.is_unspaced and all(e.end < s.start or s.end < e.start for e in edits)]
        for site in rng.sample(free, min(count - len(edits), len(free))):
            word = next(strays)
            # A stray after a word must not split "Haus-Tür".
            is_after = rng.random() < 0.5 and site.text[site.end : site.end + 1] in " .,!?"
            if is_after or not site.text[max(site.start - 1, 0) : site.start].strip():
                at, text = (site.end, f" {word}") if is_after else (site.start, f"{word} ")
                edits.append(site.edit(at, at, text))
        return edits

    def _slip(self, site: WordSite, rng: random.Random) -> Edit | None:
        edit = self._slips and self._slips.edit_at(site, rng)
        return edit if edit and self._closed.keeps_names(site.text, edit) else None

    def _tagged(self, row: TokenRow, splice: Splice) -> Splice:
        """Spread the tokens that are gone over those that took their place."""
        old, new = row.ids[splice.start : splice.end], splice.ids
        head = Prefix.similarity(old, new)
        tail = Postfix.similarity(old[head:], new[head:])
        gone, count = old[head : len(old) - tail] or (self._stray_tag,), len(new) - head - tail
        tags = (gone[place * len(gone) // count] for place in range(count))
        return splice._replace(tags=(*[IGNORED] * head, *tags, *[IGNORED] * tail))


def _strays(words: Sequence[str], chances: Mapping[str, float], rng: random.Random) -> Iterator[str]:
    """Half are in small letters. A capital in mid-sentence would give "The" away, and its lack hide a German noun."""
    weights = list(accumulate(chances[word] for word in words))
    while True:
        (word,) = rng.choices(words, cum_weights=weights)
        yield word.lower() if rng.random() < 0.5 else word
