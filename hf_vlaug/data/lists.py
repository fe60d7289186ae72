"""Read cells that hold lists: words, their tags, or a text's several labels."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from hf_vlaug.data.labels import ClassIndex, LabelMap, spell_label
from hf_vlaug.text.inputs import as_texts
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.tagged import Tagged

# What a row's label is: one class, a set of classes, a tag for each word, or a translation.
Labelling = Literal["class", "classes", "tags", "reference"]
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


def read_tagged(words: Any, tags: Any, misspells_entities: bool, has_outside: bool = False) -> Tagged:
    """With no `tags`, no word is an entity. `has_outside` says that O is a tag, even if this row has none."""
    running, keeps_words = getattr(words, "text", None), getattr(words, "keeps_words", False)
    words, names = words_in(words), getattr(tags, "names", ())
    given = ["O"] * len(words) if tags is None else items_in(tags)
    read = [_tag_name(tag, names) for tag in given]
    is_numbered = not all(isinstance(tag, str) and not tag.isdecimal() for tag in given)
    spellings: dict[str, Any] = {name: number if is_numbered else name for number, name in enumerate(names)}
    if not (is_numbered or names) and (has_outside or (Scheme(read).has_letters and any(tag[1:] for tag in read))):
        spellings["O"] = "O"
    spellings |= dict(zip(read, given, strict=True))
    return Tagged(words, tuple(read), tuple(spellings.items()), misspells_entities, (), running, keeps_words)


def _tag_name(tag: Any, names: Sequence[str]) -> str:
    name = str(tag).strip()
    is_position = (number := spell_label(tag)).isdecimal() and not (isinstance(tag, str) and name in names)
    return names[int(number)] if is_position and int(number) < len(names) else name


def read_label_sets(label_map: LabelMap, cells: Sequence[Any], count: int | None) -> list[list[int] | None]:
    """Return each row's classes. A cell lists them, or may have a 0 or 1 for each of `count` classes."""
    rows = [None if cell is None or cell != cell else _listed(cell) for cell in map(_plain, cells)]
    are_all_full = all(len(row) == count for row in rows if row is not None)  # [0, 1] could be either, for two classes.
    found: list[list[int] | None] = []
    for row in rows:
        if row and len(row) == count and (len(row) > 2 or are_all_full) and all(map(_is_a_flag, row)):
            row = [number for number, flag in enumerate(row) if spell_label(flag) in ("1", "true")]
        elif row and any(isinstance(label, float) and not label.is_integer() for label in row):
            raise ValueError(f"a row's labels must be classes, or a 0 or 1 for each class, not {row!r:.60}.")
        found.append(None if row is None else sorted({n for n in label_map.to_model(row) if n is not None}))
    return found


def _plain(cell: Any) -> Any:
    return cell if (listed := list_in(cell)) is None else listed


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else re.split(r"[,;|]", cell) if isinstance(cell, str) else [cell]


def _is_a_flag(label: Any) -> bool:
    return not isinstance(label, ClassIndex) and spell_label(label) in ("0", "1", "true", "false")
