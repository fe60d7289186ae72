"""The papers' metrics, as `evaluate` modules that are not fetched from the Hub.

Those of texts compare an adversarial one (`predictions`) with its original (`references`). Those of classifiers take
the true labels as `references`.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, ClassVar

import evaluate
import numpy as np
import torch
from datasets import Features, List, Value
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU

from hf_vlaug.data.labels import NO_CLASS, LabelMap, spell_label
from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL, FluencyGuard
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource, load_similarity
from hf_vlaug.runtime.batching import default_token_budget
from hf_vlaug.runtime.loading import HELPER_LOCK, ModelSource, usable_device
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.text.words import count_words, find_words
from hf_vlaug.victims.base import best_class
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.function import FunctionVictim, Predict
from hf_vlaug.victims.loading import load_classifier

_TEXTS = List(Value("string"))  # One text, or the two of a pair.


class Metric(evaluate.Metric):
    """Inputs stay in memory, and no rows give NaN, so that an evaluation with no success does not end a training."""

    _inputs: ClassVar[Features]

    def __init__(self) -> None:
        super().__init__(keep_in_memory=True)

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=self._inputs)

    def _prepare(self, name: str, values: Iterable[Any]) -> list[Any]:
        """Bring one input into the type that `_inputs` gives it."""
        return _as_texts(name, values)

    def add(self, *, prediction: Any = None, reference: Any = None, **others: Any) -> None:
        """Add one row."""
        inputs = {"predictions": prediction, "references": reference, **others}
        self.add_batch(**{name: [value] for name, value in inputs.items()})

    def add_batch(self, **inputs: Any) -> None:
        """Add rows, to be scored by the next `compute`."""
        if unknown := [name for name in inputs if name not in (*self._inputs, "originals")]:  # `combine` shares them.
            raise TypeError(f"{self.name} takes {', '.join(self._inputs)}, not {unknown[0]}.")
        for name in self._inputs:
            if isinstance(inputs.get(name), str | None):
                raise TypeError(f"{self.name} needs {name}, as a list with one item a row.")
        columns = {name: self._prepare(name, inputs[name]) for name in self._inputs}
        counts = {name: len(values) for name, values in columns.items()}
        if len(set(counts.values())) > 1:
            raise ValueError(f"the inputs differ in length: {counts}.")
        if columns["predictions"]:
            super().add_batch(**columns)

    def compute(self, **inputs: Any) -> dict[str, float]:
        """Score the given rows, and those added since the last call."""
        if any(values is not None for values in inputs.values()):
            self.add_batch(**inputs)
        return self._compute(**{name: [] for name in self._inputs}) if self.writer is None else super().compute()


def _as_texts(name: str, values: Iterable[Any]) -> list[str]:
    texts = list(values)
    if odd := [text for text in texts if not isinstance(text, str)]:
        raise TypeError(f"{name} must be texts, but one is {odd[0]!r:.40}.")
    return texts


def _mean(values: Iterable[float]) -> float:
    values = list(values)
    return fmean(values) if values else math.nan


class _TextMetric(Metric):
    _inputs = Features(predictions=Value("string"), references=Value("string"))


class WordsEdited(_TextMetric):
    """The fewest replacements, insertions and deletions of words, over the original's whitespace-separated words."""

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        shares = (
            Levenshtein.distance(_words(original), _words(edited)) / max(count_words(original), 1)
            for edited, original in zip(predictions, references, strict=True)
        )
        return {"words_edited": _mean(shares)}


def _words(text: str) -> list[str]:
    """Split as the attacks do, so that a word put before a full stop is one edit."""
    return [text[start:end] for start, end, _ in find_words(text)]


class Similarity(_TextMetric):
    """Mean sentence similarity: the cosine of Guo et al. (2021), and 100 * (1 - arccos) of Xu et al. (2021)."""

    def __init__(self, model: EncoderSource = DEFAULT_ENCODER, device: str | torch.device | None = None) -> None:
        super().__init__()
        self._device = usable_device(device)
        self._encoder = load_similarity(model, self._device)
        self._encoder.move_to(self._device)

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        cosines = self._encoder(references, predictions, default_token_budget(self._device)) if predictions else []
        angular = (100 * (1 - math.acos(cosine)) for cosine in cosines)
        return {"similarity_cosine": _mean(cosines), "similarity_angular": _mean(angular)}


