"""The adapter between a source of examples, such as an attack, and `datasets.map`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import pyarrow as pa
import xxhash
from datasets import Dataset, DatasetDict

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.clashes import ANNOTATIONS, Mode, check_clashes, is_annotated, warn_of_kept_label
from hf_vlaug.augment.numbers import NumbersSeen
from hf_vlaug.augment.repeats import without_repeats
from hf_vlaug.data.batch import Batch
from hf_vlaug.data.columns import find_column
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.languages import TRANSLATION, flattened, holds_languages, nested
from hf_vlaug.hub.card import Card, hub_id, listed, public_name, source_settings
from hf_vlaug.hub.dataset_pushing import push_dataset
from hf_vlaug.hub.kinds import DATASET
from hf_vlaug.internals.datasets import fingerprint_by
from hf_vlaug.runtime.workers import fit_for_a_worker, refuse_to_fork_off_the_cpu
from hf_vlaug.text.listing import quoted_list


class Augmented(NamedTuple):
    """One batch's output, with each input row's original texts, result and class."""

    output: dict[str, Any] | pa.Table
    originals: list[tuple[str | None, ...]]
    results: list[AttackResult]
    labels: list[Any] | None
    label_map: LabelMap | None


class Augmenter:
    """Applies an attack or `Noise` to each row: `dataset.map(Augmenter(attack), batched=True)`.

    Args:
        mode: "append" puts each adversarial copy after its original; "replace" swaps the text where the attack
            succeeded; "annotate" only adds `adv_*` columns.
        pair_column: The second text, for tasks such as NLI.
        label_column: In translation, the target. It and `text_column` may name languages of a "translation" column.
        label_names: The names of the label numbers, to match with the model's. A `ClassLabel` gives them, except
            in a stream, or a dataset with a torch or NumPy format.
    """

    def __init__(
        self,
        attack: Source,
        mode: Mode = "append",
        *,
        text_column: str = "text",
        pair_column: str | None = None,
        label_column: str = "label",
        label_names: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(attack, Source):
            raise TypeError(
                f"Augmenter needs an attack, such as VLAttack(model, tokenizer), or Noise, not {type(attack).__name__}."
            )
        if mode not in get_args(Mode):
            raise ValueError(f"mode must be one of {quoted_list(get_args(Mode))}, not {mode!r}.")
        if attack.info.num_examples > 1 and mode != "append":
            raise ValueError(f'mode "{mode}" has room for one example a row. Use mode="append", or num_examples=1.')
        fingerprint_by(type(self), _fingerprint)
        refuse_to_fork_off_the_cpu(type(self), lambda augmenter: augmenter.attack.info.device)
        self.attack = attack
        self.mode = mode
        self.text_column = text_column
        self.pair_column = pair_column
        self.label_column = label_column
        self.label_names = label_names
        self._numbers_seen = NumbersSeen()

    @fit_for_a_worker()
    def __call__(self, batch: Mapping[str, Any], *indices_and_rank: Sequence[int] | int) -> dict[str, Any] | pa.Table:
        indices = next((extra for extra in indices_and_rank if isinstance(extra, Sequence)), None)
        rows = Batch(batch)
        if is_nested := self.attack.info.task == "translation" and holds_languages(rows, self.text_column):
            flat = flattened(rows, self.text_column, self.label_column)
            output = nested(augment_batch(self, flat, indices).output, rows, flat)
        else:
            output = augment_batch(self, rows, indices).output
        if self.mode == "append" or isinstance(batch, pa.Table):
            return output
        # Where the rows stay the same, `map` keeps the other columns itself, and honours `remove_columns`.
        columns = Batch(output)
        sides = [TRANSLATION] if is_nested else _sides(self, rows)
        changed = (
            [*sides, "is_adversarial"] if self.mode == "replace" else [*ANNOTATIONS, *["adv_pair"] * (len(sides) > 1)]
        )
        return {name: columns.values(name) for name in columns.names if name in changed}

    def push_to_hub(self, dataset: Dataset | DatasetDict, repo_id: str, **options: Any) -> None:
        """Push a dataset that this has mapped, with a card. `options`, such as `private`, go to its `push_to_hub`."""
        splits = (
            dataset if isinstance(dataset, DatasetDict) else {options.get("split") or dataset.split or "train": dataset}
        )
        results = {}
        for name, rows in splits.items():
            count = sum(rows["is_adversarial"]) if "is_adversarial" in rows.column_names else 0
            results[f"Rows in {name}"] = f"{len(rows)}, of which {count} are adversarial"
        push_dataset(dataset, dataset_card(self, results), repo_id, **options)


def _fingerprint(augmenter: Augmenter) -> tuple[object, ...]:
    source = augmenter.attack
    settings = {name: value for name, value in vars(augmenter).items() if name != "_numbers_seen"}
    return type(augmenter), settings | {"attack": (type(source).__name__, source.info.fingerprint())}


def column_settings(augmenter: Augmenter) -> dict[str, Any]:
    return {name: getattr(augmenter, name) for name in ("mode", "text_column", "pair_column", "label_column")}


def dataset_card(augmenter: Augmenter, results: Mapping[str, object], **about: str | None) -> Card:
    """`about` names the source data and the like."""
    info = augmenter.attack.info
    settings = {name: public_name(value) for name, value in about.items()} | column_settings(augmenter)
    settings |= source_settings(info.name, info.preset, info.settings, info.model_names)
    metadata = {"source_datasets": listed(hub_id(about.get("data"))), "tags": ["adversarial", "synthetic"]}
    return Card(DATASET._replace(task=info.task), settings, results, metadata, tuple(listed(info.citation)))


def augment_batch(
    augmenter: Augmenter,
    batch: Batch,
    indices: Sequence[int] | None,
    all_labels: Sequence[Any] = (),
    following: Batch | None = None,
    **options: Any,
) -> Augmented:
    """
    Args:
        all_labels: Those of the whole column, if known. They can settle how a number is read.
        following: The next rows, if known. They may hold earlier copies of this batch's last row.
    """
    sides = _sides(augmenter, batch)
    check_clashes(augmenter.mode, batch.names, batch.values, sides)
    if augmenter.mode == "append" and (inexact := batch.inexact_columns()):
        raise ValueError(
            f'under this format, copying would round column "{inexact[0]}", or change it. '
            "Call dataset.with_format(None) first."
        )
    labels, label_map = _labels(augmenter, batch, all_labels)
    texts = [batch.values(name) for name in sides]
    results = augmenter.attack(texts[0], labels, *texts[1:], **options)
    if augmenter.mode == "annotate":
        if "adv_label" in batch.names and is_annotated(batch.names, batch.values):  # The command may have written it.
            warn_of_kept_label()
        columns = _annotate(batch, sides, results, label_map)
    else:
        columns = _rewrite(batch, sides, results, indices, following, adds_rows=augmenter.mode == "append")
    return Augmented(batch.assemble(columns), list(zip(*texts, strict=True)), results, labels, label_map)


def _sides(augmenter: Augmenter, batch: Batch) -> list[str]:
    wanted = {"text": augmenter.text_column, "pair": augmenter.pair_column}
    return [find_column(role, name, batch.names) for role, name in wanted.items() if name is not None]


def _labels(augmenter: Augmenter, batch: Batch, all_labels: Sequence[Any]) -> tuple[list[Any] | None, LabelMap | None]:
    """Return the labels as the source takes them."""
    info = augmenter.attack.info
    if not info.needs_labels:
        return None, None
    column = find_column("label", augmenter.label_column, batch.names)
    given = batch.labels(column)
    if info.class_names is None:
        return given, None
    own_names = augmenter.label_names or batch.class_names(column)
    if not own_names and any(isinstance(label, int) for label in given):
        _warn_if_order_is_in_doubt(info.class_names, batch)
    label_map = LabelMap(info.class_names, own_names)
    labels = augmenter._numbers_seen.to_model(label_map, [*given, *([] if own_names else all_labels)])
    return labels[: len(given)], label_map


def _rewrite(
    batch: Batch,
    sides: list[str],
    results: list[AttackResult],
    indices: Sequence[int] | None,
    following: Batch | None,
    adds_rows: bool,
) -> dict[str, Any]:
    rows: list[int] = []
    shown: list[AttackResult | None] = []
    found = [[result, *result.alternatives] if result.status in ("success", "unchecked") else [] for result in results]
    if adds_rows and "source_id" in batch.names:
        found = without_repeats(batch, sides, found, following)
    for row, successes in enumerate(found):
        versions = [None, *successes] if adds_rows or not successes else [*successes]
        rows += [row] * len(versions)
        shown += versions

    columns = {name: batch.take(name, rows) for name in batch.names}
    columns.update(zip(sides, _texts(batch, sides, rows, shown), strict=True))
    # Rows of an earlier round keep their mark and their source.
    earlier = batch.values("is_adversarial") if "is_adversarial" in batch.names else [False] * len(results)
    marks = [bool(result or earlier[row]) for row, result in zip(rows, shown, strict=True)]
    columns["is_adversarial"] = batch.typed(marks, pa.bool_())
    if adds_rows and "source_id" not in batch.names:
        sources = _hash_rows(batch) if indices is None else indices
        columns["source_id"] = batch.typed([sources[row] for row in rows], pa.int64())
    return columns


def _warn_if_order_is_in_doubt(id2label: Mapping[int, str], batch: Batch) -> None:
    """Cover the mix-ups that would not bring accuracy far under chance."""
    names = {index: str(name) for index, name in id2label.items()}
    are_words = names[0] != "LABEL_0" and not names[0].lstrip("-").isdecimal()  # LabelMap speaks up for numbers.
    if len(names) > 2 and are_words and not batch.has_features:
        warnings.warn(
            f"Labels are taken as the model's class numbers, {names}. If yours mean something else, give them as "
            "names or pass label_names. A stream or a formatted dataset does not show its own class names.",
            stacklevel=2,
        )


def _annotate(
    batch: Batch, sides: list[str], results: list[AttackResult], label_map: LabelMap | None
) -> dict[str, Any]:
    rows = range(len(results))
    texts: list[list[Any]] = [[result.text for result in results], [result.pair for result in results]]
    return {
        **{name: batch.take(name, rows) for name in batch.names},
        **{
            name: batch.typed(side, pa.string())
            for name, side in zip(("adv_text", "adv_pair")[: len(sides)], texts, strict=False)
        },
        "adv_status": batch.typed([result.status for result in results], pa.string()),
        "adv_edits": batch.typed([len(result.edits) for result in results], pa.int64()),
        "adv_prediction": batch.typed(
            [label_map.to_dataset(result.prediction) if label_map else -1 for result in results], pa.int64()
        ),
        "adv_similarity": batch.typed([result.similarity for result in results], pa.float64()),
        "adv_queries": batch.typed([result.queries for result in results], pa.int64()),
    }


def _texts(batch: Batch, sides: list[str], rows: Sequence[int], shown: Sequence[AttackResult | None]) -> list[Any]:
    """Build each side's column from the results shown, and from the input where a result did not edit that side."""
    columns = []
    for side, name in enumerate(sides):
        originals = batch.values(name)
        texts = [
            (result.text, result.pair)[side] if result and any(e.side == side for e in result.edits) else originals[row]
            for row, result in zip(rows, shown, strict=True)
        ]
        columns.append(batch.typed(texts, batch.text_type(name)))
    return columns


def _hash_rows(batch: Batch) -> list[int]:
    """Identify rows by content, which no batch, worker or order changes. 53 bits survive JSON readers."""
    rows = zip(*(batch.values(name) for name in batch.names), strict=True)
    scalars = ([value if isinstance(value, str | int | float) else None for value in row] for row in rows)
    return [xxhash.xxh3_64_intdigest(repr(row).encode()) >> 11 for row in scalars]
