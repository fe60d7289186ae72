"""The base of our configs: each saved one says which format it has."""

from numbers import Integral
from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 1


class VersionedConfig(PreTrainedConfig):
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **options: Any) -> None:
        if self.format_version != FORMAT_VERSION:
            raise ValueError(
                f"this {self.model_type} model has the format {self.format_version!r}, and this hf-vlaug reads only "
                f"{FORMAT_VERSION}. Upgrade hf-vlaug."
            )
        super().__post_init__(**options)

    def _require_counts(self, **values: object) -> None:
        for name, value in values.items():
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
