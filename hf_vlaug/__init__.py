"""Adversarial text augmentation for Hugging Face models and datasets."""

import sys
from importlib import import_module

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # The names are in __init__.pyi.

# The Auto classes must know our models as soon as the package is imported. The command gets to them later.
_is_command = "hf_vlaug_command" in sys.modules or (
    sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] == __name__
)
if not _is_command:
    import_module("hf_vlaug.models")
