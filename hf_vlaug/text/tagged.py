"""Words with a tag each, seen as one text, and their tags kept in line through edits.

The words are a list, or are found in running text: character spans are then one more way of writing the tags.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from typing import Any, Self

import regex
from rapidfuzz.distance import Postfix, Prefix

from hf_vlaug.text.edits import Edit, apply_edits
from hf_vlaug.text.protection import ProtectedText, Span
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.words import UNSPACED

_SPACE, _EMPTY = "\u2420", "\u2400"  # These keep a word that has spaces, or no letters, one word of the text.
# A tagger is given texts alone. It knows running text by this ending, which `joined` never writes.
RUNNING = "\n"
_RUN = regex.compile(rf"[[\w\p{{M}}\p{{Cf}}]--[{UNSPACED}]]++", regex.V1)
_PIECE = regex.compile(rf"{_RUN.pattern}|\S[\p{{M}}\p{{Cf}}]*+", regex.V1)
_OUTSIDE = -1
_scheme_of = lru_cache(maxsize=256)(Scheme)


class TagList(list[Any]):
    """A row's tags as its dataset has them, with the names of all that dataset's tags, in order."""

    def __init__(self, tags: Iterable[Any], names: Sequence[str]) -> None:
        super().__init__(tags)
        self.names = tuple(names)


class WordsWithColumns(list[str]):
    """Words on which other columns depend. The attributes are those of `Tagged`."""

    def __init__(self, words: Iterable[str], keeps_words: bool, further: Sequence[TagList]) -> None:
        super().__init__(words)
        self.keeps_words, self.further = keeps_words, further


class WordsOfText(list[str]):
    """The words of a running text. A mark is one, as is each letter of a script without spaces."""

    def __init__(self, text: str) -> None:
        self.text = text if isinstance(text, ProtectedText) else ProtectedText(text)
        self.spans, self.keeps_words = word_spans(text + RUNNING), self.text.keeps_words
        super().__init__(text[start:end] for start, end in self.spans)

    def under(self, span: Span) -> range:
        """Return the words that a span touches."""
        first = bisect_right(self.spans, span[0], key=lambda word: word[1])
        return range(first, bisect_left(self.spans, span[1], key=lambda word: word[0]))

    def are_whole(self, span: Span) -> bool:
        """Tell whether a span begins and ends where words do."""
        words = self.under(span)
        return bool(words) and (self.spans[words[0]][0], self.spans[words[-1]][1]) == span


def joined(words: Iterable[str]) -> str:
    return " ".join(re.sub(r"\s", _SPACE, word) or _EMPTY for word in words)


def for_a_tagger(words: Iterable[str]) -> str:
    return words.text + RUNNING if isinstance(words, WordsOfText) else joined(words)


def word_spans(text: str) -> list[Span]:
    return [word.span() for word in (_PIECE.finditer(text) if text.endswith(RUNNING) else re.finditer("[^ ]+", text))]


def located_words(text: str) -> list[tuple[int, str]]:
    """Undo `for_a_tagger`, and give each word's offset."""
    return [(start, _unescaped(text[start:end])) for start, end in word_spans(text)]


