"""Settings of the attacks, checked when they are made."""

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, get_args

from hf_vlaug.text.edits import EDIT_KINDS
from hf_vlaug.text.listing import quoted_list

Side = Literal["first", "second", "both"]
BlankSource = Literal["auto", "mask"]
CandidateSource = Literal["masked_lm", "vocabulary"]
DeletionRanking = Literal["gradient", "random"]
Search = Literal["guarded", "verified", "gradient"]
Presets = dict[str, dict[str, Any]]

# The limits that a preset puts on every attack, so that attacks compare on equal terms.
PRESETS: Presets = {
    "safe": {"min_entailment": 0.3, "max_perplexity_ratio": 1.6, "max_confidence": 0.95, "max_queries": 200},
    "strong": {"max_queries": 1000},
    "paper": {},
}
DEFAULT_PRESET = "safe"
UNGUARDED: dict[str, Any] = {"min_entailment": None, "max_perplexity_ratio": None, "min_similarity": -1}
HOTFLIP: dict[str, Any] = {"edit_kinds": ("replace",), "candidates": "vocabulary", "search": "gradient"}


@dataclass(frozen=True, kw_only=True)
class AttackConfig:
    """The limits that every attack obeys. `docs/attacking.md` describes each."""

    _OWN_PRESETS: ClassVar[Presets] = {}

    max_edit_ratio: float = 0.3
    max_edits: int | None = None
    max_queries: int | None = None
    min_similarity: float = 0.5
    min_entailment: float | None = None
    max_perplexity_ratio: float | None = None
    max_confidence: float = 1.0
    protected_words: Collection[str] = ()
    num_examples: int = 1
    edit: Side = "second"
    seed: int = 0
    batch_tokens: int | None = None

    def __post_init__(self) -> None:
        self._require("max_edit_ratio", _is_between(self.max_edit_ratio, 0, 1) and self.max_edit_ratio > 0, "in (0, 1]")
        self._require("min_similarity", _is_between(self.min_similarity, -1, 1), "in [-1, 1]")
        self._require(
            "min_entailment", self.min_entailment is None or _is_between(self.min_entailment, 0, 1), "in [0, 1]"
        )
        ratio = self.max_perplexity_ratio
        self._require(
            "max_perplexity_ratio", ratio is None or (_is_between(ratio, 0, math.inf) and ratio > 0), "above 0"
        )
        self._require(
            "max_confidence", _is_between(self.max_confidence, 0.5, 1) and self.max_confidence > 0.5, "in (0.5, 1]"
        )
        self._require("seed", isinstance(self.seed, Integral), "a whole number")
        self._require_count("num_examples")
        for name in ("max_edits", "max_queries", "batch_tokens"):
            if getattr(self, name) is not None:
                self._require_count(name)
        self._require_choice("edit", get_args(Side))
        self._sort_strings("protected_words")

    @classmethod
    def from_preset(cls, preset: str, **options: Any) -> Self:
        if preset not in PRESETS:
            raise ValueError(f"preset must be one of {quoted_list(PRESETS)}, not {preset!r}.")
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise TypeError(f"unknown option {quoted_list(unknown)}; the options are {', '.join(known)}.")
        return cls(**{**PRESETS[preset], **cls._OWN_PRESETS.get(preset, {}), **options})

    def _portable(self) -> dict[str, Any]:
        """Return the settings that results depend on. `batch_tokens` only suits one device."""
        return asdict(self) | {"batch_tokens": None}

    def _unwritable_words(self) -> set[str]:
        """Return the protected words in lower case: no edit may bring one in."""
        return {word.lower() for word in self.protected_words}

    def editable_sides(self, count: int) -> tuple[int, ...]:
        """Return which of a row's `count` texts may be edited."""
        return (0,) if count == 1 else {"first": (0,), "second": (1,), "both": (0, 1)}[self.edit]

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    def _require_count(self, name: str) -> None:
        value = getattr(self, name)
        self._require(name, isinstance(value, Integral) and int(value) >= 1, "a whole number of at least 1")

    def _require_choice(self, name: str, choices: tuple[str, ...]) -> None:
        self._require(name, getattr(self, name) in choices, f"one of {quoted_list(choices)}")

    def _sort_strings(self, name: str) -> None:
        """Store a sorted tuple, as a set's order would change results and fingerprints from run to run."""
        value = getattr(self, name)
        strings = [value] if isinstance(value, str) else list(value or ())
        self._require(name, all(isinstance(string, str) for string in strings), "a list of strings")
        object.__setattr__(self, name, tuple(sorted({string.strip() for string in strings} - {""})))


@dataclass(frozen=True, kw_only=True)
class VLAttackConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"safe": {"search": "guarded"}, "paper": {"search": "gradient", "top_k": 50}}

    edit_kinds: Collection[str] = EDIT_KINDS
    search: Search = "verified"
    candidates: CandidateSource = "masked_lm"
    top_k: int = 500
    blank: BlankSource = "auto"
    deletion: DeletionRanking = "gradient"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sort_strings("edit_kinds")
        is_known = bool(self.edit_kinds) and set(self.edit_kinds) <= set(EDIT_KINDS)
        self._require("edit_kinds", is_known, f"one or more of {quoted_list(EDIT_KINDS)}")
        self._require_count("top_k")
        self._require_choice("search", get_args(Search))
        self._require_choice("candidates", get_args(CandidateSource))
        self._require_choice("blank", get_args(BlankSource))
        self._require_choice("deletion", get_args(DeletionRanking))


@dataclass(frozen=True, kw_only=True)
class TranslationConfig(VLAttackConfig):
    """The guards for meaning and fluency read English alone, so `safe` has a high floor on similarity instead."""

    _OWN_PRESETS: ClassVar[Presets] = {
        "safe": {"min_entailment": None, "max_perplexity_ratio": None, "min_similarity": 0.9},
        "paper": {"search": "gradient"},
    }

    max_edit_ratio: float = 0.15
    top_k: int = 20
    edit: Side = "first"
    prefix: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("prefix", isinstance(self.prefix, str), "a string")
        self._require("edit", self.edit == "first", '"first" in translation, where only the source is edited')


@dataclass(frozen=True, kw_only=True)
class TextFoolerConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0}}

    top_k: int = 50
    min_word_similarity: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("top_k")
        self._require("min_word_similarity", _is_between(self.min_word_similarity, -1, 1), "in [-1, 1]")


@dataclass(frozen=True, kw_only=True)
class BertAttackConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 0.4}}

    top_k: int = 48

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_count("top_k")


@dataclass(frozen=True, kw_only=True)
class TYCConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 0.1}}

    step_size: float = 3.0  # Tuned on dev rows of SST-2 and SNLI.
    max_steps: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("step_size", _is_between(self.step_size, 0, 100) and self.step_size > 0, "in (0, 100]")
        self._require_count("max_steps")


@dataclass(frozen=True, kw_only=True)
class GreyBoxConfig(AttackConfig):
    _OWN_PRESETS: ClassVar[Presets] = {"paper": {"max_edit_ratio": 1.0, "min_similarity": -1, "num_candidates": 1}}

    verify: bool = True
    num_candidates: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("verify", isinstance(self.verify, bool), "True or False")
        self._require_count("num_candidates")

    @classmethod
    def from_preset(cls, preset: str, **options: Any) -> Self:
        """Unchecked, a guard runs only if it is asked for by name: each costs more than the generator."""
        return super().from_preset(preset, **(UNGUARDED if options.get("verify") is False else {}) | options)


def _is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high
