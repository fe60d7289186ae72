"""Find the whole words of a string."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"(?:[\p{{L}}--[{_UNSPACED}]]\p{{M}}*)+"
_PLAIN_WORD = regex.compile(rf"['’]?{_LETTERS}(?:['’-]{_LETTERS})*", regex.V1)
_MARKUP = (
    r"</?[A-Za-z][^<>\n]{0,200}>",  # An HTML tag.
    r"&#?\w{1,8};",
    r"\[\w{1,30}\]",  # [MASK], [BLK], [sic]
    r"\\[nrt]",  # A line break left escaped by an export.
)
_UNITS = (
    r"(?:https?://|www\.)\S+",
    r"(?<![\w.+-])[\w.+-]{1,64}@\w[\w.-]*\w",
    r"(?<!\S)['’](?i:s|d|m|t|re|ve|ll)\b",  # A clitic in tokenised text: "it 's".
    r"(?:\p{L}\.){2,}",  # U.K.
    r"[#@\p{Sc}]*[\p{L}\p{N}_]\w*(?:(?:['’&\u00ad-]|\*+|(?<=\d)[.,:/](?=\d))\w+)*%?",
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
    """Yield words, numbers and addresses in order. Markup and the `reserved` strings are passed over."""
    markup = "|".join([*map(regex.escape, reserved), *_MARKUP])
    for match in regex.finditer(f"(?:{markup})|({'|'.join(_UNITS)})", text):
        if match[1]:
            yield Word(*match.span(), is_plain_word(match[1]))


def count_words(text: str) -> int:
    """Count words as budgets and reports do: by whitespace."""
    return len(text.split())


def find_phrases(text: str, phrases: Iterable[str]) -> list[tuple[int, int]]:
    """Return the spans at which any of `phrases` stands as whole words, in any letter case."""
    patterns = [r"\s+".join(map(regex.escape, phrase.split())) for phrase in sorted(phrases, key=len, reverse=True)]
    if not patterns:
        return []
    matches = regex.finditer(rf"(?<!\w)(?:{'|'.join(patterns)})(?!\w)", text, regex.IGNORECASE, overlapped=True)
    return [match.span() for match in matches]
