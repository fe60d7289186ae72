"""Read cells that hold lists or objects, also where a CSV file has them written out."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from hf_vlaug.text.arguments import as_texts

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,]+""")  # NumPy writes no commas.


def list_in(cell: Any) -> list[Any] | None:
    """Return the list that a cell holds, also where a CSV file has it written out."""
    cell = cell.as_py() if hasattr(cell, "as_py") else cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, str) and re.fullmatch(r"\[.*\]", cell := cell.strip(), re.DOTALL):
        with suppress(ValueError, SyntaxError, RecursionError, TypeError):
            return [
                json.loads(item) if item[0] == '"' else ast.literal_eval(item) for item in _ITEM.findall(cell[1:-1])
            ]
    return list(cell) if isinstance(cell, list | tuple | set | frozenset) else None


def items_in(cell: Any) -> list[Any]:
    """Return a cell's words or tags. A plain string has spaces between them."""
    found = list_in(cell)
    return as_texts("words and tags", [cell])[0].split() if found is None else found


def words_in(cell: Any) -> tuple[str, ...]:
    return tuple(as_texts("a row's words", items_in(cell)))


def like(cell: Any, items: Sequence[Any]) -> Any:
    """Write `items` in the form that `cell` has."""
    if not isinstance(cell, str):
        return list(items)
    return " ".join(map(str, items)) if list_in(cell) is None else json.dumps(list(items), ensure_ascii=False)


def number_in(value: Any) -> int | None:
    """A file may give a whole number as "26" or 26.0."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) < 10 else None
    is_whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
    return int(value) if is_whole and not isinstance(value, bool) else None


def opened(cell: Any) -> Any:
    """Return a copy made of lists and dicts, also where a CSV file has them written out."""
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}", "()"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, RecursionError, TypeError, MemoryError):
                return _copied(parsed) if isinstance(parsed := parse(cell), list | tuple | dict) else cell
    return _copied(cell)


def closed_like(cell: Any, value: Any) -> Any:
    """Undo `opened`."""
    return json.dumps(value, ensure_ascii=False) if isinstance(cell, str) and not isinstance(value, str) else value


def _copied(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list | tuple) else value


def as_text(cell: Any) -> str:
    """Read a text or a list of words, however its file ended its lines."""
    words = list_in(cell)
    return (cell or "").replace("\r\n", "\n") if words is None else " ".join(map(str, words))
