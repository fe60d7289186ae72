"""The settings of `GreyBoxAttack`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hf_vlaug.attacks.config import UNGUARDED, AttackConfig, Presets


@dataclass(frozen=True, kw_only=True)
class GreyBoxConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0, "min_similarity": -1, "num_candidates": 1}}

    verify: bool = True
    num_candidates: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("verify", isinstance(self.verify, bool), "True or False")
        self.require_count("num_candidates")

    @classmethod
    def from_preset(cls, preset: str, **options: Any) -> Self:
        """Unchecked, a guard runs only if it is asked for by name: each costs more than the generator."""
        return super().from_preset(preset, **(UNGUARDED if options.get("verify") is False else {}) | options)
