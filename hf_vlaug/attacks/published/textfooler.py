"""TextFooler: swap the words that matter most for their neighbours among counter-fitted vectors."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.proposers.base import WordProposer
from hf_vlaug.attacks.rankers.greedy import GreedyRanker
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.models.word_vectors import WordTable, digest_table
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.text.words import is_plain_word
from hf_vlaug.victims.function import Predict
from hf_vlaug.victims.wrapping import as_victim


class TextFooler(Attack):
    """The black-box attack of Jin et al. (2020). It takes the presets and guards of `VLAttack`.

    Args:
        model: A model with its `tokenizer`, a pipeline, or a function, as for `VLAttack`.
        word_vectors: Counter-fitted vectors, or their text file. By default, the sentence encoder's own words.
        class_names: The names of a function's classes, in order.
    """

    _method = METHODS["textfooler"]

    def __init__(
        self,
        model: PreTrainedModel | Predict,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str | None = None,
        *,
        word_vectors: WordTable | str | os.PathLike[str] | None = None,
        class_names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        config = self._configure(preset, options)
        victim = as_victim(model, tokenizer, config.batch_tokens, class_names)
        super().__init__(victim, preset, config, options)
        self._record(word_vectors=word_vectors)
        if word_vectors is None:
            warnings.warn(
                "TextFooler has no counter-fitted vectors, so it uses the sentence encoder's, in which opposites are "
                "neighbours too. For the paper's attack, pass word_vectors (--word-vectors).",
                stacklevel=2,
            )
            word_vectors = WordTable.from_embeddings(*self.recipe.encoder.token_table())
        table = word_vectors if isinstance(word_vectors, WordTable) else WordTable.load(word_vectors)
        proposer = NeighbourProposer(table, config.top_k, config.min_word_similarity)
        self.recipe.search = HillClimb(GreedyRanker(config.top_k), proposer)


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
