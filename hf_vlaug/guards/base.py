"""A guard may refuse an edited text. The search then goes on without it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.loading import HELPER_LOCK
from hf_vlaug.text.draft import Texts

Key = TypeVar("Key")
Value = TypeVar("Value")
_REMEMBERED = 20_000
PairCheck = Callable[[list[str], list[str]], Sequence[bool]]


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


class ModelGuard(ABC, Generic[Key, Value]):
    """A guard that scores passages with a model. A search meets the same passages often, so scores are remembered."""

    name: str

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, threshold: float) -> None:
        self.model = model.eval()
        self.tokenizer = tokenizer
        self._threshold = threshold
        self._scores: dict[Key, Value] = {}

    def __call__(self, originals: Sequence[str], candidates: Sequence[str]) -> list[bool]:
        """Return one bool a pair: True where the candidate is accepted."""
        if isinstance(originals, str) or isinstance(candidates, str):
            raise TypeError("originals and candidates must be lists of strings, not single strings.")
        if len(originals) != len(candidates):
            raise ValueError(f"there are {len(originals)} originals but {len(candidates)} candidates.")
        pairs = list(zip(originals, candidates, strict=True))
        if not all(isinstance(text, str) for pair in pairs for text in pair):
            raise TypeError("originals and candidates must all be strings.")
        with HELPER_LOCK, torch.no_grad():
            return self._judge(pairs)

    def digest(self) -> str:
        return f"{type(self).__name__} {self._threshold} {digest_model(self.model, self.tokenizer)}"

    def reset(self, device: torch.device) -> None:
        """A score's rounding depends on the batch that it was first in, so no call may meet another's scores."""
        self.model.to(device)
        self._scores.clear()

    @abstractmethod
    def _judge(self, pairs: list[tuple[str, str]]) -> list[bool]: ...

    @abstractmethod
    def _compute(self, keys: list[Key]) -> list[Value]: ...

    def _score(self, keys: Sequence[Key]) -> dict[Key, Value]:
        if fresh := [key for key in dict.fromkeys(keys) if key not in self._scores]:
            self._scores.update(zip(fresh, self._compute(fresh), strict=True))
        scores = {key: self._scores[key] for key in keys}
        for key in list(islice(self._scores, max(len(self._scores) - _REMEMBERED, 0))):
            del self._scores[key]
        return scores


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
