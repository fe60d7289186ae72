"""The settings of `GreyBoxAttack`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hf_vlaug.attacks.config import UNGUARDED, AttackConfig, Presets
from hf_vlaug.edits.choosing import check_language_and_keyboard, read_kinds


@dataclass(frozen=True, kw_only=True)
class GreyBoxConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0, "min_similarity": -1, "num_candidates": 1}}

    verify: bool = True
    num_candidates: int = 16
    kinds: Collection[str] = ()
    language: str | None = "en"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("verify", isinstance(self.verify, bool), "True or False")
        self.require_count("num_candidates")
        object.__setattr__(self, "kinds", read_kinds(self.kinds or ()))
        check_language_and_keyboard(self.language, None)

    @classmethod
    def from_preset(cls, preset: str | None, **options: Any) -> Self:
        """Unchecked, a guard runs only if it is asked for by name: each costs more than the generator.

        So too with `kinds`, whose edits keep the label by construction. The guards would refuse every typo.
        """
        unguarded = UNGUARDED if options.get("verify") is False else {}
        by_kind = UNGUARDED | {"max_confidence": 1.0} if options.get("kinds") else {}
        return super().from_preset(preset, **unguarded | by_kind | options)

    def _name_of_preset(self, asked: str) -> str:
        return "label-keeping edits" if self.kinds else super()._name_of_preset(asked)
