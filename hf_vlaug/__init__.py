"""Adversarial text augmentation for Hugging Face models and datasets."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.runtime.internals.python import is_starting
from hf_vlaug.version import __version__ as __version__

if TYPE_CHECKING:
    from hf_vlaug.attacks.baselines.bert_attack import BertAttack as BertAttack
    from hf_vlaug.attacks.baselines.textfooler import TextFooler as TextFooler
    from hf_vlaug.attacks.baselines.tyc import TYC as TYC
    from hf_vlaug.attacks.found_synonyms.cached import Thesaurus as Thesaurus
    from hf_vlaug.attacks.greybox.attack import GreyBoxAttack as GreyBoxAttack
    from hf_vlaug.attacks.language_model import choose_masked_lm as choose_masked_lm
    from hf_vlaug.attacks.result import AttackResult as AttackResult
    from hf_vlaug.attacks.vl.attack import VLAttack as VLAttack
    from hf_vlaug.auditing.function import audit as audit
    from hf_vlaug.auditing.result import AuditResult as AuditResult
    from hf_vlaug.augment.augmenter import Augmenter as Augmenter
    from hf_vlaug.augment.balancing import balance as balance
    from hf_vlaug.augment.noise import Noise as Noise
    from hf_vlaug.data.training_rows import number_labels as number_labels
    from hf_vlaug.data.training_rows import read_rows as read_rows
    from hf_vlaug.guards.meaning import MeaningGuard as MeaningGuard
    from hf_vlaug.models.cnn_classifier.configuration import CNNClassifierConfig as CNNClassifierConfig
    from hf_vlaug.models.cnn_classifier.modeling import CNNForSequenceClassification as CNNForSequenceClassification
    from hf_vlaug.models.greybox.modeling_lstm import LSTMGenerator as LSTMGenerator
    from hf_vlaug.models.greybox.modeling_masked_lm import MaskedLMGenerator as MaskedLMGenerator
    from hf_vlaug.models.greybox.modeling_tagger import TaggerGenerator as TaggerGenerator
    from hf_vlaug.models.hardening import harden_tokenizer as harden_tokenizer
    from hf_vlaug.models.lstm_classifier.configuration import LSTMClassifierConfig as LSTMClassifierConfig
    from hf_vlaug.models.lstm_classifier.modeling import LSTMForSequenceClassification as LSTMForSequenceClassification
    from hf_vlaug.models.mask_predict.configuration_mask_predict import MaskPredictConfig as MaskPredictConfig
    from hf_vlaug.models.mask_predict.modeling_mask_predict import (
        MaskPredictForConditionalGeneration as MaskPredictForConditionalGeneration,
    )
    from hf_vlaug.models.mask_predict.tokenization import train_joint_tokenizer as train_joint_tokenizer
    from hf_vlaug.models.word_tokenizer import train_word_tokenizer as train_word_tokenizer
    from hf_vlaug.models.word_vectors.word_table import WordTable as WordTable
    from hf_vlaug.reports.metrics.loading import load_metric as load_metric
    from hf_vlaug.text.edits import Edit as Edit
    from hf_vlaug.training.callback.blank_token import prepare as prepare
    from hf_vlaug.training.callback.callback import AdversarialCallback as AdversarialCallback
    from hf_vlaug.training.greybox.arguments import GreyBoxTrainingArguments as GreyBoxTrainingArguments
    from hf_vlaug.training.greybox.trainer import GreyBoxTrainer as GreyBoxTrainer
    from hf_vlaug.training.sharing import TrainerHubMixin as TrainerHubMixin
    from hf_vlaug.training.translation.averaging import average_checkpoints as average_checkpoints
    from hf_vlaug.training.translation.collator import MaskPredictCollator as MaskPredictCollator
    from hf_vlaug.training.translation.distillation import Distiller as Distiller

# Imported on first use, so that `hf-vlaug --help` does not wait for torch.
_HOMES = {
    "AdversarialCallback": "training.callback.callback",
    "AttackResult": "attacks.result",
    "AuditResult": "auditing.result",
    "Augmenter": "augment.augmenter",
    "CNNClassifierConfig": "models.cnn_classifier.configuration",
    "CNNForSequenceClassification": "models.cnn_classifier.modeling",
    "Distiller": "training.translation.distillation",
    "Edit": "text.edits",
    "GreyBoxTrainer": "training.greybox.trainer",
    "GreyBoxTrainingArguments": "training.greybox.arguments",
    "LSTMClassifierConfig": "models.lstm_classifier.configuration",
    "LSTMForSequenceClassification": "models.lstm_classifier.modeling",
    "LSTMGenerator": "models.greybox.modeling_lstm",
    "MaskPredictCollator": "training.translation.collator",
    "MaskPredictConfig": "models.mask_predict.configuration_mask_predict",
    "MaskPredictForConditionalGeneration": "models.mask_predict.modeling_mask_predict",
    "MaskedLMGenerator": "models.greybox.modeling_masked_lm",
    "TaggerGenerator": "models.greybox.modeling_tagger",
    "MeaningGuard": "guards.meaning",
    "Noise": "augment.noise",
    "Thesaurus": "attacks.found_synonyms.cached",
    "TrainerHubMixin": "training.sharing",
    "WordTable": "models.word_vectors.word_table",
    "audit": "auditing.function",
    "average_checkpoints": "training.translation.averaging",
    "balance": "augment.balancing",
    "choose_masked_lm": "attacks.language_model",
    "harden_tokenizer": "models.hardening",
    "load_metric": "reports.metrics.loading",
    "number_labels": "data.training_rows",
    "prepare": "training.callback.blank_token",
    "read_rows": "data.training_rows",
    "train_joint_tokenizer": "models.mask_predict.tokenization",
    "train_word_tokenizer": "models.word_tokenizer",
} | {method.class_name: f"attacks.{method.home.partition(':')[0]}" for method in METHODS.values()}
if not TYPE_CHECKING:
    __all__ = ["__version__", *sorted(_HOMES)]

# The Auto classes must know our models as soon as the package is imported. The command line gets to them later.
if "hf_vlaug_command" not in sys.modules and not is_starting(__name__):
    import_module("hf_vlaug.models")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_vlaug' has no attribute {name!r}")
    return getattr(import_module(f"hf_vlaug.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *_HOMES]
