"""Read a row's tags against a tagger's classes. The two may be in different schemes, so they meet as entities."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.lists import items_in, read_tagged
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.tagged import Tagged, TagList


class TagReader:
    """`own` are the names of the dataset's tag numbers, where it has them.

    Attributes:
        classes: The tagger's tags. Where those are LABEL_0 and so on, the dataset's names stand in.
        kinds: The tagger's types of entity.
    """

    def __init__(self, classes: tuple[str, ...], own: tuple[str, ...]) -> None:
        if not Scheme(classes).marks_entities:
            classes = tuple(map(LabelMap(dict(enumerate(classes)), own).name_of, range(len(classes))))
        self.classes, self.scheme, self._own = classes, Scheme(classes), own
        self.kinds = _kinds_in(self.scheme)
        self._kinds = LabelMap(dict(enumerate(self.kinds)), _kinds_in(Scheme(own)))

    def read(self, words: Any, tags: Any, misspells_entities: bool = True) -> tuple[Tagged, list[str]]:
        """Return the row, and the tagger's name for the type of each of its entities."""
        given = items_in(tags)
        # A split word may take one of the tagger's own tags, unless the row is in another scheme.
        is_foreign = any(isinstance(tag, str) and not tag.isdecimal() and tag not in self.classes for tag in given)
        names = self._own or (() if is_foreign and self.scheme.marks_entities else self.classes)
        row = read_tagged(words, TagList(given, names), misspells_entities, self.scheme.marks_entities)
        if any(tag in ("", "None", "-1", "-100") and tag not in names for tag in row.tags):
            raise ValueError(f"every word needs a tag, but a row has {given!r:.80}.")
        found = self._kinds.to_model(row.scheme.tags[row.tags[entity.start]].kind for entity in row.entities)
        if None in found or any(tag.isdecimal() and tag not in names for tag in row.tags):
            raise ValueError(f"a row has tags that are none of the {len(names or self.classes)}: {given!r:.80}.")
        return row, [self.kinds[index] for index in found if index is not None]


@lru_cache(maxsize=4)
def _reader(classes: tuple[str, ...], own: tuple[str, ...]) -> TagReader:
    return TagReader(classes, own)


def tag_reader(classes: Sequence[object], own: Sequence[str] | None) -> TagReader:
    return _reader(tuple(map(str, classes)), tuple(own or ()))


def _kinds_in(scheme: Scheme) -> list[str]:
    return list(dict.fromkeys(tag.kind for tag in scheme.tags.values() if tag.kind is not None))
