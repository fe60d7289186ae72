"""Read JSON a row at a time. Arrow's own reader would turn strings that look like dates into timestamps."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from hf_vlaug.data.batch import array_of
from hf_vlaug.data.columns import matching_columns, refuse_doubled
from hf_vlaug.data.source import (
    DEEPEST,
    LONGEST_ROW,
    DataSource,
    FileContents,
    check_width,
    choose_split,
    chunks,
    file_format,
    open_text,
    too_deep,
    too_long,
)

_SPACE = re.compile(r"[\s\ufeff]*")
_PAIR = re.compile(r'\[\s*"')  # spaCy's row: a text, then its entities.
_KINDS = {bool: "true or false", int: "numbers", float: "numbers", str: "strings", list: "lists", dict: "objects"}
_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}  # Floats first: they hold both.


def read_json(source: DataSource) -> FileContents:
    keys = _keys_with_rows(source) if file_format(Path(source.name))[0] == ".json" else []
    split = choose_split(keys, source, "key") if len(keys) > 1 else None
    key = split if len(keys) > 1 else next(iter(keys), None)
    shape = _JsonShape()
    for chunk in chunks(islice(_rows(source, key), source.limit)):
        shape.add(chunk)
        if not shape.keys:
            raise ValueError("its first rows are empty objects. Remove them.")
    schema = pa.schema({name: part.arrow_type() for name, part in shape.keys.items()})
    return FileContents(
        schema, (_batch(chunk, schema) for chunk in chunks(islice(_rows(source, key), source.limit))), split
    )


def _keys_with_rows(source: DataSource) -> list[str]:
    """Find where a file such as {"version": 1, "data": [...]} keeps its rows."""
    with open_text(source, newline=None) as file:
        text, keys, holding = _Text(file), [], []
        if text.next() != "{":
            return []
        for key in text.keys():  # noqa: SIM118
            keys.append(key)
            if text.next() == "[":
                holding += [key] * ({type(item) for _, item in text.items()} == {dict})
            elif text.value() and any(matching_columns(wanted, [key]) for wanted in source.text_columns):
                return []  # The object is a row itself.
        refuse_doubled(keys, "its first object")
        return [] if text.next() else holding


def _rows(source: DataSource, key: str | None) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(source, newline=None) as file:
        text = _Text(file)
        for size, row in text.values() if key is None else text.items_under(key):
            if isinstance(row, list) and list(map(type, row)) == [str, dict]:
                row = {"text": row[0], **row[1]}
            if not isinstance(row, dict):
                raise ValueError(f"line {text.line()} must hold JSON objects, one for each row.")
            yield size, row


class _Text:
    """A window on the file, which always has a whole row ahead. `json` parses the rows; this steps between them."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._window, self._at, self._lines_passed, self._has_more = file, "", 0, 0, True

    def line(self) -> int:
        return self._lines_passed + self._window.count("\n", 0, self._at) + 1

    def next(self) -> str:
        """Go to the next character that is no space, and return it. It is "" at the end."""
        while True:
            self._at = _SPACE.match(self._window, self._at).end()  # type: ignore[union-attr]
            if not self._has_more or len(self._window) - self._at > LONGEST_ROW + 100:
                return self._window[self._at : self._at + 1]
            more = self._file.read(LONGEST_ROW // 4)
            self._lines_passed = self.line() - 1
            self._window, self._at, self._has_more = self._window[self._at :] + more, 0, bool(more)

    def value(self) -> tuple[int, Any]:
        """Return the next value's length, and the value."""
        self.next()
        try:
            value, end = _DECODER.raw_decode(self._window, self._at)
        except json.JSONDecodeError as error:
            end = len(self._window) if error.msg.startswith("Unterminated") else error.pos
            if end - self._at <= LONGEST_ROW:
                raise self._invalid(error.msg) from None
        except RecursionError:
            raise too_deep(f"the row on line {self.line()}") from None
        except ValueError as error:
            raise ValueError(f"on line {self.line()}, {error}") from None
        if (size := end - self._at) > LONGEST_ROW:
            raise too_long(f"the row on line {self.line()}")
        self._at = end
        return size, value

    def values(self) -> Iterator[tuple[int, Any]]:
        while first := self.next():
            holds_rows = first == "[" and not _PAIR.match(self._window, self._at)
            yield from self.items() if holds_rows else [self.value()]

    def items(self) -> Iterator[tuple[int, Any]]:
        return (self.value() for _ in self._parts("]"))

    def keys(self) -> Iterator[str]:
        """The caller reads each key's value."""
        for _ in self._parts("}"):
            if self.next() != '"':
                raise self._invalid("Expecting a name in double quotes")
            _, key = self.value()
            self._pass(":")
            yield key

    def items_under(self, wanted: str) -> Iterator[tuple[int, Any]]:
        for key in self.keys():
            for item in self.items() if self.next() == "[" else [self.value()]:
                if key == wanted:
                    yield item

    def _parts(self, closing: str) -> Iterator[None]:
        self._pass("[{")
        is_open = self.next() != closing or not self._pass(closing)
        while is_open:
            yield
            is_open = self._pass(f",{closing}") == ","

    def _pass(self, choices: str) -> str:
        if not (found := self.next()) or found not in choices:
            raise self._invalid(f"Expecting {' or '.join(map(repr, choices))}")
        self._at += 1
        return found

    def _invalid(self, cause: str) -> ValueError:
        return ValueError(f"the row on line {self.line()} is not valid JSON ({cause}).")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        refuse_doubled((key for key, _ in pairs), "an object")
    return found


def _float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text[:40]} is too large for a number. Put it in quotes.")
    return number


