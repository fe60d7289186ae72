"""How every attack is loaded, saved and pushed."""

import warnings
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from huggingface_hub import CommitInfo
from torch import Tensor

from hf_vlaug.attacks.config import DEFAULT_PRESET, AttackConfig
from hf_vlaug.hub.attack_files import SavedAttack, helper_names, read_saved
from hf_vlaug.hub.card import Card, public_name
from hf_vlaug.hub.kinds import attack_kind
from hf_vlaug.hub.pushing import push, warn_of_paths
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.runtime.loading import Device, ModelName, ModelSource, lasting_name
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.victims.base import ModelVictim
from hf_vlaug.victims.loading import load_classifier


class PretrainedMixin:
    """`_helpers` holds the names of the helper models, and `_unsaved` the arguments that have none."""

    _name: ClassVar[str]
    _config_class: ClassVar[type[AttackConfig]]
    config: AttackConfig
    _preset: str
    _victim: Any
    _helpers: dict[str, str | None]
    _unsaved: list[str]

    @classmethod
    def from_pretrained(
        cls,
        name: ModelName,
        preset: str | None = None,
        *,
        device: Device = None,
        victim: ModelSource | None = None,
        **options: Any,
    ) -> Self:
        """Load a victim, or a saved attack, from the Hub or a folder onto `device` (by default a GPU, if any).

        Args:
            preset: By default "safe". For a saved attack, it takes the place of the saved settings.
            victim: For a saved attack or a generator, in place of the victim that it records.
        """
        cls._settings(preset or DEFAULT_PRESET, options)  # They are checked before anything is fetched.
        if (saved := read_saved(name)) is None:
            return cls._load(name, preset or DEFAULT_PRESET, device, victim, options)
        if saved.attack != cls._name:
            raise ValueError(f'"{name}" is a saved {saved.attack}, not a {cls._name}. Use that class (--method).')
        if missing := [key for key in saved.unsaved if key not in options]:
            raise ValueError(f'"{name}" was saved with {quoted_list(missing)} in memory. Give that again.')
        options = saved.helpers | ({} if preset else saved.settings) | options
        return cls._load_saved(name, saved, preset or saved.preset, device, victim, options)

    def save_pretrained(self, save_directory: ModelName) -> None:
        """Save the settings and the fitted blank. The victim and the helper models are recorded by name."""
        folder = Path(save_directory)
        if folder.is_file():
            raise ValueError(f'"{folder}" must be a folder, but it is a file.')
        self._save_models(folder)
        self._saved().write(folder)

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        """Push what `save_pretrained` writes, and a card. It takes `private`, `token` and the like."""
        warn_of_paths(self._model_names())
        card = Card(attack_kind(self._name), self._described())
        return push(self.save_pretrained, card, repo_id, looks_at=("config.json",), **options)

    def _model_names(self) -> dict[str, str | None]:
        return {"victim": lasting_name(getattr(self._victim, "model", None)), **self._helpers}

    def _described(self) -> dict[str, object]:
        """Return the settings that a card shows."""
        names = {key: public_name(name) for key, name in self._model_names().items()}
        return names | {"attack": self._name, "preset": self._preset} | self.config._portable()

    @classmethod
    def _settings(cls, preset: str, options: Mapping[str, Any]) -> Any:
        """Return the config that a constructor's `options` make, without their helper models."""
        helpers = {key for base in cls.mro() for key in signature(base.__init__).parameters}  # type: ignore[misc]
        return cls._config_class.from_preset(preset, **{k: value for k, value in options.items() if k not in helpers})

    @classmethod
    def _load(
        cls, name: ModelName, preset: str, device: Device, victim: ModelSource | None, options: dict[str, Any]
    ) -> Self:
        if victim is not None:
            raise ValueError(f'victim= is for a saved attack, and "{name}" holds none.')
        return cls(*cls._load_victim(name, device), preset, **options)  # type: ignore[call-arg]

    @classmethod
    def _load_saved(
        cls,
        name: ModelName,
        saved: SavedAttack,
        preset: str,
        device: Device,
        victim: ModelSource | None,
        options: dict[str, Any],
    ) -> Self:
        model, tokenizer = cls._victim_of(name, saved, device, victim)
        is_same = isinstance(model, torch.nn.Module) and digest_weights(model) == saved.victim_digest
        if not is_same and victim is None:
            warnings.warn(f'The victim of "{name}" has other weights than when the attack was saved.', stacklevel=3)
        fitted = saved.fitted if is_same else {}
        return cls(model, tokenizer, preset, _fitted=fitted, **options)  # type: ignore[call-arg]

    @classmethod
    def _victim_of(cls, name: ModelName, saved: SavedAttack, device: Device, victim: Any) -> tuple[Any, Any]:
        if isinstance(victim, torch.nn.Module):
            raise TypeError("a victim in memory needs its tokenizer. Pass victim=(model, tokenizer).")
        if isinstance(victim, tuple) or callable(victim):
            return victim if isinstance(victim, tuple) else (victim, None)
        return cls._load_victim(victim or saved.victim_beside(name), device)

    @staticmethod
    def _load_victim(name: ModelName, device: Device) -> tuple[Any, Any]:
        return load_classifier(name, device)

    def _record(self, **sources: object) -> None:
        """Note the helper models that this attack was given."""
        names, unsaved = helper_names(sources)
        self._helpers |= names
        self._unsaved += unsaved

    def _saved(self) -> SavedAttack:
        model = self._victim.model if isinstance(self._victim, ModelVictim) else None
        settings = self.config._portable()
        victim = lasting_name(model), None if model is None else digest_weights(model)
        return SavedAttack(self._name, self._preset, settings, self._helpers, self._unsaved, *victim, self._fit())

    def _fit(self) -> dict[str, Tensor]:
        """Return what the attack has fitted to its victim."""
        return {}

    def _save_models(self, folder: Path) -> None:
        """Most attacks have no model of their own."""
