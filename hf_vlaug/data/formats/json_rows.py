"""Read JSON files. Arrow's own reader would turn strings that look like dates into timestamps."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from hf_vlaug.data.batch import array_of
from hf_vlaug.data.columns import matching_columns, refuse_doubled
from hf_vlaug.data.source import (
    DEEPEST,
    LONGEST_ROW,
    Contents,
    DataSource,
    check_width,
    choose_split,
    chunks,
    file_format,
    lines_in,
    open_text,
    too_deep,
    too_long,
)

_VALUE = re.compile(r"[^\s\ufeff]")
_KINDS = {bool: "true or false", int: "numbers", float: "numbers", str: "strings", list: "lists", dict: "objects"}
_TYPES = {float: pa.float64(), int: pa.int64(), bool: pa.bool_(), str: pa.string()}  # Floats first: they hold both.


def read_json(source: DataSource) -> Contents:
    """A file with one object a line is read a line at a time. Any other is held in memory."""
    whole, split = (None, None) if _has_a_row_a_line(source) else _read_whole(source)

    def rows() -> Iterator[list[dict[str, Any]]]:
        values = _by_line(source) if whole is None else ((len(repr(value)), value) for value in whole)
        numbered = enumerate(islice(values, source.limit), start=1)
        return chunks((size, _as_row(value, number, size)) for number, (size, value) in numbered)

    shape = _JsonShape()
    for chunk in rows():
        shape.add(chunk)
    schema = pa.schema({name: part.arrow_type() for name, part in shape.keys.items()})
    return Contents(schema, (_batch(chunk, schema) for chunk in rows()), split)


def _has_a_row_a_line(source: DataSource) -> bool:
    """Either layout is met under either name."""
    with open_text(source) as file:
        lines = (line.strip().removeprefix("\ufeff") for line in iter(partial(file.readline, LONGEST_ROW), ""))
        first, second, *_ = *islice(filter(None, lines), 2), "", ""
    if file_format(Path(source.name))[0] != ".json":
        return first.startswith("{") and first != "{"
    with suppress(ValueError):
        return bool(second) and {type(value) for value in _parsed(first)} == {dict}
    return False


def _by_line(source: DataSource) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines_in(source), start=1):
        for value in _parsed(line.rstrip(), number):
            yield len(line), value


def _read_whole(source: DataSource) -> tuple[list[Any], str | None]:
    """Return the rows, and the key that was chosen if several hold rows."""
    with open_text(source, newline=None) as file:
        values = list(_parsed(file.read()))
    keys = _keys_with_rows(values[0], source) if list(map(type, values)) == [dict] else []
    if not keys:
        return [row for value in values for row in (value if isinstance(value, list) else [value])], None
    split = choose_split(keys, source, "key") if len(keys) > 1 else None
    return values[0][split or keys[0]], split


def _keys_with_rows(found: dict[str, Any], source: DataSource) -> list[str]:
    """Find where a file such as {"version": 1, "data": [...]} keeps its rows. An object with a text is a row itself."""
    others = [key for key, value in found.items() if not isinstance(value, list)]
    if any(matching_columns(wanted, others) for wanted in source.text_columns):
        return []
    return [key for key, value in found.items() if key not in others and set(map(type, value)) == {dict}]


def _as_row(value: Any, number: int, size: int) -> dict[str, Any]:
    if size > LONGEST_ROW:
        raise too_long(f"row {number}")
    if isinstance(value, list) and list(map(type, value)) == [str, dict]:  # spaCy's pair: a text, its entities.
        return {"text": value[0], **value[1]}
    if not isinstance(value, dict):
        raise ValueError(f"row {number} must be a JSON object, not {value!r:.40}.")
    return value


def _parsed(text: str, line: int | None = None) -> Iterator[Any]:
    """Yield the values that follow each other in one line of a file, or in all of it."""
    at = 0
    while start := _VALUE.search(text, at):
        try:
            value, at = _DECODER.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise ValueError(f"line {line or error.lineno} is not valid JSON ({error.msg}).") from None
        except RecursionError:
            raise too_deep(f"line {line}" if line else "it") from None
        except ValueError as error:
            raise ValueError(f"on line {line}, {error}" if line else error) from None
        yield value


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

    def __init__(self, column: str | None = None, depth: int = 0, is_item: bool = False) -> None:
        self._is_item = is_item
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
            self._items = self._items or _JsonShape(self._column, self._depth + 1, is_item=True)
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
        return self._is_item and self._kinds == {int, str}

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
