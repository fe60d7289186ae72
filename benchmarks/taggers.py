"""Fine-tune and score a small tagger, with none of the package's code."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import AutoModelForTokenClassification, DataCollatorForTokenClassification, Trainer, set_seed

from benchmarks.classifiers import MINILM, Rows, training_arguments

EPOCHS = 6


def first_tokens(word_ids: Sequence[int | None]) -> dict[int, int]:
    """Map each word's number to the place of its first token."""
    return {word: at for at, word in reversed(list(enumerate(word_ids))) if word is not None}


def fine_tune_tagger(
    rows: Rows, names: list[str], tokenizer: Any, folder: Path, seed: int, callbacks: Iterable[Any] = ()
) -> None:
    set_seed(seed)
    model = AutoModelForTokenClassification.from_pretrained(MINILM, id2label=dict(enumerate(names)))
    batch = tokenizer([row["tokens"] for row in rows], is_split_into_words=True)
    labels = [[-100] * len(ids) for ids in batch["input_ids"]]
    for number, row in enumerate(rows):
        for word, at in first_tokens(batch.word_ids(number)).items():
            labels[number][at] = names.index(row["tags"][word])
    trainer = Trainer(
        model,
        training_arguments(folder, EPOCHS, seed, learning_rate=4e-4),
        DataCollatorForTokenClassification(tokenizer),
        Dataset.from_dict({**batch, "labels": labels}),
        processing_class=tokenizer,
        callbacks=list(callbacks),
    )
    trainer.train()
    trainer.save_model()


@torch.no_grad()
def predicted_tags(model: Any, tokenizer: Any, rows: Sequence[list[str]]) -> list[list[str]]:
    found = []
    for some in (rows[first : first + 32] for first in range(0, len(rows), 32)):
        batch = tokenizer(list(some), is_split_into_words=True, padding=True, return_tensors="pt")
        for number, best in enumerate(model(**batch).logits.argmax(dim=2).tolist()):
            tags = {word: model.config.id2label[best[at]] for word, at in first_tokens(batch.word_ids(number)).items()}
            found.append([tags.get(word, "O") for word in range(len(some[number]))])
    return found


def entities(tags: list[str]) -> list[tuple[str, int, int]]:
    """Read BIO tags as seqeval does."""
    found: list[tuple[str, int, int]] = []
    for place, (before, tag) in enumerate(zip(["O", *tags], tags, strict=False)):
        if tag.startswith("I-") and tag[2:] == before[2:]:
            found[-1] = (*found[-1][:2], place + 1)
        elif tag != "O":
            found.append((tag[2:], place, place + 1))
    return found


def entity_f1(true: Sequence[list[str]], given: Sequence[list[str]]) -> float:
    gold, found = ({(n, *entity) for n, tags in enumerate(side) for entity in entities(tags)} for side in (true, given))
    return 2 * len(gold & found) / (len(gold) + len(found))
