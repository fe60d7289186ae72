"""Short hashes that change whenever a model or tokenizer would give other results."""

import json
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
import xxhash
from accelerate.utils import align_module_device
from transformers import PreTrainedModel, PreTrainedTokenizerBase

_SAMPLED = 4096
Fitted = TypeVar("Fitted")
QUANTISED = (
    "a model that torch or torchao has quantised gives no gradients. Give a function in its place, such as "
    "lambda texts: pipe(texts, top_k=None)."
)


def digest_weights(model: torch.nn.Module) -> str:
    """Hash every tensor's bytes, one tensor at a time."""
    hasher = xxhash.xxh3_128()
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor):
            hasher.update(f"{name}{tensor.dtype}{tensor.shape}".encode())
            hasher.update(
                _loaded(model, name, tensor).detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
            )
    return hasher.hexdigest()


def _loaded(model: torch.nn.Module, name: str, tensor: torch.Tensor) -> torch.Tensor:
    """Fetch a weight that `device_map` has offloaded."""
    if tensor.is_meta:
        owner, _, own_name = name.rpartition(".")
        with align_module_device(module := model.get_submodule(owner), torch.device("cpu")):
            tensor = getattr(module, own_name).detach().clone()
    if tensor.is_meta:
        raise ValueError(f"the model's weight {name} has no values. Load the model's weights first.")
    return tensor


def digest_tokenizer(tokenizer: PreTrainedTokenizerBase) -> str:
    if tokenizer.is_fast:
        # Truncation and padding are left over from the last call, and do not affect ours.
        rules = {**json.loads(tokenizer.backend_tokenizer.to_str()), "truncation": None, "padding": None}
    else:
        rules = {"vocabulary": tokenizer.get_vocab(), "options": tokenizer.init_kwargs}
    settings = [
        tokenizer.model_max_length,
        tokenizer.truncation_side,
        tokenizer.model_input_names,
        tokenizer.split_special_tokens,
        tokenizer.special_tokens_map,
    ]
    if any(languages := [getattr(tokenizer, name, None) for name in ("src_lang", "tgt_lang")]):
        settings.append(languages)
    return xxhash.xxh3_128_hexdigest(json.dumps([rules, settings], sort_keys=True, default=str).encode())


def _adapter_state(model: torch.nn.Module) -> list[object]:
    """PEFT switches, scales and disables adapters without touching a weight."""
    names = ("active_adapter", "disable_adapters", "merged_adapters", "scaling")
    adapted = (module for module in model.modules() if isinstance(getattr(module, "disable_adapters", None), bool))
    return [getattr(module, name, None) for module in adapted for name in names]


def digest_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> str:
    parts = [type(model).__name__, model.config.to_json_string(), digest_weights(model), repr(_adapter_state(model))]
    return xxhash.xxh3_128_hexdigest("\n".join([*parts, digest_tokenizer(tokenizer)]).encode())


def sample_weights(model: torch.nn.Module) -> bytes:
    """Hash a few thousand values of each tensor. An optimizer step shows in them, for a fraction of the work."""
    if any(type(weight).__module__.startswith("torchao.quantization") for weight in model.parameters()):
        raise ValueError(QUANTISED)
    tensors = [weight.detach().reshape(-1) for weight in model.parameters() if not weight.is_meta]
    samples = [tensor[:: (len(tensor) // _SAMPLED) | 1].to(tensors[0].device, torch.float32) for tensor in tensors]
    return xxhash.xxh3_128_digest(torch.cat(samples).numpy(force=True).data) + repr(_adapter_state(model)).encode()


class PerWeights(Generic[Fitted]):
    """Keeps one value until the model's weights change. `saved` is for those that it has now."""

    def __init__(self, model: torch.nn.Module, saved: Fitted | None = None) -> None:
        self._model, self._weights, self.latest = model, b"" if saved is None else sample_weights(model), saved

    def get(self, fit: Callable[[], Fitted]) -> Fitted:
        if (weights := sample_weights(self._model)) != self._weights or self.latest is None:
            self.latest, self._weights = fit(), weights
        return self.latest
