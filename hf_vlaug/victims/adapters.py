"""Load a PEFT adapter onto its base model."""

import os
from importlib.util import find_spec
from typing import Any

from transformers import AutoConfig, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import find_adapter_config_file

from hf_vlaug.hub.fetching import find_file
from hf_vlaug.runtime.hub_options import hub_options
from hf_vlaug.runtime.loading import ModelName, naming_failures

_TASKS = {"SEQ_CLS": "classifier", "TOKEN_CLS": "token classifier", "CAUSAL_LM": "causal LM", "SEQ_2_SEQ_LM": "seq2seq"}
_HEADS = ("classifier", "score", "classification_head")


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
