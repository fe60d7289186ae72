"""Fine-tune a robust text classifier. The flags are those of transformers' run_classification.py, and the callback's.

python examples/train_classifier.py --model_name_or_path sentence-transformers/all-MiniLM-L6-v2 \
    --train_file train.csv --validation_file dev.csv --do_train --do_eval --output_dir robust

For several GPUs, start it with: accelerate launch --config_file examples/multi_gpu.yaml
With --offline_victim it follows the paper instead: attack a trained model once, and train on originals and successes.
"""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import ClassLabel, Dataset, DatasetDict, concatenate_datasets, load_dataset
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    EvalPrediction,
    HfArgumentParser,
    PreTrainedConfig,
    Trainer,
    TrainingArguments,
    set_seed,
)

from hf_vlaug import AdversarialCallback, Augmenter, TrainerHubMixin, VLAttack
from hf_vlaug.data.columns import MissingColumnError, find_column
from hf_vlaug.data.labels import LabelMap
from hf_vlaug.data.reading import DataSource, read_dataset

METRICS = {
    "accuracy": accuracy_score,
    "f1": partial(f1_score, average="macro"),
    "matthews_correlation": matthews_corrcoef,
}
CLASSES_ONLY = (
    "This script needs one class a row. For other labels, use AdversarialCallback(adversarial_ratio=0) in your own."
)
NO_EFFECT = "has no effect here"
ROWS_FOR_THE_CARD = 100


