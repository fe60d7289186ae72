"""WordPiece forgets where spaces stood beside marks. Put back only those that were surely there.

So "paypal . me" is read as a link, and its words are left alone, though it may have been two sentences.
"""

import string
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from hf_vlaug.text.prose import is_prose
from hf_vlaug.text.words import APOSTROPHES, HYPHENS

_APOSTROPHES = frozenset(APOSTROPHES)
_CLOSING, _QUOTES = frozenset(",;!?)»"), _APOSTROPHES | {'"'}
_MARKS = frozenset(string.punctuation + HYPHENS + "«»·") | _QUOTES
_PART = regex.compile(r"[^.,!?]+|[.,!?]")
_CLITIC = regex.compile(r"(?i)s|t|d|m|re|ve|ll")
# These open sentences, and end no domain or file name, as "it", "is", "my", "so" and "you" do.
_OPENER = regex.compile(r"(?i)the|i|we|they|he|she|but|and|this|that|there|what|why|please")
_LONGEST_CALL = 40  # In words and marks.
_LONGEST_CHUNK = 200  # In characters. It bounds the work on a row without spaces.
_ANY_MARK = regex.compile(r" ?([^\w\s]|_) ?")
_LOOSE_MARK = regex.compile(r" ?([^\w\s'-]) ?")


def takes_no_space(words: Sequence[str]) -> Iterator[bool]:
    """Tell of each word or mark whether it is to touch the one before it."""
    # A decoder may have joined full stops and commas to their words already.
    parts = [(part, number == 0) for word in words for number, part in enumerate(_PART.findall(word) or [word])]
    texts, chunk = [part for part, _ in parts], ""
    for at, (part, is_first) in enumerate(parts):
        rest = texts[at + 1 : at + _LONGEST_CALL]
        is_bound = not is_first or (at > 0 and _is_bound(chunk, texts[at - 1], part, rest))
        chunk = chunk[-_LONGEST_CHUNK:] + part if is_bound else part
        if is_first:
            yield is_bound


def other_spacings(text: str) -> set[str]:
    """Return other ways in which the spaces beside marks may have stood."""
    forms = r"\1", r"\1 ", r" \1", r" \1 "
    return {marks.sub(form, text).replace("  ", " ") for marks in (_ANY_MARK, _LOOSE_MARK) for form in forms} - {text}


def _is_bound(chunk: str, before: str, word: str, rest: Sequence[str]) -> bool:
    if before not in _MARKS and word not in _MARKS:
        return False
    after = rest[0] if rest else ""
    if (word in _APOSTROPHES and _CLITIC.fullmatch(after)) or (before in _APOSTROPHES and _CLITIC.fullmatch(word)):
        return True
    if "`" in (before, word):  # Code in backticks is known by the spaces around it.
        return before == word
    if before == "." and word not in _MARKS and (after not in _MARKS or after in _QUOTES or after == ","):
        return not (_OPENER.fullmatch(word) or (word.istitle() and is_prose(f"{chunk}{word}")))
    if "=" not in chunk and not _QUOTES.isdisjoint((before, word)):
        return word in _CLOSING or word == "."
    if not is_prose(chunk):  # A link may have any other mark in it.
        return True
    if before in _CLOSING:
        return word in _CLOSING or word in (".", ":")
    if word == "(":
        return before in _MARKS or _holds_arguments(rest)
    is_sum, is_option = word == "$" and after[:1].isdigit(), word == after == "-"
    return not (is_sum or is_option or (before == "%" and chunk[:-1].isdigit() and word.isalpha()))


def _holds_arguments(rest: Sequence[str]) -> bool:
    """Tell "f(a, b)" from a remark in brackets, which has words side by side."""
    inside = rest[: rest.index(")")] if ")" in rest else rest
    return all(first in _MARKS or second in _MARKS for first, second in pairwise(inside))
