"""A guard may refuse an edited text. The search then goes on without it."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch

from hf_vlaug.text.draft import Texts


class Candidate(NamedTuple):
    """Both sides of a row before and after its edits, and its label as the goal has it."""

    originals: Texts
    texts: Texts
    target: Any

    @property
    def edited(self) -> list[tuple[str, str]]:
        return [pair for pair in zip(self.originals, self.texts, strict=True) if pair[0] != pair[1]]


class Guard(ABC):
    name: str  # Its refusals are counted under this.
    skips_asides = False  # As those of `safe` do, unless the user gave them a limit.

    @abstractmethod
    def __call__(self, candidates: list[Candidate]) -> list[bool]:
        """Return True for each candidate that may pass."""

    def digest(self) -> object:
        """Return what the verdicts depend on, for the fingerprint."""
        return self

    def reset(self, device: torch.device) -> None:  # noqa: B027
        """Get ready for one call of an attack."""
