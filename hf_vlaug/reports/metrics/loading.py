"""Make a metric by its name."""

from typing import Any

import evaluate

from hf_vlaug.reports.metrics.labels import AccuracyUnderAttack, LabelPreservation, Transfer
from hf_vlaug.reports.metrics.texts import Acceptability, Bleu, Similarity, WordsEdited
from hf_vlaug.text.listing import quoted_list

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
