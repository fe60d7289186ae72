"""Fine-tune the small classifiers that the benchmarks attack."""

import random
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import (
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

Rows = list[dict[str, Any]]

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def first_of_each_class(rows: Rows, count: int) -> Rows:
    seen: Counter[Any] = Counter()
    return [row for row in rows if seen.update([row["label"]]) or seen[row["label"]] <= count]


def sampled(rows: Rows, count: int) -> Rows:
    return random.Random(0).sample(rows, min(count, len(rows)))


def save_backbone(name: str, layers: int, folder: Path) -> None:
    AutoModel.from_pretrained(name, num_hidden_layers=layers).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)


def training_arguments(folder: Path, epochs: float, seed: int, **settings: Any) -> TrainingArguments:
    usual = {"learning_rate": 1e-4, "per_device_train_batch_size": 32, "warmup_steps": 0.06}
    # Both make plain training faster, and so a callback's share of the time larger.
    usual |= {"train_sampling_strategy": "group_by_length", "bf16": torch.cpu._is_avx512_bf16_supported()}
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "use_cpu": True}
    return TrainingArguments(folder, num_train_epochs=epochs, seed=seed, **usual | settings, **quiet)


def fine_tune(
    rows: Rows,
    folder: Path,
    epochs: float,
    seed: int = 0,
    callbacks: Iterable[Any] = (),
    backbone: str = MINILM,
    trainer_class: Any = Trainer,
    **settings: Any,
) -> dict[str, Any]:
    """Train on one thread, save to `folder`, and return the CPU seconds. Classes are named by the rows' labels."""
    set_seed(seed)
    names = sorted({str(row["label"]) for row in rows})
    tokenizer = AutoTokenizer.from_pretrained(backbone)
    model = AutoModelForSequenceClassification.from_pretrained(backbone, id2label=dict(enumerate(names)))
    encoded = tokenizer([row["text"] for row in rows], truncation=True)
    dataset = Dataset.from_dict({**encoded, "label": [names.index(str(row["label"])) for row in rows]})
    arguments = training_arguments(folder, epochs, seed, **settings)
    started = time.process_time()
    trainer = trainer_class(
        model, arguments, train_dataset=dataset, processing_class=tokenizer, callbacks=list(callbacks)
    )
    trainer.train()
    seconds = time.process_time() - started
    trainer.save_model()
    return {"seconds": seconds, "epochs": epochs, "steps": trainer.state.global_step}


@torch.no_grad()
def predictions(model: Any, tokenizer: Any, texts: list[str]) -> list[str]:
    """Classify with plain transformers."""
    order, found = sorted(range(len(texts)), key=lambda index: len(texts[index])), {}
    for first in range(0, len(order), 32):
        batch = order[first : first + 32]
        inputs = tokenizer([texts[index] for index in batch], padding=True, truncation=True, return_tensors="pt")
        found.update(zip(batch, model(**inputs).logits.argmax(dim=1).tolist(), strict=True))
    return [model.config.id2label[found[index]] for index in range(len(texts))]


def accuracy(model: Any, tokenizer: Any, rows: Rows) -> float:
    found = predictions(model, tokenizer, [row["text"] for row in rows])
    return sum(name == str(row["label"]) for name, row in zip(found, rows, strict=True)) / len(rows)
