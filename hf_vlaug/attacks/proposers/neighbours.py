"""TextFooler's candidates: a word's neighbours in a table of vectors."""

from collections.abc import Iterable, Sequence

from torch import Tensor

from hf_vlaug.attacks.proposers.base import WordProposer
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.models.word_vectors.word_table import WordTable, digest_table
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.text.words import is_plain_word

_WINDOW_WORDS = 7  # On each side of a swap. In a whole long text, any one swap would pass as similar.


class NeighbourProposer(WordProposer):
    """The word that leaves its surroundings most similar comes first."""

    def __init__(self, table: WordTable, top_k: int, min_word_similarity: float) -> None:
        self._table, self._top_k, self._floor = table, top_k, min_word_similarity

    def suggest(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[list[str]]]:
        floor = row.rules.config.min_similarity  # At -1 there may be no encoder, and every likeness is then NaN.
        offers, found = [], (yield from ask(self._neighbours, list(map(draft.original_word, sites))))
        for site, neighbours in zip(sites, found, strict=True):
            words = list(dict.fromkeys(word.lower() for word in neighbours if is_plain_word(word)))
            versions = (draft, *(draft.changed(site, word) for word in words))
            old, *new = (version.excerpt(site, _WINDOW_WORDS)[site.side] for version in versions)
            likeness = zip(words, (yield from row.likeness([(old, text) for text in new])), strict=True)
            ranked = sorted(likeness, key=lambda entry: -entry[1])
            offers.append([word for word, value in ranked if floor == -1 or value >= floor])
        return offers

    def digests(self) -> tuple[object, ...]:
        return (digest_table(self._table),)

    def _neighbours(self, words: list[str]) -> list[list[str]]:
        return self._table.neighbours(words, self._top_k, self._floor)