def _constant(text: str) -> float | None:
    """pandas has NaN for a missing value of any kind, and `json.dumps` writes it so."""
    return None if text == "NaN" else float(text)


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float, parse_constant=_constant)


class _JsonShape:
    """What one place in the rows holds. Arrow's own guess would take true for 1.0, and has no limits."""

    def __init__(self, column: str | None = None, depth: int = 0) -> None:
        self._are_in_spans = False  # Each list that holds these values has two numbers, as [26, 32, "LOC"] has.
        self._column, self._depth, self._objects, self._cells = column, depth, 0, 0
        self._kinds: set[type] = set()
        self._items: _JsonShape | None = None
        self.keys: dict[str, _JsonShape] = {}

    def add(self, values: list[Any]) -> None:
        place = "it" if self._column is None else f'column "{self._column}"'
        self._kinds |= set(map(type, values)) - {type(None)}
        if len(kinds := sorted({_KINDS[kind] for kind in self._kinds})) > 1 and not self._is_a_span_item:
            raise ValueError(f"{place} has {kinds[0]} beside {kinds[1]}. Give it one kind of value, such as strings.")
        if self._kinds & {list, dict} and self._depth > DEEPEST:
            raise too_deep(place)
        if list in self._kinds:
            may_be_spans = not self._items or self._items._are_in_spans
            self._items = self._items or _JsonShape(self._column, self._depth + 1)
            self._items._are_in_spans = may_be_spans and all(
                list(map(type, items[:5])).count(int) > 1 for items in values if items
            )
            self._items.add(list(chain.from_iterable(filter(None, values))))
        elif dict in self._kinds:
            by_key = defaultdict(list)
            for key, value in chain.from_iterable(found.items() for found in values if found):
                by_key[key].append(value)
            self._objects += len(values) - values.count(None)
            self._cells += sum(map(len, by_key.values()))
            check_width(place, len(self.keys.keys() | by_key.keys()), self._objects, self._cells)
            for key, found in by_key.items():
                if key not in self.keys:
                    self.keys[key] = _JsonShape(key if self._column is None else self._column, self._depth + 1)
                self.keys[key].add(found)

    @property
    def _is_a_span_item(self) -> bool:
        return self._are_in_spans and self._kinds == {int, str}

    def _has_spans(self) -> bool:
        return self._is_a_span_item or any(part._has_spans() for part in (self._items, *self.keys.values()) if part)

    def arrow_type(self) -> pa.DataType:
        if self._has_spans():
            return pa.json_()
        if self._items:
            return pa.list_(self._items.arrow_type())
        if dict in self._kinds:
            return pa.struct({key: part.arrow_type() for key, part in self.keys.items()})
        return next((arrow for kind, arrow in _TYPES.items() if kind in self._kinds), pa.null())


def _batch(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field in schema:
        try:
            columns.append(array_of([row.get(field.name) for row in rows], field.type))
        except UnicodeError:
            raise ValueError(f'column "{field.name}" has half a character, such as \\ud83d. Remove it.') from None
        except (pa.ArrowInvalid, OverflowError):
            raise ValueError(
                f'column "{field.name}" has a whole number too large to keep exactly. Put its numbers in quotes.'
            ) from None
    return pa.record_batch(columns, schema=schema)
