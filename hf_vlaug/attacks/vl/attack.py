"""VL-Attack: replace, insert and delete words, all ranked by one gradient through a blank token."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack, Search
from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.attacks.translation.attack import TranslationAttack
from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL
from hf_vlaug.guards.meaning import DEFAULT_NLI_MODEL
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource
from hf_vlaug.lexicon.vectors import WordVectors
from hf_vlaug.lexicon.vocabulary import whole_words
from hf_vlaug.proposers.language_model import MaskedLM
from hf_vlaug.runtime.loading import Device, ModelName, ModelSource
from hf_vlaug.runtime.memory import within_memory
from hf_vlaug.searches.calibration import Calibration, Calibrations
from hf_vlaug.searches.gradient import gradient_search
from hf_vlaug.searches.guarded import GuardedSearch
from hf_vlaug.searches.ranking import Proposer
from hf_vlaug.searches.verified import VerifiedSearch
from hf_vlaug.victims.blank import mask_as_blank
from hf_vlaug.victims.classifier import Victim
from hf_vlaug.victims.loading import load_classifier, load_translator, names_a_translator
from hf_vlaug.victims.translator import translates


class VLAttack(Attack):
    """The variable-length attack of Guo et al. (2021), on whole words.

    Args:
        model: Any single-label sequence classifier, or a translation model. It is left as it was found.
        preset: "safe" guards the meaning, for training data; "strong" finds the worst case; "paper" is the paper's.
        masked_lm: A model name, a folder, or a (model, tokenizer) pair. By default, one that suits the victim.
        similarity_model: A sentence-transformers model (name, folder or instance), or a TF-Hub handle or folder.
        meaning_model: The NLI model of the meaning guard, given as `masked_lm` is.
        fluency_model: The causal LM of the fluency guard, likewise.
        guards: Functions from (originals, candidates) to one bool a pair. False refuses the candidate.
        **options: Fields of `VLAttackConfig`, such as `max_edit_ratio`. They override the preset.
    """

    config: VLAttackConfig
    _config_class = VLAttackConfig
    _name = "VLAttack"
    _victim: Victim

    def __new__(cls, model: object = None, *args: Any, **options: Any) -> Any:
        if cls is VLAttack and translates(model):
            return TranslationAttack(model, *args, **options)
        return super().__new__(cls)

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        preset: str = DEFAULT_PRESET,
        *,
        masked_lm: ModelSource | None = None,
        similarity_model: EncoderSource = DEFAULT_ENCODER,
        meaning_model: ModelSource = DEFAULT_NLI_MODEL,
        fluency_model: ModelSource = DEFAULT_LANGUAGE_MODEL,
        guards: Iterable[Guard] = (),
        **options: Any,
    ) -> None:
        helpers: dict[str, Any] = {"meaning_model": meaning_model, "fluency_model": fluency_model, "guards": guards}
        super().__init__(model, tokenizer, preset, similarity_model=similarity_model, **helpers, **options)
        self._calibrations = Calibrations(Calibration(**self._saved_fit) if self._saved_fit else None)
        self._source: MaskedLM | dict[int, str] = {}
        with self._victim.borrowed():
            if self.config.candidates == "vocabulary":
                self._source = whole_words(tokenizer)
            elif set(self.config.edit_kinds) != {"delete"}:
                self._source = self._load_masked_lm(masked_lm)
            within_memory(self._calibrate, self._victim.batch_tokens)  # Now, so that `map` workers inherit it.

    @classmethod
    def _settings(cls, preset: str, options: Mapping[str, Any]) -> Any:
        if "prefix" in options:
            return TranslationAttack._settings(preset, options)
        return super()._settings(preset, options)

    @staticmethod
    def _load_victim(name: ModelName, device: Device) -> tuple[Any, Any]:
        return (load_translator if names_a_translator(name) else load_classifier)(name, device)

    def _fit(self) -> dict[str, Tensor]:
        with self._victim.borrowed():
            return self._calibrations.get(self._victim)._asdict()

    def _digests(self) -> tuple[object, ...]:
        return *super()._digests(), self._source.digest() if isinstance(self._source, MaskedLM) else None

    def _calibrate(self) -> Calibration:
        mask = mask_as_blank(self._victim) if self.config.blank == "mask" else None
        calibration = self._calibrations.get(self._victim)
        return calibration if mask is None else calibration._replace(blank=mask)

    def _start_run(self) -> tuple[Tensor, Search]:
        if isinstance(self._source, MaskedLM):
            self._source.model.to(self._victim.device)
        calibration = self._calibrate()
        proposer = Proposer(self._victim, calibration, self._source, self.config)
        return calibration.blank, self._search(proposer)

    def _search(self, proposer: Proposer) -> Search:
        if self.config.search == "gradient":
            return partial(gradient_search, proposer)
        if self.config.search == "guarded" and self.config.candidates == "masked_lm":
            return lambda row, spent: GuardedSearch(proposer, self._word_vectors, row, spent).run()
        return lambda row, spent: VerifiedSearch(proposer, row, spent).run()

    @cached_property
    def _word_vectors(self) -> WordVectors:
        return WordVectors(*self._similarity.token_table())


VLAttack.register(TranslationAttack)
