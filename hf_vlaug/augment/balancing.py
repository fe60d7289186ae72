"""Top up the small classes of a dataset with edited copies."""

import math
import random
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from datasets import Dataset
from datasets.fingerprint import generate_random_fingerprint
from datasets.utils import tqdm

from hf_vlaug.attacks.options import COUNT
from hf_vlaug.attacks.result import AttackResult, Keep, examples_in
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.augmenter import Augmenter, keeps_hardest, read_inputs
from hf_vlaug.augment.inputs import Inputs
from hf_vlaug.augment.output_columns import with_copies
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import find_column, is_usual_class
from hf_vlaug.data.labels import LabelMap, spell_labels
from hf_vlaug.text.messages import in_prose

MOST_ROWS_ADDED = 5_000_000  # They are held in memory.
_CLASSES_NAMED = 20
Answers = list[list[AttackResult]]
# Is given a way to ask about some rows, and the rows. It may share them out between processes.
Runner = Callable[[Callable[[Sequence[int]], Answers], Sequence[int]], Answers]


class ClassSize(NamedTuple):
    name: str
    before: int
    after: int


class Balanced(NamedTuple):
    dataset: Dataset
    sizes: list[ClassSize]
    wanted: int

    def warn_of_shortfall(self) -> None:
        if short := [size for size in self.sizes if size.after < self.wanted]:
            named = in_prose([f'"{size.name}" has {size.after}' for size in short], _CLASSES_NAMED)
            warnings.warn(
                f"{len(short)} of {len(self.sizes)} classes fell short of {self.wanted} rows, as their rows gave no "
                f"more distinct copies: {named}.",
                stacklevel=3,
            )


def balance(
    dataset: Dataset,
    source: Source,
    rows_per_class: int | None = None,
    *,
    text_column: str = "text",
    pair_column: str | None = None,
    label_column: str = "label",
    label_names: Sequence[str] | None = None,
    keep: Keep = "hardest",
) -> Dataset:
    """Return `dataset` with edited copies added to its small classes. It warns of those that fall short.

    No row is taken away. No copy repeats another row, and a class's copies are spread evenly over its originals.

    Args:
        source: An attack, or `Noise`. The other arguments, and the new columns, are those of `Augmenter`.
        rows_per_class: By default, as many as the largest class has.
        keep: With "successes", an attack gives only copies that fool its victim, which are far fewer.
    """
    columns: dict[str, Any] = {"text_column": text_column, "pair_column": pair_column, "label_column": label_column}
    augmenter = Augmenter(source, label_names=label_names, keep=keep, **columns)
    found = balanced(dataset, augmenter, rows_per_class, lambda ask, rows: ask(rows))
    found.warn_of_shortfall()
    return found.dataset


def balanced(
    dataset: Dataset, augmenter: Augmenter, wanted: int | None, run: Runner, is_quiet: bool = False
) -> Balanced:
    _check(dataset, augmenter, wanted)
    plain = dataset.with_format("arrow")
    column = find_column("label", str(augmenter.label_column), dataset.column_names)  # No model's answers would do.
    rows = read_inputs(augmenter, Batch(plain[:], dataset.features), range(len(dataset)))
    if rows.labels.are_for_words:
        raise ValueError("balance needs plain texts, each with one class of its own.")
    classes = _rows_by_class(rows, column, augmenter.label_names or rows.batch.class_names(column))
    wanted = wanted or max(map(len, classes.values()))
    if (added := sum(max(wanted - len(own), 0) for own in classes.values())) > MOST_ROWS_ADDED:
        raise ValueError(f"that would add {added:,} rows, and balance adds at most {MOST_ROWS_ADDED:,}.")

    earlier = _earlier_copies(rows.batch, len(dataset))
    rng = random.Random(augmenter.attack.info.settings.get("seed", 0))
    seen = set(map(_stripped, zip(*rows.texts, strict=True)))

    def ask(numbers: Sequence[int], count: int) -> Answers:
        first, *second = ([side[row] for row in numbers] for side in rows.texts)
        labels = rows.labels.values and [rows.labels.values[row] for row in numbers]
        results = augmenter.attack(first, labels, *second, num_examples=count, keep=augmenter.keep, progress=bar.update)
        return list(map(examples_in, results))

    top_ups = [
        _TopUp({row: earlier[row] for row in rng.sample(own, len(own)) if row in earlier}, wanted - len(own))
        for own in classes.values()
    ]
    with tqdm(desc="Balancing", unit=" rows", delay=2, disable=is_quiet) as bar:
        _gather(top_ups, lambda numbers, count: run(partial(ask, count=count), numbers), seen)
    copies, sizes = defaultdict(list), []
    for (name, own), top_up in zip(classes.items(), top_ups, strict=True):
        chosen = [(row, copy) for row, copy in top_up.chosen() if rows.after(row, copy) is not None]
        sizes.append(ClassSize(name, len(own), len(own) + len(chosen)))
        for row, copy in chosen:
            copies[row].append(copy)

    def extended(table: pa.Table, numbers: list[int]) -> pa.Table:
        part = Inputs(Batch(table, dataset.features), rows.sides, rows.labels, numbers)
        return part.batch.rebuilt(*with_copies(part, [copies[row] for row in numbers], True, keeps_hardest(augmenter)))

    output = plain.map(extended, batched=True, with_indices=True, new_fingerprint=generate_random_fingerprint())
    return Balanced(output.with_format(None), sizes, wanted)


