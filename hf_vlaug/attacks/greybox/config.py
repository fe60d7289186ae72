"""The settings of `GreyBoxAttack`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from hf_vlaug.attacks.config import UNGUARDED, AttackConfig, KindOptions, Presets
from hf_vlaug.attacks.options import COUNT, YES_OR_NO, option


@dataclass(frozen=True, kw_only=True)
class GreyBoxConfig(KindOptions, AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0, "min_similarity": -1, "num_candidates": 1}}

    verify: bool = option(True, YES_OR_NO, "for greybox: whether a classifier is asked (yes)")
    num_candidates: int = option(16, COUNT, "for greybox: texts checked from each decoding")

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
