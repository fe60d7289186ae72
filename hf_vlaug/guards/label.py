"""Keep an example only if a second judge still gives its label, and is nearly as sure of it."""

from collections.abc import Mapping
from typing import Any

import torch

from hf_vlaug.guards.base import Candidate, Guard
from hf_vlaug.guards.judges import Ruling, as_judge
from hf_vlaug.text.draft import Texts

# A search stops just inside whatever boundary it is given, where a judge is often wrong. Tuned on SST-2's dev rows.
_LEAST_LEAD = 0.75  # As a share of the original's.


class LabelGuard(Guard):
    name = "label"

    def __init__(
        self, source: Any, class_names: Mapping[int, str] | None, batch_tokens: int | None, device: torch.device
    ) -> None:
        if class_names is None:
            raise ValueError("label_model is for classifiers. A translation has no label for it to give.")
        self._judge = as_judge(source, class_names, batch_tokens, device)
        self._answers: dict[Texts, Ruling] = {}

    def __call__(self, candidates: list[Candidate]) -> list[bool]:
        self._ask([candidate.texts for candidate in candidates])
        if self._judge.is_graded:
            self._ask([c.originals for c in candidates if self._answers[c.texts].label == c.target])
        return list(map(self._holds, candidates))

    def _ask(self, rows: list[Texts]) -> None:
        if fresh := [texts for texts in dict.fromkeys(rows) if texts not in self._answers]:
            self._answers.update(zip(fresh, self._judge.rulings(fresh), strict=True))

    def _holds(self, candidate: Candidate) -> bool:
        now, before = self._answers[candidate.texts], self._answers.get(candidate.originals, Ruling(None))
        least = _LEAST_LEAD * before.lead if before.label == candidate.target else 0
        return now.label == candidate.target and now.lead >= least

    def digest(self) -> object:
        return self._judge.digest(), _LEAST_LEAD

    def reset(self, device: torch.device) -> None:
        self._answers.clear()
