"""Settings of the attacks, checked when they are made."""

import math
from collections.abc import Collection, Iterable, Mapping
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
        "meaning_skips_asides": True,
        "fluency_skips_asides": True,
        "max_confidence": 0.95,
        "relative_confidence": True,
        "max_queries": 200,
        **TOKEN_CAP,
    },
    "strong": {"max_queries": 1000, **TOKEN_CAP},
    "paper": {},
}
_BY_KIND = {"min_similarity": -1, "max_queries": 100, **TOKEN_CAP}
# VL-Attack's own, whose edits keep the label by construction.
KIND_PRESETS: Presets = {
    "typos": {"kinds": ("typos",), "max_edit_ratio": 0.5, **_BY_KIND},
    "synonyms": {"kinds": ("synonyms",), **_BY_KIND},
    "evasion": {"kinds": ("invisible", "lookalikes"), **_BY_KIND},
}
ALL_PRESETS = (*PRESETS, *KIND_PRESETS)
DEFAULT_PRESET = "safe"
PREDICTED = "predicted"  # In place of labels.
_CHARACTER = ("min_entailment", "max_perplexity_ratio", "max_confidence", "search", "kinds")  # Sets presets apart.
# A user's own cap replaces ours whole.
_GOES_WITH = {
    "max_queries": "max_query_tokens",
    "max_confidence": "relative_confidence",
    "max_edit_ratio": "pair_as_one",
    "min_entailment": "meaning_skips_asides",
    "max_perplexity_ratio": "fluency_skips_asides",
}
UNGUARDED: dict[str, Any] = {"min_entailment": None, "max_perplexity_ratio": None, "min_similarity": -1}


class Checked:
    """Settings that name the faulty one."""

    def require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    def require_count(self, name: str) -> None:
        value = getattr(self, name)
        self.require(name, isinstance(value, Integral) and int(value) >= 1, "a whole number of at least 1")

    def require_choice(self, name: str, choices: tuple[str, ...]) -> None:
        self.require(name, getattr(self, name) in choices, f"one of {quoted_list(choices)}")


@dataclass(frozen=True, kw_only=True)
class AttackConfig(Checked):
    """The limits that every attack obeys. `docs/attacking.md` describes each."""

    _OWN_PRESETS: ClassVar[Presets] = {}

    max_edit_ratio: float = 0.3
    max_edits: int | None = None
    max_queries: int | None = None
    max_query_tokens: int | None = None
    min_similarity: float = 0.5
    min_entailment: float | None = None
    max_perplexity_ratio: float | None = None
    meaning_skips_asides: bool = False
    fluency_skips_asides: bool = False
    max_confidence: float = 1.0
    relative_confidence: bool = False
    pair_as_one: bool = False
    protected_words: Collection[Protected] = ()
    num_examples: int = 1
    edit: Side = "second"
    target: Any = None
    misspell_entities: bool = True
    seed: int = 0
    batch_tokens: int | None = None
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        self.require("max_edit_ratio", is_between(self.max_edit_ratio, 0, 1) and self.max_edit_ratio > 0, "in (0, 1]")
        self.require("min_similarity", is_between(self.min_similarity, -1, 1), "in [-1, 1]")
        self.require(
            "min_entailment", self.min_entailment is None or is_between(self.min_entailment, 0, 1), "in [0, 1]"
        )
        ratio = self.max_perplexity_ratio
        self.require("max_perplexity_ratio", ratio is None or (is_between(ratio, 0, math.inf) and ratio > 0), "above 0")
        self.require(
            "max_confidence", is_between(self.max_confidence, 0.5, 1) and self.max_confidence > 0.5, "in (0.5, 1]"
        )
        for name in (field.name for field in fields(AttackConfig) if field.type is bool):
            self.require(name, isinstance(getattr(self, name), bool), "True or False")
        object.__setattr__(self, "target", read_target(self.target))
        self.require("seed", isinstance(self.seed, Integral), "a whole number")
        self.require_count("num_examples")
        for name in ("max_edits", "max_queries", "max_query_tokens", "batch_tokens"):
            if getattr(self, name) is not None:
                self.require_count(name)
        self.require_choice("edit", get_args(Side))
        self.require_choice("precision", get_args(Precision))
        object.__setattr__(self, "protected_words", read_protected(self.protected_words))

    @classmethod
    def from_preset(cls, preset: str | None, **options: Any) -> Self:
        preset = preset or DEFAULT_PRESET
        if preset not in (presets := PRESETS | cls._OWN_PRESETS):
            hint = " That one is for VLAttack (--method vl)." * (preset in KIND_PRESETS)
            raise ValueError(f"preset must be one of {quoted_list(presets)}, not {preset!r}.{hint}")
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise TypeError(f"unknown option {quoted_list(unknown)}; the options are {', '.join(known)}.")
        return cls(**overridden(cls._preset(preset), options))

    @classmethod
    def _preset(cls, name: str) -> dict[str, Any]:
        return PRESETS.get(name, {}) | cls._OWN_PRESETS.get(name, {})

    def _name_of_preset(self, asked: str) -> str:
        """Say which preset ran. Options, or the settings in a saved file, may have made it another."""

        def differences(name: str, keys: Iterable[str]) -> list[str]:
            usual = self.from_preset(name)
            return [key for key in keys if getattr(self, key, None) != getattr(usual, key, None)]

        if not (changed := differences(asked, _CHARACTER)):
            return asked
        names = KIND_PRESETS if getattr(self, "kinds", ()) else PRESETS
        keys = {key for name in names for key in self._preset(name)} - set(_GOES_WITH.values())
        same = (name for name in names if not differences(name, {*keys, "kinds", *_CHARACTER}))
        return next(same, f"{asked} (changed: {', '.join(changed)})")

    def _portable(self) -> dict[str, Any]:
        """Return the settings that results depend on. `batch_tokens` only suits one device."""
        return asdict(self) | {"batch_tokens": None, "protected_words": tuple(map(as_json, self.protected_words))}

    def skips_asides(self, limit: str) -> bool:
        """Tell whether the guard with this limit leaves the optional words of `safe` unread."""
        return getattr(self, _GOES_WITH.get(limit, ""), False)

    def editable_sides(self, count: int) -> tuple[int, ...]:
        """Return which of a row's `count` texts may be edited."""
        return editable_sides(self.edit, count)

    def _sort_strings(self, name: str) -> None:
        """Store a sorted tuple, as a set's order would change results and fingerprints from run to run."""
        value = getattr(self, name)
        strings = [value] if isinstance(value, str) else list(value or ())
        self.require(name, all(isinstance(string, str) for string in strings), "a list of strings")
        object.__setattr__(self, name, tuple(sorted({string.strip() for string in strings} - {""})))


def overridden(settings: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Put a user's `options` over a preset's or a saved attack's `settings`."""
    replaced = {other for name, other in _GOES_WITH.items() if name in options}
    return {name: value for name, value in settings.items() if name not in replaced} | dict(options)


def read_target(target: Any) -> Any:
    """Return one class as a plain value, or a column of them as a tuple."""
    target = target.tolist() if hasattr(target, "tolist") else target
    return tuple(map(read_target, target)) if isinstance(target, Iterable) and not isinstance(target, str) else target


def is_between(value: object, low: float, high: float) -> bool:
    return isinstance(value, Real) and low <= float(value) <= high


def editable_sides(edit: Side, count: int) -> tuple[int, ...]:
    return (0,) if count == 1 else {"first": (0,), "second": (1,), "both": (0, 1)}[edit]
