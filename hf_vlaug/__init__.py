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
    from hf_vlaug.training.blank_token import prepare
    from hf_vlaug.training.callback import AdversarialCallback

__all__ = [
    "AdversarialCallback",
    "AttackResult",
    "Augmenter",
    "Edit",
    "MeaningGuard",
    "VLAttack",
    "__version__",
    "prepare",
]

# Imported on first use, so that `hf-vlaug --help` does not wait for torch.
_HOMES = {
    "AdversarialCallback": "training.callback",
    "AttackResult": "attacks.result",
    "Augmenter": "augment.augmenter",
    "Edit": "text.edits",
    "MeaningGuard": "guards.meaning",
    "VLAttack": "attacks.vl_attack",
    "prepare": "training.blank_token",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hf_vlaug' has no attribute {name!r}")
    return getattr(import_module(f"hf_vlaug.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
