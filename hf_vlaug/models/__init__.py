"""Our architectures. Importing this registers them with the Auto classes."""

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

from hf_vlaug.models.cards import push_with_card
from hf_vlaug.models.classifiers import CNNForSequenceClassification, LSTMForSequenceClassification
from hf_vlaug.models.generators.lstm import LSTMGenerator
from hf_vlaug.models.generators.masked_lm import MaskedLMGenerator
from hf_vlaug.models.generators.tagger import TaggerGenerator
from hf_vlaug.models.mask_predict.modeling_mask_predict import MaskPredictForConditionalGeneration

for _model, _auto_class in (
    (LSTMForSequenceClassification, AutoModelForSequenceClassification),
    (CNNForSequenceClassification, AutoModelForSequenceClassification),
    (MaskPredictForConditionalGeneration, AutoModelForSeq2SeqLM),
    (LSTMGenerator, AutoModel),
    (MaskedLMGenerator, AutoModel),
    (TaggerGenerator, AutoModel),
):
    AutoConfig.register(_model.config_class.model_type, _model.config_class, exist_ok=True)
    _auto_class.register(_model.config_class, _model, exist_ok=True)
    _model.push_to_hub = push_with_card  # Set here, as mask-predict's own files must load without this package.

# Saving then puts the model's code beside its weights.
MaskPredictForConditionalGeneration.config_class.register_for_auto_class()
MaskPredictForConditionalGeneration.register_for_auto_class("AutoModelForSeq2SeqLM")
