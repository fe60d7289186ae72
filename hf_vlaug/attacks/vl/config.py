"""The settings of `VLAttack`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from hf_vlaug.attacks.config import KIND_PRESETS, TOKEN_CAP, AttackConfig, Presets, Side
from hf_vlaug.edits.choosing import check_language_and_keyboard, read_kinds
from hf_vlaug.text.edits import EDIT_KINDS
from hf_vlaug.text.listing import quoted_list

BlankSource = Literal["auto", "mask"]
DeletionRanking = Literal["gradient", "random"]
SearchName = Literal["guarded", "verified", "gradient"]
HOTFLIP: dict[str, Any] = {"edit_kinds": ("replace",), "candidates": "vocabulary", "search": "gradient"}


@dataclass(frozen=True, kw_only=True)
class VLAttackConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {
        "safe": {"search": "guarded"},
        "paper": {"search": "gradient", "pair_as_one": True, **TOKEN_CAP},
        **KIND_PRESETS,
    }

    edit_kinds: Collection[str] = EDIT_KINDS
    search: SearchName = "verified"
    candidates: str = "masked_lm"
    top_k: int = 500
    blank: BlankSource = "auto"
    deletion: DeletionRanking = "gradient"
    kinds: Collection[str] = ()
    language: str | None = "en"
    keyboard: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sort_strings("edit_kinds")
        is_known = bool(self.edit_kinds) and set(self.edit_kinds) <= set(EDIT_KINDS)
        self.require("edit_kinds", is_known, f"one or more of {quoted_list(EDIT_KINDS)}")
        self.require_count("top_k")
        self.require_choice("search", get_args(SearchName))
        self.require_choice("candidates", ("masked_lm", "vocabulary"))
        self.require_choice("blank", get_args(BlankSource))
        self.require_choice("deletion", get_args(DeletionRanking))
        object.__setattr__(self, "kinds", read_kinds(self.kinds or ()))
        check_language_and_keyboard(self.language, self.keyboard)
        self.require("kinds", not self.kinds or self.candidates == "masked_lm", "left out where candidates are chosen")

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

    max_edit_ratio: float = 0.15
    top_k: int = 20
    edit: Side = "first"
    prefix: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("prefix", isinstance(self.prefix, str), "a string")
        self.require("edit", self.edit == "first", '"first" in translation, where only the source is edited')
