"""What `thesaurus=` takes: nothing, a `Thesaurus`, a mapping, or a file."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import xxhash

from hf_vlaug.proposers.thesaurus.cached import CachedTable, Thesaurus
from hf_vlaug.proposers.thesaurus.english import Synonymy
from hf_vlaug.text.words import is_plain_word

_SEPARATOR = re.compile(r'[,;:|\t"]')


class Table(Protocol):
    def learn(self, words: Collection[str]) -> None: ...

    def synonyms(self, word: str) -> Synonymy: ...

    def digest(self) -> str: ...


class _GivenTable:
    def __init__(self, entries: Iterable[tuple[Any, Any]]) -> None:
        self._entries: dict[str, Synonymy] = {}
        for word, others in entries:
            others = [others] if isinstance(others, str) else others
            if not isinstance(word, str) or not is_plain_word(word := word.strip().lower()):
                raise ValueError(f"the thesaurus has an entry for {word!r}, which is not one word.")
            if not isinstance(others, Collection) or not all(isinstance(other, str) for other in others):
                raise ValueError(f'the thesaurus must give "{word}" a list of strings, not {others!r}.')
            found = {other.strip().lower() for other in others} - {"", word}
            self._entries[word] = {other: [] for other in sorted(found.union(self._entries.get(word, ())))}

    def learn(self, words: Collection[str]) -> None:
        """It has all that it will have."""

    def synonyms(self, word: str) -> Synonymy:
        return self._entries.get(word, {})

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(json.dumps(self._entries, sort_keys=True).encode())


def as_table(source: object, language: str | None) -> Table:
    if source is None or isinstance(source, Thesaurus):
        return CachedTable(source or Thesaurus(), language)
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
