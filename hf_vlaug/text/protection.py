"""What no edit may touch: a user's words, phrases and patterns, and the spans that offsets point at."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Self

import regex

from hf_vlaug.text.words import UNSPACED, standard_marks

Span = tuple[int, int]


class ProtectedText(str):
    """It passes for the text, and tells a source what its edits must leave alone.

    Attributes:
        kept: Spans whose characters must stay as they are.
        keeps_words: The words are numbered somewhere, so none may be added, dropped, split or joined.
    """

    kept: tuple[Span, ...]
    keeps_words: bool

    def __new__(cls, text: str, kept: Iterable[Span] = (), keeps_words: bool = False) -> Self:
        self = super().__new__(cls, text)
        self.kept, self.keeps_words = tuple(kept), keeps_words
        return self

    def __str__(self) -> str:
        return self  # `str` would give a plain copy.


Protected = str | re.Pattern[str]
# A script without spaces has no word edges.
_BESIDE_UNSPACED = rf"(?<=[{UNSPACED}])|(?=[{UNSPACED}])"
_START, _END = rf"(?:(?<!\w)|{_BESIDE_UNSPACED})", rf"(?:(?!\w)|{_BESIDE_UNSPACED})"
_SYNTAXES: dict[str, Any] = {"re": re, "regex": regex}


class Protection:
    """A phrase matches as whole words, in any letter case, with any apostrophe or hyphen, composed or not."""

    def __init__(self, protected: Collection[Protected] = ()) -> None:
        spelt = (unicodedata.normalize("NFC", standard_marks(item)) for item in protected if isinstance(item, str))
        phrases = sorted(spelt, key=len, reverse=True)
        either = "|".join(r"\s+".join(map(regex.escape, phrase.split())) for phrase in phrases)
        self._phrases = regex.compile(f"{_START}(?:{either}){_END}", regex.IGNORECASE) if phrases else None
        self._lowered = {phrase.lower() for phrase in phrases}
        self._patterns = [item for item in protected if not isinstance(item, str)]

    def __bool__(self) -> bool:
        return bool(self._lowered or self._patterns)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return the parts of `text` that no edit may touch. They include those that a row's offsets point at."""
        found = list(getattr(text, "kept", ()))
        for form in _forms(text) if self else ():
            phrases = self._phrases.finditer(standard_marks(form), overlapped=True) if self._phrases else ()
            spans = [match.span() for match in phrases] + [m.span() for p in self._patterns for m in p.finditer(form)]
            found += spans if form == text or not spans else _in_own_form(spans, text, form)
        return found

    def allows(self, word: str) -> bool:
        """Tell whether an edit may write `word`."""
        return not word or not any(
            standard_marks(form).lower() in self._lowered or any(pattern.fullmatch(form) for pattern in self._patterns)
            for form in _forms(word)
        )

    def allows_each(self, words: str) -> bool:
        return not (self._lowered or self._patterns) or all(map(self.allows, words.split()))


def _forms(text: str) -> Collection[str]:
    """An accent may be part of its letter, or a character of its own."""
    return (
        [text] if text.isascii() else dict.fromkeys([text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))])
    )


def _in_own_form(spans: list[tuple[int, int]], text: str, form: str) -> list[tuple[int, int]]:
    """Move spans of `form` to `text`. Both have the same letters, as a reader counts them."""
    own, other = ([0, *(letter.end() for letter in regex.finditer(r"\X", spelt))] for spelt in (text, form))
    return [(own[bisect_right(other, start) - 1], own[bisect_left(other, end)]) for start, end in spans]


def read_protected(value: Any) -> tuple[Protected, ...]:
    """Return a sorted tuple, as a set's order would change fingerprints from run to run."""
    is_single = isinstance(value, str | re.Pattern | regex.Pattern) or not isinstance(value or (), Iterable)
    items = [value] if is_single else list(value or ())
    found = set()
    for item in items:
        if isinstance(item, Mapping) and set(item) == {"syntax", "pattern", "flags"} and item["syntax"] in _SYNTAXES:
            try:
                item = _SYNTAXES[item["syntax"]].compile(item["pattern"], item["flags"])
            except (re.error, regex.error) as error:
                raise ValueError(f"protected_words has a pattern that does not compile: {error}.") from None
        if not isinstance(item.pattern if isinstance(item, re.Pattern | regex.Pattern) else item, str):
            raise ValueError(f"protected_words must be a list of strings and compiled patterns, not {value!r}.")
        found.add(item.strip() if isinstance(item, str) else item)
    return tuple(sorted(found - {""}, key=lambda item: (0, item) if isinstance(item, str) else (1, str(as_json(item)))))


def as_json(item: Protected) -> str | dict[str, Any]:
    if isinstance(item, str):
        return item
    return {"syntax": "re" if isinstance(item, re.Pattern) else "regex", "pattern": item.pattern, "flags": item.flags}
