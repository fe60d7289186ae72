"""The files of a saved attack: its settings, the names of its models, and what it fitted to the victim."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xxhash
from huggingface_hub import is_offline_mode
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from transformers.utils import cached_file

from hf_vlaug.data.files import appearing_whole
from hf_vlaug.hub.card import ATTACK_SETTINGS
from hf_vlaug.runtime.fetching import UnreachableError, cached_copy, find_file, hub_options, is_place
from hf_vlaug.runtime.loading import ModelName, is_gone, is_tf_hub_source, lasting_name, naming_failures

FORMAT_VERSION, _FITTED_VERSION = 2, 1
FITTED_FILE = "attack_fitted.safetensors"


@dataclass
class SavedAttack:
    """`unsaved` names the arguments that were objects in memory, and must be given again."""

    attack: str
    preset: str
    settings: dict[str, Any]
    helpers: dict[str, str | None]
    unsaved: list[str]
    victim: str | None
    victim_digest: str | None
    fitted: dict[str, Tensor] = field(default_factory=dict)
    victim_place: dict[str, str] = field(default_factory=dict)  # Its revision and subfolder on the Hub.

    def victim_beside(self, name: ModelName) -> ModelName:
        """Return the victim: the model in `name`, where this attack is saved, or else the one recorded."""
        if self.attack != "GreyBoxAttack" and find_file(name, "config.json"):
            return name
        if not self.victim or is_gone(self.victim):
            fault = f'records the victim "{self.victim}", which is gone' if self.victim else "records no victim"
            raise ValueError(f'the saved attack "{name}" {fault}. Name the classifier with victim= (--model).')
        return self.victim

    def write(self, folder: Path) -> None:
        if self.fitted:
            write_tensors(folder / FITTED_FILE, self.fitted, _FITTED_VERSION)
        with appearing_whole(folder / ATTACK_SETTINGS) as file:
            fields = {"format_version": FORMAT_VERSION} | vars(self) | {"fitted": bool(self.fitted)}
            file.write(f"{json.dumps(fields, indent=2, default=lambda number: number.item())}\n".encode())


def read_saved(name: ModelName) -> SavedAttack | None:
    """Return None if `name` holds no saved attack. If it holds nothing at all, loading the model will say so."""
    if (path := _settings_file(name)) is None:
        return None
    with naming_failures(name):
        try:
            fields = json.loads(Path(path).read_text("utf-8-sig"))
            if (version := fields.pop("format_version")) not in (1, FORMAT_VERSION):
                raise ValueError(f"its {ATTACK_SETTINGS} has the format {version!r}. Upgrade hf-vlaug to read it.")
            has_fitted, saved = fields.pop("fitted"), SavedAttack(**fields)
            if not isinstance(saved.settings, dict) or not isinstance(saved.unsaved, list):
                raise TypeError("its settings or its list of unsaved arguments has the wrong form")
            if not is_place(saved.victim_place):
                raise TypeError("its victim's place has the wrong form")
            if version == 1:  # Then the limits of `safe` alone left asides unread.
                saved.settings["meaning_skips_asides"] = saved.settings.get("min_entailment") == 0.3
                saved.settings["fluency_skips_asides"] = saved.settings.get("max_perplexity_ratio") == 1.6
            # TensorFlow runs what a SavedModel holds, so a stranger's file may not choose one.
            if is_tf_hub_source(saved.helpers.get("similarity_model") or ""):
                raise ValueError(f"its {ATTACK_SETTINGS} names a helper that a saved attack cannot have.")
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise ValueError(f"its {ATTACK_SETTINGS} is damaged ({error!r}).") from None
        path = has_fitted and Path(cached_file(name, FITTED_FILE, **hub_options(name)))
        saved.fitted = read_tensors(path, needs_checksum=False) if path else {}
    return saved


def _settings_file(name: ModelName) -> Path | None:
    """Offline, a cache that was filled by another program cannot tell a plain model from one with a saved attack."""
    try:
        return find_file(name, ATTACK_SETTINGS)
    except UnreachableError as error:
        readme = cached_copy(name, "README.md")
        if cached_copy(name, FITTED_FILE) or (readme and b"<!-- hf-vlaug-attack" in readme.read_bytes()):
            raise OSError(f"{error} It holds a saved attack, so connect to the Hub, or name a folder.") from error
        if not cached_copy(name, "config.json"):
            return None
        if not (is_offline_mode() or hub_options().get("local_files_only") or error.is_forbidden):
            raise OSError(f"{error} Try again or, if it is a plain model, set HF_HUB_OFFLINE=1.") from error
        warnings.warn(f"{error} If it holds a saved attack, that attack's settings are NOT used.", stacklevel=5)
        return None


def helper_names(sources: Mapping[str, object]) -> tuple[dict[str, str | None], list[str]]:
    """Return the helpers that can be named, and the arguments of those that cannot."""
    names = {key: lasting_name(source) for key, source in sources.items()}
    unsaved = [key for key, name in names.items() if (is_tf_hub_source(name) if name else sources[key] is not None)]
    return {key: name for key, name in names.items() if key not in unsaved}, unsaved


def write_tensors(path: Path, tensors: Mapping[str, Tensor], version: int) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with appearing_whole(path) as file:
        file.write(save(tensors, {"format_version": str(version), "checksum": _checksum(tensors)}))


def read_tensors(path: Path, needs_checksum: bool) -> dict[str, Tensor]:
    """The first release wrote no checksum."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            checksum = (file.metadata() or {}).get("checksum")
        if checksum == _checksum(tensors) or (checksum is None and not needs_checksum):
            return tensors
    except SafetensorError:
        pass
    raise OSError(f"{path.name} is damaged.")


def _checksum(tensors: dict[str, Tensor]) -> str:
    return xxhash.xxh3_128_hexdigest(save(tensors))
