"""Choose an audit's rows. The choice goes by what the rows hold, so their order and the file's format do not matter."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import xxhash
from datasets import Dataset

from hf_vlaug.attacks.source import SourceInfo
from hf_vlaug.auditing.options import AuditOptions
from hf_vlaug.data.batch import values_of
from hf_vlaug.data.cells import as_text, list_in, opened
from hf_vlaug.data.found_columns import FoundColumns
from hf_vlaug.data.label_sets import read_label_columns
from hf_vlaug.data.labels import NO_CLASS, spell_label
from hf_vlaug.data.offset_candidates import pointers_in
from hf_vlaug.data.tags import holds_nothing, holds_spans
from hf_vlaug.text.schemes import Scheme

WITHOUT_LABELS = ' To go by the model\'s own answers, pass labels="predicted" (--labels predicted).'
# Of many classes, each has too few edited rows to show its loss. A clean row costs one query, so it gets more of those.
_CLEAN_SHARE_A_CLASS, _MOST_CLEAN = 1 / 16, 10  # Both in terms of the option `rows`.


class UsableRow(NamedTuple):
    """`key` is a hash of the seed, the texts and the labels."""

    key: str
    number: int
    length: int
    label: Any


class Sample(NamedTuple):
    """Each mapping has rows by their number in the data, in the order of their keys, and how many each stands for.

    Attributes:
        edited: The rows of the tests. `clean` has them too.
        order: All rows, as they are run. Rows of like length fill each other's batches.
    """

    edited: Mapping[int, float]
    clean: Mapping[int, float]
    digest: str
    order: list[int]
    left_out: int  # Usable rows that are not edited.


def sample_rows(
    dataset: Dataset, columns: FoundColumns, info: SourceInfo, options: AuditOptions, digests: Collection[str] = ()
) -> tuple[Dataset, Sample]:
    """Return the chosen rows, in `order`, with only the columns that are read. `digests` are the baselines'."""
    answers = [name for name in (columns.label, columns.target) if name]
    names, is_tagger = label_names_in(dataset, columns), info.labelling == "tags"
    classes = map(spell_label, (*(info.class_names or {}).values(), *(names or ())))
    unusable = {"-1", "nan", "<na>"}.difference(classes) if columns.label and not is_tagger else set()
    rows = dataset.select_columns(list(dict.fromkeys([*columns.texts, *columns.several, *answers])))
    if columns.several:
        dataset, names = _with_one_label_column(rows, columns, info), None
    if not (usable := list(_usable_rows(dataset, columns.texts, answers, names, options.seed, unusable, is_tagger))):
        raise ValueError(f"no row has a text{' and a label' * bool(answers)}.{WITHOUT_LABELS * bool(answers)}")
    chosen = draw_sample(_by_class(usable, is_tagger), options.rows)
    if digests and chosen.digest not in digests:
        earlier = _as_version_1_drew(usable, options.rows, is_tagger)
        chosen = earlier if earlier.digest in digests else chosen
    return rows.select(chosen.order, keep_in_memory=True), chosen


def label_names_in(dataset: Dataset, columns: FoundColumns) -> Sequence[str] | None:
    """Tags and several labels have theirs in a list of `ClassLabel`."""
    return columns.label_names or getattr(getattr(dataset.features.get(columns.label), "feature", None), "names", None)


