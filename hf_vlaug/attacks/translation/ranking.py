"""Rank one kind of edit to one half of a sentence pair, by the gradient of its loss."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, get_args

import torch
from torch import Tensor

from hf_vlaug.attacks.masked_lm import Cloze, MaskedLM
from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.runtime.vocabulary import pieces_by_word
from hf_vlaug.text.protection import Protection
from hf_vlaug.victims.embeddings import deletion_gain
from hf_vlaug.victims.translator import Half, Pair, Translator

_KEPT = 6  # Proposals for each query.
_PLACES = 2  # So many words are replaced in a query, as each costs a pass of the masked LM.


class TokenRange(NamedTuple):
    """The tokens of one word or, if there are none, a gap."""

    start: int
    end: int


class EditQuery(NamedTuple):
    """`ranges` are in order."""

    pair: Pair
    half: Half
    kind: str
    ranges: Sequence[TokenRange]


class NewWord(NamedTuple):
    text: str
    ids: Sequence[int]


class Proposal(NamedTuple):
    """`number` is a position in the query's list. The empty word deletes."""

    gain: float
    number: int
    word: NewWord


class _RangeGradient(NamedTuple):
    query: int
    number: int
    gradient: Tensor
    present: Tensor


class TranslationRanking:
    """`words` are the victim's whole words by id. Without `masked_lm`, the victim is its own."""

    def __init__(
        self,
        victim: Translator,
        blank: Tensor,
        words: Mapping[int, str],
        masked_lm: MaskedLM | None,
        config: VLAttackConfig,
    ) -> None:
        self.victim, self.config, self.words = victim, config, words
        self._blank, self._masked_lm = blank, masked_lm
        self._word_ids = torch.tensor(list(words), dtype=torch.long, device=victim.device)

    def propose(self, queries: list[EditQuery]) -> list[list[Proposal]]:
        found: dict[int, list[Proposal]] = {}
        for half in get_args(Half):
            if numbers := [number for number, query in enumerate(queries) if query.half == half]:
                found.update(zip(numbers, self._propose([queries[number] for number in numbers], half), strict=True))
        return [sorted(found[number], key=lambda offer: -offer.gain)[:_KEPT] for number in range(len(queries))]

    def _propose(self, queries: list[EditQuery], half: Half) -> list[list[Proposal]]:
        blanks = [[span.start + n for n, span in enumerate(q.ranges) if q.kind == "insert"] for q in queries]
        pairs = [query.pair for query in queries]
        for number, positions in enumerate(blanks):
            for position in positions:
                pairs[number] = pairs[number].spliced(half, position, position, [self.victim.placeholder])
        proposals: list[list[Proposal]] = [[] for _ in queries]
        places: list[_RangeGradient] = []
        for number, gradient in enumerate(self.victim.gradients(pairs, half, blanks, self._blank)):
            query = queries[number]
            if query.kind == "insert":
                places += [_RangeGradient(number, n, gradient[at], self._blank) for n, at in enumerate(blanks[number])]
                continue
            embedded = self.victim.embed(getattr(query.pair, half))
            owns = torch.tensor([[start <= at < end for at in range(len(embedded))] for start, end in query.ranges]).to(
                embedded
            )
            if query.kind == "delete":
                gains = (owns @ deletion_gain(embedded, gradient, self._blank)).tolist()
                proposals[number] = [Proposal(gain, n, NewWord("", ())) for n, gain in enumerate(gains)]
                continue
            sums, means = owns @ gradient, owns @ embedded / owns.sum(dim=1, keepdim=True)
            order = sums.norm(dim=1).argsort(descending=True, stable=True).tolist()
            most = None if self.config.candidates == "vocabulary" else _PLACES
            places += [_RangeGradient(number, n, sums[n], means[n]) for n in order[:most]]
        for place, words in zip(places, self._candidates(queries, places, half) if places else (), strict=True):
            query = queries[place.query]
            own = getattr(query.pair, half)[slice(*query.ranges[place.number])]
            if words := [word for word in words if tuple(word.ids) != own]:
                gains = ((self.victim.embed_words([w.ids for w in words]) - place.present) @ place.gradient).tolist()
                proposals[place.query] += [
                    Proposal(g, place.number, word) for g, word in zip(gains, words, strict=True)
                ]
        return proposals

    def _candidates(self, queries: list[EditQuery], places: list[_RangeGradient], half: Half) -> list[list[NewWord]]:
        victim, top_k = self.victim, self.config.top_k
        ranges = [(queries[place.query].pair, queries[place.query].ranges[place.number]) for place in places]
        if self.config.candidates == "vocabulary":
            scores = torch.stack([place.gradient for place in places]) @ victim.embed(self._word_ids).T
            ids = self._word_ids[scores.topk(min(_KEPT, len(self.words))).indices].tolist()
        elif self._masked_lm is None or half == "decoder":
            clozes = [
                (pair.spliced(half, *span, [victim.model.config.mask_token_id]), span.start) for pair, span in ranges
            ]
            ids = victim.fill(clozes, half, self._word_ids, top_k)
        else:
            return self._suggested([(pair.source[: span.start], pair.source[span.end :]) for pair, span in ranges])
        return [[NewWord(self.words[token], (token,)) for token in row] for row in ids]

    def _suggested(self, contexts: list[tuple[Sequence[int], Sequence[int]]]) -> list[list[NewWord]]:
        assert self._masked_lm
        tokenizer, allows = self.victim.tokenizer, Protection(self.config.protected_words).allows
        texts = ([tokenizer.decode(side, skip_special_tokens=True) for side in sides] for sides in contexts)
        clozes = [Cloze(before, f" {after.lstrip()}", self.config.top_k) for before, after in texts]
        offers = [found.words for found in self._masked_lm.suggest(clozes, self.victim.batch_tokens)]
        pieces = pieces_by_word(tokenizer, filter(allows, {word for words in offers for word in words}))
        readable = {word for word, ids in pieces.items() if ids and self.victim.unknown_id not in ids}
        return [[NewWord(word, pieces[word]) for word in words if word in readable] for words in offers]
