"""What an audit can be asked to do. Each option is a keyword of `audit` and, where it has help, a flag."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from hf_vlaug.attacks.config import KIND_PRESETS
from hf_vlaug.attacks.options import ANY, COUNT, LIST, Allowed, Options, option
from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.text.listing import quoted_list

CLEAN = "clean"  # The rows as they are. It is always measured.
TESTS: dict[str, tuple[str, ...]] = {  # Each with its kinds of edit.
    "noise": ("formatting", "typos"),
    **{name: KIND_PRESETS[name]["kinds"] for name in ("typos", "synonyms", "evasion")},
}
_MAX_EDITS = 2
# A row's queries in each test. Without gradients, most go on finding the words that matter.
_QUERIES, _QUERIES_WITHOUT_GRADIENTS = 6, 40
_SOME_TESTS = Allowed(
    f"one or more of {quoted_list(TESTS)}", lambda names: names and set(names) <= set(TESTS), list, TESTS
)
# Two audits compare only if they agree in every other option.
_MAY_DIFFER = ("rows", "batch_tokens", "precision", "class_names", "prompt", "multi_label")
_OF_ATTACKS = {own.name: own for own in fields(VLAttackConfig)}


def as_for_attacks(name: str) -> Any:
    return field(default=_OF_ATTACKS[name].default, metadata=_OF_ATTACKS[name].metadata)


def _lowered(names: Any) -> list[str] | None:
    return None if names is None else [str(name).lower() for name in ([names] if isinstance(names, str) else names)]


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    tests: Any = option(None, _SOME_TESTS, "(all)", _lowered)
    rows: int = option(500, COUNT, "most rows, sampled by class")
    max_edits: int = option(_MAX_EDITS, COUNT, "a row, in each search")
    max_queries: int | None = option(
        None, COUNT, f"a row, in each search ({_QUERIES}; for a function, {_QUERIES_WITHOUT_GRADIENTS})"
    )
    seed: int = as_for_attacks("seed")
    language: str | None = as_for_attacks("language")
    keyboard: str | None = as_for_attacks("keyboard")
    edit: str = as_for_attacks("edit")
    protected_words: Collection[Any] = as_for_attacks("protected_words")
    misspell_entities: bool = as_for_attacks("misspell_entities")
    target: Any = as_for_attacks("target")
    batch_tokens: int | None = as_for_attacks("batch_tokens")
    precision: str = as_for_attacks("precision")
    thesaurus: Any = option(None, ANY, "a file with a word and its synonyms on each line (one for English)")
    masked_lm: Any = option(None, ANY, "judges the synonyms of a thesaurus that was found by models (the language's)")
    # How the victim is read. The commands share these flags.
    class_names: Sequence[str] | None = option(None, LIST)
    prompt: str | None = option(None, ANY)
    multi_label: bool | None = option(None, ANY)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("target", not isinstance(self.target, tuple), "one class (target_column gives one for each row)")
        has_synonyms = self.thesaurus is not None or self.language == "en"
        chosen = self.tests or [name for name in TESTS if has_synonyms or name != "synonyms"]
        object.__setattr__(self, "tests", tuple(name for name in TESTS if name in chosen))

    def attack_config(self, has_gradients: bool) -> VLAttackConfig:
        """Return the limits of each test. It has no guards, as its edits keep the label by construction."""
        shared = {own.name: getattr(self, own.name) for own in fields(self) if own.name in _OF_ATTACKS}
        usual = (_QUERIES if has_gradients else _QUERIES_WITHOUT_GRADIENTS) * max(self.max_edits / _MAX_EDITS, 1)
        shared["max_queries"] = self.max_queries or round(usual)
        return VLAttackConfig.from_preset("typos", max_edit_ratio=1.0, **shared)

    def compared(self, has_gradients: bool) -> dict[str, Any]:
        """Return the options that two audits must share, with the limits as they are applied."""
        limits = self.attack_config(has_gradients).portable()
        names = (own.name for own in fields(self) if own.name not in _MAY_DIFFER)
        return {name: limits.get(name, getattr(self, name)) for name in names}
