"""Top up the small classes of a dataset with edited copies."""

import math
import random
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import pyarrow as pa
from datasets import Dataset
from datasets.fingerprint import generate_random_fingerprint
from datasets.utils import tqdm

from hf_vlaug.attacks.result import AttackResult, Keep, examples_in
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.augmenter import Augmenter, checked_sides, keeps_hardest, read_labels
from hf_vlaug.augment.output_columns import offsets_in, rewritten
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import find_column, is_usual_class
from hf_vlaug.data.labels import LabelMap, spell_labels

MOST_ROWS_ADDED = 5_000_000  # They are held in memory.
_CLASSES_NAMED = 20
Answers = list[list[AttackResult]]
# Is given a way to ask about some rows, and the rows. It may share them out between processes.
Runner = Callable[[Callable[[Sequence[int]], Answers], Sequence[int]], Answers]

Key = tuple[str, ...]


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
            named = ", ".join(f'"{size.name}" has {size.after}' for size in short[:_CLASSES_NAMED])
            rest = f", and {len(short) - _CLASSES_NAMED} more" * (len(short) > _CLASSES_NAMED)
            warnings.warn(
                f"{len(short)} of {len(self.sizes)} classes fell short of {self.wanted} rows, as their rows gave no "
                f"more distinct copies: {named}{rest}.",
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
    batch = Batch(plain[:], dataset.features)
    find_column("label", str(augmenter.label_column), batch.names)  # A model's own answers would not do.
    sides, read = checked_sides(augmenter, batch), read_labels(augmenter, batch, ())
    if (
        read.are_for_words
        or augmenter.attack.info.labelling == "classes"
        or augmenter.labels
        or augmenter.target_column
    ):
        raise ValueError("balance needs plain texts, each with one class of its own, and takes no column of targets.")
    labels, label_map = read.values, read.label_map
    texts = list(map(offsets_in(batch, sides, read, range(len(dataset))).texts, range(len(sides))))
    names = [None if n is None else label_map.name_of(n) for n in labels or ()] if label_map else None
    members = _members(augmenter, batch, names)
    members = {name: [r for r in rows if any(key_of([side[r] for side in texts]))] for name, rows in members.items()}
    wanted = wanted or max(map(len, members.values()))
    if (added := sum(max(wanted - len(rows), 0) for rows in members.values())) > MOST_ROWS_ADDED:
        raise ValueError(f"that would add {added:,} rows, and balance adds at most {MOST_ROWS_ADDED:,}.")

    earlier = _earlier_copies(batch, len(dataset))
    seen, rng = set(map(key_of, zip(*texts, strict=True))), random.Random(augmenter.attack.info.settings.get("seed", 0))
    top_ups = {}
    for name, rows in members.items():
        originals = {row: earlier[row] for row in rng.sample(rows, len(rows)) if row in earlier}
        top_ups[name] = TopUp(originals, max(wanted - len(rows), 0), seen, len(sides))

    def ask(rows: Sequence[int], count: int, progress: Callable[[], object]) -> Answers:
        first, *second = ([side[row] for row in rows] for side in texts)
        options: dict[str, Any] = {"num_examples": count, "keep": augmenter.keep, "progress": progress}
        return list(map(examples_in, augmenter.attack(first, labels and [labels[r] for r in rows], *second, **options)))

    with tqdm(desc="Balancing", unit=" rows", delay=2, disable=is_quiet) as bar:
        while questions := _questions_by_count(list(top_ups.values())):
            for count, owners in questions.items():
                answers = run(partial(ask, count=count, progress=bar.update), list(owners))
                for (row, top_up), examples in zip(owners.items(), answers, strict=True):
                    top_up.take(row, count, examples)

    copies = defaultdict(list)
    for row, copy in (entry for top_up in top_ups.values() for entry in top_up.chosen()):
        copies[row].append(copy)

    def with_copies(table: pa.Table, rows: list[int]) -> pa.Table:
        found = [copies.get(row, []) for row in rows]
        originals = Batch(table, dataset.features)
        return pa.table(rewritten(originals, sides, found, rows, True, keeps_hardest(augmenter), read))

    output = plain.map(with_copies, batched=True, with_indices=True, new_fingerprint=generate_random_fingerprint())
    sizes = [ClassSize(name, len(rows), len(rows) + len(top_ups[name].chosen())) for name, rows in members.items()]
    return Balanced(output.with_format(None), sizes, wanted)


def _check(dataset: Dataset, augmenter: Augmenter, wanted: object) -> None:
    if not isinstance(dataset, Dataset):
        hint = "Pass its training split." if isinstance(dataset, dict) else "It must count the rows of each class."
        raise TypeError(f"balance needs a Dataset, not {type(dataset).__name__}. {hint}")
    if wanted is not None and (not isinstance(wanted, Integral) or isinstance(wanted, bool) or int(wanted) < 1):
        raise ValueError(f"rows_per_class must be a whole number of at least 1, not {wanted!r}.")
    if not isinstance(augmenter.label_column, str):
        raise ValueError("balance needs one column of classes, not one for each label.")
    if augmenter.attack.info.task == "translation":
        raise ValueError("balance needs classes, and a translation has none.")


def _earlier_copies(batch: Batch, count: int) -> dict[int, int]:
    """Return how many copies each original has. A copy whose original is gone stands in for it."""
    if "source_id" not in batch.names:
        return dict.fromkeys(range(count), 0)
    rows = list(zip(batch.values("source_id"), batch.values("is_adversarial"), strict=True))
    copies, present = Counter(source for source, mark in rows if mark), {source for source, mark in rows if not mark}
    return {row: copies[source] for row, (source, mark) in enumerate(rows) if not mark or source not in present}


def _members(augmenter: Augmenter, batch: Batch, victims_names: Sequence[str | None] | None) -> dict[str, list[int]]:
    """Return the rows of each class, by its name. An unlabelled row has none."""
    column = find_column("label", str(augmenter.label_column), batch.names)
    given, own_names = batch.labels(column), augmenter.label_names or batch.class_names(column)
    fractions = Counter(label for label in given if isinstance(label, float) and label % 1 > 0)
    if sum(count == 1 for count in fractions.values()) > len(given) / 2:  # Scores seldom recur.
        raise ValueError(f'balance needs classes, but column "{column}" holds fractions.')
    if victims_names is None and own_names:
        numbers = LabelMap(dict(enumerate(own_names)), own_names).to_model(given)
        victims_names = [None if number is None else own_names[number] for number in numbers]
    elif victims_names is None:
        victims_names = _as_written(given)
    members: dict[str, list[int]] = {name: [] for name in own_names or ()}
    for row, name in enumerate(victims_names):
        if name is not None:
            members.setdefault(name, []).append(row)
    if not any(members.values()):
        raise ValueError(f'balance needs classes, but no row has a label in column "{column}".')
    return members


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


def _questions_by_count(top_ups: Sequence["TopUp"]) -> dict[int, dict[int, "TopUp"]]:
    """The classes share their calls, and so their batches."""
    questions: dict[int, dict[int, TopUp]] = {}
    for top_up in top_ups:
        for row, count in top_up.next_questions().items():
            questions.setdefault(count, {})[row] = top_up
    return questions


def key_of(texts: Sequence[str | None]) -> Key:
    """Rows that differ in the spaces at their ends alone are the same."""
    return tuple((text or "").strip() for text in texts)


class TopUp:
    """`earlier` has each original's row number, and how many copies it has already. The classes share `seen`."""

    def __init__(self, earlier: Mapping[int, int], missing: int, seen: set[Key], sides: int) -> None:
        self._earlier, self._missing, self._seen, self._sides = earlier, missing, seen, sides
        originals = sorted(earlier, key=earlier.__getitem__)
        self._copies: dict[int, list[AttackResult]] = {row: [] for row in originals}
        self._asked = dict.fromkeys(originals, 0)  # A row leaves once it gives fewer than it was asked for.

    @property
    def shortfall(self) -> int:
        return max(self._missing - sum(map(len, self._copies.values())), 0)

    def next_questions(self) -> dict[int, int]:
        """Return how many examples to ask of which rows. No row is asked twice before all have been asked once."""
        if not (shortfall := self.shortfall) or not self._asked:
            return {}
        if fresh := [row for row, count in self._asked.items() if not count]:
            total = self._missing + sum(self._earlier.values())
            return dict.fromkeys(fresh[:shortfall], math.ceil(total / len(self._copies)))
        # Asking again repeats the earlier work, so the count grows by half at least.
        more = math.ceil(shortfall / len(self._asked))
        return {row: count + max(more, count // 2) for row, count in self._asked.items()}

    def take(self, row: int, asked: int, examples: list[AttackResult]) -> None:
        self._asked[row] = asked
        if len(examples) < asked:
            del self._asked[row]
        for example in examples:
            if (key := key_of((example.text, example.pair)[: self._sides])) not in self._seen:
                self._seen.add(key)
                self._copies[row].append(example)

    def chosen(self) -> list[tuple[int, AttackResult]]:
        """Take each original's first copy, then each one's second, and so on."""
        turns = [
            (turn, row, copy)
            for row, copies in self._copies.items()
            for turn, copy in enumerate(copies, self._earlier[row])
        ]
        return [(row, copy) for _, row, copy in sorted(turns, key=lambda entry: entry[0])[: self._missing]]
