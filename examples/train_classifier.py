"""Fine-tune a robust text classifier. The flags are those of transformers' run_classification.py, and the callback's.

python examples/train_classifier.py --model_name_or_path sentence-transformers/all-MiniLM-L6-v2 \
    --train_file train.csv --validation_file dev.csv --do_train --do_eval --output_dir robust

For several GPUs, start it with: accelerate launch --config_file examples/multi_gpu.yaml
With --offline_victim it follows the paper instead: attack a trained model once, and train on originals and successes.
"""

from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from datasets import Dataset, DatasetDict, concatenate_datasets, load_dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    EvalPrediction,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

from hf_vlaug import AdversarialCallback, Augmenter, VLAttack


def flag(help: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class ModelArguments:
    model_name_or_path: str = field(metadata={"help": "a Hub id or a folder"})
    tokenizer_name: str | None = flag("if it is not the model's")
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


def load_splits(data: DataArguments, wanted: list[str], cache_dir: str | None) -> DatasetDict:
    """Return the splits with the columns text, label if there is one, and pair if one was named."""
    sources = {
        "train": (data.train_file, data.train_split_name, data.max_train_samples),
        "validation": (data.validation_file, data.validation_split_name, data.max_eval_samples),
        "test": (data.test_file, data.test_split_name, data.max_predict_samples),
    }
    splits = DatasetDict()
    for name in wanted:
        file, split, limit = sources[name]
        if file:
            path = Path(file).resolve(strict=True)
            rows = load_dataset(str(path.parent), data_files=path.name, split="train", cache_dir=cache_dir)
        elif data.dataset_name:
            rows = load_dataset(data.dataset_name, data.dataset_config_name, split=split, cache_dir=cache_dir)
        else:
            raise SystemExit(f"Pass --dataset_name or --{name}_file.")
        if name == "train" and data.shuffle_train_dataset:
            rows = rows.shuffle(data.shuffle_seed)
        splits[name] = with_standard_columns(rows.take(min(limit or len(rows), len(rows))), data, name != "test")
    return splits


def with_standard_columns(rows: Dataset, data: DataArguments, has_labels: bool) -> Dataset:
    columns, pair = data.text_column_names.split(","), data.pair_column_name
    for column in filter(None, [*columns, pair, has_labels and data.label_column_name]):
        if column not in rows.column_names:
            raise SystemExit(f'There is no column "{column}". The columns are {", ".join(rows.column_names)}.')
    table = {"text": [data.text_column_delimiter.join(str(row[name] or "") for name in columns) for row in rows]}
    if pair:
        table["pair"] = [text or "" for text in rows[pair]]
    if not has_labels:
        return Dataset.from_dict(table)
    names = getattr(rows.features[data.label_column_name], "names", None)
    labels = [None if x in (None, -1) else names[x] if names else x for x in rows[data.label_column_name]]
    return Dataset.from_dict(table | {"label": labels}).filter(lambda row: row["label"] is not None)


def with_offline_rows(rows: Dataset, offline: OfflineArguments, arguments: TrainingArguments) -> Dataset:
    attack = VLAttack.from_pretrained(offline.offline_victim, device=arguments.device)
    count = min(offline.offline_rows or len(rows), len(rows))
    augmenter = Augmenter(attack, pair_column="pair" if "pair" in rows.column_names else None)
    augmented = rows.take(count).map(augmenter, batched=True, batch_size=128).select_columns(rows.column_names)
    print(f"Added {len(augmented) - count} adversarial rows.")
    return concatenate_datasets([augmented, rows.select(range(count, len(rows)))]) if count < len(rows) else augmented


def accuracy(prediction: EvalPrediction) -> dict[str, float]:
    logits = prediction.predictions[0] if isinstance(prediction.predictions, tuple) else prediction.predictions
    return {"accuracy": float((logits.argmax(axis=1) == prediction.label_ids).mean())}


def main() -> None:
    kinds = ModelArguments, DataArguments, CallbackArguments, OfflineArguments, TrainingArguments
    names, data, adversarial, offline, arguments = HfArgumentParser(kinds).parse_args_into_dataclasses()
    evaluates = arguments.do_eval or arguments.eval_strategy != "no"
    wanted = {"train": arguments.do_train, "validation": evaluates, "test": arguments.do_predict}
    if not any(wanted.values()):
        raise SystemExit("Pass --do_train, --do_eval or --do_predict.")
    set_seed(arguments.seed)
    splits = load_splits(data, [name for name in wanted if wanted[name]], names.cache_dir)

    source = {"cache_dir": names.cache_dir, "revision": names.model_revision}
    tokenizer = AutoTokenizer.from_pretrained(names.tokenizer_name or names.model_name_or_path, **source)
    if arguments.do_train:
        classes = sorted({label for name in splits if name != "test" for label in splits[name].unique("label")})
        source["id2label"] = dict(enumerate(map(str, classes)))
        source["label2id"] = {name: number for number, name in source["id2label"].items()}
    model = AutoModelForSequenceClassification.from_pretrained(
        names.model_name_or_path, ignore_mismatched_sizes=names.ignore_mismatched_sizes, **source
    )
    if tokenizer.pad_token is None:
        tokenizer.pad_token, model.config.pad_token_id = tokenizer.eos_token, tokenizer.eos_token_id
    numbers = {str(key): number for number, name in model.config.id2label.items() for key in (number, name)}
    numbers |= model.config.label2id
    padding = "max_length" if data.pad_to_max_length else False
    encode = partial(tokenizer, truncation=True, max_length=data.max_seq_length, padding=padding)

    def tokenise(batch: dict[str, list]) -> dict[str, list]:
        labels = {"labels": [numbers[str(label)] for label in batch["label"]]} if "label" in batch else {}
        return {**encode(batch["text"], batch.get("pair")), **labels}

    if offline.offline_victim and arguments.do_train:
        splits["train"] = with_offline_rows(splits["train"], offline, arguments)
    tokenised = {
        name: rows.map(tokenise, batched=True, remove_columns=rows.column_names) for name, rows in splits.items()
    }
    if offline.offline_victim or not arguments.do_train:  # Only robust_eval_rows still applies.
        adversarial.blank_probability = adversarial.adversarial_ratio = 0

    trainer = Trainer(
        model,
        arguments,
        train_dataset=tokenised.get("train"),
        eval_dataset=tokenised.get("validation"),
        processing_class=tokenizer,
        compute_metrics=accuracy,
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
        logits = trainer.predict(tokenised["test"]).predictions
        if trainer.is_world_process_zero():
            predicted = (logits[0] if isinstance(logits, tuple) else logits).argmax(axis=1).tolist()
            lines = [f"{index}\t{model.config.id2label[number]}\n" for index, number in enumerate(predicted)]
            Path(arguments.output_dir, "predict_results.txt").write_text(
                "".join(["index\tprediction\n", *lines]), "utf-8"
            )


if __name__ == "__main__":
    main()
