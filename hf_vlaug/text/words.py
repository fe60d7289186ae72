"""The one rule for what a word is."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from hf_vlaug.text.marks import APOSTROPHES, JOINER
from hf_vlaug.text.prose import find_chunks

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"(?:[\p{{L}}--[{_UNSPACED}]]\p{{M}}*+)++"
_PLAIN_WORD = regex.compile(rf"(?!\p{{Ll}}++\p{{Lu}})[{APOSTROPHES}]?{_LETTERS}(?:{JOINER}{_LETTERS})*+", regex.V1)
# Characters that cannot be seen, and a run of apostrophes or stars, join a word's parts too.
WORD = rf"[\w\p{{N}}]++(?:(?:[\p{{Cf}}*{APOSTROPHES}]++|{JOINER}|[&·]|(?<=\d)[.,:/](?=\d))[\w\p{{N}}]++)*+"
_UNIT = regex.compile(
    rf"(?<!\S)[{APOSTROPHES}](?i:s|d|m|t|re|ve|ll)\b"  # A clitic in tokenised text: "it 's".
    rf"|(?:(?<![#@\p{{Sc}}])[#@\p{{Sc}}]++)?(?=[\p{{L}}\p{{N}}_]){WORD}%?"
)


class Word(NamedTuple):
    """A span that no edit may cut. Only plain words, made of letters, may be replaced or deleted."""

    start: int
    end: int
    is_plain: bool


def is_plain_word(text: str) -> bool:
    """Tell whether `text` is one word of letters, in a script that puts spaces between words."""
    return _PLAIN_WORD.fullmatch(text) is not None


def find_words(text: str, reserved: Iterable[str] = ()) -> Iterator[Word]:
    """Yield words and numbers in order. A link, a placeholder or the like is one word, with its punctuation."""
    for start, end, is_prose in find_chunks(text, reserved):
        if is_prose:
            yield from (Word(*match.span(), is_plain_word(match[0])) for match in _UNIT.finditer(text, start, end))
        elif not (text[start - 1 : start] + text[end : end + 1]).strip():  # Beside a tag, it may go on beyond it.
            yield Word(start, end, False)


def count_words(text: str) -> int:
    """Count words as budgets and reports do: by whitespace."""
    return len(text.split())
