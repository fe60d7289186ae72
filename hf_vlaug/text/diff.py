"""The word-level difference between two texts."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel

_TOKEN = regex.compile(r"\w+(?:['’-]\w+)*|\s+|\X")


class Hunk(NamedTuple):
    """A stretch of both texts. It is unchanged if `old == new`."""

    old: str
    new: str


def diff(original: str, edited: str) -> Iterator[Hunk]:
    if original == edited:
        yield Hunk(original, edited)
        return
    old, new = _TOKEN.findall(original), _TOKEN.findall(edited)
    for _, grouped in groupby(Indel.opcodes(old, new), lambda block: block.tag == "equal"):
        blocks = list(grouped)
        first, last = blocks[0], blocks[-1]
        yield Hunk("".join(old[first.src_start : last.src_end]), "".join(new[first.dest_start : last.dest_end]))
