"""Train a mask-predict translation model. It has most flags of transformers' run_translation.py, and a few more.

python examples/train_mask_predict.py --train_file train.jsonl --validation_file dev.jsonl \
    --source_lang de --target_lang en --output_dir de-en

A file has a column for each language, or a "translation" column that holds both. The defaults suit some tens of
thousands of sentences on a CPU; docs/translation.md has settings for larger corpora.
"""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import sacrebleu
import transformers as hf
from accelerate.utils import gather_object
from datasets import load_dataset
from spellchecker import SpellChecker

from hf_vlaug import (
    AdversarialCallback,
    Distiller,
    MaskPredictCollator,
    MaskPredictConfig,
    TrainerHubMixin,
    average_checkpoints,
    read_rows,
    train_joint_tokenizer,
)

RECIPE = {"num_train_epochs": 30, "learning_rate": 3e-3, "warmup_steps": 0.06, "weight_decay": 0.01, "adam_beta2": 0.98}
RECIPE |= {"per_device_train_batch_size": 96, "per_device_eval_batch_size": 32, "predict_with_generate": True}
RECIPE |= {"train_sampling_strategy": "group_by_length", "save_steps": 0.02, "save_total_limit": 5}
FINE_TUNING = {"num_train_epochs": 1, "learning_rate": 5e-4, "warmup_steps": 0.1}


def flag(help, default=None, **others):
    return field(default=default, metadata={"help": help, **others})


@dataclass
class Flags:
    source_lang: str = field(metadata={"help": "a column, or a key of the translation column"})
    target_lang: str = field(metadata={"help": "likewise"})
    model_name_or_path: str | None = flag("a mask-predict model to go on from; by default, a new one")
    preset: str = flag("a new model's size; small and base are the paper's", "tiny", choices=["tiny", "small", "base"])
    vocab_size: int = flag("the most pieces of a new vocabulary", 5_000)
    config_name: str | None = flag("in place of the preset")
    tokenizer_name: str | None = flag("in place of a new vocabulary")
    adversarial: bool = flag("add a second pass, with typos, stray words and [BLK] in the sources", False)
    teacher: str | None = flag("a translation model whose output replaces the training targets")
    teacher_prefix: str = flag("put before the teacher's sources, as T5 needs", "")
    average_checkpoints: int = flag("save the mean of so many last checkpoints", 1)
    num_beams: int | None = flag("the lengths tried (5)")
    num_iterations: int | None = flag("the decoding passes (10)")
    token: str | None = flag("for private repositories; by default, that of `hf auth login`")
    cache_dir: str | None = flag("where downloads are kept")
    model_revision: str = flag("a branch, tag or commit", "main")
    train_file: str | None = flag("CSV, TSV, JSON Lines or Parquet")
    validation_file: str | None = flag("likewise")
    test_file: str | None = flag("likewise; its translations go to generated_predictions.txt")
    encoding: str = flag("of those files", "utf-8")
    dataset_name: str | None = flag("a Hub id, in place of the files")
    dataset_config_name: str | None = flag("the dataset's subset")
    source_prefix: str = flag("put before each source", "")
    max_source_length: int | None = flag("longer training pairs are left out, and counted; nothing is cut")
    max_target_length: int | None = flag("likewise")
    val_max_target_length: int | None = flag("the most tokens of a translation")
    max_train_samples: int | None = flag("use only the first so many rows")
    max_eval_samples: int | None = flag("likewise")
    max_predict_samples: int | None = flag("likewise")
    preprocessing_num_workers: int | None = flag("processes that tokenise")


class Trainer(TrainerHubMixin, hf.Seq2SeqTrainer):
    def get_test_dataloader(self, rows=None):
        """Grouping by length, as in training, would part the translations from their rows."""
        strategy, self.args.train_sampling_strategy = self.args.train_sampling_strategy, "sequential"
        loader = super().get_test_dataloader(self.eval_dataset if rows is None else rows)
        self.args.train_sampling_strategy = strategy
        return loader

    get_eval_dataloader = get_test_dataloader


def kept(rows, name, reason, is_usable):
    usable = rows.filter(is_usable)
    if len(usable) < len(rows):
        print(f"{name}: {len(rows) - len(usable)} of {len(rows)} rows left out, as {reason}.")
    if not len(usable):
        raise ValueError(f"No {name} row is left: in each, {reason}.")
    return usable


