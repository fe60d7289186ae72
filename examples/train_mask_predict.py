"""Train a mask-predict translation model. The flags are those of transformers' run_translation.py, and a few more.

python examples/train_mask_predict.py --train_file train.jsonl --validation_file dev.jsonl \
    --source_lang de --target_lang en --output_dir de-en

A file has a column for each language, or a "translation" column that holds both. The defaults suit some tens of
thousands of sentences on a CPU; docs/translation.md has settings for larger corpora.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import sacrebleu
from accelerate.utils import gather_object
from datasets import Dataset, load_dataset
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    EvalPrediction,
    HfArgumentParser,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    set_seed,
)

from hf_vlaug import (
    AdversarialCallback,
    Distiller,
    MaskPredictCollator,
    MaskPredictConfig,
    TrainerHubMixin,
    average_checkpoints,
    train_joint_tokenizer,
)
from hf_vlaug.data.columns import MissingColumnError
from hf_vlaug.data.languages import sentence_pairs
from hf_vlaug.data.reading import DataSource, read_dataset
from hf_vlaug.runtime.loading import naming_failures
from hf_vlaug.victims.loading import load_translator
from hf_vlaug.victims.tokens import model_window

RECIPE = {"num_train_epochs": 30, "learning_rate": 3e-3, "warmup_steps": 0.06, "weight_decay": 0.01, "adam_beta2": 0.98}
RECIPE |= {"per_device_train_batch_size": 96, "per_device_eval_batch_size": 32, "predict_with_generate": True}
RECIPE |= {"train_sampling_strategy": "group_by_length", "save_steps": 0.02, "save_total_limit": 5}
FINE_TUNING = {"num_train_epochs": 1, "learning_rate": 5e-4, "warmup_steps": 0.1}
NO_EFFECT = "has no effect here"


def flag(help: str, default: Any = None, **others: Any) -> Any:
    return field(default=default, metadata={"help": help, **others})


@dataclass
class ModelArguments:
    model_name_or_path: str | None = flag("a mask-predict model to go on from; by default, a new one")
    preset: str = flag("a new model's size; small and base are the paper's", "tiny", choices=["tiny", "small", "base"])
    vocab_size: int = flag("the most pieces of a new vocabulary", 5_000)
    config_name: str | None = flag("in place of the preset")
    tokenizer_name: str | None = flag("in place of a new vocabulary")
    adversarial: bool = flag("add [BLK] and VL-Attack; a new model is attacked in the last tenth of its steps", False)
    teacher: str | None = flag("a translation model whose output replaces the training targets")
    teacher_prefix: str = flag("put before the teacher's sources, as T5 needs", "")
    average_checkpoints: int = flag("save the mean of so many last checkpoints", 1)
    num_beams: int | None = flag("the lengths tried (5)")
    num_iterations: int | None = flag("the decoding passes (10)")
    token: str | None = flag("for private repositories; by default, that of `hf auth login`")
    cache_dir: str | None = flag("where downloads are kept")
    model_revision: str = flag("a branch, tag or commit", "main")
    trust_remote_code: bool = flag(f"{NO_EFFECT}: the model's code is installed", False)
    use_fast_tokenizer: bool = flag(NO_EFFECT, True)


@dataclass
class DataArguments:
    source_lang: str = field(metadata={"help": "a column, or a key of the translation column"})
    target_lang: str = field(metadata={"help": "likewise"})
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
    pad_to_max_length: bool = flag(NO_EFFECT, False)
    ignore_pad_token_for_loss: bool = flag(f"{NO_EFFECT}: padding never counts", True)
    forced_bos_token: str | None = flag(NO_EFFECT)
    overwrite_cache: bool = flag(NO_EFFECT, False)


class OrderedTrainer(TrainerHubMixin, Seq2SeqTrainer):
    def _get_eval_sampler(self, eval_dataset: Dataset) -> None:
        """Grouping by length would part the translations from their rows."""


def load_split(name: str, data: DataArguments, names: ModelArguments, scratch: Path) -> Dataset:
    """Return the columns source and target. Only the test split keeps rows with a blank side."""
    file, limit = {
        "train": (data.train_file, data.max_train_samples),
        "validation": (data.validation_file, data.max_eval_samples),
        "test": (data.test_file, data.max_predict_samples),
    }[name]
    languages = data.source_lang, data.target_lang
    if file:
        source = DataSource(file, languages, data.target_lang, encoding=data.encoding, limit=limit)
        rows = read_dataset(source, scratch)
    elif data.dataset_name:
        access = {"cache_dir": names.cache_dir, "token": names.token}
        rows = load_dataset(data.dataset_name, data.dataset_config_name, split=name, **access)
        rows = rows.take(min(limit or len(rows), len(rows)))
    else:
        raise ValueError(f"Pass --{name}_file or --dataset_name.")
    rows = sentence_pairs(rows, *languages, needs_target=name != "test")
    if name == "test":
        return rows
    return kept(rows, name, "a side is blank", lambda row: row["source"].strip() and row["target"].strip())


def kept(rows: Dataset, name: str, reason: str, is_usable: Any) -> Dataset:
    usable = rows.filter(lambda row: bool(is_usable(row)))
    if len(usable) < len(rows):
        print(f"{name}: {len(rows) - len(usable)} of {len(rows)} rows left out, as {reason}.")
    if not len(usable):
        raise ValueError(f"No {name} row is left: in each, {reason}.")
    return usable


def load_model(names: ModelArguments, rows: Dataset | None) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    source = {"revision": names.model_revision, "cache_dir": names.cache_dir, "token": names.token}
    source["trust_remote_code"] = False
    if name := names.tokenizer_name or names.model_name_or_path:
        with naming_failures(name):
            tokenizer = AutoTokenizer.from_pretrained(name, **source)
    else:
        tokenizer = train_joint_tokenizer((text for row in rows for text in row.values()), names.vocab_size)
    if not (name := names.config_name or names.model_name_or_path):
        return AutoModelForSeq2SeqLM.from_config(MaskPredictConfig.from_preset(names.preset, tokenizer)), tokenizer
    with naming_failures(name):
        config = AutoConfig.from_pretrained(name, **source)
    if not isinstance(config, MaskPredictConfig):
        raise ValueError(f'"{name}" is a {config.model_type} model, not mask-predict. It can be the --teacher.')
    if names.model_name_or_path:
        if len(tokenizer) != config.vocab_size:
            raise ValueError(f"The tokenizer has {len(tokenizer)} tokens, and the model {config.vocab_size}.")
        return AutoModelForSeq2SeqLM.from_pretrained(names.model_name_or_path, config=config, **source), tokenizer
    config.vocab_size = len(tokenizer)
    return AutoModelForSeq2SeqLM.from_config(config, trust_remote_code=False), tokenizer


def tokenised(rows: Dataset, name: str, data: DataArguments, tokenizer: Any, window: int) -> Dataset:
    def encode(batch: dict[str, list[str]]) -> Any:
        sources = [data.source_prefix + text if text.strip() else "" for text in batch["source"]]
        return tokenizer(sources, text_target=None if name == "test" else batch["target"], verbose=False)

    rows = rows.map(encode, batched=True, num_proc=data.preprocessing_num_workers)
    if name == "test":
        for number, ids in enumerate(rows["input_ids"], start=1):
            if len(ids) > window:
                raise ValueError(f"Test row {number} has {len(ids)} tokens; the most is {window}. Split it.")
        return rows
    asked = (data.max_source_length, data.max_target_length) if name == "train" else (None, None)
    source, target = (min(length or window, window) for length in asked)
    reason = f"the source is over {source} tokens or the target over {target}"
    return kept(rows, name, reason, lambda row: len(row["input_ids"]) <= source and len(row["labels"]) <= target)


def decoded(tokenizer: PreTrainedTokenizerBase, ids: np.ndarray, rows: Dataset) -> list[str]:
    ids = ids[: len(rows)]  # Several processes fill their last batches with repeats.
    return tokenizer.batch_decode(np.where(ids < 0, tokenizer.pad_token_id, ids), skip_special_tokens=True)


def bleu(lines: list[str], rows: Dataset) -> dict[str, float]:
    """Score the rows that have a reference."""
    scored, references = zip(
        *(pair for pair in zip(lines, rows["target"], strict=True) if pair[1].strip()), strict=True
    )
    return {"bleu": sacrebleu.corpus_bleu(scored, [references]).score}


def distilled(rows: Dataset, names: ModelArguments, arguments: Seq2SeqTrainingArguments) -> Dataset:
    """Each process translates a share of the rows."""
    teacher, tokenizer = load_translator(names.teacher, arguments.device)
    window = model_window(teacher, tokenizer) or math.inf

    def fits(row: dict[str, str]) -> bool:
        return len(tokenizer(names.teacher_prefix + row["source"], verbose=False)["input_ids"]) <= window

    rows = kept(rows, "train", "the source is too long for the teacher", fits)
    share = rows.shard(arguments.world_size, arguments.process_index, contiguous=True)
    share = share.map(Distiller(teacher, tokenizer, "source", "target", prefix=names.teacher_prefix), batched=True)
    return rows.remove_columns("target").add_column("target", gather_object(share["target"][:]))


def check(names: ModelArguments, arguments: Seq2SeqTrainingArguments) -> None:
    if arguments.label_smoothing_factor:
        raise ValueError("--label_smoothing_factor would drop the length loss. The config's label_smoothing is used.")
    if not (arguments.do_train or names.model_name_or_path):
        raise ValueError("Pass --do_train, or a trained model as --model_name_or_path.")
    for name in ("num_beams", "num_iterations", "average_checkpoints"):
        if (count := getattr(names, name)) is not None and count < 1:
            raise ValueError(f"--{name} must be at least 1.")
    if names.average_checkpoints > 1:
        if arguments.save_strategy == "no" or names.average_checkpoints > (arguments.save_total_limit or math.inf):
            raise ValueError("--average_checkpoints needs a --save_strategy, and as high a --save_total_limit.")
        if not arguments.resume_from_checkpoint and any(Path(arguments.output_dir).glob("checkpoint-*")):
            raise ValueError("--output_dir has an earlier run's checkpoints, which would be averaged in.")


def run(names: ModelArguments, data: DataArguments, arguments: Seq2SeqTrainingArguments, scratch: Path) -> None:
    check(names, arguments)
    set_seed(arguments.seed)
    evaluates = arguments.do_eval or arguments.eval_strategy != "no"
    wanted = {"train": arguments.do_train, "validation": evaluates, "test": arguments.do_predict}
    splits = {name: load_split(name, data, names, scratch) for name in wanted if wanted[name]}
    model, tokenizer = load_model(names, splits.get("train"))
    if names.teacher and arguments.do_train:
        splits["train"] = distilled(splits["train"], names, arguments)
    window = model.config.max_position_embeddings
    splits = {name: tokenised(rows, name, data, tokenizer, window) for name, rows in splits.items()}
    decoding = {"num_beams": names.num_beams, "num_iterations": names.num_iterations}
    arguments.generation_max_length = arguments.generation_max_length or data.val_max_target_length
    model.generation_config.update(**{name: value for name, value in decoding.items() if value is not None})

    def score(found: EvalPrediction) -> dict[str, float]:
        return bleu(decoded(tokenizer, found.predictions, splits["validation"]), splits["validation"])

    adversarial = AdversarialCallback(warmup_steps=0.1 if names.model_name_or_path else 0.9)
    trainer = OrderedTrainer(
        model,
        arguments,
        MaskPredictCollator(tokenizer),
        splits.get("train"),
        splits.get("validation"),
        tokenizer,
        compute_metrics=score if arguments.predict_with_generate else None,
        callbacks=[adversarial] if names.adversarial and arguments.do_train else [],
    )
    if arguments.do_train:
        trainer.save_metrics("train", trainer.train(arguments.resume_from_checkpoint).metrics)
        if names.average_checkpoints > 1:
            trainer.accelerator.wait_for_everyone()
            model.load_state_dict(average_checkpoints(arguments.output_dir, names.average_checkpoints).state_dict())
        trainer.save_model()
        trainer.save_state()
    if arguments.do_eval:
        report(trainer, "eval", trainer.evaluate())
    if arguments.do_predict:
        arguments.predict_with_generate = True
        lines = decoded(tokenizer, trainer.predict(splits["test"]).predictions, splits["test"])
        if trainer.is_world_process_zero():
            Path(arguments.output_dir, "generated_predictions.txt").write_text("\n".join([*lines, ""]), "utf-8")
        if any(map(str.strip, splits["test"]["target"])):
            report(trainer, "predict", {"predict_bleu": bleu(lines, splits["test"])["bleu"]})
        else:
            print(f'The test rows have no "{data.target_lang}", so there is no BLEU.')
    if arguments.do_train:
        about = {"language": [data.source_lang, data.target_lang], "dataset_tags": data.dataset_name}
        (trainer.push_to_hub if arguments.push_to_hub else trainer.create_model_card)(**about)


def report(trainer: Seq2SeqTrainer, split: str, metrics: dict[str, float]) -> None:
    trainer.log_metrics(split, metrics)
    trainer.save_metrics(split, metrics)


def main() -> None:
    parser = HfArgumentParser((ModelArguments, DataArguments, Seq2SeqTrainingArguments), description=__doc__)
    given, _ = parser.parse_known_args()
    parser.set_defaults(**RECIPE | (FINE_TUNING if given.model_name_or_path else {}))
    if given.eval_steps:  # Choosing the best model needs a checkpoint at each evaluation.
        parser.set_defaults(save_steps=given.eval_steps)
    if not (given.do_train or given.do_eval or given.do_predict):  # Then do what the data allows.
        files = {"do_train": given.train_file, "do_eval": given.validation_file}
        parser.set_defaults(**{name: bool(file or given.dataset_name) for name, file in files.items()})
        parser.set_defaults(do_predict=bool(given.test_file))
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            run(*parser.parse_args_into_dataclasses(), Path(scratch))
    except MissingColumnError as error:
        raise SystemExit(f"{error.problem} Check --source_lang and --target_lang.") from None
    except (ValueError, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
