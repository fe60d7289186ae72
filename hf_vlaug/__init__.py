"""Adversarial text augmentation for Hugging Face models and datasets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hf_vlaug.version import __version__

if TYPE_CHECKING:
    from hf_vlaug.attacks.result import AttackResult
    from hf_vlaug.attacks.vl_attack import VLAttack
    from hf_vlaug.augment.augmenter import Augmenter
    from hf_vlaug.guards.meaning import MeaningGuard
    from hf_vlaug.text.edits import Edit

__all__ = ["AttackResult", "Augmenter", "Edit", "MeaningGuard", "VLAttack", "__version__"]

# Imported on first use, so that `hf-vlaug --help` does not wait for torch.
_HOMES = {
    "AttackResult": "attacks.result",
    "Augmenter": "augment.augmenter",
    "Edit": "text.edits",
    "MeaningGuard": "guards.meaning",
    "VLAttack": "attacks.vl_attack",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_vlaug' has no attribute {name!r}")
    return getattr(import_module(f"hf_vlaug.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
