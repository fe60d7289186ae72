"""Read the values of flags as people type them, and make flags of the fields of an options' dataclass."""

import argparse
from collections.abc import Iterable
from dataclasses import Field
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from hf_vlaug.attacks.options import COUNT


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of at least 1')
    return int(text)


def share(text: str) -> float:
    """A number above 1 can only be a percentage."""
    try:
        number = Decimal(text.strip().removesuffix("%").replace(",", "."))
        if 0 <= number <= 100:
            return float(number / 100 if number > 1 or "%" in text else number)
    except InvalidOperation:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not a share, such as 0.4 or 40%')


def add_encoding_flag(group: argparse._ActionsContainer, of_what: str) -> None:
    def encoding(name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise argparse.ArgumentTypeError(f'"{name}" is not a text encoding') from None
        return name

    group.add_argument("--encoding", default="utf-8", type=encoding, metavar="E", help=f"of {of_what} (utf-8)")


def add_device_flag(group: argparse._ActionsContainer) -> None:
    group.add_argument("--device", help="such as cpu, cuda:1 or mps (a GPU, if there is one)")


def add_option_flags(group: argparse._ActionsContainer, options: Iterable[Field[Any]]) -> None:
    """An option with no help has no flag. A flag that is not given is None, so that the preset decides."""
    for own in options:
        if text := own.metadata["help"]:
            text += "" if text.endswith(")") or own.default in (None, (), "") else f" ({own.default})"
            group.add_argument(flag(own.name), help=text, **_form(own))


def _form(own: Field[Any]) -> dict[str, Any]:
    allowed = own.metadata["allowed"]
    if allowed.form is bool:
        return {"action": argparse.BooleanOptionalAction}
    metavar = None if allowed.choices else {int: "N", float: "X"}.get(allowed.form, own.name.split("_")[-1].upper())
    nargs = "+" if allowed.form is list else None
    return {"choices": allowed.choices, "metavar": metavar, "type": _reader(own), "nargs": nargs}


def _reader(own: Field[Any]) -> Any:
    allowed = own.metadata["allowed"]
    if allowed.choices or own.name == "language":
        return str.lower
    if own.name in ("rate", "threshold", "margin"):
        return share
    return count if allowed is COUNT else str if allowed.form is list else allowed.form


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def given(flags: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(flags, name, None)) is not None}


def refuse_flags(fault: str) -> NoReturn:
    """End with the exit code of a usage error."""
    raise argparse.ArgumentError(None, fault)
