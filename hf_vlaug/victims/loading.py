"""Load a victim by name: a whole model, or a PEFT adapter and its base."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
from transformers.utils import find_adapter_config_file

from hf_vlaug.models import MaskPredictForConditionalGeneration  # That also tells the Auto classes of our models.
from hf_vlaug.runtime.fetching import find_file, hub_options
from hf_vlaug.runtime.loading import ModelName, load_config, load_trained, naming_failures, require_task, usable_device
from hf_vlaug.victims.classifier import require_single_label

_AUTO_CLASSES = {
    "classifier": AutoModelForSequenceClassification,
    "token classifier": AutoModelForTokenClassification,
    "causal LM": AutoModelForCausalLM,
    "seq2seq": AutoModelForSeq2SeqLM,
}
_OURS = MaskPredictForConditionalGeneration.__name__
_TASKS = {"SEQ_CLS": "classifier", "TOKEN_CLS": "token classifier", "CAUSAL_LM": "causal LM", "SEQ_2_SEQ_LM": "seq2seq"}
_HEADS = ("classifier", "score", "classification_head")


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


def names_an_adapter(name: ModelName) -> bool:
    return bool(find_adapter_config_file(os.fspath(name), **hub_options(name)))


def adapter_role(name: ModelName) -> tuple[str, Any]:
    """Return what an adapter makes of its base model, and its config."""
    if not find_spec("peft"):
        raise ValueError(f'"{name}" is a PEFT adapter, which needs peft. Run: pip install peft')
    from peft import PeftConfig

    with naming_failures(name):
        config = PeftConfig.from_pretrained(os.fspath(name), **hub_options(name))
    if config.task_type not in _TASKS or not config.base_model_name_or_path:
        raise ValueError(
            f'the PEFT adapter "{name}" has the task {config.task_type} and the base '
            f'"{config.base_model_name_or_path}". '
            f"It needs a base, and one of the tasks {', '.join(_TASKS)}. Or save it with merge_and_unload()."
        )
    return _TASKS[config.task_type], config


def load_adapted(auto_class: Any, name: ModelName, role: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """An adapter records no classes. Their count is in its head, and their names in a config.json beside it, if any."""
    from peft import PeftModel, load_peft_weights

    name, adapter = os.fspath(name), adapter_role(name)[1]
    base, own = adapter.base_model_name_or_path, hub_options(name)
    of_base = hub_options() | {"revision": adapter.revision or "main", "trust_remote_code": False}

    def load(kind: Any, file: str) -> Any:
        if find_file(name, file):
            return kind.from_pretrained(name, trust_remote_code=False, **own)
        return kind.from_pretrained(base, **of_base)

    with naming_failures(name):
        weights = load_peft_weights(name, device="cpu", **own)
        config = load(AutoConfig, "config.json")
        config.vocab_size = AutoConfig.from_pretrained(base, **of_base).vocab_size  # Before added tokens.
        heads = [
            weight
            for key, weight in sorted(weights.items())
            if weight.ndim == 2 and "lora_" not in key and not set(key.split(".")).isdisjoint(_HEADS)
        ]
        if heads and (count := min(map(len, heads))) != config.num_labels:
            config.num_labels = count
        tokenizer = load(AutoTokenizer, "tokenizer_config.json")
        tables = [weight for key, weight in weights.items() if "embed" in key and weight.ndim == 2]
        model, report = auto_class.from_pretrained(
            base, config=config, output_loading_info=True, ignore_mismatched_sizes=True, **of_base
        )
    if role.endswith("classifier") and not heads and (report["missing_keys"] or report["mismatched_keys"]):
        raise ValueError(f'neither the adapter "{name}" nor its base "{base}" has a trained head.')
    if (size := max([len(tokenizer), *map(len, tables)])) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(size, mean_resizing=False)
    with naming_failures(name):
        return PeftModel.from_pretrained(model, name, **own).eval(), tokenizer
