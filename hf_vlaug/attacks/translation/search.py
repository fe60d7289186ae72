"""The search that `VLAttack` runs against a translation model."""

import warnings
from collections.abc import Mapping, Set

import torch
from torch import Tensor

from hf_vlaug.attacks.language_model import MaskedLM
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.translation.ranking import PairRanker
from hf_vlaug.attacks.translation.row import SourceRow
from hf_vlaug.attacks.translation.steps import edit_source
from hf_vlaug.attacks.vl.config import TranslationConfig
from hf_vlaug.runtime.digests import sample_weights
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.protection import Protection
from hf_vlaug.victims.blank import mask_as_blank, trained_blank
from hf_vlaug.victims.translator import Translator

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class SourceSearch(Search):
    def __init__(
        self, victim: Translator, config: TranslationConfig, masked_lm: MaskedLM | None, saved: Mapping[str, Tensor]
    ) -> None:
        super().__init__(masked_lm)
        self._victim, self._config, self._masked_lm = victim, config, masked_lm
        allows = Protection(config.protected_words).allows
        self._fit = (sample_weights(victim.model), saved["blank"]) if saved else None
        self._words = {token: word for token, word in whole_words(victim.tokenizer).items() if allows(word)}
        if not (self._words or masked_lm):
            warnings.warn("This model's vocabulary has no whole word, so the attack can only delete.", stacklevel=3)

    def ranker_with(self, blank: Tensor | None) -> PairRanker:
        """Without a blank, a missing word is ranked as a vector of zeros."""
        super().reset(self._victim.device)
        blank = torch.zeros(self._victim.width, device=self._victim.device) if blank is None else blank
        return PairRanker(self._victim, blank, self._words, self._masked_lm, self._config)

    def reset(self, device: torch.device) -> None:
        self._ranker = self.ranker_with(self._fitted_blank())

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        assert isinstance(row, SourceRow)
        draft = yield from edit_source(self._ranker, row, row.pair, row.max_edits, spent)
        return draft if draft.changes else None

    def fitted(self) -> dict[str, Tensor]:
        blank = self._fitted_blank()
        return {"blank": blank} if self._fit and blank is not None else {}

    def _fitted_blank(self) -> Tensor | None:
        blank = mask_as_blank(self._victim) if self._config.blank == "mask" else trained_blank(self._victim)
        if blank is not None or set(self._config.edit_kinds) == {"replace"}:
            return blank
        digest = sample_weights(self._victim.model)
        if self._fit is None or self._fit[0] != digest:
            with searching_in("float32"):
                self._fit = digest, self._victim.fit_blank()
        return self._fit[1].to(self._victim.device)
