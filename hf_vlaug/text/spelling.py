"""Which strings are real words, by pyspellchecker's lists."""

import unicodedata
from collections.abc import Mapping
from functools import cache

from spellchecker import SpellChecker

LANGUAGES = tuple(sorted(SpellChecker.languages()))
_NOT_LATIN = ("ar", "fa", "ru")


@cache
def word_counts(language: str) -> Mapping[str, int]:
    """Return how often each word, in lower case, stands in a large corpus."""
    return SpellChecker(language).word_frequency.dictionary


def words_like(word: str, language: str | None) -> Mapping[str, int]:
    """Return the list that `word` could be in, which its script may settle. It is empty if there is none."""
    if word < "\u0370" or "\u1e00" <= word < "\u1f00":
        return {} if language is None or language in _NOT_LATIN else word_counts(language)
    if "\u0400" <= word < "\u0500":
        return word_counts("ru")
    return word_counts("fa" if language == "fa" else "ar") if "\u0600" <= word < "\u0700" else {}


def is_real_word(word: str, language: str | None) -> bool:
    return unicodedata.normalize("NFC", word.lower()) in words_like(word, language)
