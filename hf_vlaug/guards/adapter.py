"""Make a guard of any function from (originals, candidates) to one bool a pair."""

from collections.abc import Callable, Iterable, Sequence

import torch

from hf_vlaug.guards.base import Candidate, Guard
from hf_vlaug.guards.scoring import ModelGuard

PairCheck = Callable[[list[str], list[str]], Sequence[bool]]


class PairGuard(Guard):
    """The function sees each edited side by itself, and must pass them all."""

    def __init__(self, check: PairCheck) -> None:
        if not callable(check):
            raise TypeError("guards must be a list of functions from (originals, candidates) to one bool a pair.")
        self.check = check
        self.name = check.name if isinstance(check, ModelGuard) else getattr(check, "__name__", type(check).__name__)

    def __call__(self, candidates: list[Candidate]) -> list[bool]:
        pairs = [pair for candidate in candidates for pair in candidate.edited]
        answer = self.check([pair[0] for pair in pairs], [pair[1] for pair in pairs])
        fault = f"A guard must return one bool a pair; {self.check!r} gave"
        if not isinstance(answer, Iterable):
            raise TypeError(f"{fault} {answer!r}, not a list.")
        if len(verdicts := list(answer)) != len(pairs):
            raise ValueError(f"{fault} {len(verdicts)} for {len(pairs)}.")
        if others := [verdict for verdict in verdicts if verdict not in (True, False, None)]:
            raise TypeError(f"{fault} {others[0]!r}. Is it a score?")
        refused = {pair for pair, verdict in zip(pairs, verdicts, strict=True) if not verdict}
        return [refused.isdisjoint(candidate.edited) for candidate in candidates]

    def digest(self) -> object:
        return self.check.digest() if isinstance(self.check, ModelGuard) else self.check

    def reset(self, device: torch.device) -> None:
        if isinstance(self.check, ModelGuard):
            self.check.reset(device)
