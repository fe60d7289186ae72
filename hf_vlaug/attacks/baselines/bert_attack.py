"""BERT-Attack: swap the words that matter most for what a masked LM reads in their place."""

from collections.abc import Sequence
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.proposers.unmasked import UnmaskedProposer
from hf_vlaug.attacks.rankers.greedy import GreedyRanker
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.victims.function import Predict
from hf_vlaug.victims.holding import as_victim


class BertAttack(Attack):
    """The black-box attack of Li et al. (2020), on whole words. It takes the presets and guards of `VLAttack`.

    Args:
        model: A model with its `tokenizer`, a pipeline, or a function, as for `VLAttack`.
        masked_lm: A model name, a folder, or a (model, tokenizer) pair. By default, one that suits the victim.
        class_names: The names of a function's classes, in order.
    """

    _method = METHODS["bert-attack"]

    def __init__(
        self,
        model: PreTrainedModel | Predict,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str | None = None,
        *,
        masked_lm: ModelSource | None = None,
        class_names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        config = self._configure(preset, options)
        victim = as_victim(model, tokenizer, config.batch_tokens, class_names)
        super().__init__(victim, preset, config, options)
        with victim.borrowed():
            proposer = UnmaskedProposer(self._load_masked_lm(masked_lm), config.top_k, victim)
        self.recipe.search = HillClimb(GreedyRanker(config.top_k), proposer)
