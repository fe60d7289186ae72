"""Make flags of the fields of the options' dataclasses."""

import argparse
from collections.abc import Collection
from dataclasses import Field, fields
from typing import Any

from hf_vlaug.attacks.methods import METHODS, NOISE
from hf_vlaug.attacks.options import COUNT
from hf_vlaug.attacks.vl.config import TranslationConfig
from hf_vlaug.augment.noise import NoiseConfig
from hf_vlaug.cli import values

_CONFIGS: dict[str, list[Any]] = {name: [method.config_class] for name, method in METHODS.items()} | {
    NOISE: [NoiseConfig]
}
for _name in ("vl", "hotflip"):
    _CONFIGS[_name].append(TranslationConfig)
OPTIONS_OF = {method: {own.name for kind in kinds for own in fields(kind)} for method, kinds in _CONFIGS.items()}
FLAGGED = {
    own.name: own for kinds in _CONFIGS.values() for kind in kinds for own in fields(kind) if own.metadata["help"]
}
_TYPED_LOOSELY = {"rate": values.share, "language": str.lower, "keyboard": str.lower}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_option_flags(group: argparse._ActionsContainer, names: Collection[str]) -> None:
    """A flag that is not given is None, so that the preset decides."""
    for own in FLAGGED.values():
        if own.name in names:
            text = own.metadata["help"]
            text += "" if text.endswith(")") or own.default in (None, (), "") else f" ({own.default})"
            group.add_argument(flag(own.name), help=text, **_form(own))


def _form(own: Field[Any]) -> dict[str, Any]:
    allowed = own.metadata["allowed"]
    if allowed.form is bool:
        return {"action": argparse.BooleanOptionalAction}
    metavar = None if allowed.choices else {int: "N", float: "X"}.get(allowed.form, own.name.split("_")[-1].upper())
    read = _TYPED_LOOSELY.get(own.name, values.count if allowed is COUNT else allowed.form)
    return {"choices": allowed.choices, "metavar": metavar} | ({"nargs": "+"} if read is list else {"type": read})
