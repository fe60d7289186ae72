"""The settings of the baselines."""

from dataclasses import dataclass
from typing import ClassVar

from hf_vlaug.attacks.config import AttackConfig, Presets
from hf_vlaug.attacks.options import COUNT, between, option


@dataclass(frozen=True, kw_only=True)
class TextFoolerConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0}}

    top_k: int = option(50, COUNT)
    min_word_similarity: float = option(0.5, between(-1, 1))


@dataclass(frozen=True, kw_only=True)
class BertAttackConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 0.4}}

    top_k: int = option(48, COUNT)


@dataclass(frozen=True, kw_only=True)
class TYCConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 0.1}}

    step_size: float = option(3.0, between(0, 100, above=True))  # Tuned on dev rows of SST-2 and SNLI.
    max_steps: int = option(20, COUNT)
