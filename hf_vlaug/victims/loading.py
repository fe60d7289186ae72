"""Load a victim by name."""

from pathlib import Path

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES

from hf_vlaug.models import MaskPredictForConditionalGeneration  # That also tells the Auto classes of our models.
from hf_vlaug.runtime.checkpoints import require_task
from hf_vlaug.runtime.loading import ModelName, load_config, load_trained, naming_failures, usable_device
from hf_vlaug.victims.adapters import adapter_role, load_adapted, names_an_adapter
from hf_vlaug.victims.classifier import require_single_label

_AUTO_CLASSES = {
    "classifier": AutoModelForSequenceClassification,
    "token classifier": AutoModelForTokenClassification,
    "causal LM": AutoModelForCausalLM,
    "seq2seq": AutoModelForSeq2SeqLM,
}
_OURS = MaskPredictForConditionalGeneration.__name__


def load_classifier_config(name: ModelName) -> PreTrainedConfig:
    """Read the config alone, so that a wrong kind of model is refused before its weights are fetched."""
    with naming_failures(name):
        if names_an_adapter(name):
            raise ValueError(
                "it is a PEFT adapter, which only an attack's victim may be. Save it with merge_and_unload()."
            )
        config = load_config(name)
    if is_translators(config):
        raise ValueError(
            f'"{name}" is not a trained classifier: it writes text. To classify with it, give prompt (--prompt).'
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
        is_adapter = names_an_adapter(name)
        return not is_adapter and is_translators(load_config(name))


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


def load_judge(name: ModelName, device: torch.device) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A judge picks one class a text, which a single logit does too."""
    with naming_failures(name):
        is_adapter = names_an_adapter(name)
        has_one_logit = not is_adapter and load_config(name).num_labels == 1
    return (load_victim if has_one_logit else load_classifier)(name, device)


def is_plain_classifier(name: ModelName) -> bool:
    """Tell whether a name holds a whole model that picks one class a text, or else something that is refused as one."""
    with naming_failures(name):
        if names_an_adapter(name):
            return False
        config = load_config(name)
    is_other = config.num_labels == 1 or config.problem_type == "multi_label_classification"
    return not any(
        head.endswith("ForTokenClassification") or (is_other and head.endswith("ForSequenceClassification"))
        for head in config.architectures or ()
    )


def load_victim(
    name: ModelName, device: str | torch.device | None = None, is_prompted: bool = False
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load any model that `as_victim` takes, or an adapter for one."""
    device = usable_device(device)
    with naming_failures(name):
        if Path(name, "model_head.pkl").exists():  # Unpickling runs code, so that is left to the user.
            raise ValueError("it is a SetFit model. Load it with SetFitModel, and give that or its predict_proba.")
        is_adapter = names_an_adapter(name)
    if is_adapter:
        role = adapter_role(name)[0]
        model, tokenizer = load_adapted(_AUTO_CLASSES[role], name, role)
    elif not is_prompted and is_plain_classifier(name):
        return load_classifier(name, device)
    else:
        with naming_failures(name):
            config = load_config(name)
        tags = any(head.endswith("ForTokenClassification") for head in config.architectures or ())
        role = "token classifier" if tags else "classifier"
        if is_prompted:
            role = "seq2seq" if config.is_encoder_decoder else "causal LM"
        model, tokenizer = load_trained(_AUTO_CLASSES[role], name, role)
    return model.to(device), tokenizer
