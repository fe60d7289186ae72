"""One round of attacks on tokenised rows, shared out among the ranks."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from accelerate.utils import gather_object
from transformers import PreTrainedTokenizerBase, Trainer

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.source import Source, SourceInfo
from hf_vlaug.data.labels import ClassIndex
from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.text.draft import Texts
from hf_vlaug.text.protection import read_protected
from hf_vlaug.text.tagged import joined
from hf_vlaug.text.words import count_words
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.data_rows import DataRow
from hf_vlaug.training.callback.host import counted_on_its_bar, tokenizer_of
from hf_vlaug.training.callback.limits import Limits
from hf_vlaug.training.callback.round_trip import to_example, to_texts
from hf_vlaug.training.callback.token_text import TokenText
from hf_vlaug.victims.tokens import model_window, settings_kept


class AttackedRow(NamedTuple):
    """`status` is the attack's, or "misclassified", or "unreadable" for ids that do not survive the round trip."""

    source: DataRow
    status: str
    example: TokenRow | None = None
    edit_rate: float = 0.0


def keeps_labels(info: SourceInfo) -> bool:
    """Tell whether an attack's edits follow a language's rules for names and negations, as `Noise`'s do."""
    return bool(info.settings.get("kinds")) or info.settings.get("search") == "guarded"


def attack_together(attack: Source, trainer: Trainer, share: Sequence[DataRow]) -> list[AttackedRow]:
    """Attack this rank's share, and return the outcomes of all ranks."""
    tokenizer, args, info = tokenizer_of(trainer), trainer.args, attack.info
    window = model_window(trainer.model, tokenizer)
    with settings_kept(tokenizer):
        text, protected = TokenText(tokenizer), read_protected(info.settings.get("protected_words"))
        limits = Limits(text, info.settings.get("language", "en"), protected)
        decoded = [(own, _words(tokenizer, own.row) if own.row.tags else to_texts(text, own.row)) for own in share]
    outcomes = [AttackedRow(source, "unreadable") for source, texts in decoded if texts is None]
    with (
        counted_on_its_bar(trainer, len(share) - len(outcomes)) as tick,
        searching_in("bfloat16" if args.bf16 else None),
    ):
        for sides in (1, 2):
            if group := [(source, texts) for source, texts in decoded if texts and len(texts) == sides]:
                first, *second = zip(*(texts for _, texts in group), strict=True)
                labels = [_label(row, tokenizer, info) for (_, row), _ in group]
                results = attack(first, labels, *second, progress=tick)
                with settings_kept(tokenizer):
                    for (source, texts), result in zip(group, results, strict=True):
                        outcomes.append(_outcome(info, tokenizer, window, limits, source, texts, result))
    return gather_object(outcomes)


def accuracy_under(attack: Source, trainer: Trainer, share: Sequence[DataRow]) -> float:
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
    limits: Limits,
    source: DataRow,
    texts: Texts,
    result: AttackResult,
) -> AttackedRow:
    status = "misclassified" if result.reason == "already misclassified" else result.status
    checks = [limits.is_open, *[limits.keeps_names] * keeps_labels(info)]
    if not result.edits or not all(check(texts[edit.side], edit) for edit in result.edits for check in checks):
        return AttackedRow(source, status)
    edited = (result.text,) if result.pair is None else (result.text, result.pair)
    words = sum(count_words(texts[side]) for side in info.editable_sides(len(texts)))
    example = to_example(tokenizer, edited, source.row)
    if window and len(example.ids) > window:  # Cut to fit, it might lose what carries its label.
        return AttackedRow(source, status)
    return AttackedRow(source, status, example, len(result.edits) / max(words, 1))
