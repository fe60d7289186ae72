"""Metrics of what classifiers answer, against the true labels (`references`)."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from datasets import Features, List, Value

from hf_vlaug.data.labels import LabelMap, spell_label
from hf_vlaug.reports.metrics.base import Metric, as_texts, mean_or_nan
from hf_vlaug.runtime.loading import ModelSource
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import FunctionVictim, Predict
from hf_vlaug.victims.loading import load_classifier

_TEXTS = List(Value("string"))  # One text, or the two of a pair.


class AccuracyUnderAttack(Metric):
    """Accuracy overall and by class, from the classes or logits of the attacked rows. Unlabelled rows do not count."""

    _inputs = Features(predictions=Value("int64"), references=Value("int64"))

    def __init__(self, class_names: Sequence[str] | None = None) -> None:
        super().__init__()
        self._class_names = _names(class_names)

    def _prepare(self, name: str, values: Iterable[Any]) -> list[int]:
        rows = values.tolist() if hasattr(values, "tolist") else values
        classes = [int(np.argmax(row)) if np.ndim(row) == 1 else row for row in rows]
        gaps = ("", "-100", "-1") if name == "predictions" else ("", "-100")
        classes = [None if spell_label(label) in gaps else label for label in classes]
        if self._class_names:
            return _numbers(LabelMap(dict(enumerate(self._class_names)), self._class_names), classes)
        classes = [-1 if label is None else label for label in classes]
        if odd := [label for label in classes if isinstance(label, str) or label % 1]:
            raise ValueError(f"{name} must be class numbers, not {odd[0]!r}. For names, pass class_names.")
        return list(map(int, classes))

    def _compute(self, predictions: list[int], references: list[int]) -> dict[str, float]:
        rows = [(label, answer == label) for answer, label in zip(predictions, references, strict=True) if label >= 0]
        names = dict(enumerate(self._class_names or [])) or {label: str(label) for label, _ in sorted(rows)}
        by_class = {
            f"accuracy_under_attack_{name}": mean_or_nan(is_right for label, is_right in rows if label == number)
            for number, name in names.items()
        }
        return {"accuracy_under_attack": mean_or_nan(is_right for _, is_right in rows), **by_class}


class _JudgedMetric(Metric):
    def __init__(
        self,
        model: ModelSource | Predict,
        class_names: Sequence[str] | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        super().__init__()
        class_names = _names(class_names)
        self._judge: ClassifierVictim | FunctionVictim
        if isinstance(model, torch.nn.Module):
            raise TypeError("give a model in memory with its tokenizer, as model=(model, tokenizer).")
        if callable(model):
            self._judge = FunctionVictim(model, class_names, None)
        else:
            self._judge = ClassifierVictim(*(model if isinstance(model, tuple) else load_classifier(model, device)))
        self._labels = LabelMap(self._judge.id2label, None if callable(model) else class_names)

    def _prepare(self, name: str, values: Iterable[Any]) -> list[Any]:
        if name == "references":
            return _numbers(self._labels, values)
        return [as_texts(name, row if isinstance(row, tuple | list) else [row]) for row in values]

    def _agreement(self, rows: list[list[str]], labels: list[int]) -> list[bool]:
        with self._judge.borrowed():
            logits = self._judge.outputs(list(map(tuple, rows)), exact=True) if rows else []
        return [row.index(max(row)) == label for row, label in zip(logits, labels, strict=True)]


class Transfer(_JudgedMetric):
    """TRF: the accuracy on the adversarial texts of a classifier that the attack never saw. Lower transfers better."""

    _inputs = Features(predictions=_TEXTS, references=Value("int64"))

    def _compute(self, predictions: list[list[str]], references: list[int]) -> dict[str, float]:
        verdicts = zip(self._agreement(predictions, references), references, strict=True)
        return {"transfer_accuracy": mean_or_nan(is_right for is_right, label in verdicts if label >= 0)}


class LabelPreservation(_JudgedMetric):
    """The share of adversarial texts to which a judge gives the label, among those whose original it gets right."""

    _inputs = Features(predictions=_TEXTS, references=Value("int64"), originals=_TEXTS)

    def _compute(
        self, predictions: list[list[str]], references: list[int], originals: list[list[str]]
    ) -> dict[str, float]:
        judged = [row for row, is_right in enumerate(self._agreement(originals, references)) if is_right]
        kept = self._agreement([predictions[row] for row in judged], [references[row] for row in judged])
        return {"label_preservation": sum(kept) / len(kept) if kept else math.nan, "label_preservation_rows": len(kept)}


def _names(class_names: Sequence[str] | None) -> list[str] | None:
    """scikit-learn's `classes_` is an array, often of numbers."""
    return None if class_names is None else [str(name) for name in class_names]


def _numbers(label_map: LabelMap, labels: Iterable[Any]) -> list[int]:
    return [-1 if index is None else index for index in label_map.to_model(labels)]
