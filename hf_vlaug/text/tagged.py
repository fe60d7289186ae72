"""A list of words with a tag each, seen as one text, and its tags kept in line through edits."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, Self

from hf_vlaug.text.edits import Edit

_BIO = re.compile(r"([BI])[-_](.+)", re.IGNORECASE)
_SPACE, _EMPTY = "\u2420", "\u2400"  # These keep a word that has spaces, or no letters, one word of the text.
_OUTSIDE = -1


class TagList(list[Any]):
    """A row's tags as its dataset has them, with the names of all that dataset's tags, in order."""

    def __init__(self, tags: Iterable[Any], names: Sequence[str]) -> None:
        super().__init__(tags)
        self.names = tuple(names)


def joined(words: Iterable[str]) -> str:
    return " ".join(re.sub(r"\s", _SPACE, word) or _EMPTY for word in words)


def located_words(text: str) -> list[tuple[int, str]]:
    """Undo `joined`, and give each word's offset."""
    return [(word.start(), _unescaped(word[0])) for word in re.finditer("[^ ]+", text)]


def entity_type(tag: str) -> str | None:
    return match[2] if (match := _BIO.fullmatch(tag)) else None


def is_inside(tag: str) -> bool:
    return entity_type(tag) is not None and tag[0] in "Ii"


def is_outside(tag: str) -> bool:
    return tag in ("O", "o")


def are_bio(tags: Iterable[str]) -> bool:
    return all(is_outside(tag) or entity_type(tag) for tag in tags)


@dataclass(frozen=True)
class Tagged:
    """Where the tags are not BIO, or have no names, each word counts as an entity: it can only be misspelt.

    Attributes:
        spellings: Each tag that a word may be given, with the way in which the user writes it.
        origins: For an edited row, the original word that each word came from, or None.
    """

    words: tuple[str, ...]
    tags: tuple[str, ...]
    spellings: tuple[tuple[str, Any], ...]
    misspells_entities: bool = True
    origins: tuple[int | None, ...] = ()

    def __post_init__(self) -> None:
        if len(self.words) != len(self.tags):
            raise ValueError(f"{len(self.words)} words have {len(self.tags)} tags, in {self.text!r:.80}.")

    @cached_property
    def text(self) -> str:
        return joined(self.words)

    @property
    def labels(self) -> list[Any]:
        return list(map(self._spelled.__getitem__, self.tags))

    @cached_property
    def entities(self) -> list[range]:
        """Return each entity's words. One may begin with I, as in IOB1."""
        if not self._is_bio:
            return [range(number, number + 1) for number in range(len(self.words))]
        found: list[range] = []
        for number, (before, tag) in enumerate(pairwise(["O", *self.tags])):
            if is_inside(tag) and entity_type(tag) == entity_type(before):
                found[-1] = range(found[-1].start, number + 1)
            elif not is_outside(tag):
                found.append(range(number, number + 1))
        return found

    def closed(self, to_slips: bool) -> list[tuple[int, int]]:
        """Return the spans that no other word may enter or, with `to_slips`, that may not even be misspelt."""
        odd = [range(n, n + 1) for n, word in enumerate(self.words) if joined([word]) != word]
        entities = [] if to_slips and self.misspells_entities else self.entities
        return [(self._starts[words.start], self._starts[words.stop] - 1) for words in (*odd, *entities)]

    def allows(self, edit: Edit, respells: bool) -> bool:
        """`respells` says that the edit leaves the same words, spelled in another way."""
        touched = {self._owners[at] for at in range(edit.start, edit.end)} - {None}
        if not respells and any(self._entity_of[word] != _OUTSIDE for word in touched):  # type: ignore[index]
            return False
        is_within_a_word = len(touched) == 1 and edit.text and " " not in edit.text + self.text[edit.start : edit.end]
        return bool(is_within_a_word) or self.after([edit]) is not None

    def after(self, edits: Iterable[Edit]) -> Self | None:
        """Return the edited row, or None if its entities would not be the same ones."""
        letters: list[tuple[str, int | None]] = []
        cursor = 0
        for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
            touched = [word for word in self._owners[edit.start : edit.end] if word is not None]
            if len({self._entity_of[word] for word in touched}) > 1 or (not edit.text and self._loses_a_part(edit)):
                return None
            letters += zip(self.text[cursor : edit.start], self._owners[cursor : edit.start], strict=True)
            letters += [(letter, touched[0] if touched else None) for letter in edit.text]
            cursor = edit.end
        letters += zip(self.text[cursor:], self._owners[cursor:], strict=True)
        words, origins = [], []
        for run in (list(run) for is_gap, run in groupby(letters, lambda pair: pair[0] == " ") if not is_gap):
            owners = [owner for _, owner in run if owner is not None]
            if len({self._entity_of[owner] for owner in owners}) > 1:
                return None
            word = "".join(letter for letter, _ in run)
            is_same = owners and joined([self.words[owners[0]]]) == word
            words.append(self.words[owners[0]] if is_same else _unescaped(word))
            origins.append(owners[0] if owners else None)
        tags = tuple(map(self._tag_for, origins, [None, *origins]))
        if not self._spelled.keys() >= set(tags):
            return None
        edited = replace(self, words=tuple(words), tags=tags, origins=tuple(origins))
        return edited if edited._entity_of == list(map(self._entity_at, origins)) else None

    def _tag_for(self, origin: int | None, previous: int | None) -> str:
        """The empty tag is for a word that can have none."""
        if origin is None:
            return next(filter(is_outside, self._spelled), "") if self._is_bio else ""
        tag = self.tags[origin]
        if origin != previous or (self._is_bio and is_outside(tag)):
            return tag
        kin = (name for name in self._spelled if is_inside(name) and entity_type(name) == entity_type(tag))
        return next(kin, "") if self._is_bio else ""

    def _loses_a_part(self, deletion: Edit) -> bool:
        spans = ((self._starts[word], self._starts[word + 1] - 1) for words in self.entities for word in words)
        return any(deletion.start <= start and end <= deletion.end for start, end in spans)

    def _entity_at(self, origin: int | None) -> int:
        return _OUTSIDE if origin is None else self._entity_of[origin]

    @cached_property
    def _spelled(self) -> dict[str, Any]:
        return dict(self.spellings)

    @cached_property
    def _is_bio(self) -> bool:
        return are_bio(self._spelled)

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate((max(len(word), 1) + 1 for word in self.words), initial=0))

    @cached_property
    def _owners(self) -> list[int | None]:
        """The word that each character of the text belongs to."""
        return [owner for n, word in enumerate(self.words) for owner in [*[n] * max(len(word), 1), None]][:-1]

    @cached_property
    def _entity_of(self) -> list[int]:
        numbers = {word: number for number, words in enumerate(self.entities) for word in words}
        return [numbers.get(word, _OUTSIDE) for word in range(len(self.words))]


def _unescaped(word: str) -> str:
    return word.replace(_SPACE, " ").replace(_EMPTY, "")
