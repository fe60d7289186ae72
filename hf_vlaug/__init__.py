"""Adversarial text augmentation for Hugging Face models and datasets."""

import sys
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from hf_vlaug.version import __version__

if TYPE_CHECKING:
    from hf_vlaug.attacks.bert_attack import BertAttack
    from hf_vlaug.attacks.greybox import GreyBoxAttack
    from hf_vlaug.attacks.result import AttackResult
    from hf_vlaug.attacks.textfooler import TextFooler
    from hf_vlaug.attacks.tyc import TYC
    from hf_vlaug.attacks.vl_attack import VLAttack
    from hf_vlaug.augment.augmenter import Augmenter
    from hf_vlaug.guards.meaning import MeaningGuard
    from hf_vlaug.lexicon.word_table import WordTable
    from hf_vlaug.metrics.loading import load_metric
    from hf_vlaug.models.cnn_classifier.configuration import CNNClassifierConfig
    from hf_vlaug.models.cnn_classifier.modeling import CNNForSequenceClassification
    from hf_vlaug.models.greybox.modeling_lstm import LSTMGenerator
    from hf_vlaug.models.greybox.modeling_masked_lm import MaskedLMGenerator
    from hf_vlaug.models.lstm_classifier.configuration import LSTMClassifierConfig
    from hf_vlaug.models.lstm_classifier.modeling import LSTMForSequenceClassification
    from hf_vlaug.models.mask_predict.configuration_mask_predict import MaskPredictConfig
    from hf_vlaug.models.mask_predict.modeling_mask_predict import MaskPredictForConditionalGeneration
    from hf_vlaug.models.mask_predict.tokenization import train_joint_tokenizer
    from hf_vlaug.models.word_tokenizer import train_word_tokenizer
    from hf_vlaug.text.edits import Edit
    from hf_vlaug.training.blank_token import prepare
    from hf_vlaug.training.callback import AdversarialCallback
    from hf_vlaug.training.greybox.arguments import GreyBoxTrainingArguments
    from hf_vlaug.training.greybox.trainer import GreyBoxTrainer
    from hf_vlaug.training.sharing import TrainerHubMixin
    from hf_vlaug.training.translation.averaging import average_checkpoints
    from hf_vlaug.training.translation.collator import MaskPredictCollator
    from hf_vlaug.training.translation.distillation import Distiller

__all__ = [
    "TYC",
    "AdversarialCallback",
    "AttackResult",
    "Augmenter",
    "BertAttack",
    "CNNClassifierConfig",
    "CNNForSequenceClassification",
    "Distiller",
    "Edit",
    "GreyBoxAttack",
    "GreyBoxTrainer",
    "GreyBoxTrainingArguments",
    "LSTMClassifierConfig",
    "LSTMForSequenceClassification",
    "LSTMGenerator",
    "MaskPredictCollator",
    "MaskPredictConfig",
    "MaskPredictForConditionalGeneration",
    "MaskedLMGenerator",
    "MeaningGuard",
    "TextFooler",
    "TrainerHubMixin",
    "VLAttack",
    "WordTable",
    "__version__",
    "average_checkpoints",
    "load_metric",
    "prepare",
    "train_joint_tokenizer",
    "train_word_tokenizer",
]

# Imported on first use, so that `hf-vlaug --help` does not wait for torch.
_HOMES = {
    "AdversarialCallback": "training.callback",
    "AttackResult": "attacks.result",
    "Augmenter": "augment.augmenter",
    "BertAttack": "attacks.bert_attack",
    "CNNClassifierConfig": "models.cnn_classifier.configuration",
    "CNNForSequenceClassification": "models.cnn_classifier.modeling",
    "Distiller": "training.translation.distillation",
    "Edit": "text.edits",
    "GreyBoxAttack": "attacks.greybox",
    "GreyBoxTrainer": "training.greybox.trainer",
    "GreyBoxTrainingArguments": "training.greybox.arguments",
    "LSTMClassifierConfig": "models.lstm_classifier.configuration",
    "LSTMForSequenceClassification": "models.lstm_classifier.modeling",
    "LSTMGenerator": "models.greybox.modeling_lstm",
    "MaskPredictCollator": "training.translation.collator",
    "MaskPredictConfig": "models.mask_predict.configuration_mask_predict",
    "MaskPredictForConditionalGeneration": "models.mask_predict.modeling_mask_predict",
    "MaskedLMGenerator": "models.greybox.modeling_masked_lm",
    "MeaningGuard": "guards.meaning",
    "TYC": "attacks.tyc",
    "TextFooler": "attacks.textfooler",
    "TrainerHubMixin": "training.sharing",
    "VLAttack": "attacks.vl_attack",
    "WordTable": "lexicon.word_table",
    "average_checkpoints": "training.translation.averaging",
    "load_metric": "metrics.loading",
    "prepare": "training.blank_token",
    "train_joint_tokenizer": "models.mask_predict.tokenization",
    "train_word_tokenizer": "models.word_tokenizer",
}

# The Auto classes must know our models as soon as the package is imported. The command line gets to them later.
if "hf_vlaug_command" not in sys.modules and ("-m", "hf_vlaug") not in pairwise(sys.orig_argv):
    import_module("hf_vlaug.models")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_vlaug' has no attribute {name!r}")
    return getattr(import_module(f"hf_vlaug.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
