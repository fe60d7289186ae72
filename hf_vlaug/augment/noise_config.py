"""The settings of `Noise`, checked when they are made."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, get_args

from hf_vlaug.attacks.config import Checked, Side, is_between
from hf_vlaug.edits.choosing import check_language_and_keyboard, read_kinds
from hf_vlaug.text.protection import Protected, as_json, read_protected


@dataclass(frozen=True)
class NoiseConfig(Checked):
    kinds: Collection[str]
    rate: float
    num_examples: int
    seed: int
    protected_words: Collection[Protected]
    edit: Side
    language: str | None
    keyboard: str | None
    misspell_entities: bool

    def __post_init__(self) -> None:
        self.require("rate", is_between(self.rate, 0, 1) and self.rate > 0, "in (0, 1]")
        self.require_count("num_examples")
        self.require("seed", isinstance(self.seed, Integral), "a whole number")
        self.require("misspell_entities", isinstance(self.misspell_entities, bool), "True or False")
        self.require_choice("edit", get_args(Side))
        check_language_and_keyboard(self.language, self.keyboard)
        object.__setattr__(self, "seed", int(self.seed))
        object.__setattr__(self, "kinds", read_kinds(self.kinds))
        self.require("kinds", bool(self.kinds), "one kind or more")
        object.__setattr__(self, "protected_words", read_protected(self.protected_words))

    def portable(self) -> dict[str, Any]:
        return asdict(self) | {"protected_words": tuple(map(as_json, self.protected_words))}
