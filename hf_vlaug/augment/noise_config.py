"""The options of `Noise`."""

from collections.abc import Collection
from dataclasses import dataclass

from hf_vlaug.attacks.config import SHARE, SIDES, EditOptions, Side, TypingOptions
from hf_vlaug.attacks.options import Allowed, option
from hf_vlaug.edits.choosing import read_kinds


@dataclass(frozen=True, kw_only=True)
class NoiseConfig(TypingOptions, EditOptions):
    kinds: Collection[str] = option(("typos", "formatting"), Allowed("one kind or more", bool), read=read_kinds)
    rate: float = option(0.1, SHARE, "for noise: edits a word")
    edit: Side = option("both", SIDES)
