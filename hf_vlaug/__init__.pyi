"""The public names. Each is imported on first use."""

from .attacks.greybox.attack import GreyBoxAttack as GreyBoxAttack
from .attacks.masked_lm import choose_masked_lm as choose_masked_lm
from .attacks.model_thesaurus.cached import Thesaurus as Thesaurus
from .attacks.published.bert_attack import BertAttack as BertAttack
from .attacks.published.textfooler import TextFooler as TextFooler
from .attacks.published.tyc import TYC as TYC
from .attacks.result import AttackResult as AttackResult
from .attacks.vl.attack import VLAttack as VLAttack
from .auditing.audit import audit as audit
from .auditing.result import AuditResult as AuditResult
from .augment.augmenter import Augmenter as Augmenter
from .augment.balancing import balance as balance
from .augment.noise import Noise as Noise
from .data.training_rows import number_labels as number_labels
from .data.training_rows import read_rows as read_rows
from .guards.meaning import MeaningGuard as MeaningGuard
from .models.classifiers import CNNClassifierConfig as CNNClassifierConfig
from .models.classifiers import CNNForSequenceClassification as CNNForSequenceClassification
from .models.classifiers import LSTMClassifierConfig as LSTMClassifierConfig
from .models.classifiers import LSTMForSequenceClassification as LSTMForSequenceClassification
from .models.generators.lstm import LSTMGenerator as LSTMGenerator
from .models.generators.masked_lm import MaskedLMGenerator as MaskedLMGenerator
from .models.generators.tagger import TaggerGenerator as TaggerGenerator
from .models.mask_predict.configuration_mask_predict import MaskPredictConfig as MaskPredictConfig
from .models.mask_predict.modeling_mask_predict import (
    MaskPredictForConditionalGeneration as MaskPredictForConditionalGeneration,
)
from .models.tokenizer_training import train_joint_tokenizer as train_joint_tokenizer
from .models.tokenizer_training import train_word_tokenizer as train_word_tokenizer
from .models.word_vectors import WordTable as WordTable
from .repair.tokenizer import harden_tokenizer as harden_tokenizer
from .reports.metrics import load_metric as load_metric
from .text.edits import Edit as Edit
from .training.callback.blank_token import prepare as prepare
from .training.callback.callback import AdversarialCallback as AdversarialCallback
from .training.greybox.arguments import GreyBoxTrainingArguments as GreyBoxTrainingArguments
from .training.greybox.trainer import GreyBoxTrainer as GreyBoxTrainer
from .training.hub_mixin import TrainerHubMixin as TrainerHubMixin
from .training.translation.averaging import average_checkpoints as average_checkpoints
from .training.translation.collator import MaskPredictCollator as MaskPredictCollator
from .training.translation.distillation import Distiller as Distiller
from .version import __version__ as __version__
