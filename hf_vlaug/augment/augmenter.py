"""The adapter between a source of examples, such as an attack, and `datasets.map`."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args

import pyarrow as pa
from datasets import Dataset, DatasetDict

from hf_vlaug.attacks.config import PREDICTED
from hf_vlaug.attacks.result import AttackResult, Keep, check_keep, examples_in
from hf_vlaug.attacks.source import Source
from hf_vlaug.augment.input_reader import InputReader
from hf_vlaug.augment.inputs import Inputs, Labels
from hf_vlaug.augment.output_columns import Mode, annotations, check_clashes, with_copies
from hf_vlaug.data.batch import TRANSLATION, Batch, flattened, holds_languages, nested
from hf_vlaug.data.internals import fingerprint_by
from hf_vlaug.hub.card import Card, hub_id, listed, public_name, source_settings
from hf_vlaug.hub.card_texts import DATASET
from hf_vlaug.hub.dataset_pushing import push_dataset
from hf_vlaug.runtime.map_workers import fit_for_a_worker, refuse_to_fork_off_the_cpu
from hf_vlaug.text.messages import quoted_list


class Augmented(NamedTuple):
    """One batch's output, with each input row's original texts, result and class. It wrote the `written` columns."""

    output: dict[str, Any] | pa.Table
    originals: list[tuple[str | None, ...]]
    results: list[AttackResult]
    labels: Labels
    written: Sequence[str] = ()


class Augmenter(InputReader):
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
        super().__init__(text_column, pair_column, label_column, label_names, labels, target_column)

    @fit_for_a_worker()
    def __call__(self, batch: Mapping[str, Any], *indices_and_rank: Sequence[int] | int) -> dict[str, Any] | pa.Table:
        indices = next((extra for extra in indices_and_rank if isinstance(extra, Sequence)), None)
        output, _, _, labels, written = augment_batch(self, Batch(batch), indices)
        is_typed = self.mode == "annotate" and labels.are_in_running_text  # `map` cannot tell the type of no spans.
        if self.mode == "append" or is_typed or isinstance(batch, pa.Table):
            return output
        # Where the rows stay the same, `map` keeps the other columns itself, and honours `remove_columns`.
        columns = Batch(output)
        return {name: columns.values(name) for name in columns.names if name in written}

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
    settings = {name: value for name, value in vars(augmenter).items() if not name.startswith("_")}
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
    info = augmenter.attack.info
    if info.task == "translation" and holds_languages(batch, augmenter.text_column):
        wanted = augmenter.text_column, str(augmenter.label_column)
        flat, following = flattened(batch, *wanted), following and flattened(following, *wanted)
        done = augment_batch(augmenter, flat, indices, all_labels, following, **options)
        languages = [name for name in flat.names if name not in batch.names]
        written = [TRANSLATION if name in languages else name for name in done.written]
        return done._replace(output=nested(done.output, languages), written=written)
    rows = read_inputs(augmenter, batch, indices, all_labels)
    options |= {"keep": augmenter.keep} if keeps_hardest(augmenter) else {}
    options |= {} if rows.targets is None else {"target": rows.targets}
    results = augmenter.attack(rows.texts[0], rows.labels.values, *rows.texts[1:], **options)
    if augmenter.mode == "annotate":
        origins, columns = list(range(len(results))), annotations(rows, results, info.labelling)
    else:
        found, adds_rows = list(map(examples_in, results)), augmenter.mode == "append"
        if adds_rows and "source_id" in batch.names:
            found = _without_repeats(rows, found, following)
        origins, columns = with_copies(rows, found, adds_rows, keeps_hardest(augmenter))
    return Augmented(batch.rebuilt(origins, columns), rows.originals, results, rows.labels, list(columns))


def read_inputs(
    augmenter: Augmenter, batch: Batch, indices: Sequence[int] | None, all_labels: Sequence[Any] = ()
) -> Inputs:
    """Read a batch, unless one of its columns stands in the way."""
    check_clashes(augmenter.mode, batch.names, batch.values, augmenter.sides(batch), keeps_hardest(augmenter))
    if augmenter.mode == "append" and (inexact := batch.inexact_columns()):
        raise ValueError(
            f'under this format, copying would round column "{inexact[0]}", or change it. '
            "Call dataset.with_format(None) first."
        )
    return augmenter.read(batch, augmenter.attack.info, all_labels, indices, augmenter.mode != "annotate")


def keeps_hardest(augmenter: Augmenter) -> bool:
    """A source that asks no victim gives every row its copy anyway."""
    return augmenter.keep == "hardest" and augmenter.attack.info.verifies


def _without_repeats(
    rows: Inputs, found: list[list[AttackResult]], following: Batch | None
) -> list[list[AttackResult]]:
    """Leave out the copies that an earlier round is seen to have made.

    One that lies out of sight is added again. That is harmless, as the two share a label and a `source_id`.
    """
    sources, marks = rows.batch.values("source_id"), rows.batch.values("is_adversarial")
    present = {
        (source, texts)
        for batch in filter(None, [rows.batch, following])
        for source, texts in zip(batch.values("source_id"), rows.strings_in(batch), strict=True)
    }
    if any(mark and before != source for (before, source), mark in zip(pairwise(sources), marks[1:], strict=True)):
        warnings.warn(
            "These rows were augmented before, and their copies are not beside them, so new copies may repeat old "
            "ones. Shuffle only after the last round.",
            stacklevel=2,
        )
    return [
        [copy for copy in copies if (source, (copy.text, copy.pair)[: len(rows.sides)]) not in present]
        for source, copies in zip(sources, found, strict=True)
    ]
