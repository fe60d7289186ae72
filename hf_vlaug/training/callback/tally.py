"""Sum up the edited passes, for the log."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hf_vlaug.training.callback.step_edits import EditedRow


class Tally:
    """The figures are this rank's, since they were last taken. Until then they stay on the device."""

    def __init__(self) -> None:
        self._sums: defaultdict[str, Any] = defaultdict(int)

    def add(self, rows: Sequence[EditedRow], loss: Tensor, starts_step: bool, seconds: float) -> None:
        figures = {"rows": len(rows), "edited": sum(row.edits > 0 for row in rows), "seconds": seconds}
        figures |= {"edits": sum(row.edits for row in rows), "words": sum(row.words for row in rows)}
        for name, value in {**figures, "loss": loss.float().mean(), "steps": starts_step}.items():
            self._sums[name] += value

    def add_answers(self, labels: Sequence[int], clean: Tensor | None, edited: Tensor | None) -> None:
        if clean is not None and edited is not None and clean.shape[:-1] == (len(labels),) and max(labels) >= 0:
            was_right, is_right = (
                logits.argmax(dim=1) == torch.tensor(labels).to(clean.device) for logits in (clean, edited)
            )
            self._sums["right"] += was_right.sum()
            self._sums["fooled"] += (was_right & ~is_right).sum()

    def take(self) -> dict[str, float]:
        sums = {name: value.item() if isinstance(value, Tensor) else value for name, value in self._sums.items()}
        self._sums.clear()
        rate = {"adv/success_rate": sums["fooled"] / max(sums["right"], 1)} if "right" in sums else {}
        return rate | {
            "adv/loss": sums["loss"] / max(sums["steps"], 1),
            "adv/pool_size": sums["edited"],
            "adv/edit_rate": sums["edits"] / max(sums["words"], 1),
            "adv/seconds": sums["seconds"],
            "adv/rows": sums["rows"],
            "adv/unreadable_rows": 0,
        }