def draw_sample(classes: Sequence[Sequence[UsableRow]], most: int) -> Sample:
    """Half of the rows are shared evenly among the classes, so a rare one is taken whole. The rest go by their size."""
    edited = _first_in_turn(classes, most, most // (2 * len(classes)))
    least = int(most * min(_CLEAN_SHARE_A_CLASS, (_MOST_CLEAN - 1) / len(classes)))
    clean = edited.union(row.number for rows in classes for row in sorted(rows)[:least])
    return _sample_of(classes, edited, clean)


def _as_version_1_drew(usable: Sequence[UsableRow], most: int, is_tagger: bool) -> Sample:
    """A baseline of that version holds no rows, so it can be paired only by drawing as it did."""
    classes = defaultdict(list)
    for row in usable:
        if not (is_tagger and row.label and all(tag in ("", "o") for tag in _items(row.label))):
            classes[row.label if isinstance(row.label, str) else ""].append(row)
    chosen = _first_in_turn(list(classes.values()), most, len(classes) <= most / 2)
    return _sample_of([usable], chosen, chosen)


def _first_in_turn(classes: Sequence[Sequence[UsableRow]], most: int, least: int) -> set[int]:
    queue = (
        (0 if place < least else (place + 0.5) / len(rows), row.key, row.number)
        for rows in classes
        for place, row in enumerate(sorted(rows))
    )
    return {number for _, _, number in sorted(queue)[:most]}


def _sample_of(classes: Sequence[Sequence[UsableRow]], edited: set[int], clean: set[int]) -> Sample:
    chosen = sorted(row for rows in classes for row in rows if row.number in clean)

    def weighted(numbers: set[int]) -> dict[int, float]:
        """With more classes than rows, the draw went by their size alone."""
        counts = [sum(row.number in numbers for row in rows) for rows in classes]
        pairs = zip(classes, counts, strict=True) if all(counts) else ()
        weights = {row.number: len(rows) / count for rows, count in pairs for row in rows if row.number in numbers}
        return {row.number: weights.get(row.number, 1.0) for row in chosen if row.number in numbers}

    digest = xxhash.xxh3_128_hexdigest("".join(row.key for row in chosen).encode())
    left_out = sum(map(len, classes)) - len(edited)
    order = sorted(chosen, key=lambda row: (row.number not in edited, -row.length))
    return Sample(weighted(edited), weighted(clean), digest, [row.number for row in order], left_out)


def _by_class(usable: Sequence[UsableRow], is_tagger: bool) -> list[list[UsableRow]]:
    """A row with several labels or entities goes with the rarest of them."""
    found = [{item[-1] if isinstance(item, list) else item for item in _items(row.label)} for row in usable]
    if is_tagger:
        tags = Scheme(name for own in found for name in own).tags
        found = [{kind for name in own if (kind := tags[name].kind)} for own in found]
    elif set().union(*found) <= {"0", "1"} and isinstance(usable[0].label, list):  # A flag for each class.
        found = [{str(place) for place, flag in enumerate(row.label) if flag == "1"} for row in usable]
    counts, classes = Counter(name for own in found for name in own), defaultdict(list)
    for row, own in zip(usable, found, strict=True):
        classes[min(own, key=lambda name: (counts[name], name), default="")].append(row)
    return list(classes.values())


def _items(label: Any) -> list[Any]:
    return label if isinstance(label, list) else [label]


def _usable_rows(
    dataset: Dataset,
    texts: Sequence[str],
    answers: Sequence[str],
    names: Sequence[str] | None,
    seed: int,
    unusable: Collection[str],
    is_tagger: bool,
) -> Iterator[UsableRow]:
    """
    Args:
        answers: The label column, if there is one, and the target column likewise.
        names: Those of the label numbers, if known.
        unusable: Labels that leave nothing to test, also where a list holds nothing else.
    """
    read = list(dict.fromkeys([*texts, *answers]))
    tables = dataset.select_columns(read).with_format("arrow").iter(1000)
    cells = (row for table in tables for row in zip(*map(values_of, table.columns), strict=True))
    for number, row in enumerate(dict(zip(read, row, strict=True)) for row in cells):
        sides = [as_text(row[name]) for name in texts]
        labels = [_spans(row[name], name, is_tagger) or _spelt(row[name], names) for name in answers]
        own = _items(labels[0]) if labels else []
        if all(map(str.strip, sides)) and not (own and all(label in ("", *unusable) for label in own)):
            key = xxhash.xxh3_128_hexdigest(json.dumps([int(seed), sides, labels]).encode())
            yield UsableRow(key, number, sum(map(len, sides)), labels[0] if labels else "")


def _with_one_label_column(rows: Dataset, columns: FoundColumns, info: SourceInfo) -> Dataset:
    """The same rows are then sampled as from a column that names the labels."""
    cells = (rows.with_format("arrow")[:][name].to_pylist() for name in columns.several)
    found: list[Any] = read_label_columns(dict(zip(columns.label_names or (), cells, strict=True)))
    if info.labelling == "class":
        found = [names[0] if names else None for names in found]
    else:
        found = [[""] if names is None else names for names in found]
    return rows.remove_columns(columns.label).add_column(columns.label, found)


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
    if names and label == str(NO_CLASS) and label not in map(spell_label, names):
        return ""
    return spell_label(names[int(label)]) if names and label.isdecimal() and int(label) < len(names) else label
