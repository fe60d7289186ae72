"""The settings of `VLAttack`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from hf_vlaug.attacks.config import KIND_PRESETS, TOKEN_CAP, AttackConfig, KeyboardOptions, Presets, Side
from hf_vlaug.attacks.options import COUNT, SHARE, Allowed, one_of, option, some_of, sorted_names
from hf_vlaug.edits.registry import kind_class
from hf_vlaug.text.edits import EDIT_KINDS

BlankSource = Literal["auto", "mask"]
DeletionRanking = Literal["gradient", "random"]
SearchName = Literal["guarded", "verified", "gradient"]
HOTFLIP: dict[str, Any] = {"edit_kinds": ("replace",), "candidates": "vocabulary", "search": "gradient"}


@dataclass(frozen=True, kw_only=True)
class VLAttackConfig(KeyboardOptions, AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {
        "safe": {"search": "guarded"},
        "paper": {"search": "gradient", "pair_as_one": True, **TOKEN_CAP},
        **KIND_PRESETS,
    }

    edit_kinds: Collection[str] = option(EDIT_KINDS, some_of(*EDIT_KINDS), "for vl (all three)", sorted_names)
    search: SearchName = option("verified", one_of(*get_args(SearchName)))
    candidates: str = option("masked_lm", one_of("masked_lm", "vocabulary"))
    top_k: int = option(500, COUNT)
    blank: BlankSource = option("auto", one_of(*get_args(BlankSource)))
    deletion: DeletionRanking = option("gradient", one_of(*get_args(DeletionRanking)))

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("kinds", not self.kinds or self.candidates == "masked_lm", "left out where candidates are chosen")
        only_respell = self.kinds and all(kind_class(name).reads_word_alone for name in self.kinds)
        self.require(
            "edit_kinds", not only_respell or "replace" in self.edit_kinds, 'a list with "replace", for these kinds'
        )

    @property
    def is_guarded(self) -> bool:
        """Tell whether the edits are those of `safe`."""
        return (self.search, self.candidates) == ("guarded", "masked_lm")


@dataclass(frozen=True, kw_only=True)
class TranslationConfig(VLAttackConfig):
    """The guards for meaning and fluency read English alone, so `safe` has a high floor on similarity instead."""

    _OWN_PRESETS: ClassVar[Presets] = {
        "safe": {"min_entailment": None, "max_perplexity_ratio": None, "min_similarity": 0.9},
        "paper": {"search": "gradient"},
        **{name: settings | {"max_edit_ratio": 0.15} for name, settings in KIND_PRESETS.items()},
    }

    max_edit_ratio: float = option(0.15, SHARE)
    top_k: int = option(20, COUNT)
    edit: Side = option(
        "first", one_of("first")._replace(wanted='"first" in translation, where only the source is edited')
    )
    prefix: str = option(
        "",
        Allowed("a string", lambda value: isinstance(value, str)),
        "for a translation model: where a source opens with this, it is not edited",
    )
