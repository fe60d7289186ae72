"""Load trained models by name. Refuse one that transformers would load for another task, or in part."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Any, TypeAlias, TypeVar

import torch
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging

from hf_vlaug.runtime.fetching import fetching, hub_options, note_place

ModelName = str | os.PathLike[str]  # A Hub id or a folder.
ModelSource: TypeAlias = ModelName | tuple[PreTrainedModel, PreTrainedTokenizerBase]
Device = str | torch.device | None
_HEADS = {
    "ForSequenceClassification": "classifier",
    "ForMaskedLM": "masked LM",
    "ForCausalLM": "causal LM",
    "ForTokenClassification": "token classifier",
    "ForQuestionAnswering": "question-answering model",
    "ForMultipleChoice": "multiple-choice model",
}
# Old checkpoints carry these, and no head of ours reads them: a pooler, pre-training's heads, and fixed buffers.
_LEFT_OVER = re.compile(
    r"(^|\.)(pooler|cls|lm_head|lm_predictions|mask_predictions|vocab_\w+|sop_classifier)\."
    r"|\.(position_ids|token_type_ids|masked_bias|attn\.bias|attention\.bias|inv_freq|position_embeddings\.weight)$"
)
Helper = TypeVar("Helper")
HELPER_LOCK = RLock()  # A pass hooks into its model, so attacks in two threads take turns.
_MOST_KEPT = 8


def load_trained(
    auto_class: Any, name: ModelName, role: str, **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a model and its tokenizer. Where a head or a vocabulary is missing, transformers would make one up."""
    hub = {"trust_remote_code": False, **hub_options(name)}
    with naming_failures(name):
        model, report = load_with_report(auto_class, name, **hub, **options)
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
    note_place(model, name)
    require_task(name, model.config.architectures, role)
    if mismatched := sorted(report["mismatched_keys"]):
        raise ValueError(f'the config.json of "{name}" gives {mismatched[0][0]} another size than its weights have.')
    require_whole(name, role, report["missing_keys"], report["unexpected_keys"], model.state_dict())
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f'"{name}" has no tokenizer files. Save them there with tokenizer.save_pretrained.')
    return model, tokenizer


def load_with_report(auto_class: Any, name: ModelName, **options: Any) -> tuple[PreTrainedModel, dict[str, Any]]:
    """The report names the weights that are missing, unused or of another size."""
    if options.get("local_files_only"):  # Transformers would still ask the Hub whether this is an adapter.
        options["adapter_kwargs"] = {"local_files_only": True}
    return auto_class.from_pretrained(name, output_loading_info=True, ignore_mismatched_sizes=True, **options)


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


def require_task(name: object, architectures: Iterable[str] | None, role: str) -> None:
    """A language model's name may be stale on a classifier. If it is true, the missing head will say so."""
    roles = [found for head, found in _HEADS.items() if any(kind.endswith(head) for kind in architectures or ())]
    roles = [found for found in roles if role != "classifier" or not found.endswith(" LM")]
    if roles and role not in roles and role in _HEADS.values():
        raise ValueError(f'"{name}" is not a trained {role}: it is a {roles[0]}. Name a {role}.')


def require_whole(name: object, role: str, missing: Iterable[str], unused: Iterable[str], used: Iterable[str]) -> None:
    if missing := sorted(missing):
        raise ValueError(f'"{name}" is not a trained {role}: it has no weights for {missing[0]}.')
    unused = sorted(key for key in unused if not _LEFT_OVER.search(key))
    parts = {part for key in used for part in key.split(".")[:2]} - {"weight", "bias"}
    if dropped := [key for key in unused if key.partition(".")[0] in parts]:
        raise ValueError(
            f'"{name}" has weights that its config.json has no place for, such as {dropped[0]}. '
            "Put back the config that was saved with them."
        )
    if unused:  # Such as a loss's class weights, or the head of another task.
        warnings.warn(f'"{name}" also holds {unused[0]}, which a plain {role} does not use.', stacklevel=2)


def shared_helper(load: Callable[[str, torch.device], Helper], name: ModelName, device: torch.device) -> Helper:
    """Return `load(name, device)`. A folder is loaded again if one of its files has changed."""
    files = sorted(path.absolute() for path in Path(name).glob("*")) if Path(name).is_dir() else []
    state = tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in files if path.is_file())
    with HELPER_LOCK:
        return _loaded(load, os.fspath(name), device, state)


@lru_cache(_MOST_KEPT)
def _loaded(load: Callable[[str, torch.device], Any], name: str, device: torch.device, state: object) -> Any:
    with _silence(), fetching(name), torch.inference_mode(False):
        return load(name, device)


@contextmanager
def _silence() -> Iterator[None]:
    """We check what a load report would say. The Hub's download bars stay."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda make, args, options: make(*args, **options | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
