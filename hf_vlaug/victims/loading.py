"""Load a victim by name: a whole model, or a PEFT adapter and its base."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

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
from transformers.utils import (
    ADAPTER_CONFIG_NAME,
    ADAPTER_SAFE_WEIGHTS_NAME,
    ADAPTER_WEIGHTS_NAME,
    find_adapter_config_file,
)

from hf_vlaug.models import MaskPredictForConditionalGeneration  # That also tells the Auto classes of our models.
from hf_vlaug.runtime.fetching import find_file, hub_options
from hf_vlaug.runtime.loading import (
    Device,
    ModelName,
    load_config,
    load_trained,
    load_with_report,
    naming_failures,
    require_task,
    usable_device,
)
from hf_vlaug.victims.classifier import require_single_label

Loaded = tuple[PreTrainedModel, PreTrainedTokenizerBase]
_AUTO_CLASSES = {
    "classifier": AutoModelForSequenceClassification,
    "token classifier": AutoModelForTokenClassification,
    "causal LM": AutoModelForCausalLM,
    "seq2seq": AutoModelForSeq2SeqLM,
}
_WRITERS = {*MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES.values(), MaskPredictForConditionalGeneration.__name__}
_PEFT_TASKS = {
    "SEQ_CLS": "classifier",
    "TOKEN_CLS": "token classifier",
    "CAUSAL_LM": "causal LM",
    "SEQ_2_SEQ_LM": "seq2seq",
}
_HEADS = ("classifier", "score", "classification_head")


def load_victim(name: ModelName, device: Device = None, is_prompted: bool = False) -> Loaded:
    """Load any model that `as_victim` takes, or an adapter for one."""
    device = usable_device(device)
    if (config := _whole_config(name)) is None:
        model, tokenizer = _load_adapted(os.fspath(name))
        return model.to(device), tokenizer
    if is_prompted:
        role = "seq2seq" if config.is_encoder_decoder else "causal LM"
    elif not (role := _other_head(config)):
        return load_classifier(name, device)
    model, tokenizer = load_trained(_AUTO_CLASSES[role], name, role)
    return model.to(device), tokenizer


def load_classifier(name: ModelName, device: Device = None) -> Loaded:
    """Load a whole model that picks one class a text."""
    device, config = usable_device(device), load_classifier_config(name)
    model, tokenizer = load_trained(AutoModelForSequenceClassification, name, "classifier", config=config)
    return model.to(device), tokenizer


def load_translator(name: ModelName, device: Device = None) -> Loaded:
    device = usable_device(device)
    if not names_a_translator(name):
        raise ValueError(f'"{name}" is not a translation model: AutoModelForSeq2SeqLM did not save it.')
    model, tokenizer = load_trained(AutoModelForSeq2SeqLM, name, "translation model")
    return model.to(device), tokenizer


def load_classifier_config(name: ModelName) -> PreTrainedConfig:
    """Read the config alone, so that a wrong kind of model is refused before its weights are fetched."""
    if (config := _whole_config(name)) is None:
        raise OSError(
            f'cannot load the model "{name}": it is a PEFT adapter, which only an attack\'s victim or its label_model '
            "may be. Save it with merge_and_unload()."
        )
    if _writes_text(config):
        raise ValueError(
            f'"{name}" is not a trained classifier: it writes text. To classify with it, give prompt (--prompt).'
        )
    require_task(name, config.architectures, "classifier")
    require_single_label(config)
    return config


def names_a_translator(name: ModelName) -> bool:
    return (config := _whole_config(name)) is not None and _writes_text(config)


def _whole_config(name: ModelName) -> PreTrainedConfig | None:
    """Return None for a PEFT adapter."""
    with naming_failures(name):
        if Path(name, "model_head.pkl").exists():  # Unpickling runs code, so that is left to the user.
            raise ValueError("it is a SetFit model. Load it with SetFitModel, and give that or its predict_proba.")
        return None if find_adapter_config_file(os.fspath(name), **hub_options(name)) else load_config(name)


def _writes_text(config: PreTrainedConfig) -> bool:
    return not _WRITERS.isdisjoint(config.architectures or ())


def _other_head(config: PreTrainedConfig) -> str:
    """Return the role of a tagger, or of a classifier with one logit or several labels. Any other has none."""
    heads = config.architectures or ()
    if any(head.endswith("ForTokenClassification") for head in heads):
        return "token classifier"
    is_other = config.num_labels == 1 or config.problem_type == "multi_label_classification"
    return "classifier" if is_other and any(head.endswith("ForSequenceClassification") for head in heads) else ""


def _load_adapted(name: str) -> Loaded:
    """An adapter records no classes. Their count is in its head, and their names in a config.json beside it, if any."""
    if not find_spec("peft"):
        raise ValueError(f'"{name}" is a PEFT adapter, which needs peft. Run: pip install peft')
    from peft import PeftConfig, PeftModel, load_peft_weights

    with naming_failures(name):  # PEFT gets a folder, as it would ask the Hub in spite of `local_files_only`.
        find_file(name, ADAPTER_CONFIG_NAME)
        if not (file := find_file(name, ADAPTER_SAFE_WEIGHTS_NAME) or find_file(name, ADAPTER_WEIGHTS_NAME)):
            raise OSError(f"it is a PEFT adapter with no {ADAPTER_SAFE_WEIGHTS_NAME}.")
        adapter = PeftConfig.from_pretrained(folder := str(file.parent))
    base, role = adapter.base_model_name_or_path, _PEFT_TASKS.get(adapter.task_type)
    if not base or not role:
        raise ValueError(
            f'the PEFT adapter "{name}" has the task {adapter.task_type} and the base "{base}". '
            f"It needs a base, and one of the tasks {', '.join(_PEFT_TASKS)}. Or save it with merge_and_unload()."
        )
    of_base = hub_options() | {"revision": adapter.revision or "main", "trust_remote_code": False}

    def load(kind: Any, file: str) -> Any:
        if find_file(name, file):
            return kind.from_pretrained(name, trust_remote_code=False, **hub_options(name))
        return kind.from_pretrained(base, **of_base)

    with naming_failures(name):
        weights = load_peft_weights(folder, device="cpu")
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
        model, report = load_with_report(_AUTO_CLASSES[role], base, config=config, **of_base)
    if role.endswith("classifier") and not heads and (report["missing_keys"] or report["mismatched_keys"]):
        raise ValueError(f'neither the adapter "{name}" nor its base "{base}" has a trained head.')
    if (size := max([len(tokenizer), *map(len, tables)])) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(size, mean_resizing=False)
    with naming_failures(name):
        return PeftModel.from_pretrained(model, folder).eval(), tokenizer
