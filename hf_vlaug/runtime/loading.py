"""Load trained models by name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import torch
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.runtime.checkpoints import require_task, require_whole
from hf_vlaug.runtime.hub_options import hub_options, note_place

ModelName = str | os.PathLike[str]  # A Hub id or a folder.
ModelSource: TypeAlias = ModelName | tuple[PreTrainedModel, PreTrainedTokenizerBase]
Device = str | torch.device | None


def load_trained(
    auto_class: Any, name: ModelName, role: str, **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a model and its tokenizer. Where a head or a vocabulary is missing, transformers would make one up."""
    fetching = {"trust_remote_code": False, **hub_options(name)}
    with naming_failures(name):
        model, report = auto_class.from_pretrained(
            name, output_loading_info=True, ignore_mismatched_sizes=True, **fetching, **options
        )
        tokenizer = AutoTokenizer.from_pretrained(name, **fetching)
    note_place(model, name)
    require_task(name, model.config.architectures, role)
    if mismatched := sorted(report["mismatched_keys"]):
        raise ValueError(f'the config.json of "{name}" gives {mismatched[0][0]} another size than its weights have.')
    require_whole(name, role, report["missing_keys"], report["unexpected_keys"], model.state_dict())
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f'"{name}" has no tokenizer files. Save them there with tokenizer.save_pretrained.')
    return model, tokenizer


def load_config(name: ModelName) -> PreTrainedConfig:
    return AutoConfig.from_pretrained(name, trust_remote_code=False, **hub_options(name))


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


def lasting_name(source: object) -> str | None:
    """Return the name by which a model, or a (model, tokenizer) pair, can be loaded from any working folder."""
    model = source[0] if isinstance(source, tuple) else source
    if hasattr(model, "peft_config"):  # Its name is only its base's.
        return None
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else getattr(model, "name_or_path", None)
    return str(Path(name).resolve()) if name and Path(name).exists() else name or None


def is_gone(name: str) -> bool:
    """Tell whether a `lasting_name` is a path, with nothing there now."""
    return Path(name).is_absolute() and not Path(name).exists()


def is_tf_hub_source(name: str) -> bool:
    return name.startswith(("https://", "http://", "gs://")) or (Path(name) / "saved_model.pb").is_file()