class Bleu(_TextMetric):
    """sacreBLEU's corpus score, from 0 to 100."""

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        return {"bleu": BLEU(force=True).corpus_score(predictions, [references]).score if predictions else math.nan}


class Acceptability(_TextMetric):
    """ACPT: the mean change in log-probability over ((5 + tokens) / 6) ^ 0.8. Below 0, the edits read worse."""

    def __init__(self, model: ModelSource = DEFAULT_LANGUAGE_MODEL, device: str | torch.device | None = None) -> None:
        super().__init__()
        self._language_model = FluencyGuard(model, math.inf, device=device)
        self._language_model.reset(usable_device(device))

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        return {"acceptability": self._mean_score(predictions) - self._mean_score(references)}

    def _mean_score(self, texts: list[str]) -> float:
        with HELPER_LOCK, torch.no_grad():
            scored = self._language_model.log_probabilities(texts) if texts else []
        return _mean(total / ((5 + count) / 6) ** 0.8 for total, count in scored)


class AccuracyUnderAttack(Metric):
    """Accuracy overall and by class, from the classes or logits of the attacked rows. Unlabelled rows do not count."""

    _inputs = Features(predictions=Value("int64"), references=Value("int64"))

    def __init__(self, class_names: Sequence[str] | None = None) -> None:
        super().__init__()
        self._class_names = _names(class_names)

    def _prepare(self, name: str, values: Iterable[Any]) -> list[int]:
        rows = values.tolist() if hasattr(values, "tolist") else values
        classes: list[Any] = [best_class(list(row)) if np.ndim(row) == 1 else row for row in rows]
        gaps = ("", "-100", str(NO_CLASS)) if name == "predictions" else ("", "-100")
        classes = [None if spell_label(label) in gaps else label for label in classes]
        if self._class_names:
            return _numbers(LabelMap(dict(enumerate(self._class_names)), self._class_names), classes)
        classes = [NO_CLASS if label is None else label for label in classes]
        if odd := [label for label in classes if isinstance(label, str) or label % 1]:
            raise ValueError(f"{name} must be class numbers, not {odd[0]!r}. For names, pass class_names.")
        return list(map(int, classes))

    def _compute(self, predictions: list[int], references: list[int]) -> dict[str, float]:
        rows = [(label, answer == label) for answer, label in zip(predictions, references, strict=True) if label >= 0]
        names = dict(enumerate(self._class_names or [])) or {label: str(label) for label, _ in sorted(rows)}
        by_class = {
            f"accuracy_under_attack_{name}": _mean(is_right for label, is_right in rows if label == number)
            for number, name in names.items()
        }
        return {"accuracy_under_attack": _mean(is_right for _, is_right in rows), **by_class}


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
        return [_as_texts(name, row if isinstance(row, tuple | list) else [row]) for row in values]

    def _agreement(self, rows: list[list[str]], labels: list[int]) -> list[bool]:
        with self._judge.borrowed():
            logits = self._judge.outputs(list(map(tuple, rows)), exact=True) if rows else []
        return [best_class(row) == label for row, label in zip(logits, labels, strict=True)]


class Transfer(_JudgedMetric):
    """TRF: the accuracy on the adversarial texts of a classifier that the attack never saw. Lower transfers better."""

    _inputs = Features(predictions=_TEXTS, references=Value("int64"))

    def _compute(self, predictions: list[list[str]], references: list[int]) -> dict[str, float]:
        verdicts = zip(self._agreement(predictions, references), references, strict=True)
        return {"transfer_accuracy": _mean(is_right for is_right, label in verdicts if label >= 0)}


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
    return [NO_CLASS if index is None else index for index in label_map.to_model(labels)]


_METRICS = {
    "accuracy_under_attack": AccuracyUnderAttack,
    "words_edited": WordsEdited,
    "similarity": Similarity,
    "bleu": Bleu,
    "acceptability": Acceptability,
    "transfer": Transfer,
    "label_preservation": LabelPreservation,
}


def load_metric(name: str, **options: Any) -> evaluate.Metric:
    """Return an `evaluate` module. `docs/papers.md` lists the names, their options and their inputs."""
    if name not in _METRICS:
        raise ValueError(f"there is no metric {name!r}; the metrics are {quoted_list(_METRICS)}.")
    return _METRICS[name](**options)
