"""The word-level difference between two texts."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel

from hf_vlaug.text.words import WORD

_TOKEN = regex.compile(rf"{WORD}|\s+|\X")


class Hunk(NamedTuple):
    """A stretch of both texts. It is unchanged if `old == new`."""

    old: str
    new: str


def aligned(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, slice, slice]]:
    """Cut both into runs that are by turns equal and not. Yield whether each is, and its place in both."""
    for is_equal, grouped in groupby(Indel.opcodes(old, new), lambda block: block.tag == "equal"):
        blocks = list(grouped)
        yield is_equal, slice(blocks[0].src_start, blocks[-1].src_end), slice(blocks[0].dest_start, blocks[-1].dest_end)


def diff(original: str, edited: str) -> list[Hunk]:
    if original == edited:
        return [Hunk(original, edited)]
    old, new = _TOKEN.findall(original), _TOKEN.findall(edited)
    return [Hunk("".join(old[before]), "".join(new[after])) for _, before, after in aligned(old, new)]
