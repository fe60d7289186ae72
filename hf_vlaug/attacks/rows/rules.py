"""The limits and guards that all rows of one call share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.text.protection import Protection
from hf_vlaug.victims.base import Reader
from hf_vlaug.victims.blank import BLANK_TOKEN


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules:
    reader: Reader
    encoder: SentenceEncoder
    guards: Sequence[Guard]
    config: AttackConfig
    measure_usual_margin: Callable[[], float | None]

    @property
    def language(self) -> str | None:
        return getattr(self.config, "language", "en")

    @cached_property
    def protection(self) -> Protection:
        return Protection(self.config.protected_words)

    @cached_property
    def usual_margin(self) -> float | None:
        return self.measure_usual_margin()

    @cached_property
    def reserved(self) -> list[str]:
        """Strings that the victim would take for special tokens."""
        return sorted({BLANK_TOKEN, "[MASK]", "[UNK]", *self.reader.special_tokens})

    @cached_property
    def named_guards(self) -> dict[str, Guard]:
        """Repeated names are numbered, so that each guard has its own count of refusals."""
        seen, named = Counter(["confidence", "similarity"]), {}
        for guard in self.guards:
            seen[guard.name] += 1
            named[guard.name if seen[guard.name] == 1 else f"{guard.name} {seen[guard.name]}"] = guard
        return named

    def similarities(self, pairs: list[tuple[str, str]]) -> list[float]:
        originals, candidates = zip(*pairs, strict=True)
        return self.encoder(originals, candidates, self.reader.batch_tokens)
