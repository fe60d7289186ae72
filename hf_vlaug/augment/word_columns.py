"""Keep every column that has a value for each word in line with a row's edited words."""

from collections.abc import Sequence
from typing import Any

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.lists import items_in, like, list_in


def columns_by_word(batch: Batch, words: str) -> list[str]:
    """Return the other columns in which each row has a list as long as its words."""
    lengths = [len(items_in(cell)) for cell in batch.values(words)]

    def fits(name: str) -> bool:
        lists = [(list_in(cell), length) for cell, length in zip(batch.values(name), lengths, strict=True)]
        found = [len(cell) == length for cell, length in lists if cell is not None]
        return bool(found) and all(found)

    return [name for name in batch.names if name != words and batch.may_hold_lists(name) and fits(name)]


def edited_columns(
    batch: Batch, words: str, tags: str | None, rows: Sequence[int], shown: Sequence[AttackResult | None]
) -> dict[str, Any]:
    """A word that was split gives each part its other values. A new word has none."""
    columns = {}
    for name in dict.fromkeys(filter(None, [words, tags, *columns_by_word(batch, words)])):
        cells, missing, values = batch.values(name), -1 if batch.class_names(name) else None, []
        for cell, result in zip(map(cells.__getitem__, rows), shown, strict=True):
            if result is None or cell is None:
                values.append(cell)
            elif own := {tags: result.tags, words: result.words}.get(name):
                values.append(like(cell, own))
            else:
                old = items_in(cell)
                values.append(like(cell, [missing if origin is None else old[origin] for origin in result.origins]))
        columns[name] = batch.like(name, values)
    return columns
