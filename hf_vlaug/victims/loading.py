"""Load a victim by name."""

import os

import torch
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import find_adapter_config_file

from hf_vlaug.models import MaskPredictForConditionalGeneration  # That also tells the Auto classes of our models.
from hf_vlaug.runtime.checkpoints import require_task
from hf_vlaug.runtime.loading import ModelName, load_trained, naming_failures, usable_device
from hf_vlaug.victims.classifier import require_single_label

_OURS = MaskPredictForConditionalGeneration.__name__


def load_classifier_config(name: ModelName) -> PreTrainedConfig:
    """Read the config alone, so that a wrong kind of model is refused before its weights are fetched."""
    with naming_failures(name):
        if find_adapter_config_file(os.fspath(name)):
            raise ValueError(
                "it is a PEFT adapter. Save it with merge_and_unload(), or load it and call VLAttack(...)."
            )
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    if is_translators(config):
        raise ValueError(
            f'"{name}" is not a trained classifier: it writes text. In Python, VLAttack takes such a model.'
        )
    require_task(name, config.architectures, "classifier")
    require_single_label(config)
    return config


def is_translators(config: PreTrainedConfig) -> bool:
    return any(
        name in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES.values() or name == _OURS
        for name in config.architectures or ()
    )


def names_a_translator(name: ModelName) -> bool:
    with naming_failures(name):
        is_adapter = find_adapter_config_file(os.fspath(name))
        return not is_adapter and is_translators(AutoConfig.from_pretrained(name, trust_remote_code=False))


def load_translator(
    name: ModelName, device: str | torch.device | None = None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    device = usable_device(device)
    if not names_a_translator(name):
        raise ValueError(f'"{name}" is not a translation model: AutoModelForSeq2SeqLM did not save it.')
    model, tokenizer = load_trained(AutoModelForSeq2SeqLM, name, "translation model")
    return model.to(device), tokenizer


def load_classifier(
    name: ModelName, device: str | torch.device | None = None
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    device = usable_device(device)
    config = load_classifier_config(name)
    model, tokenizer = load_trained(AutoModelForSequenceClassification, name, "classifier", config=config)
    return model.to(device), tokenizer
