"""TextFooler: swap the words that matter most for their neighbours among counter-fitted vectors."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.proposers.neighbours import NeighbourProposer
from hf_vlaug.attacks.rankers.greedy import GreedyRanker
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.models.word_vectors.word_table import WordTable
from hf_vlaug.victims.function import Predict
from hf_vlaug.victims.holding import as_victim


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