def load_split(flags, name, limit):
    """Return the columns text and target. Only the test split keeps rows with a blank side."""
    if not (source := getattr(flags, f"{name}_file")):
        if not flags.dataset_name:
            raise ValueError(f"Pass --{name}_file or --dataset_name.")
        access = {"cache_dir": flags.cache_dir, "token": flags.token}
        source = load_dataset(flags.dataset_name, flags.dataset_config_name, split=name, **access)
    options = {"needs_labels": name != "test", "encoding": flags.encoding, "limit": limit}
    rows = read_rows(source, flags.source_lang, label_column=flags.target_lang, **options)
    rows = rows.map(lambda row: {"target": "" if row["label"] is None else str(row["label"])}, remove_columns="label")
    if name == "test":
        return rows
    return kept(rows, name, "a side is blank", lambda row: all(map(str.strip, row.values())))


def load_model(flags, rows):
    access = {"revision": flags.model_revision, "cache_dir": flags.cache_dir, "token": flags.token}
    access["trust_remote_code"] = False
    if name := flags.tokenizer_name or flags.model_name_or_path:
        tokenizer = hf.AutoTokenizer.from_pretrained(name, **access)
    else:
        tokenizer = train_joint_tokenizer((text for row in rows for text in row.values()), flags.vocab_size)
    name = flags.config_name or flags.model_name_or_path
    config = (
        hf.AutoConfig.from_pretrained(name, **access)
        if name
        else MaskPredictConfig.from_preset(flags.preset, tokenizer)
    )
    if not isinstance(config, MaskPredictConfig):
        raise ValueError(f'"{name}" is a {config.model_type} model, not mask-predict. It can be the --teacher.')
    if not flags.model_name_or_path:
        config.vocab_size = len(tokenizer)
        return hf.AutoModelForSeq2SeqLM.from_config(config, trust_remote_code=False), tokenizer
    if len(tokenizer) != config.vocab_size:
        raise ValueError(f"The tokenizer has {len(tokenizer)} tokens, and the model {config.vocab_size}.")
    return hf.AutoModelForSeq2SeqLM.from_pretrained(flags.model_name_or_path, config=config, **access), tokenizer


def distilled(rows, flags, args):
    """Each process translates a share of the rows."""
    teacher = hf.AutoModelForSeq2SeqLM.from_pretrained(flags.teacher, trust_remote_code=False).to(args.device)
    tokenizer, prefix = hf.AutoTokenizer.from_pretrained(flags.teacher, trust_remote_code=False), flags.teacher_prefix
    window = min(getattr(teacher.config, "max_position_embeddings", None) or math.inf, tokenizer.model_max_length)
    reason = "the source is too long for the teacher"
    rows = kept(rows, "train", reason, lambda row: len(tokenizer.encode(prefix + row["text"], verbose=False)) <= window)
    share = rows.shard(args.world_size, args.process_index, contiguous=True)
    share = share.map(Distiller(teacher, tokenizer, "text", "target", prefix=prefix), batched=True)
    return rows.remove_columns("target").add_column("target", gather_object(share["target"][:]))


def tokenised(rows, name, flags, tokenizer, window):
    def encode(batch):
        sources = [flags.source_prefix + text if text.strip() else "" for text in batch["text"]]
        return tokenizer(sources, text_target=None if name == "test" else batch["target"], verbose=False)

    rows = rows.map(encode, batched=True, num_proc=flags.preprocessing_num_workers)
    if name == "test":
        if long := [number for number, ids in enumerate(rows["input_ids"], start=1) if len(ids) > window]:
            raise ValueError(f"Test row {long[0]} has more than {window} tokens. Split it.")
        return rows
    asked = (flags.max_source_length, flags.max_target_length) if name == "train" else (None, None)
    source, target = (min(length or window, window) for length in asked)
    reason = f"the source is over {source} tokens or the target over {target}"
    return kept(rows, name, reason, lambda row: len(row["input_ids"]) <= source and len(row["labels"]) <= target)


def decoded(output, rows, tokenizer):
    ids = output.predictions[: len(rows)]  # Several processes fill their last batches with repeats.
    return tokenizer.batch_decode(np.where(ids < 0, tokenizer.pad_token_id, ids), skip_special_tokens=True)


def bleu(lines, rows):
    scored = [line for line, target in zip(lines, rows["target"], strict=True) if target.strip()]
    return sacrebleu.corpus_bleu(scored, [list(filter(str.strip, rows["target"]))]).score


