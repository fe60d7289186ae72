"""An attack, named but not yet loaded. Torch is imported only to load it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console

from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.source import Source


@dataclass(frozen=True)
class Recipe:
    """`model` names a victim or a saved attack. The preset supplies what `settings` leaves out."""

    model: str | None
    method: str = "vl"
    generator: str | None = None
    preset: str | None = None
    device: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    helpers: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        method = METHODS[self.method]
        method.config_class.from_preset(self.preset or DEFAULT_PRESET, **{**method.settings, **self.settings})

    def load(self, device: str | None, is_quiet: bool = False) -> Source:
        method = METHODS[self.method]
        options = {**method.settings, **self.settings, **self.helpers}
        if self.generator:
            options["victim"] = self.model
        with Console(stderr=True, quiet=is_quiet).status("Loading and calibrating the models"):
            return method.load_class().from_pretrained(
                self.generator or self.model, self.preset, device=device, **options
            )
