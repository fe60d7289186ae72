"""Fine-tune a robust text classifier. It has most flags of transformers' run_classification.py, and the callback's.

python examples/train_classifier.py --model_name_or_path sentence-transformers/all-MiniLM-L6-v2 \
    --train_file train.csv --validation_file dev.csv --do_train --do_eval --output_dir robust

For several GPUs, start it with: accelerate launch --config_file examples/multi_gpu.yaml
With --offline_victim it follows the paper instead: attack a trained model once, and train on originals and successes.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import transformers as hf
from datasets import concatenate_datasets, load_dataset
from sklearn.metrics import accuracy_score, f1_score, matthews_corrcoef

from hf_vlaug import AdversarialCallback, Augmenter, TrainerHubMixin, VLAttack, number_labels, read_rows

METRICS = {"accuracy": accuracy_score, "f1": partial(f1_score, average="macro")}
METRICS["matthews_correlation"] = matthews_corrcoef


def flag(help, default=None, **others):
    return field(default=default, metadata={"help": help, **others})


@dataclass
class Flags:
    model_name_or_path: str = field(metadata={"help": "a Hub id or a folder"})
    config_name: str | None = flag("if it is not the model's")
    tokenizer_name: str | None = flag("likewise")
    token: str | None = flag("for private repositories; by default, that of `hf auth login`")
    trust_remote_code: bool = flag("run the model's own code", False)
    cache_dir: str | None = flag("where downloads are kept")
    model_revision: str = flag("a branch, tag or commit", "main")
    ignore_mismatched_sizes: bool = flag("replace a head that has another number of classes", False)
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
    metric_name: str = flag("f1 is the macro average", "accuracy", choices=list(METRICS))
    blank_probability: float | None = flag("see docs/training.md, for this and the next seven")
    kinds: list[str] | None = None
    adversarial_ratio: float | None = None
    refresh_steps: float | None = None
    adversarial_warmup_steps: float | None = flag("the callback's warmup_steps")
    refresh_rows: int | None = None
    attack: str | None = flag("a preset's name")
    robust_eval_rows: int | None = None
    language: str = flag("of the texts, for the edits; or other", "en")
    offline_victim: str | None = flag("a classifier trained on this data, to attack once in place of the callback")
    offline_rows: int | None = flag("attack only the first so many training rows")


class Trainer(TrainerHubMixin, hf.Trainer):
    """Its model card is written from the run."""


def load_split(flags, name, limit):
    if not (source := getattr(flags, f"{name}_file")):
        if not flags.dataset_name:
            raise ValueError(f"Pass --dataset_name or --{name}_file.")
        access = {"split": getattr(flags, f"{name}_split_name"), "cache_dir": flags.cache_dir, "token": flags.token}
        source = load_dataset(flags.dataset_name, flags.dataset_config_name, **access)
    columns = flags.text_column_names.split(","), flags.pair_column_name, flags.label_column_name
    options = {"separator": flags.text_column_delimiter, "encoding": flags.encoding, "needs_labels": name != "test"}
    if name == "train" and flags.shuffle_train_dataset:
        rows = read_rows(source, *columns, **options).shuffle(flags.shuffle_seed)
        return rows.take(min(limit or len(rows), len(rows)))
    return read_rows(source, *columns, **options, limit=limit)


def with_offline_rows(rows, flags, classes, device):
    attack = VLAttack.from_pretrained(flags.offline_victim, device=device)
    augmenter = Augmenter(attack, pair_column="pair" if flags.pair_column_name else None, label_names=classes)
    count = min(flags.offline_rows or len(rows), len(rows))
    augmented = rows.take(count).map(augmenter, batched=True, batch_size=128).select_columns(rows.column_names)
    print(f"Added {len(augmented) - count} adversarial rows.")
    return concatenate_datasets([augmented, rows.skip(count)]) if count < len(rows) else augmented


def adversarial_callback(flags, args):
    names = "kinds", "blank_probability", "adversarial_ratio", "refresh_steps", "refresh_rows"
    names += "attack", "robust_eval_rows"
    settings = {name: getattr(flags, name) for name in names if getattr(flags, name) is not None}
    settings["language"] = None if flags.language == "other" else flags.language
    if args.push_to_hub and args.do_eval:
        settings.setdefault("robust_eval_rows", 100)  # For the model card.
    if flags.offline_victim or not args.do_train:  # Only robust_eval_rows still applies.
        settings.update(blank_probability=0, adversarial_ratio=0)
    return AdversarialCallback(warmup_steps=flags.adversarial_warmup_steps, **settings)


def predicted_classes(output):
    logits = output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions
    return logits.argmax(axis=1).tolist()


def main(flags, args):
    if not (args.do_train or args.do_eval or args.do_predict):
        raise ValueError("Pass --do_train, --do_eval or --do_predict.")
    hf.set_seed(args.seed)
    name, access = flags.model_name_or_path, {"revision": flags.model_revision, "token": flags.token}
    access.update(cache_dir=flags.cache_dir, trust_remote_code=flags.trust_remote_code)
    config = hf.AutoConfig.from_pretrained(flags.config_name or name, **access)

    rows = {"train": load_split(flags, "train", flags.max_train_samples)} if args.do_train else {}
    if args.do_eval:
        rows["validation"] = load_split(flags, "validation", flags.max_eval_samples)
    splits = number_labels(rows, config, for_training=args.do_train)
    for split in rows:
        counts = Counter(config.id2label[number] for number in splits[split]["label"])
        print(f"{split}: {dict(counts)}; {len(rows[split]) - counts.total()} rows left out, as they have no label")
    if args.do_predict:
        splits["test"] = load_split(flags, "test", flags.max_predict_samples).remove_columns("label")
    if flags.offline_victim and args.do_train:
        splits["train"] = with_offline_rows(splits["train"], flags, list(config.label2id), args.device)

    tokenizer = hf.AutoTokenizer.from_pretrained(flags.tokenizer_name or name, **access)
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        name, config=config, ignore_mismatched_sizes=flags.ignore_mismatched_sizes, **access
    )
    if tokenizer.pad_token is None:
        tokenizer.pad_token, model.config.pad_token_id = tokenizer.eos_token, tokenizer.eos_token_id
    padding = "max_length" if flags.pad_to_max_length else False
    encode = partial(tokenizer, truncation=True, max_length=flags.max_seq_length, padding=padding)
    workers = flags.preprocessing_num_workers
    splits = splits.map(lambda batch: encode(batch["text"], batch.get("pair")), batched=True, num_proc=workers)

    def score(output):
        return {flags.metric_name: float(METRICS[flags.metric_name](output.label_ids, predicted_classes(output)))}

    data = {"train_dataset": splits.get("train"), "eval_dataset": splits.get("validation")}
    callbacks = [adversarial_callback(flags, args)]  # All that adversarial training adds to a script.
    trainer = Trainer(model, args, **data, processing_class=tokenizer, compute_metrics=score, callbacks=callbacks)
    if args.do_train:
        trainer.save_metrics("train", trainer.train(args.resume_from_checkpoint).metrics)
        trainer.save_model()
        trainer.save_state()
    if args.do_eval:
        metrics = trainer.evaluate()
        trainer.log_metrics("eval", metrics)
        trainer.save_metrics("eval", metrics)
    if args.do_predict:
        predicted = predicted_classes(trainer.predict(splits["test"]))
        if trainer.is_world_process_zero():
            lines = "".join(f"{index}\t{config.id2label[number]}\n" for index, number in enumerate(predicted))
            Path(args.output_dir, "predict_results.txt").write_text(f"index\tprediction\n{lines}", "utf-8")
    if args.do_train:
        (trainer.push_to_hub if args.push_to_hub else trainer.create_model_card)(dataset_tags=flags.dataset_name)


if __name__ == "__main__":
    try:
        main(*hf.HfArgumentParser((Flags, hf.TrainingArguments), description=__doc__).parse_args_into_dataclasses())
    except ValueError as error:  # Its advice names a Python argument, where this script has a flag.
        message = re.sub(r'text_column="(.*)"\.$', r"--text_column_names \1", str(error))
        raise SystemExit(re.sub(r'(\w+_column)="(.*)"\.$', r"--\1_name \2", message)) from None
