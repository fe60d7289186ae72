"""Tell tagging data by what its columns hold: words and their tags, or a text and its spans."""

from collections.abc import Callable, Sequence
from typing import Any

from hf_vlaug.data.columns import matching_columns
from hf_vlaug.data.lists import list_in
from hf_vlaug.data.pointers import may_point, opened, pointers_in
from hf_vlaug.text.schemes import Scheme

_TAGS = ("tags", "ner_tags", "labels", "ner")
_SPANS = ("labels", "entities", "ents", "spans", "annotations", "annotation")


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
    found = (pointer for cell in cells if may_point(name, cell) for pointer in pointers_in(opened(cell), (name,)))
    return any(pointer.kind and pointer.start and pointer.end for pointer in found)


def holds_nothing(cells: Sequence[Any]) -> bool:
    """Rows with no spans may fill a whole batch."""
    return any(cell is not None for cell in cells) and all(_is_empty(opened(cell)) for cell in cells)


def _is_empty(cell: Any) -> bool:
    return all(map(_is_empty, cell.values())) if isinstance(cell, dict) else cell in (None, [])


def _items(cell: Any) -> list[Any]:
    items = list_in(cell)
    return items if items is not None else cell.split() if isinstance(cell, str) else []
