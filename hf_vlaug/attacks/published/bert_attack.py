"""BERT-Attack: swap the words that matter most for what a masked LM reads in their place."""

from collections.abc import Iterable, Sequence
from typing import Any

import regex
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.masked_lm import MaskedLM, Passage
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.proposers.base import WordProposer
from hf_vlaug.attacks.rankers.greedy import GreedyRanker
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.attacks.searches.climb import HillClimb
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.base import TextWindow
from hf_vlaug.victims.function import Predict
from hf_vlaug.victims.wrapping import as_victim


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
            proposer = BertAttackProposer(self._load_masked_lm(masked_lm), config.top_k, victim)
        self.recipe.search = HillClimb(GreedyRanker(config.top_k), proposer)


_PASSAGE = regex.compile(r"\S+(?:\s+\S+){0,127}")  # So many words fit any masked LM's window.
_SPARE_WORDS = 64  # Stop words are dropped from the suggestions, and must not use up `top_k`.


class BertAttackProposer(WordProposer):
    def __init__(self, masked_lm: MaskedLM, top_k: int, victim: TextWindow) -> None:
        if not masked_lm.tokenizer.is_fast:
            raise ValueError("BertAttack needs a masked LM with a fast tokenizer, which tells where each word is.")
        super().__init__(masked_lm)
        self.masked_lm, self._top_k, self._victim = masked_lm, top_k, victim

    def suggest(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[list[str]]]:
        offers = []
        for site in sites:
            found = next(match for match in _PASSAGE.finditer(draft.originals[site.side]) if site.start < match.end())
            start, end = found.span()
            read = [other for other in row.content_words if other.side == site.side and start <= other.start < end]
            passage = Passage(found[0], tuple(other.start - start for other in read), self._top_k + _SPARE_WORDS)
            (suggested,) = yield from row.ask_once(self._read, [passage])
            own, words = draft.original_word(site).lower(), map(str.lower, suggested[read.index(site)])
            offers.append([word for word in dict.fromkeys(words) if not is_stop_word(word) and word != own])
        return offers

    def _read(self, passages: list[Passage]) -> list[list[list[str]]]:
        return self.masked_lm.suggest_unmasked(passages, self._victim.batch_tokens)
