"""What the guards that run a model have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice
from typing import Generic, TypeVar

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.runtime.helper_models import HELPER_LOCK

Key = TypeVar("Key")
Value = TypeVar("Value")
_REMEMBERED = 20_000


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