def parse_flags():
    parser = hf.HfArgumentParser((Flags, hf.Seq2SeqTrainingArguments), description=__doc__)
    given, _ = parser.parse_known_args()
    parser.set_defaults(**RECIPE | (FINE_TUNING if given.model_name_or_path else {}))
    if given.eval_steps:  # Choosing the best model needs a checkpoint at each evaluation.
        parser.set_defaults(save_steps=given.eval_steps)
    if not (given.do_train or given.do_eval or given.do_predict):  # Then do what the data allows.
        parser.set_defaults(do_train=bool(given.train_file or given.dataset_name), do_predict=bool(given.test_file))
        parser.set_defaults(do_eval=bool(given.validation_file or given.dataset_name))
    flags, args = parser.parse_args_into_dataclasses()
    if args.label_smoothing_factor:
        raise ValueError("--label_smoothing_factor would drop the length loss. The config's label_smoothing is used.")
    if not (args.do_train or flags.model_name_or_path):
        raise ValueError("Pass --do_train, or a trained model as --model_name_or_path.")
    counts = flags.num_beams, flags.num_iterations, flags.average_checkpoints
    if any(count is not None and count < 1 for count in counts):
        raise ValueError("--num_beams, --num_iterations and --average_checkpoints must be at least 1.")
    if flags.average_checkpoints > 1:
        if args.save_strategy == "no" or flags.average_checkpoints > (args.save_total_limit or math.inf):
            raise ValueError("--average_checkpoints needs a --save_strategy, and as high a --save_total_limit.")
        if not args.resume_from_checkpoint and any(Path(args.output_dir).glob("checkpoint-*")):
            raise ValueError("--output_dir has an earlier run's checkpoints, which would be averaged in.")
    return flags, args


def main(flags, args):
    hf.set_seed(args.seed)
    wanted = {"train": args.do_train, "validation": args.do_eval, "test": args.do_predict}
    limits = {"train": flags.max_train_samples, "validation": flags.max_eval_samples, "test": flags.max_predict_samples}
    splits = {name: load_split(flags, name, limits[name]) for name in wanted if wanted[name]}
    model, tokenizer = load_model(flags, splits.get("train"))
    if flags.teacher and args.do_train:
        splits["train"] = distilled(splits["train"], flags, args)
    window = model.config.max_position_embeddings
    splits = {name: tokenised(rows, name, flags, tokenizer, window) for name, rows in splits.items()}
    train, validation, test = map(splits.get, wanted)
    args.generation_max_length = args.generation_max_length or flags.val_max_target_length
    decoding = {"num_beams": flags.num_beams, "num_iterations": flags.num_iterations}
    model.generation_config.update(**{name: count for name, count in decoding.items() if count})

    if flags.source_prefix:  # Attacks find it here, as they find T5's, and leave it alone.
        model.config.task_specific_params = {"translation": {"prefix": flags.source_prefix}}

    options = {}
    if args.predict_with_generate:
        options["compute_metrics"] = lambda output: {"bleu": bleu(decoded(output, validation, tokenizer), validation)}
    if flags.adversarial and args.do_train:
        language = flags.source_lang if flags.source_lang in set(SpellChecker.languages()) else None
        options["callbacks"] = [AdversarialCallback(language=language)]
    trainer = Trainer(model, args, MaskPredictCollator(tokenizer), train, validation, tokenizer, **options)
    if args.do_train:
        trainer.save_metrics("train", trainer.train(args.resume_from_checkpoint).metrics)
        if flags.average_checkpoints > 1:
            trainer.accelerator.wait_for_everyone()
            model.load_state_dict(average_checkpoints(args.output_dir, flags.average_checkpoints).state_dict())
        trainer.save_model()
        trainer.save_state()
    results = {"eval": trainer.evaluate()} if args.do_eval else {}
    if args.do_predict:
        args.predict_with_generate = True
        lines = decoded(trainer.predict(test), test, tokenizer)
        if trainer.is_world_process_zero():
            Path(args.output_dir, "generated_predictions.txt").write_text("\n".join([*lines, ""]), "utf-8")
        if any(map(str.strip, test["target"])):
            results["predict"] = {"predict_bleu": bleu(lines, test)}
        else:
            print(f'The test rows have no "{flags.target_lang}", so there is no BLEU.')
    for name, metrics in results.items():
        trainer.log_metrics(name, metrics)
        trainer.save_metrics(name, metrics)
    if args.do_train:
        about = {"language": [flags.source_lang, flags.target_lang], "dataset_tags": flags.dataset_name}
        (trainer.push_to_hub if args.push_to_hub else trainer.create_model_card)(**about)


if __name__ == "__main__":
    try:
        main(*parse_flags())
    except (ValueError, OSError) as error:  # Its advice names a Python argument, where this script has a flag.
        raise SystemExit(re.sub(r"Pass \w+_column=.*", "Check --source_lang and --target_lang.", str(error))) from None
