"""Tune a model briefly through its hardened tokenizer, with the callback."""

import math
from collections.abc import Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot
from transformers import (
    DataCollatorForTokenClassification,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from hf_vlaug.hardening.options import HardenOptions
from hf_vlaug.hardening.rows import TuningRow
from hf_vlaug.runtime.batching import IGNORED
from hf_vlaug.runtime.console import Tick, progress_bar, tell
from hf_vlaug.runtime.internals import drop_autocast_forward
from hf_vlaug.runtime.precision import reduced_dtype, searching_in
from hf_vlaug.runtime.processes import Process
from hf_vlaug.training.callback.callback import AdversarialCallback
from hf_vlaug.training.callback.settings import CallbackSettings
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.goals import Entities, LabelSet

# Tuned on CLINC's dev rows, with a model 384 wide. A wider one takes smaller steps.
_LEARNING_RATE, _WIDTH = 1.2e-4, 384
_USUAL_STEPS, _MOST_STEPS, _MOST_EPOCHS = 600, 1500, 8
_CHECKPOINTS = 10


class _Ticking(TrainerCallback):
    def __init__(self, tick: Tick) -> None:
        self._tick = tick

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self._tick()


def count_steps(rows: int, options: HardenOptions, processes: int) -> int:
    an_epoch = math.ceil(rows / options.batch_size / processes)
    if options.epochs is not None:
        return options.epochs * an_epoch
    return min(an_epoch * min(max(round(_USUAL_STEPS / an_epoch), 1), _MOST_EPOCHS), _MOST_STEPS)


def tune(
    victim: ClassifierVictim,
    tuning_rows: Sequence[TuningRow],
    steps: int,
    options: HardenOptions,
    process: Process,
    work: Path,
) -> None:
    """`victim` has the hardened tokenizer. An interrupted run goes on from its last checkpoint in `work`."""
    model, tokenizer, is_tagger = victim.model, victim.tokenizer, victim.labelling == "tags"
    dtype = model.dtype
    with searching_in("auto"):
        is_faster_in_bfloat16 = reduced_dtype(model.float()) == torch.bfloat16
    arguments = TrainingArguments(
        str(work),
        max_steps=steps,
        learning_rate=options.learning_rate or _LEARNING_RATE * min(_WIDTH / victim.width, 1) ** 2,
        warmup_steps=0.1,
        per_device_train_batch_size=options.batch_size,
        train_sampling_strategy="group_by_length",
        save_steps=math.ceil(steps / _CHECKPOINTS),
        save_total_limit=2,
        save_on_each_node=True,
        bf16=is_faster_in_bfloat16,
        seed=options.seed,
        use_cpu=victim.device.type == "cpu",
        ddp_backend="gloo" if victim.device.type == "cpu" and process.count > 1 else None,
        label_names=["labels"],
        disable_tqdm=True,
        logging_strategy="no",
        report_to=[],
    )
    # With no [BLK], the vocabulary stays as it is.
    typing: dict[str, Any] = {"language": options.language, "protected_words": options.protected_words}
    spelling = [name for name in CallbackSettings(**typing).kind_names if name != "synonyms"]
    callback = AdversarialCallback(blank_probability=0, warmup_steps=0, kinds=spelling, **typing)
    rows = _encoded(victim, tuning_rows)
    if model.config.pad_token_id is None:  # As with GPT-2, which would take one row a batch.
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        model.config.pad_token_id = tokenizer.pad_token_id
    tokenizer = copy(tokenizer)  # A run that goes on has it already, and each saving of its rules takes seconds.
    tokenizer.save_pretrained = lambda *_, **__: ()
    trainer = Trainer(
        model.requires_grad_(),
        arguments,
        DataCollatorForTokenClassification(tokenizer) if is_tagger else None,
        rows,
        processing_class=tokenizer,
        compute_loss_func=None if is_tagger else partial(_loss, victim.labelling == "classes"),
        callbacks=[callback],
    )
    trainer.remove_callback(PrinterCallback)
    # The state is written last, so a checkpoint that has it is whole.
    saved = (int(state.parent.name.split("-")[-1]) for state in work.glob("checkpoint-*/trainer_state.json"))
    if done := min(process.gather(max((step for step in saved if step < steps), default=0))):
        tell(process.console, f"Going on from step {done}, saved in {work}.")
    with progress_bar("Tuning", steps - done, process.console.quiet) as tick:
        trainer.add_callback(_Ticking(tick))
        trainer.train(str(work / f"checkpoint-{done}") if done else None)
    drop_autocast_forward(model)
    model.to(dtype).eval()


@torch.no_grad()
def move_back(tuned: Any, original: Any, share: float) -> None:
    for weight, start in zip(tuned.parameters(), original.parameters(), strict=True):
        weight.lerp_(start.to(weight), share)


def _loss(has_several_labels: bool, outputs: Any, labels: Tensor, **_: Any) -> Tensor:
    logits = outputs["logits"].float()
    if has_several_labels or logits.shape[1] == 1:
        return binary_cross_entropy_with_logits(logits, labels[:, -logits.shape[1] :])
    return cross_entropy(logits, labels)


def _encoded(victim: ClassifierVictim, tuning_rows: Sequence[TuningRow]) -> Dataset:
    with victim.borrowed():
        encodings = victim.tokenize([row.texts for row in tuning_rows])
    rows = []
    for row, tokens in zip(tuning_rows, encodings, strict=True):
        labels: list[Any]
        if victim.labelling == "tags":
            by_token = dict(zip(tokens.words, _tags(row, len(victim.id2label)), strict=False))
            labels = [by_token.get(place, IGNORED) for place in range(len(tokens.ids))]
        else:
            labels = _chances(row, victim).tolist()
        type_ids = {"token_type_ids": tokens.type_ids} if tokens.type_ids else {}
        rows.append({"input_ids": tokens.ids, "attention_mask": [1] * len(tokens.ids), "labels": labels, **type_ids})
    return Dataset.from_list(rows)


def _chances(row: TuningRow, victim: ClassifierVictim) -> Tensor:
    """The model's own probabilities keep it as sure as it was, so a threshold still holds."""
    if row.target is None:
        logits = torch.tensor(row.output)
        return logits.sigmoid() if victim.labelling == "classes" else logits.softmax(dim=0)
    present = row.target.present if isinstance(row.target, LabelSet) else [row.target]
    return one_hot(torch.tensor(present, dtype=torch.long), len(victim.id2label)).sum(dim=0).float()


def _tags(row: TuningRow, count: int) -> list[int]:
    """The data's scheme of tags may not be the model's, so each word takes the model's tag that fits it best."""
    if row.target is None:
        return torch.tensor(row.output).view(-1, count).argmax(dim=1).tolist()
    target: Entities = row.target
    wanted: list[tuple[str | None, bool, bool]] = [(None, False, False)] * len(target.tagged.words)
    for kind, entity in zip(target.kinds, target.tagged.entities, strict=True):
        for word in entity:
            wanted[word] = kind, word == entity.start, word == entity[-1]

    def fit(number: int, kind: str | None, opens: bool, closes: bool) -> tuple[bool, int]:
        tag = target.classes[number]
        return tag.kind == kind, -(tag.opens != opens) * (1 + tag.opens) - (tag.closes != closes) * (1 + tag.closes)

    return [max(range(count), key=lambda number: fit(number, *own)) for own in wanted]
