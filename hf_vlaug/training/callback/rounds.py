"""One round of attacks on tokenised rows, shared out among the ranks."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

from accelerate.utils import gather_object
from torch.utils.data import DataLoader, IterableDataset
from transformers import PreTrainedTokenizerBase, Trainer, TrainingArguments

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.source import Source, SourceInfo
from hf_vlaug.data.labels import ClassIndex
from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.tagged import joined
from hf_vlaug.text.words import count_words
from hf_vlaug.training.callback.batches import TokenRow, split_batch
from hf_vlaug.training.callback.host import counted_on_its_bar, tokenizer_of
from hf_vlaug.training.callback.pool import key_of
from hf_vlaug.training.callback.round_trip import to_example, to_texts
from hf_vlaug.victims.tokens import model_window, settings_kept

_ROWS_A_COLLATION = 64


class AttackedRow(NamedTuple):
    """`status` is the attack's, or "misclassified", or "unreadable" for ids that do not survive the round trip."""

    key: int
    status: str
    example: TokenRow | None = None
    edit_rate: float = 0.0


def is_stream(loader: DataLoader) -> bool:
    return isinstance(loader.dataset, IterableDataset)


def draw_share(
    loader: DataLoader, count: int, rng: random.Random, args: TrainingArguments, label_name: str, pad_id: int
) -> list[TokenRow]:
    """Return this rank's share of `count` random rows, as the user's collator makes them; of a stream, the first."""
    dataset: Any = loader.dataset
    items: Iterator[object]
    if is_stream(loader):
        whole = getattr(dataset, "dataset", dataset) if hasattr(dataset, "process_index") else dataset
        items = islice(whole, args.process_index, count, args.world_size)
    else:
        size = len(dataset)
        items = (dataset[i] for i in rng.sample(range(size), min(count, size))[args.process_index :: args.world_size])
    return [row for batch in collated(loader, items) for row in split_batch(batch, label_name, pad_id)]


def collated(loader: DataLoader, items: Iterator[object]) -> Iterator[Any]:
    while chunk := list(islice(items, _ROWS_A_COLLATION)):
        yield loader.collate_fn(chunk)


def attack_together(attack: Source, trainer: Trainer, share: Sequence[TokenRow]) -> list[AttackedRow]:
    """Attack this rank's share, and return the outcomes of all ranks."""
    tokenizer, args, info = tokenizer_of(trainer), trainer.args, attack.info
    window = model_window(trainer.model, tokenizer)
    with settings_kept(tokenizer):
        decoded = [(row, _words(tokenizer, row) if row.tags else to_texts(tokenizer, row)) for row in share]
    outcomes = [AttackedRow(key_of(row), "unreadable") for row, texts in decoded if texts is None]
    with (
        counted_on_its_bar(trainer, len(share) - len(outcomes)) as tick,
        searching_in("bfloat16" if args.bf16 else None),
    ):
        for sides in (1, 2):
            if group := [(row, texts) for row, texts in decoded if texts and len(texts) == sides]:
                first, *second = zip(*(texts for _, texts in group), strict=True)
                labels = [_label(row, tokenizer, info) for row, _ in group]
                results = attack(first, labels, *second, progress=tick)
                with settings_kept(tokenizer):
                    for (row, texts), result in zip(group, results, strict=True):
                        outcomes.append(_outcome(info, tokenizer, window, row, texts, result))
    return gather_object(outcomes)


def accuracy_under(attack: Source, trainer: Trainer, share: Sequence[TokenRow]) -> float:
    counts = Counter(outcome.status for outcome in attack_together(attack, trainer, share))
    if not (classified := counts["failed"] + counts["success"] + counts["misclassified"]):
        raise ValueError(
            "robust_eval_rows found no evaluation row to attack. Each needs a class number, and ids that decode."
        )
    return counts["failed"] / classified


def _word_starts(tokenizer: PreTrainedTokenizerBase, row: TokenRow) -> list[int]:
    """Some scripts tag every token of a word, and others its first alone."""
    tagged = [at for at, tag in enumerate(row.tags) if tag != IGNORED]
    return tagged[:1] + [
        at
        for at in tagged[1:]
        if " " in tokenizer.decode(row.ids[at - 1 : at + 1], clean_up_tokenization_spaces=False).strip()
    ]


def _words(tokenizer: PreTrainedTokenizerBase, row: TokenRow) -> Texts:
    spans = pairwise([*_word_starts(tokenizer, row), len(row.ids)])
    words = (tokenizer.decode(row.ids[start:end], skip_special_tokens=True) for start, end in spans)
    return (joined(word.replace(" ", "") for word in words),)


def _label(row: TokenRow, tokenizer: PreTrainedTokenizerBase, info: SourceInfo) -> Any:
    """Of soft labels, the likeliest class counts."""
    if row.tags:
        return [ClassIndex(row.tags[at]) for at in _word_starts(tokenizer, row)]
    if info.labelling == "classes":
        return [ClassIndex(index) for index, score in enumerate(row.scores) if score > 0.5]
    if row.scores:
        return ClassIndex(row.scores.index(max(row.scores)) if len(row.scores) > 1 else row.scores[0] > 0.5)
    return ClassIndex(row.label) if row.label >= 0 else None


def _outcome(
    info: SourceInfo,
    tokenizer: PreTrainedTokenizerBase,
    window: int | None,
    row: TokenRow,
    texts: Texts,
    result: AttackResult,
) -> AttackedRow:
    status = "misclassified" if result.reason == "already misclassified" else result.status
    found = result if result.edits else next(iter(result.alternatives), None)  # A near miss, if the attack keeps one.
    if found is None:
        return AttackedRow(key_of(row), status)
    edited = (found.text,) if found.pair is None else (found.text, found.pair)
    words = sum(count_words(texts[side]) for side in info.editable_sides(len(texts)))
    example = to_example(tokenizer, edited, row)
    if window and len(example.ids) > window:  # Cut to fit, it might lose what carries its label.
        return AttackedRow(key_of(row), status)
    return AttackedRow(key_of(row), status, example, len(found.edits) / max(words, 1))
