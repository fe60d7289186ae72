"""What we need of the private parts of torch, transformers, Accelerate and PEFT. A test notices when one changes."""

from typing import Any

import torch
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


def cpu_has_bfloat16() -> bool:
    """Without these instructions bf16 is emulated, and slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def cpu_has_avx512() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkldnn.is_available()


def onednn_linear(rows: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
    """It has no gradient, and would misread a strided bias."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias if bias is None else bias.contiguous(), "none", [], "")


def is_compiled(model: torch.nn.Module) -> bool:
    """Tell whether any part went through `torch.compile`, or its own `compile` method."""
    return any(uncompiled(part) is not part or part._compiled_call_impl for part in model.modules())


def uncompiled(model: torch.nn.Module) -> torch.nn.Module:
    """Return the module inside the wrapper that `torch.compile` makes."""
    return getattr(model, "_orig_mod", model)


def has_autocast_forward(model: object) -> bool:
    """After mixed-precision training, Accelerate leaves autocast wrapped around `forward`."""
    return hasattr(model, "_original_forward")


def is_dispatched(module: object) -> bool:
    """Tell whether a `device_map` moves this module's weights or inputs at each pass."""
    return hasattr(module, "_hf_hook")


def under_adapter(model: Any) -> Any:
    """Return the model that a PEFT wrapper holds, or the model itself. PEFT need not be installed."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def wrap_trainable_tokens(model: Any, config: Any, adapter: str) -> None:
    """Apply `config.trainable_token_indices` to a model that has its adapter already."""
    from peft.utils.other import set_additional_trainable_modules

    base = under_adapter(model)
    set_additional_trainable_modules(base, config, base.config.to_dict(), adapter)


def drop_autocast_forward(model: Any) -> None:
    """Accelerate's own way also strips transformers' decorators from `forward`."""
    if vars(model).pop("_original_forward", None):
        del model.forward


def has_gradient_hooks(weight: Any) -> bool:
    return bool(weight._backward_hooks)
