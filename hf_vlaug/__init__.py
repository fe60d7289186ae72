"""Adversarial text augmentation for Hugging Face models and datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_vlaug.version import __version__

if TYPE_CHECKING:
    from hf_vlaug.attacks.bert_attack import BertAttack
    from hf_vlaug.attacks.result import AttackResult
    from hf_vlaug.attacks.textfooler import TextFooler
    from hf_vlaug.attacks.tyc import TYC
    from hf_vlaug.attacks.vl_attack import VLAttack
    from hf_vlaug.augment.augmenter import Augmenter
    from hf_vlaug.guards.meaning import MeaningGuard
    from hf_vlaug.lexicon.word_table import WordTable
    from hf_vlaug.metrics.loading import load_metric
    from hf_vlaug.text.edits import Edit
    from hf_vlaug.training.blank_token import prepare
    from hf_vlaug.training.callback import AdversarialCallback

__all__ = [
    "TYC",
    "AdversarialCallback",
    "AttackResult",
    "Augmenter",
    "BertAttack",
    "Edit",
    "MeaningGuard",
    "TextFooler",
    "VLAttack",
    "WordTable",
    "__version__",
    "load_metric",
    "prepare",
]

# Imported on first use, so that `hf-vlaug --help` does not wait for torch.
_HOMES = {
    "AdversarialCallback": "training.callback",
    "AttackResult": "attacks.result",
    "Augmenter": "augment.augmenter",
    "BertAttack": "attacks.bert_attack",
    "Edit": "text.edits",
    "MeaningGuard": "guards.meaning",
    "TYC": "attacks.tyc",
    "TextFooler": "attacks.textfooler",
    "VLAttack": "attacks.vl_attack",
    "WordTable": "lexicon.word_table",
    "load_metric": "metrics.loading",
    "prepare": "training.blank_token",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_vlaug' has no attribute {name!r}")
    return getattr(import_module(f"hf_vlaug.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
