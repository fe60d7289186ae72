"""Tagging data: find its column of tags or spans, and read a row's tags against a tagger's classes."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from hf_vlaug.data.cells import items_in, list_in, opened, words_in
from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.labels import LabelMap, is_unlabelled, spell_label
from hf_vlaug.data.offset_candidates import may_point, pointers_in
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.tagged import Tagged, TagList

_TAGS = ("tags", "ner_tags", "labels", "ner")
_SPANS = ("labels", "entities", "ents", "spans", "annotations", "annotation")


def read_tagged(words: Any, tags: Any, misspells_entities: bool, has_outside: bool = False) -> Tagged:
    """With no `tags`, no word is an entity. `has_outside` says that O is a tag, even if this row has none."""
    running, keeps_words = getattr(words, "text", None), getattr(words, "keeps_words", False)
    further = tuple(read_tagged(list(words), own, misspells_entities) for own in getattr(words, "further", ()))
    words, names = words_in(words), getattr(tags, "names", ())
    given = ["O"] * len(words) if tags is None else items_in(tags)
    read = [_tag_name(tag, names) for tag in given]
    is_numbered = not all(isinstance(tag, str) and not tag.isdecimal() for tag in given)
    spellings: dict[str, Any] = {name: number if is_numbered else name for number, name in enumerate(names)}
    if not (is_numbered or names) and (has_outside or (Scheme(read).has_letters and any(tag[1:] for tag in read))):
        spellings["O"] = "O"
    spellings |= dict(zip(read, given, strict=True))
    return Tagged(words, tuple(read), tuple(spellings.items()), misspells_entities, (), running, keeps_words, further)


def _tag_name(tag: Any, names: Sequence[str]) -> str:
    name = str(tag).strip()
    is_position = (number := spell_label(tag)).isdecimal() and not (isinstance(tag, str) and name in names)
    return names[int(number)] if is_position and int(number) < len(names) else name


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
        if any((is_unlabelled(tag) or tag in ("None", "-100")) and tag not in names for tag in row.tags):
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


def usual_tag_column(wanted: object, names: Sequence[str], values: Callable[[str], list[Any]], text: str) -> str | None:
    """Where no label column was named and none is called "label", return the one with the tags or the spans."""
    if wanted != "label" or matching_columns("label", names):
        return None
    tags, spans = ([name for usual in own for name in matching_columns(usual, names)] for own in (_TAGS, _SPANS))
    if (tags or spans) and holds_words(values(text)):
        return next((name for name in tags if any(list_in(cell) is not None for cell in values(name))), None)
    found = [name for name in tags if holds_tags(values(name), values(text))]
    found = found or [name for name in spans if holds_spans(values(name), name)]
    return next(iter(found or [name for name in spans if holds_nothing(values(name))]), None)


def holds_words(cells: Sequence[Any]) -> bool:
    """A CSV file has its lists written out. A text in brackets is none."""
    cells = [cell for cell in cells if cell is not None]
    lists = map(list_in, cells)
    return bool(cells) and all(words is not None and all(isinstance(w, str | None) for w in words) for words in lists)


def holds_tags(cells: Sequence[Any], texts: Sequence[Any]) -> bool:
    """Words and the tags of entities may also be plain strings, with spaces between."""
    rows = list(map(_items, cells))
    if not any(len(tags) == len(_items(text)) > 1 for tags, text in zip(rows, texts, strict=True)):
        return False
    return Scheme(str(tag) for tags in rows for tag in tags).marks_entities


def holds_spans(cells: Sequence[Any], name: str) -> bool:
    found = [pointer for cell in cells if may_point(name, cell) for pointer in pointers_in(opened(cell), (name,))]
    spans = [pointer for pointer in found if pointer.kind and pointer.start and pointer.end]
    return bool(spans) and not any(span.has_a_fraction for span in spans)


def holds_nothing(cells: Sequence[Any]) -> bool:
    """Rows with no spans may fill a whole batch."""
    return any(cell is not None for cell in cells) and all(_is_empty(opened(cell)) for cell in cells)


def _is_empty(cell: Any) -> bool:
    return all(map(_is_empty, cell.values())) if isinstance(cell, dict) else cell in (None, [])


def _items(cell: Any) -> list[Any]:
    items = list_in(cell)
    return items if items is not None else cell.split() if isinstance(cell, str) else []
