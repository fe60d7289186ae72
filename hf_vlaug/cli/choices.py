"""What a command asks for, by name. Torch is imported only to load the attack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from rich.console import Console

from hf_vlaug.attacks.methods import METHODS, VICTIM_ARGUMENTS
from hf_vlaug.attacks.result import Keep
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.noise import Noise
from hf_vlaug.augment.output_columns import Mode
from hf_vlaug.cli.functions import NamedFunction, named_victim, names_a_function
from hf_vlaug.data.source import DataSource


@dataclass(frozen=True)
class AttackChoice:
    """`model` names a victim or a saved attack. The preset supplies what `settings` leaves out."""

    needs_labels: ClassVar[bool] = True
    writes_rows: ClassVar[bool] = True

    model: str | None
    method: str = "vl"
    generator: str | None = None
    preset: str | None = None
    device: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    helpers: Mapping[str, Any] = field(default_factory=dict)

    @property
    def has_a_config(self) -> bool:
        """Tell whether the victim's classes are those of a config.json."""
        return not names_a_function(self.model or "") and self.helpers.keys().isdisjoint(VICTIM_ARGUMENTS)

    @property
    def takes_translators(self) -> bool:
        return self.writes_rows and self.method in ("vl", "hotflip")

    def __post_init__(self) -> None:
        method = METHODS[self.method]
        method.config_class.from_preset(self.preset, **{**method.settings, **self.settings})

    def load(self, device: str | None, is_quiet: bool = False) -> Source:
        method = METHODS[self.method]
        options = {**method.settings, **self.settings, **self.helpers}
        if "rewriter" in options:
            options["rewriter"] = NamedFunction(options["rewriter"])
        if names_a_function(options.get("label_model", "")):  # A saved attack cannot name one, as that would run it.
            options["label_model"] = NamedFunction(options["label_model"])
        if self.generator:
            options["victim"] = self.model
        with Console(stderr=True, quiet=is_quiet).status("Loading and calibrating the models"):
            if names_a_function(self.model or "") and not self.generator:
                victim = named_victim(str(self.model))
                return self._attack_class()(victim, None, self.preset, **options)
            return self._attack_class().from_pretrained(
                self.generator or self.model, self.preset, device=device, **options
            )

    def _attack_class(self) -> Any:
        return METHODS[self.method].load_class()


class NoiseChoice(AttackChoice):
    needs_labels = False

    def __post_init__(self) -> None:
        self.load(None)

    def load(self, device: str | None, is_quiet: bool = False) -> Source:
        return Noise(**self.settings)


class AttackJob(NamedTuple):
    """`repo_id` names a dataset to push the rows to. `fail_under` is the least accuracy under attack."""

    choice: AttackChoice
    data: DataSource
    mode: Mode = "annotate"
    label_names: Sequence[str] | None = None
    output: Path | None = None
    report: Path | None = None
    repo_id: str | None = None
    private: bool | None = None
    fail_under: float | None = None
    keep: Keep | None = None
    rows_per_class: int | None = None
    labels: str | None = None
    target_column: str | None = None
