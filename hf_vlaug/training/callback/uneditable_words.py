"""What no edit may touch in a text that was read from token ids. Where they cannot tell, a word is left alone."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import regex
from rapidfuzz.distance import OSA

from hf_vlaug.text.edits import Edit
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.names import is_titled, may_be_name
from hf_vlaug.text.protection import Protected, Protection
from hf_vlaug.text.word_sites import WordSite, WordSites
from hf_vlaug.text.words import APOSTROPHES, find_words
from hf_vlaug.training.callback.spacing import other_spacings
from hf_vlaug.training.callback.token_text import TokenText

_ALSO_ACRONYM = regex.compile(r"(?:it|us|who|am|act|aids|cat|era|ice|led|pin|sad|sap|sat|vat)(?:'s)?")
_MAYBE_ELIDED = regex.compile(rf"\b\w++ [{APOSTROPHES}] \w++")  # "nient'altro", or a quotation's edge.
_ACCENTED = regex.compile(r"[\p{L}--\p{ASCII}]", regex.V1)
_LONG_WORD = regex.compile(r"\b[a-z]{4,}\b(?!')")
_LONGEST_SLIP = 2


class UneditableWords:
    def __init__(self, text: TokenText, language: str | None, protected: Collection[Protected]) -> None:
        self._text, self._language = text, language
        self.protected = [*protected, *(found for item in protected for found in self._as_read(item))]
        self.protection = Protection(self.protected)

    def open_sites(self, text: str, start: int = 0) -> list[WordSite]:
        return list(WordSites(text, 0, self._language, [*self._closed(text), (0, start)]))

    def is_open(self, text: str, edit: Edit) -> bool:
        """Check an edit that was not made at one of `open_sites`."""
        return not any(start < edit.end and edit.start < end for start, end in self._closed(text))

    def keeps_names(self, text: str, edit: Edit) -> bool:
        """Without its capitals, "bill" may be a name and "it" an acronym. Such a word may only be misspelt."""
        old = text[edit.start : edit.end]
        words = (old[start:end] for start, end, _ in find_words(old))
        if not self._text.loses_case:
            return True
        if not (
            is_titled(text, edit.start, edit.end) or any(may_be_name(w) or _ALSO_ACRONYM.fullmatch(w) for w in words)
        ):
            return True
        old, new = (regex.sub(r"[\s\p{Cf}]", "", part) for part in (old, edit.text))
        return OSA.distance(old, new) <= _LONGEST_SLIP and bool(new) and not is_real_word(new, self._language)

    def _closed(self, text: str) -> list[tuple[int, int]]:
        spans = self.protection.spans(text)
        if self._text.loses_case and self._language == "en":  # "getusername" may have been code, and "iphone" a brand.
            spans += (word.span() for word in _LONG_WORD.finditer(text) if not is_real_word(word[0], "en"))
        if self._text.loses_spaces:
            spans += (match.span() for match in _MAYBE_ELIDED.finditer(text, overlapped=True))
            for other in other_spacings(text) if self.protection else ():
                spans += _spans_in(text, other, self.protection.spans(other))
        return spans

    def _as_read(self, item: Protected) -> Iterator[Protected]:
        """Rows are read as the tokenizer left them, maybe without capitals or accents."""
        if isinstance(item, str):
            yield from filter(None, [self._text.as_read(item)])
            return
        syntax = re if isinstance(item, re.Pattern) else regex
        bare = _ACCENTED.sub(lambda letter: self._letter_as_read(letter[0]), item.pattern)
        for pattern in {item.pattern, bare}:
            with suppress(re.error, regex.error):  # Without its accents, a range may run backwards.
                yield syntax.compile(pattern, item.flags | (syntax.IGNORECASE if self._text.loses_case else 0))

    def _letter_as_read(self, letter: str) -> str:
        read = self._text.as_read(letter)
        return read if read.isalpha() else letter


def _spans_in(text: str, other: str, spans: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Carry spans over from a text that differs only in its spaces."""
    offsets = [at for at, letter in enumerate(text) if letter != " "] if spans else []
    for span in spans:
        first, last = (edge - other.count(" ", 0, edge) for edge in span)
        if first < last:
            yield offsets[first], offsets[last - 1] + 1
