"""Keep every column that has a value for each word in line with a row's edited words."""

from collections.abc import Sequence
from typing import Any

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.cells import items_in, like, list_in, number_in, words_in
from hf_vlaug.data.columns import words_of
from hf_vlaug.text.schemes import Scheme
from hf_vlaug.text.tagged import NumberedWords

_HEADS = {"head", "heads", "parent", "parents", "governor", "column"}  # A CoNLL file's further columns have no names.


def columns_by_word(batch: Batch, words: str) -> list[str]:
    """Return the other columns in which each row has a list as long as its words."""
    lengths = [len(items_in(cell)) for cell in batch.values(words)]

    def fits(name: str) -> bool:
        lists = [(list_in(cell), length) for cell, length in zip(batch.values(name), lengths, strict=True)]
        found = [len(cell) == length for cell, length in lists if cell is not None]
        return bool(found) and all(found)

    return [name for name in batch.names if name != words and batch.may_hold_lists(name) and fits(name)]


def listed_words(batch: Batch, words: str) -> list[Sequence[str]]:
    """Return each row's words. Where a column gives each word another's number, the numbers must stay true."""
    rows = list(map(words_in, batch.values(words)))

    def numbers_words(name: str) -> bool:
        numbers = (map(number_in, list_in(cell) or ()) for cell in batch.values(name))
        fit = (n is not None and n <= len(row) for row, own in zip(rows, numbers, strict=True) for n in own)
        return not _HEADS.isdisjoint(words_of(name)) and all(fit)

    return list(map(NumberedWords, rows)) if any(map(numbers_words, columns_by_word(batch, words))) else list(rows)


def edited_columns(
    batch: Batch, words: str, tags: str | None, rows: Sequence[int], shown: Sequence[AttackResult | None]
) -> dict[str, Any]:
    """A word that was split gives each part its other values. A new word has none."""
    columns = {}
    for name in dict.fromkeys(filter(None, [words, tags, *columns_by_word(batch, words)])):
        cells, names, values = batch.values(name), batch.class_names(name), []
        scheme = None if name in (words, tags) else _scheme_in(cells, names)
        for cell, result in zip(map(cells.__getitem__, rows), shown, strict=True):
            if result is None or cell is None:
                values.append(cell)
            elif own := {tags: result.tags, words: result.words}.get(name):
                values.append(like(cell, own))
            elif names:
                old = [names[number] if number in range(len(names)) else None for number in items_in(cell)]
                new = _carried(old, result.origins, scheme)
                values.append([-1 if tag is None else names.index(tag) for tag in new])
            else:
                values.append(like(cell, _carried(items_in(cell), result.origins, scheme)))
        columns[name] = batch.like(name, values)
    return columns


def _scheme_in(cells: list[Any], names: Sequence[str] | None) -> Scheme | None:
    """A further column may have tags too, as of phrases. Without names, it may take any tag of its scheme."""
    seen = list(names or dict.fromkeys(str(tag) for cell in cells for tag in list_in(cell) or ()))
    if not (scheme := Scheme(seen)).has_letters:
        return None
    letters = {name[0] for name in seen}
    letters |= set("BILU" if letters & {"L", "U"} else "BIES" if "S" in letters or letters >= {"B", "E"} else "I")
    ends = {name[1:] for name, tag in scheme.tags.items() if name[2:] == tag.kind}
    return scheme if names else Scheme([*seen, *(letter + end for letter in sorted(letters - {"O"}) for end in ends)])


def _carried(old: list[Any], origins: Sequence[int | None], scheme: Scheme | None) -> list[Any]:
    new = [None if origin is None else old[origin] for origin in origins]
    for entity in scheme.entities(old) if scheme and None not in old else ():
        places = [at for at, origin in enumerate(origins) if origin in entity]
        resized = scheme and scheme.resized(old[entity.start : entity.stop], len(places))
        for at, tag in zip(places, resized or (), strict=False):
            new[at] = tag
    return new
