"""The settings of `GreyBoxTrainer`."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from transformers import TrainingArguments

from hf_vlaug.attacks.config import DEFAULT_PRESET, AttackConfig


def _setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class GreyBoxTrainingArguments(TrainingArguments):
    """`docs/papers.md` describes these. Of `TrainingArguments`' own, two have new defaults."""

    learning_rate: float = _setting(2e-3, "the generator's")
    greater_is_better: bool | None = _setting(None, "of metric_for_best_model; by default, not of victim_accuracy")
    preset: str = _setting(DEFAULT_PRESET, "masked LM: whose guards an example must pass to be rewarded")
    max_edit_ratio: float = _setting(0.3, "most edits, as a share of a text's words")
    balance_classes: bool = _setting(True, "masked LM and LSTM: work hardest on the class attacked least well (+bal)")
    defend: bool = _setting(False, "also harden a copy of the victim")
    defence_learning_rate: float = _setting(5e-5, "that copy's")
    target_accuracy: float | None = _setting(None, "stop once an evaluation finds the victim's accuracy this low")
    accuracy_bands: list[float] = field(
        default_factory=lambda: [0.9, 0.8, 0.7, 0.6],
        metadata={"help": "keep a generator for each band between two of these accuracies", "nargs": "*"},
    )
    samples: int = _setting(32, "masked LM: texts drawn for each row")
    drift_weight: float = _setting(0.01, "masked LM: of the divergence from the untrained generator")
    pretrain: bool = _setting(False, "LSTM: only learn to copy")
    copy_weight: float = _setting(0.8, "LSTM: of copying as against attacking (lambda 1)")
    reconstruction_weight: float = _setting(1.0, "LSTM: of reconstruction as against the semantic loss (lambda 2)")
    target_smoothing: float = _setting(0.8, "LSTM: aim just across the boundary; 0 turns it off (+ls)")
    gumbel_temperature: float = _setting(1.0, "LSTM: of the link to the victim")

    def __post_init__(self) -> None:
        AttackConfig.from_preset(self.preset, max_edit_ratio=self.max_edit_ratio)
        shares = {name: [getattr(self, name)] for name in ("copy_weight", "reconstruction_weight", "target_smoothing")}
        shares |= {"target_accuracy": [self.target_accuracy or 0], "accuracy_bands": self.accuracy_bands}
        for name, values in shares.items():
            if not all(0 <= value <= 1 for value in values):
                raise ValueError(f"{name} must be in [0, 1], not {getattr(self, name)!r}.")
        for name, least in (("samples", 1), ("gumbel_temperature", 0), ("defence_learning_rate", 0)):
            if not getattr(self, name) > least:
                raise ValueError(f"{name} must be above {least}, not {getattr(self, name)!r}.")
        if self.drift_weight < 0:
            raise ValueError(f"drift_weight must be 0 or more, not {self.drift_weight!r}.")
        if self.pretrain and self.defend:
            raise ValueError("pretrain and defend are two runs: pre-train first, then defend.")
        if self.label_smoothing_factor:
            raise ValueError("label_smoothing_factor has no meaning here. The paper's +ls is target_smoothing.")
        if self.greater_is_better is None and "victim_accuracy" in (self.metric_for_best_model or ""):
            self.greater_is_better = False  # The best generator leaves the lowest accuracy.
        super().__post_init__()

    @property
    def _bands(self) -> list[tuple[float, float]]:
        return list(pairwise(sorted(set(self.accuracy_bands))))
