"""The one rule for what a word is, whichever apostrophes and hyphens it is typed with."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

import regex

from hf_vlaug.text.prose import find_chunks, is_prose, may_hold_markup

APOSTROPHES = "'’‘‛´`ʼʹʻ′‵＇՚ꞌ"
HYPHENS = "-‐‑‒–−⁃﹣－֊־"
JOINER = f"[{APOSTROPHES}\\{HYPHENS}]"  # For regular expressions.
_STANDARD = str.maketrans(dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys(HYPHENS, "-"))


def standard_marks(text: str) -> str:
    """Write every apostrophe and hyphen as a keyboard's. Offsets stay as they were."""
    return text if text.isascii() and "`" not in text else text.translate(_STANDARD)


UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"(?:[\p{{L}}--[{UNSPACED}]]\p{{M}}*+)++"
_PLAIN_WORD = regex.compile(rf"(?!\p{{Ll}}++\p{{Lu}})[{APOSTROPHES}]?{_LETTERS}(?:{JOINER}{_LETTERS})*+", regex.V1)
# Characters that cannot be seen, and a run of apostrophes or stars, join a word's parts too.
WORD = rf"[\w\p{{N}}]++(?:(?:[\p{{Cf}}*{APOSTROPHES}]++|{JOINER}|[&·]|(?<=\d)[.,:/](?=\d))[\w\p{{N}}]++)*+"
_UNIT = regex.compile(
    rf"(?<!\S)[{APOSTROPHES}](?i:s|d|m|t|re|ve|ll)\b"  # A clitic in tokenised text: "it 's".
    rf"|(?:(?<![#@\p{{Sc}}])[#@\p{{Sc}}]++)?(?=[\p{{L}}\p{{N}}_]){WORD}%?"
)

_UNSPACED_LETTER = regex.compile(rf"[[{UNSPACED}]&&\p{{L}}]\p{{M}}*+", regex.V1)
_SIMPLE_OR_CHUNK = re.compile(r"([A-Za-z][a-z]*+)[,.!?]?(?!\S)|(?![,.!?](?!\S))\S++")
_REMEMBERED, _LONG_CHUNK = 65_536, 64
_LETTERS_A_WORD = 2  # In a script without spaces.


# A span that no edit may cut, and whether it is plain. Only plain words, made of letters, may be replaced or deleted.
Word = tuple[int, int, bool]


def is_plain_word(text: str) -> bool:
    """Tell whether `text` is one word of letters, in a script that puts spaces between words."""
    return _PLAIN_WORD.fullmatch(text) is not None


def find_words(text: str, reserved: Collection[str] = ()) -> list[Word]:
    """List words and numbers in order. A link, a placeholder or the like is one word, with its punctuation."""
    words: list[Word] = []
    if may_hold_markup(text) or any(map(text.__contains__, reserved)):
        for start, end, is_text in find_chunks(text, reserved):
            if is_text:
                words += ((*match.span(), is_plain_word(match[0])) for match in _UNIT.finditer(text, start, end))
            elif not (text[start - 1 : start] + text[end : end + 1]).strip():  # Beside a tag, it may go on beyond it.
                words.append((start, end, False))
        return words
    for chunk in _SIMPLE_OR_CHUNK.finditer(text):  # The same, several times as fast.
        start, end = chunk.span(1)
        if start >= 0:
            words.append((start, end, True))
        else:
            found = _words_of(chunk[0]) if len(chunk[0]) < _LONG_CHUNK else _words_of.__wrapped__(chunk[0])
            words += [(chunk.start() + start, chunk.start() + end, is_plain) for start, end, is_plain in found]
    return words


@lru_cache(_REMEMBERED)
def _words_of(chunk: str) -> list[Word]:
    if not is_prose(chunk):
        return [(0, len(chunk), False)]
    return [(*match.span(), is_plain_word(match[0])) for match in _UNIT.finditer(chunk)]


def find_unspaced_letters(text: str, reserved: Iterable[str] = ()) -> Iterator[tuple[int, int]]:
    """Yield the span of each letter of the prose, in the scripts that put no spaces between words."""
    for start, end, is_text in find_chunks(text, reserved):
        for word in _UNIT.finditer(text, start, end) if is_text else ():
            if word[0][0] not in "#@":
                yield from (letter.span() for letter in _UNSPACED_LETTER.finditer(text, *word.span()))


def count_words(text: str) -> int:
    """Count words as budgets and reports do: by whitespace, or by letters in a script that has none."""
    if text.isascii():
        return len(text.split())
    return sum(max(len(_UNSPACED_LETTER.findall(chunk)) // _LETTERS_A_WORD, 1) for chunk in text.split())