class _TopUp:
    """One class's new copies. `earlier` has each original's row number, and how many copies it has already."""

    def __init__(self, earlier: Mapping[int, int], missing: int) -> None:
        self._earlier, self._missing = earlier, max(missing, 0)
        self.copies: dict[int, list[AttackResult]] = {row: [] for row in sorted(earlier, key=earlier.__getitem__)}
        self._unasked = list(self.copies)
        self._count = math.ceil((missing + sum(earlier.values())) / max(len(earlier), 1))
        self.giving: list[int] = []  # The rows that gave all that was asked of them, and may have more.

    def next_question(self) -> tuple[list[int], int]:
        """Return the rows to ask, and for how many copies. No row is asked twice before all have been asked once."""
        short = max(self._missing - sum(map(len, self.copies.values())), 0)
        rows, self._unasked = self._unasked[:short], self._unasked[short:]
        if short and not rows and self.giving:
            rows, self.giving = self.giving, []
            self._count += max(math.ceil(short / len(rows)), self._count // 2)  # Asking again repeats the earlier work.
        return rows, self._count

    def chosen(self) -> list[tuple[int, AttackResult]]:
        """Take each original's first copy, then each one's second, and so on."""
        turns = [(n, row, copy) for row, own in self.copies.items() for n, copy in enumerate(own, self._earlier[row])]
        return [(row, copy) for _, row, copy in sorted(turns, key=lambda entry: entry[0])[: self._missing]]


def _gather(top_ups: list[_TopUp], ask: Callable[[list[int], int], Answers], seen: set[tuple[str, str]]) -> None:
    """The classes share their calls, and so their batches. `seen` has the texts that no copy may repeat."""
    while True:
        questions: defaultdict[int, dict[int, _TopUp]] = defaultdict(dict)
        for top_up in top_ups:
            rows, count = top_up.next_question()
            for row in rows:
                questions[count][row] = top_up
        if not questions:
            return
        for count, owners in questions.items():
            for (row, top_up), copies in zip(owners.items(), ask(list(owners), count), strict=True):
                if len(copies) >= count:
                    top_up.giving.append(row)
                for copy in copies:
                    if (texts := _stripped((copy.text, copy.pair))) not in seen:
                        seen.add(texts)
                        top_up.copies[row].append(copy)


def _stripped(texts: Sequence[str | None]) -> tuple[str, str]:
    """Rows that differ in the spaces at their ends alone are the same."""
    first, second, *_ = ((text or "").strip() for text in (*texts, None))
    return first, second


def _check(dataset: Dataset, augmenter: Augmenter, wanted: object) -> None:
    if not isinstance(dataset, Dataset):
        hint = "Pass its training split." if isinstance(dataset, dict) else "It must count the rows of each class."
        raise TypeError(f"balance needs a Dataset, not {type(dataset).__name__}. {hint}")
    if wanted is not None and not COUNT.holds(wanted):
        raise ValueError(f"rows_per_class must be {COUNT.wanted}, not {wanted!r}.")
    info = augmenter.attack.info
    if not isinstance(augmenter.label_column, str) or info.labelling != "class" or info.task == "translation":
        raise ValueError("balance needs plain texts, each with one class of its own, in one column.")
    if augmenter.labels or augmenter.target_column:
        raise ValueError("balance goes by the rows' own labels, and takes no column of targets.")


def _earlier_copies(batch: Batch, count: int) -> dict[int, int]:
    """Return how many copies each original has. A copy whose original is gone stands in for it."""
    if "source_id" not in batch.names:
        return dict.fromkeys(range(count), 0)
    rows = list(zip(batch.values("source_id"), batch.values("is_adversarial"), strict=True))
    copies, present = Counter(source for source, mark in rows if mark), {source for source, mark in rows if not mark}
    return {row: copies[source] for row, (source, mark) in enumerate(rows) if not mark or source not in present}


def _rows_by_class(rows: Inputs, column: str, own_names: Sequence[str] | None) -> dict[str, list[int]]:
    """A row with no label, or with a blank text, is in none."""
    given = rows.batch.labels(column)
    fractions = Counter(label for label in given if isinstance(label, float) and label % 1 > 0)
    if sum(count == 1 for count in fractions.values()) > len(given) / 2:  # Scores seldom recur.
        raise ValueError(f'balance needs classes, but column "{column}" holds fractions.')
    if label_map := rows.labels.label_map or (own_names and LabelMap(dict(enumerate(own_names)), own_names)):
        names = [None if index is None else label_map.name_of(index) for index in label_map.to_model(given)]
    else:
        names = _as_written(given)
    if all(name is None for name in names):
        raise ValueError(f'balance needs classes, but no row has a label in column "{column}".')
    classes: dict[str, list[int]] = {name: [] for name in (*(own_names or ()), *names) if name is not None}
    for row, (name, *texts) in enumerate(zip(names, *rows.texts, strict=True)):
        if name is not None and any(_stripped(texts)):
            classes[name].append(row)
    return classes


def _as_written(labels: Sequence[Any]) -> list[str | None]:
    """With no names to go by, "US" and "us" are two classes, as are "1.1" and "1.10". Only plain slips are joined."""
    written = [str(label).strip() for label in labels]
    keys = spell_labels(labels)
    spellings: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for key, name in zip(keys, written, strict=True):
        spellings[key][name] = None
    has_codes = any(re.fullmatch(r"0\d+|\d+\.\d*[1-9]\d*", name) for name in set(written))
    classes: dict[str, str | None] = {}
    for key, (first, *others) in spellings.items():
        is_one = not has_codes if key[:1].isdecimal() else is_usual_class(key) or len(others) > 1
        classes |= {name: None if not key else first if is_one else name for name in (first, *others)}
        if key and others and not is_one:
            warnings.warn(
                f'"{first}" and "{others[0]}" count as two classes. If they are one, spell it one way.', stacklevel=5
            )
    return [classes[name] for name in written]
