"""The adapter between a source of examples, such as an attack, and `datasets.map`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import pyarrow as pa
from datasets import Dataset, DatasetDict

from hf_vlaug.attacks.result import AttackResult, Keep, check_keep, examples_in
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.clashes import ANNOTATIONS, Mode, check_clashes, is_annotated, warn_of_kept_label
from hf_vlaug.augment.numbers import NumbersSeen
from hf_vlaug.augment.output_columns import annotated, rewritten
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
        keep: With "hardest", a row on which no edit fools the victim, or which it gets wrong already, has its hardest
            valid copy added. The column `is_hardest` marks those.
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
        keep: Keep = "successes",
    ) -> None:
        if not isinstance(attack, Source):
            raise TypeError(
                f"Augmenter needs an attack, such as VLAttack(model, tokenizer), or Noise, not {type(attack).__name__}."
            )
        if mode not in get_args(Mode):
            raise ValueError(f"mode must be one of {quoted_list(get_args(Mode))}, not {mode!r}.")
        if attack.info.num_examples > 1 and mode != "append":
            raise ValueError(f'mode "{mode}" has room for one example a row. Use mode="append", or num_examples=1.')
        check_keep(keep)
        if keep == "hardest" and mode == "annotate":
            raise ValueError('keep="hardest" is for training data. Use mode="append" or "replace".')
        fingerprint_by(type(self), _fingerprint)
        refuse_to_fork_off_the_cpu(type(self), lambda augmenter: augmenter.attack.info.device)
        self.attack = attack
        self.mode = mode
        self.keep = keep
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
        annotations = [*ANNOTATIONS, *["adv_pair"] * (len(sides) > 1)]
        changed = [*sides, "is_adversarial", "is_hardest"] if self.mode == "replace" else annotations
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
    return {name: getattr(augmenter, name) for name in ("mode", "keep", "text_column", "pair_column", "label_column")}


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
    sides = checked_sides(augmenter, batch)
    if augmenter.mode == "append" and (inexact := batch.inexact_columns()):
        raise ValueError(
            f'under this format, copying would round column "{inexact[0]}", or change it. '
            "Call dataset.with_format(None) first."
        )
    labels, label_map = read_labels(augmenter, batch, all_labels)
    texts = [batch.values(name) for name in sides]
    options |= {"keep": augmenter.keep} if keeps_hardest(augmenter) else {}
    results = augmenter.attack(texts[0], labels, *texts[1:], **options)
    if augmenter.mode == "annotate":
        if "adv_label" in batch.names and is_annotated(batch.names, batch.values):  # The command may have written it.
            warn_of_kept_label()
        columns = annotated(batch, sides, results, label_map)
    else:
        found, adds_rows = list(map(examples_in, results)), augmenter.mode == "append"
        if adds_rows and "source_id" in batch.names:
            found = without_repeats(batch, sides, found, following)
        columns = rewritten(batch, sides, found, indices, adds_rows, keeps_hardest(augmenter))
    return Augmented(batch.assemble(columns), list(zip(*texts, strict=True)), results, labels, label_map)


def keeps_hardest(augmenter: Augmenter) -> bool:
    """A source that asks no victim gives every row its copy anyway."""
    return augmenter.keep == "hardest" and augmenter.attack.info.verifies


def checked_sides(augmenter: Augmenter, batch: Batch) -> list[str]:
    """Return the text columns, unless a column stands in the way."""
    sides = _sides(augmenter, batch)
    check_clashes(augmenter.mode, batch.names, batch.values, sides, keeps_hardest(augmenter))
    return sides


def _sides(augmenter: Augmenter, batch: Batch) -> list[str]:
    wanted = {"text": augmenter.text_column, "pair": augmenter.pair_column}
    return [find_column(role, name, batch.names) for role, name in wanted.items() if name is not None]


def read_labels(
    augmenter: Augmenter, batch: Batch, all_labels: Sequence[Any]
) -> tuple[list[Any] | None, LabelMap | None]:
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
