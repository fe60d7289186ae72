"""The options and presets that the attacks share."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, get_args

from hf_vlaug.attacks.options import ANY, COUNT, LIST, SHARE, WHOLE, YES_OR_NO, Options, between, one_of, option
from hf_vlaug.edits.keyboards import KEYBOARDS
from hf_vlaug.edits.registry import kind_names, read_kinds, read_language
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.protection import Protected, read_protected

Precision = Literal["auto", "float32", "bfloat16"]
Side = Literal["first", "second", "both"]
Presets = dict[str, dict[str, Any]]
SIDES = one_of(*get_args(Side))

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
    "evasion": {"kinds": ("disguises", "invisible", "lookalikes"), **_BY_KIND},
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


def plain_value(value: Any) -> Any:
    """Return a number or a class as a plain value, and a column of them as a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(plain_value, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class EditOptions(Options):
    """What every attack shares with `Noise`."""

    protected_words: Collection[Protected] = option((), LIST, "words and phrases that are never edited", read_protected)
    num_examples: int = option(1, COUNT, "most copies a row")
    edit: Side = option("second", SIDES, "which text of a pair is edited (second; for noise alone, both)")
    misspell_entities: bool = option(True, YES_OR_NO, "whether tagged words may be misspelt (yes)")
    seed: int = option(0, WHOLE, "of the random choices", plain_value)

    def editable_sides(self, count: int) -> tuple[int, ...]:
        """Return which of a row's `count` texts may be edited."""
        return editable_sides(self.edit, count)


@dataclass(frozen=True, kw_only=True)
class KindOptions(Options):
    """Which kinds of edit are made, and for what language."""

    kinds: Collection[str] = option((), LIST, f"any of {' '.join(kind_names())} (the preset's)", read_kinds)
    language: str | None = option("en", ANY, "of the texts: such as de, or other", read_language)


@dataclass(frozen=True, kw_only=True)
class KeyboardOptions(KindOptions):
    """A generator has learnt its keyboard. Elsewhere it is chosen."""

    keyboard: str | None = option(None, one_of(*KEYBOARDS), "for typos (the language's)")


@dataclass(frozen=True, kw_only=True)
class AttackConfig(EditOptions):
    """The limits that every attack obeys. `docs/attacking.md` describes each."""

    _OWN_PRESETS: ClassVar[Presets] = {}

    max_edit_ratio: float = option(0.3, SHARE, "most edits, as a share of the words (the preset's)")
    max_edits: int | None = option(None, COUNT, "most edits a row")
    max_queries: int | None = option(None, COUNT, "most victim passes a row")
    max_query_tokens: int | None = option(None, COUNT, "the same in tokens (40000, without --max-queries)")
    min_similarity: float = option(0.5, between(-1, 1), "lowest cosine similarity to the original (the preset's)")
    min_entailment: float | None = option(None, between(0, 1), "the meaning guard's lowest probability of entailment")
    max_perplexity_ratio: float | None = option(
        None, between(0, math.inf, above=True)._replace(wanted="above 0"), "the fluency guard's limit"
    )
    meaning_skips_asides: bool = option(False, YES_OR_NO)
    fluency_skips_asides: bool = option(False, YES_OR_NO)
    max_confidence: float = option(
        1.0, between(0.5, 1, above=True), "the victim's highest probability of the wrong class (the preset's)"
    )
    relative_confidence: bool = option(False, YES_OR_NO)
    pair_as_one: bool = option(False, YES_OR_NO)
    target: Any = option(
        None, ANY, "the class that a success must reach; of several labels, the one to change", plain_value
    )
    batch_tokens: int | None = option(None, COUNT, "most tokens a forward pass; lower it to save memory")
    precision: Precision = option(
        "auto", one_of(*get_args(Precision)), "of the search; outcomes are checked in the model's own"
    )

    @classmethod
    def from_preset(cls, preset: str | None, **options: Any) -> Self:
        preset = preset or DEFAULT_PRESET
        if preset not in (presets := PRESETS | cls._OWN_PRESETS):
            hint = " That one is for VLAttack (--method vl)." * (preset in KIND_PRESETS)
            raise ValueError(f"preset must be one of {quoted_list(presets)}, not {preset!r}.{hint}")
        return cls.of(**overridden(cls._preset(preset), options))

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

    def skips_asides(self, limit: str) -> bool:
        """Tell whether the guard with this limit leaves asides unread."""
        return getattr(self, _GOES_WITH.get(limit, ""), False)


def overridden(settings: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Put a user's `options` over a preset's or a saved attack's `settings`."""
    replaced = {other for name, other in _GOES_WITH.items() if name in options}
    return {name: value for name, value in settings.items() if name not in replaced} | dict(options)


def editable_sides(edit: Side, count: int) -> tuple[int, ...]:
    return (0,) if count == 1 else {"first": (0,), "second": (1,), "both": (0, 1)}[edit]
