"""Keep an example only if a second judge still gives its label."""

from collections.abc import Mapping
from typing import Any

import torch

from hf_vlaug.guards.base import Candidate, Guard
from hf_vlaug.guards.judges import as_judge
from hf_vlaug.text.draft import Texts


class LabelGuard(Guard):
    name = "label"

    def __init__(
        self, source: Any, class_names: Mapping[int, str] | None, batch_tokens: int | None, device: torch.device
    ) -> None:
        if class_names is None:
            raise ValueError("label_model is for classifiers. A translation has no label for it to give.")
        self._judge = as_judge(source, class_names, batch_tokens, device)
        self._answers: dict[Texts, int | None] = {}

    def __call__(self, candidates: list[Candidate]) -> list[bool]:
        if fresh := [texts for texts in dict.fromkeys(c.texts for c in candidates) if texts not in self._answers]:
            self._answers.update(zip(fresh, self._judge.classes(fresh), strict=True))
        return [self._answers[candidate.texts] == candidate.target for candidate in candidates]

    def digest(self) -> object:
        return self._judge.digest()

    def reset(self, device: torch.device) -> None:
        self._answers.clear()
