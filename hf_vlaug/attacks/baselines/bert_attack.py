"""BERT-Attack: swap the words that matter most for what a masked LM reads in their place."""

from collections.abc import Sequence
from typing import Any

import regex
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Search
from hf_vlaug.attacks.baselines.config import BertAttackConfig
from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.lexicon.grammar import is_stop_word
from hf_vlaug.proposers.language_model import Passage
from hf_vlaug.rows.row import Row
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.greedy import BlackBoxAttack
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.function import Predict

_PASSAGE = regex.compile(r"\S+(?:\s+\S+){0,127}")  # So many words fit any masked LM's window.
_SPARE_WORDS = 64  # Stop words are dropped from the suggestions, and must not use up `top_k`.


class BertAttack(BlackBoxAttack):
    """The black-box attack of Li et al. (2020), on whole words. It takes the presets and guards of `VLAttack`.

    Args:
        model: A sequence classifier or, with no `tokenizer`, a function from texts to probabilities.
        masked_lm: A model name, a folder, or a (model, tokenizer) pair. By default, one that suits the victim.
        class_names: The names of a function's classes, in order.
    """

    config: BertAttackConfig
    _config_class = BertAttackConfig
    _name = "BertAttack"

    def __init__(
        self,
        model: PreTrainedModel | Predict,
        tokenizer: PreTrainedTokenizerBase | None = None,
        preset: str = DEFAULT_PRESET,
        *,
        masked_lm: ModelSource | None = None,
        class_names: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, tokenizer, preset, class_names=class_names, **options)
        with self._victim.borrowed():
            self._masked_lm = self._load_masked_lm(masked_lm)
        if not self._masked_lm.tokenizer.is_fast:
            raise ValueError("BertAttack needs a masked LM with a fast tokenizer, which tells where each word is.")

    def _digests(self) -> tuple[object, ...]:
        return *super()._digests(), self._masked_lm.digest()

    def _start_run(self) -> tuple[Tensor, Search]:
        self._masked_lm.model.to(self._victim.device)
        return super()._start_run()

    def _substitutes(self, row: Row, draft: Draft, site: Site) -> Steps[list[str]]:
        found = next(match for match in _PASSAGE.finditer(draft.originals[site.side]) if site.start < match.end())
        start, end = found.span()
        sites = [other for other in row.content_words if other.side == site.side and start <= other.start < end]
        passage = Passage(found[0], tuple(other.start - start for other in sites), self.config.top_k + _SPARE_WORDS)
        (offers,) = yield from row.ask_once(self._suggest, [passage])
        own = draft.original_word(site).lower()
        words = (word for word in offers[sites.index(site)] if not is_stop_word(word) and word.lower() != own)
        return self._usable(words)[: self.config.top_k]

    def _suggest(self, passages: list[Passage]) -> list[list[list[str]]]:
        return self._masked_lm.suggest_unmasked(passages, self._victim.batch_tokens)