def flag(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class ModelArguments:
    model_name_or_path: str = field(metadata={"help": "a Hub id or a folder"})
    config_name: str | None = flag("if it is not the model's")
    tokenizer_name: str | None = flag("likewise")
    token: str | None = flag("for private repositories; by default, that of `hf auth login`")
    trust_remote_code: bool = flag("run the model's own code", False)
    use_fast_tokenizer: bool = flag(NO_EFFECT, True)
    cache_dir: str | None = flag("where downloads are kept")
    model_revision: str = flag("a branch, tag or commit", "main")
    ignore_mismatched_sizes: bool = flag("replace a head that has another number of classes", False)


@dataclass
class DataArguments:
    dataset_name: str | None = flag("a Hub id, or a folder with a file for each split")
    dataset_config_name: str | None = flag("the dataset's subset")
    train_file: str | None = flag("CSV, TSV, JSON Lines or Parquet, in place of --dataset_name")
    validation_file: str | None = flag("likewise")
    test_file: str | None = flag("likewise")
    encoding: str = flag("of those files", "utf-8")
    train_split_name: str = flag("the split to train on", "train")
    validation_split_name: str = flag("the split to evaluate on", "validation")
    test_split_name: str = flag("the split to predict", "test")
    text_column_names: str = flag("the columns to join into one text, with commas between them", "text")
    text_column_delimiter: str = flag("what joins them", " ")
    pair_column_name: str | None = flag("the second text of a pair, for tasks such as NLI")
    label_column_name: str = flag("the column of class numbers or names", "label")
    max_seq_length: int = flag("longer texts are cut", 128)
    pad_to_max_length: bool = flag("pad every row to that length", False)
    shuffle_train_dataset: bool = flag("shuffle before --max_train_samples cuts", False)
    shuffle_seed: int = flag("the seed of that shuffle", 42)
    max_train_samples: int | None = flag("use only the first so many rows")
    max_eval_samples: int | None = flag("likewise")
    max_predict_samples: int | None = flag("likewise")
    preprocessing_num_workers: int | None = flag("processes that tokenise")
    metric_name: str = field(default="accuracy", metadata={"choices": list(METRICS), "help": "f1 is the macro average"})
    do_regression: bool | None = flag("is refused, as an attack needs classes")
    remove_columns: str | None = flag(f"{NO_EFFECT}: only what is named is read")
    remove_splits: str | None = flag("likewise")
    overwrite_cache: bool = flag(NO_EFFECT, False)


@dataclass
class CallbackArguments:
    blank_probability: float | None = flag("see docs/training.md, for this and the next six")
    adversarial_ratio: float | None = None
    refresh_steps: float | None = None
    adversarial_warmup_steps: float | None = flag("the callback's warmup_steps")
    refresh_rows: int | None = None
    attack: str | None = flag("a preset's name")
    robust_eval_rows: int | None = None

    def callback(self) -> AdversarialCallback:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return AdversarialCallback(warmup_steps=given.pop("adversarial_warmup_steps", None), **given)


@dataclass
class OfflineArguments:
    offline_victim: str | None = flag("a classifier trained on this data, to attack once in place of the callback")
    offline_rows: int | None = flag("attack only the first so many training rows")


class TrainerWithCard(TrainerHubMixin, Trainer):
    """Its model card is written from the run."""


def load_split(name: str, data: DataArguments, names: ModelArguments) -> Dataset:
    """Return the columns text, pair if one was named, and label unless it is the test split."""
    file, split, limit = {
        "train": (data.train_file, data.train_split_name, data.max_train_samples),
        "validation": (data.validation_file, data.validation_split_name, data.max_eval_samples),
        "test": (data.test_file, data.test_split_name, data.max_predict_samples),
    }[name]
    texts = data.text_column_names.split(",")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if file:
            columns = [*texts, *filter(None, [data.pair_column_name])]
            rows = read_dataset(
                DataSource(file, columns, data.label_column_name, encoding=data.encoding), Path(scratch)
            )
        elif data.dataset_name:
            source = {"split": split, "cache_dir": names.cache_dir, "token": names.token}
            rows = load_dataset(data.dataset_name, data.dataset_config_name, **source)
        else:
            raise ValueError(f"Pass --dataset_name or --{name}_file.")
        if name == "train" and data.shuffle_train_dataset:
            rows = rows.shuffle(data.shuffle_seed, keep_in_memory=True)
        rows = rows.take(min(limit or len(rows), len(rows)))
        fields = zip(*(texts_of(rows, "text", column) for column in texts), strict=True)
        table = Dataset.from_dict({"text": list(map(data.text_column_delimiter.join, fields))})
        if data.pair_column_name:
            table = table.add_column("pair", texts_of(rows, "pair", data.pair_column_name))
        if name == "test":
            return table
        column = find_column("label", data.label_column_name, rows.column_names)
        labels = [label_name(label, rows.features[column]) for label in rows[column]]
    print(f"{name}: {dict(Counter(filter(None, labels)))}; {labels.count('')} rows left out, as they have no label")
    table = table.add_column("label", labels).select([number for number, label in enumerate(labels) if label])
    if isinstance(rows.features[column], ClassLabel):
        table = table.cast_column("label", ClassLabel(names=list(map(label_name, rows.features[column].names))))
    return table


def texts_of(rows: Dataset, role: str, column: str) -> list[str]:
    return ["" if text is None else str(text) for text in rows[find_column(role, column, rows.column_names)]]


def label_name(label: object, feature: object = None) -> str:
    """Spell a label in one way, whatever its letter case or spaces, and 1.0 as 1. A missing one is ""."""
    if isinstance(feature, ClassLabel):
        label = None if label in (None, -1) else feature.int2str(label)
    name = "" if label is None else str(label).strip().casefold()
    if isinstance(label, list) or (not isinstance(feature, ClassLabel) and re.fullmatch(r"-?\d*\.\d*[1-9]\d*", name)):
        raise ValueError(f"The label {label} is not a class. {CLASSES_ONLY}")
    return re.sub(r"^(-?\d+)\.0*$", r"\1", name)


def classes_of(splits: list[Dataset]) -> list[str]:
    found = {name for rows in splits for name in names_in(rows)}
    if isinstance(feature := splits[0].features["label"], ClassLabel):
        if others := found - set(feature.names):
            raise ValueError(
                f"The validation rows have the labels {sorted(others)}, but the classes are {feature.names}."
            )
        return feature.names
    return sorted(found, key=int if all(re.fullmatch(r"-?\d+", name) for name in found) else None)


def names_in(rows: Dataset) -> list[str]:
    feature = rows.features["label"]
    return feature.int2str(rows["label"][:]) if isinstance(feature, ClassLabel) else rows["label"][:]


def class_numbers(classes: list[str], config: PreTrainedConfig, trains: bool) -> dict[str, int]:
    """Return the model's number for each class. For training, it takes on the data's classes unless it has them."""
    if trains and len(classes) < 2:
        raise ValueError(f"Training needs two classes or more, but the rows have {classes}.")
    if trains and sorted(map(label_name, config.id2label.values())) != sorted(classes):
        config.id2label = dict(enumerate(classes))
    config.label2id = {name: number for number, name in config.id2label.items()}
    known = {label_name(name): number for name, number in config.label2id.items()}
    if set(classes) <= set(known):
        return known
    if len(classes) == len(known):
        return dict(zip(classes, LabelMap(config.id2label, classes).to_model(range(len(classes))), strict=True))
    return dict(zip(classes, LabelMap(config.id2label).to_model(classes), strict=True))


def with_offline_rows(rows: Dataset, classes: list[str], offline: OfflineArguments, device: torch.device) -> Dataset:
    attack = VLAttack.from_pretrained(offline.offline_victim, device=device)
    count = min(offline.offline_rows or len(rows), len(rows))
    augmenter = Augmenter(attack, pair_column="pair" if "pair" in rows.column_names else None, label_names=classes)
    augmented = rows.take(count).map(augmenter, batched=True, batch_size=128).select_columns(rows.column_names)
    print(f"Added {len(augmented) - count} adversarial rows.")
    return concatenate_datasets([augmented, rows.select(range(count, len(rows)))]) if count < len(rows) else augmented


def predicted_classes(logits: Any) -> list[int]:
    return (logits[0] if isinstance(logits, tuple) else logits).argmax(axis=1).tolist()


def scores(metric: str, prediction: EvalPrediction) -> dict[str, float]:
    return {metric: float(METRICS[metric](prediction.label_ids, predicted_classes(prediction.predictions)))}


def main() -> None:
    kinds = ModelArguments, DataArguments, CallbackArguments, OfflineArguments, TrainingArguments
    names, data, adversarial, offline, arguments = HfArgumentParser(kinds).parse_args_into_dataclasses()
    evaluates = arguments.do_eval or arguments.eval_strategy != "no"
    wanted = {"train": arguments.do_train, "validation": evaluates, "test": arguments.do_predict}
    if not any(wanted.values()):
        raise SystemExit("Pass --do_train, --do_eval or --do_predict.")
    if data.do_regression:
        raise SystemExit(CLASSES_ONLY)
    set_seed(arguments.seed)

    source = {"revision": names.model_revision}
    source |= {name: getattr(names, name) for name in ("cache_dir", "token", "trust_remote_code")}
    config = AutoConfig.from_pretrained(names.config_name or names.model_name_or_path, **source)
    try:
        splits = {name: load_split(name, data, names) for name in wanted if wanted[name]}
        labelled = {name: rows for name, rows in splits.items() if name != "test"}
        numbers = class_numbers(classes_of([*labelled.values()]), config, arguments.do_train) if labelled else {}
    except MissingColumnError as error:
        flags = {"text": "--text_column_names", "pair": "--pair_column_name", "label": "--label_column_name"}
        raise SystemExit(f"{error.problem} Pass {flags[error.role]} {error.suggestion}") from None
    except ValueError as error:
        raise SystemExit(str(error)) from None
    for name, rows in labelled.items():
        splits[name] = rows.remove_columns("label").add_column("label", [numbers[x] for x in names_in(rows)])
    if offline.offline_victim and arguments.do_train:
        splits["train"] = with_offline_rows(splits["train"], list(config.label2id), offline, arguments.device)
    if arguments.push_to_hub and evaluates and adversarial.robust_eval_rows is None:
        adversarial.robust_eval_rows = ROWS_FOR_THE_CARD
    if offline.offline_victim or not arguments.do_train:  # Only robust_eval_rows still applies.
        adversarial.blank_probability = adversarial.adversarial_ratio = 0

    tokenizer = AutoTokenizer.from_pretrained(names.tokenizer_name or names.model_name_or_path, **source)
    model = AutoModelForSequenceClassification.from_pretrained(
        names.model_name_or_path, config=config, ignore_mismatched_sizes=names.ignore_mismatched_sizes, **source
    )
    if tokenizer.pad_token is None:
        tokenizer.pad_token, model.config.pad_token_id = tokenizer.eos_token, tokenizer.eos_token_id
    padding = "max_length" if data.pad_to_max_length else False
    encode = partial(tokenizer, truncation=True, max_length=data.max_seq_length, padding=padding)
    tokenised = DatasetDict(splits).map(
        lambda batch: encode(batch["text"], batch.get("pair")), batched=True, num_proc=data.preprocessing_num_workers
    )

    trainer = TrainerWithCard(
        model,
        arguments,
        train_dataset=tokenised.get("train"),
        eval_dataset=tokenised.get("validation"),
        processing_class=tokenizer,
        compute_metrics=partial(scores, data.metric_name),
        callbacks=[adversarial.callback()],  # All that adversarial training adds to a script.
    )
    if arguments.do_train:
        trainer.save_metrics("train", trainer.train(arguments.resume_from_checkpoint).metrics)
        trainer.save_model()
        trainer.save_state()
    if arguments.do_eval:
        metrics = trainer.evaluate()
        trainer.log_metrics("eval", metrics)
        trainer.save_metrics("eval", metrics)
    if arguments.do_predict:
        predicted = predicted_classes(trainer.predict(tokenised["test"]).predictions)
        if trainer.is_world_process_zero():
            lines = "".join(f"{index}\t{config.id2label[number]}\n" for index, number in enumerate(predicted))
            Path(arguments.output_dir, "predict_results.txt").write_text(f"index\tprediction\n{lines}", "utf-8")
    if arguments.do_train:
        (trainer.push_to_hub if arguments.push_to_hub else trainer.create_model_card)(dataset_tags=data.dataset_name)


if __name__ == "__main__":
    main()
