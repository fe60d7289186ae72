"""Write examples with the tagger: it picks the words, and then the worst of the edits that the kinds offer there."""

import math
import random
from collections.abc import Collection, Sequence, Set
from itertools import islice
from typing import NamedTuple

import torch

from hf_vlaug.attacks.greybox.tagger_inputs import EditChoice, EditTaggerReader, EncodedRow, first_words
from hf_vlaug.attacks.greybox.writer import GeneratorWriter
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.edits.chance import by_weight
from hf_vlaug.edits.kind import Kind, KindSettings, RecentWords
from hf_vlaug.edits.registry import make_kinds
from hf_vlaug.runtime import batching
from hf_vlaug.runtime.batching import to_host
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, Texts, as_change
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.sites import claimed
from hf_vlaug.text.word_sites import WordSite, WordSites
from hf_vlaug.victims.base import evaluating

_SPARE_WORDS = 1  # Their edits are scored too, as the best word may have only poor ones.
_DRAWS_A_DRAFT = 4
_WORDS_REMEMBERED = 2000
_Spelt = tuple[Edit, int, list[int]]  # An edit, its style and its pieces.


class ScoredEdit(NamedTuple):
    score: float
    site: WordSite
    edit: Edit


class EditWriter(GeneratorWriter):
    def __init__(self, reader: EditTaggerReader, kinds: Collection[str], language: str | None) -> None:
        self.reader, self.generator, self.tokenizer = reader, reader.generator, reader.tokenizer
        self._names, self._language = kinds, language
        self._remembered = RecentWords[list[tuple[str, int, list[int]]]](_WORDS_REMEMBERED)
        self._make_kinds()

    def _make_kinds(self) -> None:
        config, has_synonyms = self.generator.config, any(name.partition(".")[0] == "synonyms" for name in self._names)
        self._synonyms = config.synonyms
        thesaurus = config.synonyms if has_synonyms else None
        kinds = make_kinds(self._names, KindSettings(self._language, config.keyboard, thesaurus))
        self.kinds = [kind for kind in kinds if kind.name != "invisible" or self._is_seen(kind)]

    def _is_seen(self, kind: Kind) -> bool:
        """Many tokenizers drop all invisible characters, so listing them is wasted."""
        (site,) = WordSites("example")
        return any(pieces is not None for pieces in self.reader.spelt((site, edit) for edit in kind.edits(site)))

    def drafts(
        self, row: TextRow, count: int, spent: Set[Change] = frozenset(), may_copy: bool = False
    ) -> Steps[list[Draft]]:
        """The first has the best edits. The others are drawn by their scores. A tagger never copies."""
        (offers,) = yield from row.ask_once(self.offers, [row])
        offers = [offer for offer in offers if as_change(offer.edit) not in spent]
        found: dict[Texts, Draft] = {}
        for draw in range(_DRAWS_A_DRAFT * count):
            draft = self.draft(row, offers, float(draw > 0), row.rng)
            found |= {draft.texts: draft} if draft.changes else {}
            if len(found) == count:
                break
        return list(found.values())

    def draft(self, row: TextRow, offers: Sequence[ScoredEdit], temperature: float, rng: random.Random) -> Draft:
        draft, most = row.original, self._most_edits(row)
        taken: tuple[set[int], set[int]] = set(), set()
        best = max((offer.score for offer in offers), default=0)
        for _, site, edit in (
            by_weight(offers, lambda offer: math.exp((offer.score - best) / temperature), rng)
            if temperature
            else sorted(offers, key=lambda offer: -offer.score)
        ):
            if taken[site.side].isdisjoint(claim := claimed(site, edit.end, edit.text)):
                if row.is_within_limits(longer := draft.changed(*as_change(edit))):
                    draft = longer
                    taken[site.side].update(claim)
                if len(draft.changes) == most:
                    break
        return draft

    def offers(self, rows: Sequence[TextRow]) -> list[list[ScoredEdit]]:
        if self._synonyms is not self.generator.config.synonyms:  # Training has replaced them.
            self._make_kinds()
        read = self.reader.read(rows)
        batches = batching.plan_batches([len(page.ids) for page, _ in read], rows[0].rules.reader.batch_tokens, 1.0)

        def scored(batch: list[int]) -> list[list[ScoredEdit]]:
            return self._offers([rows[index] for index in batch], *zip(*(read[i] for i in batch), strict=True))

        with evaluating(self.generator), torch.no_grad():
            return batching.by_batch(batches, scored)

    def _offers(
        self, rows: list[TextRow], pages: Sequence[EncodedRow], sites: Sequence[list[WordSite]]
    ) -> list[list[ScoredEdit]]:
        words = self.reader.words(pages)
        word_scores = to_host([words.scores])[0].tolist()
        edits, options = [], []
        for row, own, first in zip(rows, sites, first_words(pages), strict=True):
            ranked = sorted(range(len(own)), key=lambda word: -word_scores[first + word])
            listed = ((word, self._edits(row, own[word])) for word in ranked)
            opened = list(islice((entry for entry in listed if entry[1]), self._most_edits(row) + _SPARE_WORDS))
            options.append([EditChoice(word, style, pieces) for word, found in opened for _, style, pieces in found])
            edits.append(
                [(word_scores[first + word], own[word], edit) for word, found in opened for edit, _, _ in found]
            )
        scores = iter(to_host([self.reader.edit_scores(words, pages, options)])[0].tolist())
        return [[ScoredEdit(score + next(scores), site, edit) for score, site, edit in own] for own in edits]

    def _edits(self, row: TextRow, site: WordSite) -> list[_Spelt]:
        """Listing and spelling a word's edits costs far more than scoring them, so the commonest words' are kept."""

        def spellings() -> list[tuple[str, int, list[int]]]:
            return [(edit.text, style, pieces) for edit, style, pieces in self._spelt(row, site, reads_word_alone=True)]

        known = self._remembered.get(site, spellings)
        respelt = [(site.edit(site.start, site.end, text), style, pieces) for text, style, pieces in known]
        return respelt + self._spelt(row, site, reads_word_alone=False)

    def _spelt(self, row: TextRow, site: WordSite, reads_word_alone: bool) -> list[_Spelt]:
        """Of a style's edits that look the same to the victim, one is enough."""
        kinds = [kind for kind in self.kinds if kind.reads_word_alone == reads_word_alone]
        styles, distinct = self.reader.edits(row, site, kinds), dict[tuple[int, ...], _Spelt]()
        for (edit, style), pieces in zip(styles.items(), self.reader.spelt((site, e) for e in styles), strict=True):
            if pieces is not None:
                distinct.setdefault((style, *pieces), (edit, style, pieces))
        return list(distinct.values())

    def _most_edits(self, row: TextRow) -> int:
        return min(row.max_edits, self.generator.config.free_words or row.max_edits)
