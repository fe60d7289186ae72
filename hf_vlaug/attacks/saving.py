"""How every attack is described, loaded, saved and pushed."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from huggingface_hub import CommitInfo
from torch import Tensor

from hf_vlaug.attacks.config import AttackConfig, overridden
from hf_vlaug.attacks.methods import Method
from hf_vlaug.attacks.recipe import Recipe
from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.edits.kind import Kind
from hf_vlaug.hub.attack_files import SavedAttack, helper_names, read_saved
from hf_vlaug.hub.card import ATTACK_SETTINGS, Card, source_settings
from hf_vlaug.hub.card_texts import attack_kind
from hf_vlaug.hub.pushing import push
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.runtime.fetching import fetching, place_of
from hf_vlaug.runtime.loading import Device, ModelName, ModelSource, lasting_name
from hf_vlaug.text.messages import quoted_list
from hf_vlaug.victims.loading import load_victim
from hf_vlaug.victims.prompted import ZeroShotVictim


class PretrainedMixin:
    """`_helpers` holds the names of the helper models, and `_unsaved` the arguments that have none."""

    _method: ClassVar[Method]
    _kinds: Sequence[Kind] = ()
    recipe: Recipe

    def __init__(self, preset: str, fitted: Mapping[str, Tensor], unsaved: list[str]) -> None:
        self._preset, self._saved_fit, self._unsaved = preset, dict(fitted), unsaved
        self._helpers: dict[str, str | None] = {}

    @property
    def config(self) -> Any:
        return self.recipe.config

    @property
    def info(self) -> SourceInfo:
        victim = self.recipe.victim
        return SourceInfo(
            name=self._method.class_name,
            citation=self._method.citation,
            task=victim.task,
            labelling=victim.labelling,
            verifies=self.recipe.verifies,
            needs_labels=True,
            class_names=self.recipe.goal.class_names,
            preset=self.config._name_of_preset(self._preset),
            settings=self.config.portable(),
            model_names={"victim": lasting_name(getattr(victim, "model", None)), **self._helpers},
            device=str(victim.device),
            kinds=self._kinds,
            digests=self._digests,
        )

    @classmethod
    def from_pretrained(
        cls,
        name: ModelName,
        preset: str | None = None,
        *,
        device: Device = None,
        victim: ModelSource | None = None,
        revision: str | None = None,
        subfolder: str = "",
        token: str | bool | None = None,
        cache_dir: ModelName | None = None,
        local_files_only: bool = False,
        force_download: bool = False,
        **options: Any,
    ) -> Self:
        """Load a victim, or a saved attack, from the Hub or a folder onto `device` (by default a GPU, if any).

        Args:
            preset: By default "safe", or "typos" for a translation model. It replaces a saved attack's settings.
            victim: For a saved attack or a generator, in place of the victim that it records.
            revision, subfolder, force_download: As in transformers, for `name` alone.
            token, cache_dir, local_files_only: As in transformers, for every model that this call loads.
        """
        own = {"revision": revision, "subfolder": subfolder, "force_download": force_download}
        if Path(name).is_dir():
            name, own = Path(name, subfolder) if subfolder else name, {}
        cache_dir = cache_dir and os.fspath(cache_dir)
        with fetching(name, token=token, cache_dir=cache_dir, local_files_only=local_files_only, **own):
            return cls._load_any(name, preset, device, victim, options)

    @classmethod
    def _load_any(
        cls, name: ModelName, preset: str | None, device: Device, victim: ModelSource | None, options: dict[str, Any]
    ) -> Self:
        if "_method" in vars(cls):  # Check before anything is fetched. A user's subclass may take other arguments.
            cls._configure(preset, options)
        if (saved := read_saved(name)) is None:
            return cls._load(name, preset, device, victim, options)
        if saved.attack != (class_name := cls._method.class_name):
            raise ValueError(f'"{name}" is a saved {saved.attack}, not a {class_name}. Use that class (--method).')
        if set(saved.helpers) - set(cls._method.helpers):
            raise OSError(f'the saved attack "{name}" names a helper that a {class_name} cannot have.')
        try:
            cls._configure(saved.preset, saved.settings)
        except (TypeError, ValueError) as error:
            raise ValueError(f'the {ATTACK_SETTINGS} of "{name}" has a fault: {error}') from None
        if missing := [key for key in saved.unsaved if key not in options]:
            raise ValueError(f'"{name}" does not record {quoted_list(missing)}. Give that again.')
        if options.get("rewriter") and "rewriter" not in saved.unsaved:  # That budget was for our own edits.
            saved.settings.pop("max_edit_ratio", None)
        options = saved.helpers | overridden({} if preset else saved.settings, options)
        return cls._load_saved(name, saved, preset or saved.preset, device, victim, options)

    def save_pretrained(self, save_directory: ModelName) -> None:
        """Save the settings and the fitted blank. The victim and the helper models are recorded by name."""
        folder = Path(save_directory)
        if folder.is_file():
            raise ValueError(f'"{folder}" must be a folder, but it is a file.')
        self._save_models(folder)
        info, model = self.info, getattr(self, "model", None)
        with self.recipe.victim.borrowed():
            fitted = self.recipe.search.fitted()
        is_named = not isinstance(self.recipe.victim, ZeroShotVictim)  # By its name, it would load as an NLI model.
        victim = lasting_name(model) if is_named else None, None if model is None else digest_weights(model)
        about = info.name, self._preset, dict(info.settings), self._helpers, self._unsaved
        SavedAttack(*about, *victim, fitted, place_of(model)).write(folder)

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        """Push what `save_pretrained` writes, and a card. It takes `private`, `token` and the like."""
        info = self.info
        settings = source_settings(info.name, info.preset, info.settings, info.model_names)
        card = Card(attack_kind(info.name, self._method.citation), settings)
        return push(self.save_pretrained, card, repo_id, looks_at=("config.json",), **options)

    def _digests(self) -> tuple[object, ...]:
        recipe, fitted = self.recipe, sorted((name, tensor.tolist()) for name, tensor in self._saved_fit.items())
        guards = [guard.digest() for guard in recipe.guards]
        return recipe.victim.identity(), recipe.encoder.digest(), guards, fitted, *recipe.search.digests()

    @classmethod
    def _configure(cls, preset: str | None, options: Mapping[str, Any], kind: type[AttackConfig] | None = None) -> Any:
        """Return the config that a constructor's `options` make, without their helper models."""
        others = {*cls._method.helpers, *cls._method.own_arguments, "guards", "_fitted"}
        settings = {name: value for name, value in options.items() if name not in others}
        return (kind or cls._method.config_class).from_preset(preset, **settings)

    @classmethod
    def _load(
        cls, name: ModelName, preset: str | None, device: Device, victim: ModelSource | None, options: dict[str, Any]
    ) -> Self:
        if victim is not None:
            raise ValueError(f'victim= is for a saved attack, and "{name}" holds none.')
        return cls(*cls._load_victim(name, device, options), preset, **options)  # type: ignore[arg-type]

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
        model, tokenizer = cls._victim_of(name, saved, device, victim, options)
        is_same = hasattr(model, "get_input_embeddings") and digest_weights(model) == saved.victim_digest
        if not is_same and victim is None:
            warnings.warn(f'The victim of "{name}" has other weights than when the attack was saved.', stacklevel=4)
        fitted = saved.fitted if is_same else {}
        return cls(model, tokenizer, preset, _fitted=fitted, **options)  # type: ignore[arg-type, call-arg]

    @classmethod
    def _victim_of(
        cls, name: ModelName, saved: SavedAttack, device: Device, victim: Any, options: Mapping[str, Any] = {}
    ) -> tuple[Any, Any]:
        if hasattr(victim, "get_input_embeddings"):
            raise TypeError("a victim in memory needs its tokenizer. Pass victim=(model, tokenizer).")
        if isinstance(victim, tuple) or callable(victim) or hasattr(victim, "predict"):
            return victim if isinstance(victim, tuple) else (victim, None)
        source = victim or saved.victim_beside(name)
        if not victim and source is name:
            return cls._load_victim(name, device, options)
        with fetching(source, **{} if victim else saved.victim_place):
            return cls._load_victim(source, device, options)

    @staticmethod
    def _load_victim(name: ModelName, device: Device, options: Mapping[str, Any]) -> tuple[Any, Any]:
        return load_victim(name, device, is_prompted=options.get("prompt") is not None)

    def _record(self, **sources: object) -> None:
        """Note the helper models that this attack was given."""
        names, unsaved = helper_names(sources)
        self._helpers |= names
        self._unsaved += unsaved

    def _save_models(self, folder: Path) -> None:
        """Most attacks have no model of their own."""
