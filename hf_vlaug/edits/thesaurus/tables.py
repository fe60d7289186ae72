"""What `thesaurus=` takes: nothing, a `Thesaurus`, a mapping, or a file."""

import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import xxhash

from hf_vlaug.edits.thesaurus.english import EnglishTable
from hf_vlaug.text.fixed_words import is_in_name
from hf_vlaug.text.grammar import is_contracted, wrong_articles
from hf_vlaug.text.languages import word_counts
from hf_vlaug.text.names import is_surely_no_name, may_be_name
from hf_vlaug.text.words import is_plain_word, standard_marks

_SEPARATOR = re.compile(r'[,;:|\t"]')
_COMMON = 500  # A rarer word of the list may be a brand.
_REACH = 80  # Characters each side of a word, in which a table looks for its sense.


class Table(Protocol):
    def learn(self, words: Collection[str]) -> None: ...

    def synonyms(self, word: str, before: str, after: str) -> list[str]:
        """All three are in lower case, composed, and with a keyboard's apostrophes."""

    def digest(self) -> str: ...


@runtime_checkable
class TableFinder(Protocol):
    """Names models that find synonyms, as `Thesaurus` does."""

    def table(self, language: str | None) -> Table: ...


class _GivenTable:
    def __init__(self, entries: Iterable[tuple[Any, Any]]) -> None:
        self._entries: dict[str, list[str]] = {}
        for given, others in entries:
            others = [others] if isinstance(others, str) else others
            if not isinstance(given, str) or not is_plain_word(word := _as_looked_up(given.strip())):
                raise ValueError(f"the thesaurus has an entry for {given!r}, which is not one word.")
            if not isinstance(others, Collection) or not all(isinstance(other, str) for other in others):
                raise ValueError(f'the thesaurus must give "{word}" a list of strings, not {others!r}.')
            found = {_as_meant(other.strip(), given.strip()) for other in others}
            self._entries[word] = sorted(found.union(self._entries.get(word, ())) - {"", word})

    def learn(self, words: Collection[str]) -> None:
        """It has all that it will have."""

    def synonyms(self, word: str, before: str, after: str) -> list[str]:
        return self._entries.get(word, [])

    def digest(self) -> str:
        # A stored audit holds the hash of this form.
        entries = {word: {other: list[str]() for other in others} for word, others in self._entries.items()}
        return xxhash.xxh3_128_hexdigest(json.dumps(entries, sort_keys=True).encode())


def synonyms_at(table: Table, text: str, start: int, end: int, language: str | None) -> list[str]:
    """Return the words that may replace `text[start:end]`, each in lower case or as the user spells it."""
    word, before = text[start:end], text[max(start - _REACH, 0) : start]
    found = table.synonyms(*map(_as_looked_up, (word, before, text[end : end + _REACH])))
    if not found or language != "en":
        return found
    if is_contracted(text, start, end) or is_in_name(text, start, end) or not is_surely_no_name(text, start, end):
        return []
    article = "".join(before.split()[-1:])
    return [other for other in found if not wrong_articles(f"{article} {other}")]


def needs_models(table: Table | None) -> bool:
    return not isinstance(table, EnglishTable | _GivenTable | None)


def is_ready_made(language: str | None) -> bool:
    return language == "en"


def has_a_thesaurus(language: str | None, given: object) -> bool:
    return given is not None or is_ready_made(language)


def _as_looked_up(text: str) -> str:
    return unicodedata.normalize("NFC", standard_marks(text).lower())


def _as_meant(synonym: str, word: str) -> str:
    """Keep the user's spelling, as of "iPhone", unless a plain word's capitals are just those of the whole entry."""
    is_alike = word[:1].isupper() and synonym in (synonym.capitalize(), synonym.upper() * word.isupper())
    parts = synonym.lower().split()
    is_plain = is_alike and all(word_counts("en").get(part, 0) > _COMMON and not may_be_name(part) for part in parts)
    return synonym.lower() if is_plain else synonym


def as_table(source: object, language: str | None) -> Table:
    if source is None and not is_ready_made(language):
        raise ValueError(
            "the ready-made thesaurus is English. For synonyms in another language, give a table of your own as "
            "thesaurus (--thesaurus)."
        )
    if source is None:
        return EnglishTable()
    if isinstance(source, TableFinder):
        return source.table(language)
    if isinstance(source, Mapping):
        return _GivenTable(source.items())
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"thesaurus must be a mapping, a file or a Thesaurus, not {type(source).__name__}.")
    try:
        text = Path(source).read_text("utf-8-sig")
        entries = list(dict(json.loads(text)).items() if Path(source).suffix.lower() == ".json" else _lines(text))
    except (ValueError, TypeError) as error:
        raise ValueError(f'the thesaurus "{source}" must be UTF-8 text, or a JSON object: {error}') from None
    if not entries:
        raise ValueError(
            f'the thesaurus "{source}" has no entry. Write a word and its synonyms on each line, with commas.'
        )
    return _GivenTable(entries)


def _lines(text: str) -> Iterator[tuple[str, list[str]]]:
    """Titles, empty rows and a header are passed over."""
    for line in text.splitlines():
        fields = [field.strip() for field in _SEPARATOR.split(line) if field.strip()]
        if len(fields) > 1 and not fields[1].lower().startswith("synonym"):
            yield fields[0], fields[1:]
