"""Load trained models by name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import torch
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import find_adapter_config_file

from hf_vlaug.models import MaskPredictForConditionalGeneration  # That also tells the Auto classes of our models.
from hf_vlaug.victims.classifier import require_single_label

_OURS = MaskPredictForConditionalGeneration.__name__
ModelName = str | os.PathLike[str]  # A Hub id or a folder.
ModelSource: TypeAlias = ModelName | tuple[PreTrainedModel, PreTrainedTokenizerBase]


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


def load_trained(
    auto_class: Any, name: ModelName, role: str, **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a model and its tokenizer. Where a head or a vocabulary is missing, transformers would make one up."""
    with naming_failures(name):
        model, report = auto_class.from_pretrained(name, output_loading_info=True, trust_remote_code=False, **options)
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f'"{name}" is not a trained {role}: it has no weights for {missing[0]}.')
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f'"{name}" has no tokenizer files. Save them there with tokenizer.save_pretrained.')
    return model, tokenizer


@contextmanager
def naming_failures(name: ModelName) -> Iterator[None]:
    """Say which model failed to load, in the first sentence of the library's reason."""
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().partition("\n")[0]
        if isinstance(error.__context__, HFValidationError) and not Path(name).exists():
            reason = "there is no such folder, and it is not a Hub id."
        raise OSError(f'cannot load the model "{name}": {reason}') from error


def usable_device(name: str | torch.device | None) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    try:
        device = torch.device(name or accelerator or "cpu")
    except RuntimeError:
        raise ValueError(f'"{name}" is not a device. Use a name such as cpu, cuda:0 or mps.') from None
    is_present = (
        accelerator and device.type == accelerator.type and (device.index or 0) < torch.accelerator.device_count()
    )
    if device.type != "cpu" and not is_present:
        raise ValueError(f'this machine has no device "{name}".')
    return device