@dataclass(frozen=True)
class Tagged:
    """Where the tags mark no entities, or have no names, each word counts as an entity: it can only be misspelt.

    Attributes:
        spellings: Each tag that a word may be given, with the way in which the user writes it.
        origins: For an edited row, the original word that each word came from, or None.
        running: The text whose `WordsOfText` the words are, unless they came as a list.
        keeps_words: Each word must stay one word.
        further: The same words with other entities, such as nested ones, which must stay as well.
    """

    words: tuple[str, ...]
    tags: tuple[str, ...]
    spellings: tuple[tuple[str, Any], ...]
    misspells_entities: bool = True
    origins: tuple[int | None, ...] = ()
    running: ProtectedText | None = field(default=None, repr=False)
    keeps_words: bool = field(default=False, repr=False)
    further: tuple["Tagged", ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if len(self.words) != len(self.tags):
            raise ValueError(f"{len(self.words)} words have {len(self.tags)} tags, in {self.text!r:.80}.")

    @cached_property
    def text(self) -> str:
        return joined(self.words) if self.running is None else self.running[:]

    @property
    def labels(self) -> list[Any]:
        return list(map(dict(self.spellings).__getitem__, self.tags))

    @cached_property
    def scheme(self) -> Scheme:
        return _scheme_of(tuple(name for name, _ in self.spellings))

    @cached_property
    def entities(self) -> list[range]:
        return self.scheme.entities(self.tags)

    @cached_property
    def spans(self) -> list[Span]:
        """Each word's place in the text."""
        return word_spans(self.text + self._ending)

    def closed(self, to_slips: bool) -> list[Span]:
        """Return the spans that no other word may enter or, with `to_slips`, that may not even be misspelt."""
        entities = [] if to_slips and self.misspells_entities else self.entities
        own = ((self.spans[words[0]][0], self.spans[words[-1]][1]) for words in entities)
        return [*self._kept, *own, *(span for row in self.further for span in row.closed(to_slips))]

    def allows(self, edit: Edit, respells: bool) -> bool:
        """`respells` says that the edit leaves the same words, spelled in another way."""
        touched = self._touched(edit)
        if not respells and any(self._entity_of[word] != _OUTSIDE for word in touched):
            return False
        if not all(row.allows(edit, respells) for row in self.further):
            return False
        letters = edit.text + self.text[edit.start : edit.end]
        is_one_word = " " not in letters if self.running is None else _RUN.fullmatch(letters)
        return bool(len(set(touched)) == 1 and edit.text and is_one_word) or self.after([edit]) is not None

    def after(self, edits: Iterable[Edit]) -> Self | None:
        """Return the edited row, or None if its entities would not be the same ones."""
        edits = sorted(map(self.narrowed, edits), key=lambda edit: (edit.start, edit.end))
        further = tuple(filter(None, (row.after(edits) for row in self.further)))
        if any(map(self._harms, edits)) or len(further) < len(self.further):
            return None
        owners, cursor = [], 0
        for edit in edits:
            owners += [*self._owners[cursor : edit.start], *[next(iter(self._touched(edit)), None)] * len(edit.text)]
            cursor = edit.end
        owners += self._owners[cursor:]
        text, words, origins = apply_edits(self.text, edits), [], []
        for start, end in word_spans(text + self._ending):
            own = [owner for owner in owners[start:end] if owner is not None]
            if len({self._entity_of[owner] for owner in own}) > 1:
                return None
            is_same = own and self.text[slice(*self.spans[own[0]])] == text[start:end]
            words.append(self.words[own[0]] if is_same else _unescaped(text[start:end]))
            origins.append(own[0] if own else None)
        tags = self._tags_for(origins)
        if tags is None or (self.keeps_words and origins != list(range(len(self.words)))):
            return None
        running = None if self.running is None else ProtectedText(text)
        edited = replace(
            self, words=tuple(words), tags=tuple(tags), origins=tuple(origins), running=running, further=further
        )
        return edited if edited._entity_of == list(map(self._entity_at, origins)) else None

    def narrowed(self, edit: Edit) -> Edit:
        """In running text, a mark that an edit puts beside a word must not become part of its entity."""
        if self.running is None or edit.end > len(self.text):
            return edit
        old = self.text[edit.start : edit.end]
        before = Prefix.similarity(old, edit.text)
        behind = Postfix.similarity(old[before:], edit.text[before:])
        new = edit.text[before : len(edit.text) - behind]
        return replace(edit, start=edit.start + before, end=edit.end - behind, text=new) if edit.text else edit

    def _harms(self, edit: Edit) -> bool:
        touched = self._touched(edit)
        if edit.end > len(self.text) or len({self._entity_of[word] for word in touched}) > 1:
            return True
        if self.running and any(edit.start < end and start < edit.end for start, end in self.running.kept):
            return True
        parts = (self.spans[word] for word in touched if self._entity_of[word] != _OUTSIDE)
        return not edit.text and any(edit.start <= start and end <= edit.end for start, end in parts)

    def _tags_for(self, origins: list[int | None]) -> list[str] | None:
        tags: list[str] = []
        for entity, group in groupby(origins, self._entity_at):
            own = list(group)
            if entity == _OUTSIDE:
                new = self.scheme.outside and [self.scheme.outside if at is None else self.tags[at] for at in own]
            else:
                new = self.scheme.resized([self.tags[word] for word in self.entities[entity]], len(own))
            if not new:
                return None
            tags += new
        return None if any(self._parts_twins(*pair) for pair in pairwise(origins)) else tags

    def _parts_twins(self, before: int | None, origin: int | None) -> bool:
        """IOB1 and IOE1 mark an entity's edge only where the next is of its type, so no word may come between."""
        if before is None or origin is not None or before + 1 == len(self.tags):
            return False
        first, second = (self.scheme.tags[name] for name in self.tags[before : before + 2])
        return first.kind is not None and first.kind == second.kind

    def _touched(self, edit: Edit) -> list[int]:
        return [word for word in self._owners[edit.start : edit.end] if word is not None]

    def _entity_at(self, origin: int | None) -> int:
        return _OUTSIDE if origin is None else self._entity_of[origin]

    @property
    def _ending(self) -> str:
        return "" if self.running is None else RUNNING

    @property
    def _kept(self) -> Sequence[Span]:
        if self.running is not None:
            return self.running.kept
        return [span for span, word in zip(self.spans, self.words, strict=True) if joined([word]) != word]

    @cached_property
    def _owners(self) -> list[int | None]:
        """The word that each character of the text belongs to."""
        owners: list[int | None] = [None] * len(self.text)
        for word, (start, end) in enumerate(self.spans):
            owners[start:end] = [word] * (end - start)
        return owners

    @cached_property
    def _entity_of(self) -> list[int]:
        numbers = {word: number for number, words in enumerate(self.entities) for word in words}
        return [numbers.get(word, _OUTSIDE) for word in range(len(self.words))]


def _unescaped(word: str) -> str:
    return word.replace(_SPACE, " ").replace(_EMPTY, "")
