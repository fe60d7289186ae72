"""Choose an audit's rows. The choice goes by what the rows hold, so their order and the file's format do not matter."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import xxhash

from hf_vlaug.data.batch import values_of
from hf_vlaug.data.cells import list_in, opened
from hf_vlaug.data.labels import spell_label
from hf_vlaug.data.offset_candidates import pointers_in
from hf_vlaug.data.tags import holds_nothing, holds_spans

if TYPE_CHECKING:
    from datasets import Dataset

WITHOUT_LABELS = ' To go by the model\'s own answers, pass labels="predicted" (--labels predicted).'


class Sample(NamedTuple):
    """`longest_first` has the same indices. Rows of like length fill each other's batches, so they are run that way."""

    indices: list[int]
    digest: str
    longest_first: list[int]


def sample(
    dataset: "Dataset",
    texts: Sequence[str],
    answers: Sequence[str],
    names: Sequence[str] | None,
    most: int,
    seed: int,
    unusable: Collection[str] = (),
) -> Sample:
    """Each class keeps its share of the rows, and gets one at least where there is room.

    Args:
        answers: The label column, if there is one, and the target column likewise.
        names: Those of the label numbers, if known.
        unusable: Labels that leave nothing to test, also where a list holds nothing else.
    """
    groups: defaultdict[str, list[tuple[str, int]]] = defaultdict(list)
    lengths: dict[int, int] = {}
    read = list(dict.fromkeys([*texts, *answers]))
    tables = dataset.select_columns(read).with_format("arrow").iter(1000)
    cells = (row for table in tables for row in zip(*map(values_of, table.columns), strict=True))
    for index, row in enumerate(dict(zip(read, row, strict=True)) for row in cells):
        sides = [_as_text(row[name]) for name in texts]
        labels = [_spans(row[name], name, "o" in unusable) or _spelt(row[name], names) for name in answers]
        own = labels[0] if labels and isinstance(labels[0], list) else labels[:1]
        if all(map(str.strip, sides)) and not (own and all(label in ("", *unusable) for label in own)):
            key = xxhash.xxh3_128_hexdigest(json.dumps([int(seed), sides, labels]).encode())
            groups[labels[0] if labels and isinstance(labels[0], str) else ""].append((key, index))
            lengths[index] = sum(map(len, sides))
    if not groups:
        raise ValueError(f"no row has a text{' and a label' * bool(answers)}.{WITHOUT_LABELS * bool(answers)}")
    has_room = len(groups) <= most / 2
    queue = (
        (0 if has_room and not place else (place + 0.5) / len(rows), key, index)
        for rows in groups.values()
        for place, (key, index) in enumerate(sorted(rows))
    )
    chosen = sorted((key, index) for _, key, index in sorted(queue)[:most])
    digest = xxhash.xxh3_128_hexdigest("".join(key for key, _ in chosen).encode())
    indices = [index for _, index in chosen]
    return Sample(indices, digest, sorted(indices, key=lengths.__getitem__, reverse=True))


def _as_text(cell: Any) -> str:
    words = list_in(cell)
    return (cell or "").replace("\r\n", "\n") if words is None else " ".join(map(str, words))


def _spans(cell: Any, name: str, is_for_a_tagger: bool) -> list[Any]:
    """Spans are the same in any shape. A row with none is as one whose tags are all O."""
    if not holds_spans([cell], name):
        return ["o"] if is_for_a_tagger and holds_nothing([cell]) else []
    found = (pointer for pointer in pointers_in(opened(cell), (name,)) if not pointer.counts_words)
    return sorted([*(str(slot and slot.get()) for slot in (span.start, span.end)), str(span.kind)] for span in found)


def _spelt(cell: Any, names: Sequence[str] | None) -> Any:
    if (items := list_in(cell)) is not None:
        return [_spelt(item, names) for item in items]
    label = spell_label(cell)
    if names and label == "-1" and label not in map(spell_label, names):
        return ""
    return spell_label(names[int(label)]) if names and label.isdecimal() and int(label) < len(names) else label
