"""VL-Attack: replace, insert and delete words, all ranked by one gradient through a blank token."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack, RowSearch
from hf_vlaug.attacks.config import DEFAULT_PRESET, VLAttackConfig
from hf_vlaug.attacks.gradient_search import gradient_search
from hf_vlaug.attacks.masked_lm import MaskedLM, MaskedLMSource, choose_masked_lm
from hf_vlaug.attacks.proposals import Change, Proposer
from hf_vlaug.attacks.row import Guard, Row
from hf_vlaug.attacks.scheduler import Steps
from hf_vlaug.attacks.verified_search import VerifiedSearch
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource
from hf_vlaug.lexicon.vocabulary import whole_words
from hf_vlaug.text.draft import Draft
from hf_vlaug.victims.blank import mask_as_blank
from hf_vlaug.victims.calibration import Calibration, Calibrations
from hf_vlaug.victims.loading import ModelName, load_classifier


class VLAttack(Attack):
    """The variable-length attack of Guo et al. (2021), on whole words.

    Args:
        model: Any single-label sequence classifier. It is left as it was found.
        preset: "strong" verifies the best few edits with the victim; "paper" trusts the gradient.
        masked_lm: A model name, a folder, or a (model, tokenizer) pair. By default, one that suits the victim.
        similarity_model: The name, folder or instance of a sentence-transformers model.
        guards: Functions from (originals, candidates) to one bool a pair. False refuses the candidate.
        **options: Fields of `VLAttackConfig`, such as `max_edit_ratio`. They override the preset.
    """

    config: VLAttackConfig

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        preset: str = DEFAULT_PRESET,
        *,
        masked_lm: MaskedLMSource | None = None,
        similarity_model: EncoderSource = DEFAULT_ENCODER,
        guards: Iterable[Guard] = (),
        **options: Any,
    ) -> None:
        super().__init__(model, tokenizer, VLAttackConfig.from_preset(preset, **options), similarity_model, guards)
        self._calibrations = Calibrations()
        self._source: MaskedLM | dict[int, str] = {}
        with self._victim.borrowed():
            if self.config.candidates == "vocabulary":
                self._source = whole_words(tokenizer)
            elif set(self.config.edit_kinds) != {"delete"}:
                self._source = MaskedLM(masked_lm or choose_masked_lm(tokenizer))
            self._calibrate()  # Now, so that `map` workers inherit it.

    @classmethod
    def from_pretrained(
        cls,
        name: ModelName,
        preset: str = DEFAULT_PRESET,
        *,
        device: str | torch.device | None = None,
        **options: Any,
    ) -> Self:
        """Load a classifier from the Hub or a folder onto `device` (by default a GPU, if any), and attack it."""
        helpers = ("masked_lm", "similarity_model", "guards")
        VLAttackConfig.from_preset(preset, **{key: value for key, value in options.items() if key not in helpers})
        return cls(*load_classifier(name, device), preset, **options)

    def _identity(self) -> tuple[object, ...]:
        return *super()._identity(), self._source.digest() if isinstance(self._source, MaskedLM) else None

    def _calibrate(self) -> Calibration:
        mask = mask_as_blank(self._victim) if self.config.blank == "mask" else None
        calibration = self._calibrations.get(self._victim)
        return calibration if mask is None else calibration._replace(blank=mask)

    def _start_run(self) -> tuple[Tensor, RowSearch]:
        if isinstance(self._source, MaskedLM):
            self._source.model.to(self._victim.device)
        calibration = self._calibrate()
        return calibration.blank, partial(
            _find_examples, Proposer(self._victim, calibration, self._source, self.config)
        )


def _find_examples(proposer: Proposer, row: Row) -> Steps[list[Draft]]:
    """Search again for each further example, without the changes that the earlier ones made."""
    found: list[Draft] = []
    spent: set[Change] = set()
    while len(found) < proposer.config.num_examples:
        if proposer.config.search == "verified":
            draft = yield from VerifiedSearch(proposer, row, spent).run()
        else:
            draft = yield from gradient_search(proposer, row, spent)
        if draft is None:
            break
        spent.update(draft.changes.items())
        if all(draft.texts != other.texts for other in found):
            found.append(draft)
    return found
