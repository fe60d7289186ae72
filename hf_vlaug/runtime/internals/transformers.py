"""What we need of transformers' private parts, but for those of `Trainer`."""

from typing import Any

from torch import nn
from transformers import PreTrainedTokenizerFast


def keep_weights(model: nn.Module) -> None:
    """Spare a trained part of a new model, whose weights `post_init` would draw afresh."""
    for module in model.modules():
        vars(module)["_is_hf_initialized"] = True


def uses_sdpa(model: Any) -> bool:
    return model.config._attn_implementation == "sdpa"


def zero_shot_settings(pipeline: Any) -> dict[str, Any]:
    """Return the `candidate_labels` and `hypothesis_template` that a pipeline was made with."""
    given = pipeline._preprocess_params
    return {name: given[name] for name in ("candidate_labels", "hypothesis_template") if name in given}


def is_multi_label_pipeline(pipeline: Any) -> bool:
    return bool(pipeline._postprocess_params.get("multi_label"))


def encodes_in_its_own_way(tokenizer: Any) -> bool:
    """Tell whether a tokenizer's class does more than its tokenizer.json can say, such as adding language codes."""
    steps = ("__call__", "_encode_plus", "_switch_to_target_mode")
    return any(getattr(type(tokenizer), step, None) != getattr(PreTrainedTokenizerFast, step, None) for step in steps)


def is_imposed_class(tokenizer: Any) -> bool:
    """Tell whether `AutoTokenizer` takes this class for some type of model, whichever class was saved."""
    from transformers.models.auto import tokenization_auto as auto

    imposed = {auto.TOKENIZER_MAPPING_NAMES[kind] for kind in auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS}
    return type(tokenizer) is not PreTrainedTokenizerFast and type(tokenizer).__name__ in imposed
