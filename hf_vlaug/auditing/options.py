"""What an audit can be asked to do. Each option is a keyword of `audit` and, where it has help, a flag."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from hf_vlaug.attacks.config import KIND_PRESETS, plain_value
from hf_vlaug.attacks.options import ANY, COUNT, LIST, Options, between, option, some_of, sorted_names, whole_from
from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.edits.registry import USUAL_KINDS
from hf_vlaug.edits.thesaurus.tables import has_a_thesaurus

CLEAN = "clean"  # The rows as they are. It is always measured.


class AuditTest(NamedTuple):
    """
    Attributes:
        described: For reports. It may hold the most edits, as {count}, and a plural's ending, as {s}.
        edition: Raise it when the edits or their search change. Audits compare only in tests of the same edition.
        is_repaired: `hf-vlaug harden` undoes many of its edits, so the report advises that.
    """

    kinds: tuple[str, ...]
    described: str
    edition: int = 1
    is_repaired: bool = False


TESTS = {
    "noise": AuditTest(USUAL_KINDS, "random typos and formatting in a tenth of the words", 2, is_repaired=True),
    "typos": AuditTest(("typos",), "up to {count} well-chosen typo{s}", 3, is_repaired=True),
    "synonyms": AuditTest(("asides", "synonyms"), "up to {count} well-chosen synonym{s}, filler{s} or aside{s}", 2),
    "evasion": AuditTest(KIND_PRESETS["evasion"]["kinds"], "up to {count} disguised word{s}", 3, is_repaired=True),
}
_MAX_EDITS = 2
_QUERIES = 100
# These describe the model as it is deployed, or the gate. Two audits compare only if they agree in every other option.
_MAY_DIFFER = (
    *("rows", "batch_tokens", "precision", "class_names", "prompt", "multi_label"),
    *("other_label", "threshold", "margin"),
)
_OF_ATTACKS = {own.name: own for own in fields(VLAttackConfig)}


def as_for_attacks(name: str) -> Any:
    return field(default=_OF_ATTACKS[name].default, metadata=_OF_ATTACKS[name].metadata)


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    tests: Any = option(None, some_of(*TESTS), "which to run (all)", sorted_names)
    rows: int = option(500, COUNT, "most rows that are edited, sampled by class")
    other_label: Any = option(None, ANY, "the label of rows that fit no class; the model need not have it", plain_value)
    threshold: float | None = option(None, between(0, 1), "the least probability at which the model's answer is taken")
    margin: float = option(0.03, between(0, 0.5), "the loss that the luck of training may explain (3%%)")
    max_edits: int = option(_MAX_EDITS, COUNT, "most edits a row, in each search")
    max_queries: int | None = option(
        None, whole_from(2), f"most queries a row, in each search ({_QUERIES}, and fewer where there is little hope)"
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
    masked_lm: Any = option(None, ANY)  # Judges the synonyms of a `Thesaurus`.
    # How the victim is read. The commands share these flags.
    class_names: Sequence[str] | None = option(None, LIST)
    prompt: str | None = option(None, ANY)
    multi_label: bool | None = option(None, ANY)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("target", not isinstance(self.target, tuple), "one class (target_column gives one for each row)")
        has_synonyms = has_a_thesaurus(self.language, self.thesaurus)
        chosen = self.tests or [name for name in TESTS if has_synonyms or name != "synonyms"]
        object.__setattr__(self, "tests", tuple(name for name in TESTS if name in chosen))

    def attack_config(self) -> VLAttackConfig:
        """Return the limits of each test. It has no guards, as its edits keep the label by construction."""
        shared = {own.name: getattr(self, own.name) for own in fields(self) if own.name in _OF_ATTACKS}
        shared["max_queries"] = self.max_queries or _QUERIES
        return VLAttackConfig.from_preset("typos", max_edit_ratio=1.0, **shared)

    def compared(self) -> dict[str, Any]:
        """Return the options that two audits must share, as JSON can hold them."""
        limits = self.attack_config().portable() | {"max_queries": self.max_queries}
        names = (own.name for own in fields(self) if own.name not in _MAY_DIFFER)
        return {name: limits.get(name, getattr(self, name)) for name in names}
