"""Read a scikit-learn or SetFit model: its classes, in the order of its scores, and its own decisions."""

from typing import Any

import numpy as np
import torch

from hf_vlaug.victims.function import PROBE

METHODS = ("predict_proba", "decision_function", "predict")  # The first that a model has tells most.
_LEAD = 1e-6


def classes_of(model: Any) -> list[str] | None:
    """SetFit scores in its head's order. Its `labels` name the head's classes only where those are numbers."""
    labels = getattr(model, "labels", None)
    classes: Any = getattr(getattr(model, "model_head", model), "classes_", None)
    if classes is None or getattr(model, "multi_target_strategy", None):
        classes = labels
    elif hasattr(model, "model_head") and labels and np.isin(classes, range(len(labels))).all():
        classes = classes if isinstance(classes[0], str) else [labels[int(number)] for number in classes]
    return list(map(str, classes)) if hasattr(classes, "__len__") and len(classes) > 1 else None


def is_estimator(model: Any) -> bool:
    return all(hasattr(model, name) for name in ("classes_", "get_params", "predict"))


class EstimatorFunction:
    """The answer is that of `predict`, which may have a threshold of its own. The scores say how near another is."""

    def __init__(self, model: Any, method: str | None, is_multi_label: bool | None) -> None:
        self._model, self._method = model, method or next(name for name in METHODS if hasattr(model, name))
        probe = self._run("predict", [PROBE])
        has_columns = probe.ndim == 2 and probe.shape[1] > 1
        if has_columns and is_multi_label is False:
            raise ValueError("this model gives several labels a text. Leave out multi_label=False.")
        self._outputs = list(model.classes_) if np.ndim(model.classes_[0]) else []
        if any(not set(np.asarray(own).tolist()) <= {0, 1} for own in self._outputs):
            raise ValueError("each output of this model must be 0 or 1. To attack one output, wrap it in a function.")
        self.is_multi_label = has_columns or bool(is_multi_label)
        self.classes = list(map(str, range(probe.shape[1]) if has_columns else model.classes_))
        self._is_deciding = method != "predict_proba" or has_columns  # Or else the user asked for its probabilities.

    def __call__(self, texts: list[str]) -> np.ndarray:
        if not self._is_deciding:
            return self._run(self._method, texts)
        chosen = self._run("predict", texts).reshape(len(texts), -1)
        chosen = chosen != 0 if chosen.shape[1] > 1 else chosen == np.asarray(self._model.classes_).reshape(1, -1)
        if self._method == "predict" or (chances := self._chances(texts)).shape != chosen.shape:  # As one against one.
            return chosen.astype(float)
        if self.is_multi_label:
            return np.where(chosen, chances.clip(min=0.5 + _LEAD), chances.clip(max=0.5 - _LEAD))
        rival = np.where(chosen, 0, chances).max(axis=1, keepdims=True)
        chances = np.where(chosen, np.maximum(chances, rival + _LEAD), chances)
        return chances / chances.sum(axis=1, keepdims=True)

    def _chances(self, texts: list[str]) -> np.ndarray:
        scores = self._run(self._method, texts).astype(float)
        if self._method == "predict_proba":
            return scores
        logits = torch.from_numpy(np.stack([-scores, scores], axis=1) / 2 if scores.ndim == 1 else scores)
        return (logits.sigmoid() if self.is_multi_label else logits.softmax(dim=1)).numpy()

    def _run(self, method: str, texts: list[str]) -> np.ndarray:
        answer = getattr(self._model, method)(texts)
        if isinstance(answer, list) and np.ndim(answer[0]) == 2:  # A table for each label, which may have one class.
            return np.stack([table @ np.asarray(own) for table, own in zip(answer, self._outputs, strict=True)], axis=1)
        return answer.toarray() if hasattr(answer, "toarray") else np.asarray(answer)
