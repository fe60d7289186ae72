"""The attacks that --method names, and the flags that each takes. Nothing here imports torch."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

from hf_vlaug.attacks.config import DEFAULT_PRESET
from hf_vlaug.attacks.methods import METHODS


def attack_settings(arguments: Namespace) -> dict[str, Any]:
    """Check and return the settings that the flags ask for. The preset supplies the rest."""
    method = METHODS[arguments.method]
    given = {field.name: getattr(arguments, field.name, None) for field in fields(method.config_class)}
    if "edit_kinds" not in given and arguments.edit_kinds not in (None, ["replace"]):
        raise ValueError(f"--method {arguments.method} only replaces words, so it takes no other --edit-kinds.")
    settings = {**method.settings, **{name: value for name, value in given.items() if value is not None}}
    method.config_class.from_preset(arguments.preset or DEFAULT_PRESET, **settings)
    return settings


def helper_models(arguments: Namespace) -> dict[str, str]:
    """Another method's helpers are passed over, so that one set of flags serves all the methods of a comparison."""
    names = METHODS[arguments.method].helpers
    return {name: value for name in names if (value := getattr(arguments, name))}
