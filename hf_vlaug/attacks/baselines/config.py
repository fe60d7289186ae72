"""The settings of the baselines."""

from dataclasses import dataclass
from typing import ClassVar

from hf_vlaug.attacks.config import AttackConfig, Presets, is_between


@dataclass(frozen=True, kw_only=True)
class TextFoolerConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0}}

    top_k: int = 50
    min_word_similarity: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_count("top_k")
        self.require("min_word_similarity", is_between(self.min_word_similarity, -1, 1), "in [-1, 1]")


@dataclass(frozen=True, kw_only=True)
class BertAttackConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 0.4}}

    top_k: int = 48

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_count("top_k")


@dataclass(frozen=True, kw_only=True)
class TYCConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 0.1}}

    step_size: float = 3.0  # Tuned on dev rows of SST-2 and SNLI.
    max_steps: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("step_size", is_between(self.step_size, 0, 100) and self.step_size > 0, "in (0, 100]")
        self.require_count("max_steps")
