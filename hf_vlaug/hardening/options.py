"""What `hf-vlaug harden` can be asked to do. Each option with help is a flag."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from hf_vlaug.attacks.options import ANY, COUNT, LIST, SHARE, Options, option, whole_from
from hf_vlaug.auditing.options import AuditOptions, as_for_attacks
from hf_vlaug.text.protection import read_protected


@dataclass(frozen=True, kw_only=True)
class HardenOptions(Options):
    epochs: int | None = option(None, whole_from(0), "passes over --data; 0 leaves the weights alone (by its size)")
    learning_rate: float | None = option(None, SHARE, "the highest of the run (by the model's width)")
    batch_size: int = option(32, COUNT, "rows a step, in each process")
    language: str | None = as_for_attacks("language")
    protected_words: Collection[Any] = option((), LIST, "are never repaired or edited", read_protected)
    seed: int = as_for_attacks("seed")
    class_names: Sequence[str] | None = option(None, LIST)
    multi_label: bool | None = option(None, ANY)

    def for_the_check(self) -> AuditOptions:
        return AuditOptions(
            tests=["noise"], language=self.language, protected_words=self.protected_words, seed=self.seed
        )
