"""The adapter between a source of examples, such as an attack, and `datasets.map`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import pyarrow as pa
from datasets import Dataset, DatasetDict

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.result import AttackResult, Keep, check_keep, examples_in
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.batch_labels import LabelReader, Labels, read_targets
from hf_vlaug.augment.edited_cells import columns_by_word, listed_words
from hf_vlaug.augment.output_columns import (
    ANNOTATIONS,
    Mode,
    annotated,
    check_clashes,
    is_annotated,
    offsets_in,
    rewritten,
    warn_of_kept_label,
)
from hf_vlaug.augment.repeats import without_repeats
from hf_vlaug.data.batch import TRANSLATION, Batch, flattened, holds_languages, nested
from hf_vlaug.data.columns import find_column, one_or_several
from hf_vlaug.data.internals import fingerprint_by
from hf_vlaug.hub.card import Card, hub_id, listed, public_name, source_settings
from hf_vlaug.hub.card_texts import DATASET
from hf_vlaug.hub.dataset_pushing import push_dataset
from hf_vlaug.runtime.workers import fit_for_a_worker, refuse_to_fork_off_the_cpu
from hf_vlaug.text.listing import quoted_list
from hf_vlaug.text.tagged import Pieces, TagList, joined


class Augmented(NamedTuple):
    """One batch's output, with each input row's original texts, result and class. `moved` are columns of offsets."""

    output: dict[str, Any] | pa.Table
    originals: list[tuple[str | None, ...]]
    results: list[AttackResult]
    labels: Labels
    moved: Sequence[str] = ()


class Augmenter:
    """Applies an attack or `Noise` to each row: `dataset.map(Augmenter(attack), batched=True)`.

    Args:
        mode: "append" puts each adversarial copy after its original; "replace" swaps the text where the attack
            succeeded; "annotate" only adds `adv_*` columns.
        keep: With "hardest", a row on which no edit fools the victim, or which it gets wrong already, has its hardest
            valid copy added. The column `is_hardest` marks those.
        pair_column: The second text, for tasks such as NLI.
        text_column: Strings or, for tagging, lists of words.
        label_column: For tagging, each word's tag, or the text's spans. A list names a column of 0 and 1 for each
            label. In translation, the target; it and `text_column` may name languages of a "translation" column.
        label_names: The names of the label numbers, to match with the model's. A `ClassLabel` gives them, except
            in a stream, or a dataset with a torch or NumPy format.
        labels: With "predicted", no label is read: the victim's own answer serves as one.
        target_column: The class that each row's success must reach.
    """

    def __init__(
        self,
        attack: Source,
        mode: Mode = "append",
        *,
        text_column: str = "text",
        pair_column: str | None = None,
        label_column: str | Sequence[str] = "label",
        label_names: Sequence[str] | None = None,
        keep: Keep = "successes",
        labels: Literal["predicted"] | None = None,
        target_column: str | None = None,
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
        if labels not in (None, PREDICTED) or (labels and not (attack.info.verifies and attack.info.class_names)):
            raise ValueError(
                f'labels can only be "predicted", with an attack that asks a classifier, not {labels!r:.60}.'
            )
        if isinstance(attack.info.settings.get("target"), tuple):
            raise ValueError("this attack has a list of targets, which batches cannot follow. Pass target_column.")
        if keep == "hardest" and mode == "annotate":
            raise ValueError('keep="hardest" is for training data. Use mode="append" or "replace".')
        fingerprint_by(type(self), _fingerprint)
        refuse_to_fork_off_the_cpu(type(self), lambda augmenter: augmenter.attack.info.device)
        self.attack = attack
        self.mode = mode
        self.keep = keep
        self.text_column = text_column
        self.pair_column = pair_column
        self.label_column = one_or_several(label_column)
        self.label_names = label_names
        self.labels = labels
        self.target_column = target_column
        self._reader = LabelReader()

    @fit_for_a_worker()
    def __call__(self, batch: Mapping[str, Any], *indices_and_rank: Sequence[int] | int) -> dict[str, Any] | pa.Table:
        indices = next((extra for extra in indices_and_rank if isinstance(extra, Sequence)), None)
        rows = Batch(batch)
        is_nested = _is_nested(self, rows)
        output, _, _, labels, moved = augment_batch(self, rows, indices)
        is_typed = self.mode == "annotate" and labels.are_in_running_text  # `map` cannot tell the type of no spans.
        if self.mode == "append" or is_typed or isinstance(batch, pa.Table):
            return output
        # Where the rows stay the same, `map` keeps the other columns itself, and honours `remove_columns`.
        columns = Batch(output)
        sides = [TRANSLATION] if is_nested else _sides(self, rows)
        annotations = [*ANNOTATIONS, *["adv_pair"] * (len(sides) > 1), "adv_tags"]
        if labels.are_for_a_list:
            sides += [*filter(None, [labels.column]), *columns_by_word(rows, sides[0])]
        changed = [*sides, *moved, "is_adversarial", "is_hardest"] if self.mode == "replace" else annotations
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
    settings = {name: value for name, value in vars(augmenter).items() if name != "_reader"}
    return type(augmenter), settings | {"attack": (type(source).__name__, source.info.fingerprint())}


def column_settings(augmenter: Augmenter) -> dict[str, Any]:
    names = ("mode", "keep", "text_column", "pair_column", "label_column", "labels", "target_column")
    return {name: getattr(augmenter, name) for name in names}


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
    if _is_nested(augmenter, batch):
        flat = flattened(batch, augmenter.text_column, str(augmenter.label_column))
        following = following and flattened(following, augmenter.text_column, str(augmenter.label_column))
        found_flat = augment_batch(augmenter, flat, indices, all_labels, following, **options)
        return found_flat._replace(output=nested(found_flat.output, batch, flat))
    sides = checked_sides(augmenter, batch)
    if augmenter.mode == "append" and (inexact := batch.inexact_columns()):
        raise ValueError(
            f'under this format, copying would round column "{inexact[0]}", or change it. '
            "Call dataset.with_format(None) first."
        )
    labels = read_labels(augmenter, batch, all_labels)
    offsets = offsets_in(batch, sides, labels, indices, augmenter.mode != "annotate")
    texts = [offsets.texts(side) for side in range(len(sides))]
    if labels.are_for_words:
        texts[0] = listed_words(batch, sides[0]) if labels.are_for_a_list else [Pieces(text or "") for text in texts[0]]
    if labels.are_in_running_text and labels.column:
        cells = enumerate(batch.values(labels.column))
        tags = [None if cell is None else TagList(offsets.tags(row), labels.names) for row, cell in cells]
        labels = labels._replace(values=tags)
    options |= {"keep": augmenter.keep} if keeps_hardest(augmenter) else {}
    if augmenter.target_column is not None:
        options["target"] = read_targets(augmenter.target_column, batch, labels, augmenter.attack.info)
    results = augmenter.attack(texts[0], labels.values, *texts[1:], **options)
    if augmenter.mode == "annotate":
        if "adv_label" in batch.names and is_annotated(batch.names, batch.values):  # The command may have written it.
            warn_of_kept_label()
        columns = annotated(batch, sides, results, labels, augmenter.attack.info.labelling, offsets)
    else:
        found, adds_rows = list(map(examples_in, results)), augmenter.mode == "append"
        if adds_rows and "source_id" in batch.names:
            found = without_repeats(batch, sides, found, following, labels.are_for_a_list)
        columns = rewritten(batch, sides, found, indices, adds_rows, keeps_hardest(augmenter), labels, offsets)
    originals = [batch.values(name) for name in sides]
    if labels.are_for_a_list:
        originals[0] = list(map(joined, texts[0]))
    return Augmented(batch.assemble(columns), list(zip(*originals, strict=True)), results, labels, offsets.columns)


def _is_nested(augmenter: Augmenter, batch: Batch) -> bool:
    return augmenter.attack.info.task == "translation" and holds_languages(batch, augmenter.text_column)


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


def read_labels(augmenter: Augmenter, batch: Batch, all_labels: Sequence[Any]) -> Labels:
    return augmenter._reader.read(augmenter, batch, _sides(augmenter, batch)[0], all_labels)
