"""Find the numbers in a row that may be character offsets, going by their names and their shape."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from hf_vlaug.data.cells import number_in
from hf_vlaug.data.columns import words_of

_STARTS, _ENDS = {"start", "begin", "beg", "from", "onset"}, {"end", "stop", "to"}
_PLACES = {"offset", "position", "pos", "index", "idx", "indice", "indexe"}
_LENGTHS, _WORDS = {"length", "len"}, {"word", "token", "tok"}
_SPANS = {"span", "offset", "entity", "entitie", "ent", "mention", "annotation", "highlight", "range", "position"}
_IN_A_TEXT = {"char", "character", "token", "tok", "word", "answer", "text", "target", "term", "aspect", "keyword"}
_IN_A_TEXT |= {"subj", "subject", "obj", "object", "head", "tail", "e", "sentence", "label", *_PLACES, *_SPANS}
_NO_TEXT = {"time", "timestamp", "ts", "date", "year", "month", "week", "day", "hour", "minute", "min", "second", "sec"}
_NO_TEXT |= {"ms", "frame", "page", "line", "row", "age", "price", "id", "utc", "tz", "timezone", "zone"}
_KINDS = ("label", "labels", "label_", "type", "entity_type", "entity_group", "tag", "category", "kind", "entity")
_WRITTEN_OUT = re.compile(r"(?:[^\W\d]+[:,|])?(\d{1,9})\s*[-:,| ]\s*(\d{1,9})(?:[\s;,:|].*)?", re.DOTALL)
_WITH_A_LABEL = re.compile(r"\d{1,9}([:,|])\d{1,9}\1[^\W\d]")  # As in "33:39:city".


class Cell(NamedTuple):
    """Where a value stands, so that it can be changed."""

    holder: Any
    key: Any

    def get(self) -> Any:
        return self.holder[self.key]

    def set(self, value: Any) -> None:
        """A number stays a float or a string if it was one."""
        self.holder[self.key] = type(self.get())(value)


class EndByLength(NamedTuple):
    """The end of a span that is given as a start and a length. Set the start first."""

    start: Cell
    length: Cell

    def get(self) -> Any:
        return float(self.start.get()) + float(self.length.get())

    def set(self, value: int) -> None:
        self.length.set(value - int(self.start.get()))


class SpanReference(NamedTuple):
    """One span, or one end of one.

    Attributes:
        path: The column, and the keys inside it.
        hints: The words of those names, but for "start" and "end".
        beside: The strings that stand with it. One may quote the span.
        kind: The label that it gives the span.
        is_legible: Its form is one in which new offsets can be written.
        is_vague: Its name means many things, as "index" does.
        partners: Where it stands in a row's own columns, the others that hold a part of it.
    """

    path: tuple[str, ...]
    hints: frozenset[str]
    start: Cell | None
    end: Cell | EndByLength | None
    beside: tuple[Cell, ...] = ()
    kind: str | None = None
    is_legible: bool = True
    is_vague: bool = False
    partners: tuple[str, ...] = ()

    @property
    def is_named_as_one(self) -> bool:
        """Tell whether it would be taken for a place in a text, whatever its numbers."""
        is_telling = self.hints & _SPANS or all(hint in _IN_A_TEXT or hint.isdecimal() for hint in self.hints)
        return not self.is_vague and bool(is_telling or self.kind)

    @property
    def is_bare(self) -> bool:
        """Its names would suit times or amounts as well, as "start" and "end" do."""
        return (self.hints == {"offset"} and not self.end) or (self.hints - {"range"}).isdisjoint(_IN_A_TEXT)

    @property
    def numbers(self) -> list[float]:
        return [float(slot.get()) for slot in (self.start, self.end) if slot]

    @property
    def has_a_fraction(self) -> bool:
        return any(_is_fraction(slot.get()) for slot in (self.start, self.end) if slot)

    @property
    def may_count_words(self) -> bool:
        own = _words(self.path[-1])
        return "word" in own and "char" not in own

    @property
    def counts_words(self) -> bool:
        own = _words(self.path[-1])
        return len(own) > 1 and not own.isdisjoint({"token", "tok"}) and own.isdisjoint({"char", "offset"})


def may_point(name: str, cell: Any) -> bool:
    """A quick look, which spares most columns."""
    if cell is None or isinstance(cell, str | int | float):
        return _is_suggestive(name) or (
            isinstance(cell, str) and (cell[:1] in ("[", "{", "(") or bool(_WITH_A_LABEL.match(cell)))
        )
    return not isinstance(cell, bytes)


def pointers_in(value: Any, path: tuple[str, ...] = (), is_nested: bool = False) -> Iterator[SpanReference]:
    """`value` is an `opened` row, or a part of one."""
    if isinstance(value, dict):
        yield from _in_an_object(value, path)
        return
    hints = _words(path[-1])
    is_named = bool(hints & _SPANS or (hints & _WORDS and hints & _PLACES)) and hints.isdisjoint(_NO_TEXT)
    may_be_written = isinstance(value, str) and (is_named or hints == {"slot"} or _WITH_A_LABEL.match(value))
    if may_be_written and (match := _WRITTEN_OUT.fullmatch(value)):
        yield SpanReference(path, hints, Cell(match, 1), Cell(match, 2), is_legible=False, is_vague=not is_named)
    if not isinstance(value, list) or hints & _NO_TEXT:
        return
    reads_strings = is_nested and (is_named or "label" in hints)  # Elsewhere they are words, or codes.
    numbers = [at for at, item in enumerate(value) if _is_number(item)]
    numbers = [at for at in numbers if reads_strings or not isinstance(value[at], str)]
    strings = tuple(Cell(value, at) for at, item in enumerate(value) if isinstance(item, str) and at not in numbers)
    is_a_span = len(numbers) == 2 or (len(numbers) == 3 and is_nested)
    if is_a_span and numbers[1] == numbers[0] + 1 and len(numbers) + len(strings) == len(value) <= 5:
        kind = str(strings[-1].get() if strings else value[-1]) if len(value) > 2 else None
        if strings or is_named:
            yield SpanReference(path, hints, Cell(value, numbers[0]), Cell(value, numbers[1]), strings, kind)
        else:
            yield SpanReference(path, hints, Cell(value, 0), Cell(value, 1), is_legible=False, is_vague=True)
    elif len(numbers) < len(value):
        for item in value:
            yield from pointers_in(item, path, is_nested=True)
    elif is_named:  # Each character's own offset, say.
        yield from (SpanReference(path, hints, Cell(value, at), None, is_legible=False) for at in numbers)


def _in_an_object(found: dict[str, Any], path: tuple[str, ...]) -> Iterator[SpanReference]:
    ends: defaultdict[frozenset[str], list[str | None]] = defaultdict(lambda: [None, None])
    for key, value in found.items():
        words, first = _words(key), value[0] if isinstance(value, list) and value else value
        is_an_end = words & (_STARTS | _ENDS) or (words & _PLACES and not isinstance(value, list))
        if not is_an_end or not _is_number(first):
            yield from pointers_in(value, (*path, key))
        elif words.isdisjoint(_NO_TEXT):
            ends[words - _STARTS - _ENDS][bool(words & _ENDS)] = key
    for stem, keys in ends.items():
        name = str(keys[0] or keys[1])
        hints, others = stem.union(*map(_words, path)), [key for key in found if key not in keys]
        if hints & _NO_TEXT:
            continue
        is_vague = not all(keys) and _words(name).isdisjoint({"start", "begin", "end", "offset", "char"})
        lengths = (key for key in others if _words(key) & _LENGTHS and _words(key) - _LENGTHS <= stem)
        length = None if is_vague or keys[1] else next(lengths, None)
        # `datasets` turns a list of objects into an object of lists.
        for at in range(len(found[name])) if isinstance(found[name], list) else [None]:
            slots = {key: _slot(found, key, at) for key in found}
            start, end = (slots.get(key) if key else None for key in keys)
            beside = tuple(slot for key in others if (slot := slots[key]) and isinstance(slot.get(), str))
            kinds = (slot.get() for key in _KINDS if path and (slot := slots.get(key)))
            kind = next((str(kind[0] if isinstance(kind, list) else kind) for kind in kinds if kind or kind == 0), None)
            if all(_is_number(slot.get()) for slot in (start, end) if slot):
                own = (key for key, slot in slots.items() if slot and (at is not None or key in (*keys, length)))
                size = slots[length] if length else None
                last = EndByLength(start, size) if start and size and _is_number(size.get()) else end
                partners = () if path else tuple(own)
                yield SpanReference((*path, name), hints, start, last, beside, kind, True, is_vague, partners)


def _slot(found: dict[str, Any], key: str, at: int | None) -> Cell | None:
    if at is None:
        return Cell(found, key)
    return Cell(found[key], at) if isinstance(found[key], list) and at < len(found[key]) else None


def _is_number(value: Any) -> bool:
    return number_in(value) is not None or _is_fraction(value)


def _is_fraction(value: Any) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"\d*\.\d+", value))
    return isinstance(value, float) and value % 1 > 0


def _is_suggestive(name: str) -> bool:
    return not _words(name).isdisjoint(_STARTS | _ENDS | _PLACES | _SPANS | _LENGTHS | {"slot"})


@lru_cache(maxsize=1024)
def _words(name: object) -> frozenset[str]:
    """Plurals are left out. A number stays, to tell start1 from start2."""
    parts = (part for word in words_of(str(name)) for part in re.findall(r"\d+|[^\W\d]+", word))
    return frozenset(part if part in ("pos", "ts", "ms") else part.removesuffix("s") for part in parts)
