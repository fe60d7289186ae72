"""The settings of `VLAttack`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, get_args

from hf_vlaug.attacks.config import KIND_PRESETS, SHARE, TOKEN_CAP, AttackConfig, Presets, Side, TypingOptions
from hf_vlaug.attacks.options import COUNT, Allowed, one_of, option
from hf_vlaug.text.edits import EDIT_KINDS
from hf_vlaug.text.listing import quoted_list

BlankSource = Literal["auto", "mask"]
DeletionRanking = Literal["gradient", "random"]
SearchName = Literal["guarded", "verified", "gradient"]
HOTFLIP: dict[str, Any] = {"edit_kinds": ("replace",), "candidates": "vocabulary", "search": "gradient"}
_EDIT_KINDS = Allowed(
    f"one or more of {quoted_list(EDIT_KINDS)}", lambda names: names and set(names) <= set(EDIT_KINDS), list, EDIT_KINDS
)


def _sorted_names(names: Any) -> tuple[str, ...]:
    """A set's order would change results and fingerprints from run to run."""
    return tuple(sorted({str(name).strip() for name in ([names] if isinstance(names, str) else names or ())}))


@dataclass(frozen=True, kw_only=True)
class VLAttackConfig(TypingOptions, AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {
        "safe": {"search": "guarded"},
        "paper": {"search": "gradient", "pair_as_one": True, **TOKEN_CAP},
        **KIND_PRESETS,
    }

    edit_kinds: Collection[str] = option(EDIT_KINDS, _EDIT_KINDS, "for vl (all three)", _sorted_names)
    search: SearchName = option("verified", one_of(*get_args(SearchName)))
    candidates: str = option("masked_lm", one_of("masked_lm", "vocabulary"))
    top_k: int = option(500, COUNT)
    blank: BlankSource = option("auto", one_of(*get_args(BlankSource)))
    deletion: DeletionRanking = option("gradient", one_of(*get_args(DeletionRanking)))

    def __post_init__(self) -> None:
        super().__post_init__()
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
