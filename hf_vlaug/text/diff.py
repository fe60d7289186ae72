"""The difference between two texts: word by word, and as passages for a guard to read."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel

from hf_vlaug.text.words import WORD

_TOKEN = regex.compile(rf"{WORD}|\s+|\X")
_LETTER = regex.compile(r"\X")
_SENTENCE_END = regex.compile(r"(?:(?<!\b(?:Mr|Mrs|Ms|Dr|St))[.!?…]['\"”’)\]]*|>)\s*$|\n")
# A chunk ends at whitespace, after an HTML tag, or at a full stop typed with no space after it.
_CHUNK = regex.compile(r"\S+?(?:(?<=>)|(?<=\p{Ll}[.!?])(?=\p{Lu})|(?!\S))\s*")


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
    old, tokens = _TOKEN.findall(original), _TOKEN
    # A word that was spaced out stays one token. Its spaces would be matched with those between other words.
    spaced = {" ".join(_LETTER.findall(word)) for word in old if word[1:2].strip()}
    if found := sorted((word for word in spaced if word in edited and word not in original), key=len, reverse=True):
        tokens = regex.compile(rf"(?:{'|'.join(map(regex.escape, found))})(?!\w)|{_TOKEN.pattern}")
    new = tokens.findall(edited)
    return [Hunk("".join(old[before]), "".join(new[after])) for _, before, after in aligned(old, new)]


def changed_passages(original: str, candidate: str, context: int) -> list[tuple[str, str]]:
    """Pair each edited sentence with its original. A long one is cut to `context` words each side of the edits."""
    old, new = _CHUNK.findall(original), _CHUNK.findall(candidate)
    spans: list[list[int]] = []  # Start and end in `old`, then in `new`.
    runs = aligned([token.strip() for token in old], [token.strip() for token in new])
    changes = [(a.start, a.stop, b.start, b.stop) for is_equal, a, b in runs if not is_equal]
    for number, (start, end, new_start, new_end) in enumerate(changes):
        previous_end = changes[number - 1][1] if number else 0
        next_start = changes[number + 1][0] if number + 1 < len(changes) else len(old)
        left = right = 0
        while left < min(context, start - previous_end) and not _SENTENCE_END.search(old[start - left - 1]):
            left += 1
        while right < min(context, next_start - end) and not (
            (end + right > start - left and _SENTENCE_END.search(old[end + right - 1]))
            and (new_end + right > new_start - left and _SENTENCE_END.search(new[new_end + right - 1]))
        ):
            right += 1
        if start - left == end + right or new_start - left == new_end + right:
            left = min(context, start - previous_end)  # A sentence added or dropped at the end needs one to follow.
        if spans and start - left < spans[-1][1]:
            spans[-1][1::2] = end + right, new_end + right
        else:
            spans.append([start - left, end + right, new_start - left, new_end + right])
    return [("".join(old[a:b]).strip(), "".join(new[c:d]).strip()) for a, b, c, d in spans]
