"""Metrics of an adversarial text (`predictions`) against its original (`references`)."""

import math

import torch
from datasets import Features, Value
from rapidfuzz.distance import Levenshtein
from sacrebleu.metrics import BLEU

from hf_vlaug.guards.fluency import DEFAULT_LANGUAGE_MODEL, FluencyGuard
from hf_vlaug.guards.similarity import DEFAULT_ENCODER, EncoderSource, load_similarity
from hf_vlaug.reports.metrics.base import Metric, mean_or_nan
from hf_vlaug.runtime.batching import default_token_budget
from hf_vlaug.runtime.loading import HELPER_LOCK, ModelSource, usable_device
from hf_vlaug.text.words import count_words, find_words


class _TextMetric(Metric):
    _inputs = Features(predictions=Value("string"), references=Value("string"))


class WordsEdited(_TextMetric):
    """The fewest replacements, insertions and deletions of words, over the original's whitespace-separated words."""

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, float]:
        shares = (
            Levenshtein.distance(_words(original), _words(edited)) / max(count_words(original), 1)
            for edited, original in zip(predictions, references, strict=True)
        )
        return {"words_edited": mean_or_nan(shares)}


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
        return {"similarity_cosine": mean_or_nan(cosines), "similarity_angular": mean_or_nan(angular)}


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
        return mean_or_nan(total / ((5 + count) / 6) ** 0.8 for total, count in scored)
