"""Read the values of flags as people type them."""

import argparse
from decimal import Decimal, InvalidOperation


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


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f'"{name}" is not a text encoding') from None
    return name


def floor(text: str) -> tuple[str, float]:
    """Read "0.4", "typos=40%" or "typos:each=0.2"."""
    name, _, least = text.rpartition("=")
    return name, share(least)
