"""Settings of the attacks, checked when they are made."""

import math
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self, get_args

from hf_vlaug.text.listing import quoted_list
from hf_vlaug.text.protection import Protected, as_json, read_protected

Precision = Literal["auto", "float32", "bfloat16"]
Side = Literal["first", "second", "both"]
Presets = dict[str, dict[str, Any]]

TOKEN_CAP = {"max_query_tokens": 40_000}  # For DistilBERT on one core, half a minute in bf16 and a minute in fp32.
# The limits that a preset puts on every attack, so that attacks compare on equal terms.
PRESETS: Presets = {
    "safe": {
        "min_entailment": 0.3,
        "max_perplexity_ratio": 1.6,
        "max_confidence": 0.95,
        "max_queries": 200,
        **TOKEN_CAP,
    },
    "strong": {"max_queries": 1000, **TOKEN_CAP},
    "paper": {},
}
DEFAULT_PRESET = "safe"
_CHARACTER = ("min_entailment", "max_perplexity_ratio", "max_confidence", "search")  # What sets presets apart.
UNGUARDED: dict[str, Any] = {"min_entailment": None, "max_perplexity_ratio": None, "min_similarity": -1}


@dataclass(frozen=True, kw_only=True)
class AttackConfig:
    """The limits that every attack obeys. `docs/attacking.md` describes each."""

    _OWN_PRESETS: ClassVar[Presets] = {}

    max_edit_ratio: float = 0.3
    max_edits: int | None = None
    max_queries: int | None = None
    max_query_tokens: int | None = None
    min_similarity: float = 0.5
    min_entailment: float | None = None
    max_perplexity_ratio: float | None = None
    max_confidence: float = 1.0
    protected_words: Collection[Protected] = ()
    num_examples: int = 1
    edit: Side = "second"
    seed: int = 0
    batch_tokens: int | None = None
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        self._require("max_edit_ratio", is_between(self.max_edit_ratio, 0, 1) and self.max_edit_ratio > 0, "in (0, 1]")
        self._require("min_similarity", is_between(self.min_similarity, -1, 1), "in [-1, 1]")
        self._require(
            "min_entailment", self.min_entailment is None or is_between(self.min_entailment, 0, 1), "in [0, 1]"
        )
        ratio = self.max_perplexity_ratio
        self._require(
            "max_perplexity_ratio", ratio is None or (is_between(ratio, 0, math.inf) and ratio > 0), "above 0"
        )
        self._require(
            "max_confidence", is_between(self.max_confidence, 0.5, 1) and self.max_confidence > 0.5, "in (0.5, 1]"
        )
        self._require("seed", isinstance(self.seed, Integral), "a whole number")
        self._require_count("num_examples")
        for name in ("max_edits", "max_queries", "max_query_tokens", "batch_tokens"):
            if getattr(self, name) is not None:
                self._require_count(name)
        self._require_choice("edit", get_args(Side))
        self._require_choice("precision", get_args(Precision))
        object.__setattr__(self, "protected_words", read_protected(self.protected_words))

    @classmethod
    def from_preset(cls, preset: str, **options: Any) -> Self:
        if preset not in PRESETS:
            raise ValueError(f"preset must be one of {quoted_list(PRESETS)}, not {preset!r}.")
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise TypeError(f"unknown option {quoted_list(unknown)}; the options are {', '.join(known)}.")
        # A user's own cap replaces ours whole.
        own_cap: dict[str, Any] = {"max_query_tokens": None} if "max_queries" in options else {}
        return cls(**cls._preset(preset) | own_cap | options)

    @classmethod
    def _preset(cls, name: str) -> dict[str, Any]:
        return PRESETS[name] | cls._OWN_PRESETS.get(name, {})

    def _name_of_preset(self, asked: str) -> str:
        """Say which preset ran. Options, or the settings in a saved file, may have made it another."""

        def differences(name: str, keys: Iterable[str]) -> list[str]:
            usual = self.from_preset(name)
            return [key for key in keys if getattr(self, key, None) != getattr(usual, key, None)]

        if not (changed := differences(asked, _CHARACTER)):
            return asked
        keys = {key for name in PRESETS for key in self._preset(name)} - set(TOKEN_CAP)
        same = (name for name in PRESETS if not differences(name, keys))
        return next(same, f"{asked} (changed: {', '.join(changed)})")

    def _portable(self) -> dict[str, Any]:
        """Return the settings that results depend on. `batch_tokens` only suits one device."""
        return asdict(self) | {"batch_tokens": None, "protected_words": tuple(map(as_json, self.protected_words))}

    def editable_sides(self, count: int) -> tuple[int, ...]:
        """Return which of a row's `count` texts may be edited."""
        return editable_sides(self.edit, count)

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


def is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def editable_sides(edit: Side, count: int) -> tuple[int, ...]:
    return (0,) if count == 1 else {"first": (0,), "second": (1,), "both": (0, 1)}[edit]
