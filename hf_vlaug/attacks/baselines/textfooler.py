"""TextFooler: swap the words that matter most for their neighbours among counter-fitted vectors."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.baselines.config import TextFoolerConfig
from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.lexicon.word_table import WordTable
from hf_vlaug.rows.row import Row
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.searches.greedy import BlackBoxAttack
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.text.words import is_plain_word
from hf_vlaug.victims.function import Predict

_WINDOW_WORDS = 7  # On each side of a swap. In a whole long text, any one swap would pass as similar.


class TextFooler(BlackBoxAttack):
    """The black-box attack of Jin et al. (2020). It takes the presets and guards of `VLAttack`.

    Args:
        model: A sequence classifier or, with no `tokenizer`, a function from texts to probabilities.
        word_vectors: Counter-fitted vectors, or their text file. By default, the sentence encoder's own words.
        class_names: The names of a function's classes, in order.
    """

    config: TextFoolerConfig
    _config_class = TextFoolerConfig
    _name = "TextFooler"

    def __init__(
        self,
        model: PreTrainedModel | Predict,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str = DEFAULT_PRESET,
        *,
        word_vectors: WordTable | str | os.PathLike[str] | None = None,
        class_names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, tokenizer, preset, class_names=class_names, **options)
        self._record(word_vectors=word_vectors)
        if word_vectors is None:
            warnings.warn(
                "TextFooler has no counter-fitted vectors, so it uses the sentence encoder's, in which opposites are "
                "neighbours too. For the paper's attack, pass word_vectors (--word-vectors).",
                stacklevel=2,
            )
            word_vectors = WordTable.from_embeddings(*self._similarity.token_table())
        self._table = word_vectors if isinstance(word_vectors, WordTable) else WordTable.load(word_vectors)

    def _digests(self) -> tuple[object, ...]:
        return *super()._digests(), self._table._digest()

    def _substitutes(self, row: Row, draft: Draft, site: Site) -> Steps[list[str]]:
        (neighbours,) = yield from ask(self._neighbours, [draft.original_word(site)])
        words = self._usable(filter(is_plain_word, neighbours))
        old, *new = (
            d.excerpt(site, _WINDOW_WORDS)[site.side] for d in (draft, *(draft.changed(site, w) for w in words))
        )
        likeness = dict(zip(words, (yield from row.likeness([(old, text) for text in new])), strict=True))
        return sorted((w for w in words if likeness[w] >= self.config.min_similarity), key=lambda w: -likeness[w])

    def _neighbours(self, words: list[str]) -> list[list[str]]:
        return self._table.neighbours(words, self.config.top_k, self.config.min_word_similarity)
