"""Train a generator against a classifier once; after that, an adversarial example costs one decoding.

python examples/train_greybox.py --model distilbert/distilbert-base-uncased-finetuned-sst-2-english \
    --train_file train.csv --validation_file dev.csv --output_dir generator

hf-vlaug augment --method greybox --generator generator --data train.csv --output bigger.csv

With --defend, a hardened copy of the classifier is saved in generator/defended.
For several GPUs, start it with: accelerate launch --config_file examples/multi_gpu.yaml
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from datasets import Dataset
from transformers import AutoModelForMaskedLM, HfArgumentParser, PreTrainedTokenizerBase, set_seed

from hf_vlaug import (
    GreyBoxTrainer,
    GreyBoxTrainingArguments,
    LSTMGenerator,
    MaskedLMGenerator,
    WordTable,
    train_word_tokenizer,
)
from hf_vlaug.data.columns import MissingColumnError, find_column
from hf_vlaug.data.reading import DataSource, read_dataset
from hf_vlaug.proposers.language_model import choose_masked_lm
from hf_vlaug.runtime.loading import load_trained
from hf_vlaug.victims.loading import load_classifier

LSTM_SIZES = {"small": {"hidden_size": 128, "embedding_size": 128}, "paper": {}}
LSTM_ATTACK_RATE = 1e-3


def flag(help: str, default: Any = None, **others: Any) -> Any:
    return field(default=default, metadata={"help": help, **others})


@dataclass
class ScriptArguments:
    model: str = field(metadata={"help": "the classifier to attack: a Hub id or a folder"})
    train_file: str = field(metadata={"help": "CSV, TSV, JSON Lines or Parquet"})
    validation_file: str | None = flag("likewise; needed for --target_accuracy and the accuracy bands")
    encoding: str = flag("of those files", "utf-8")
    text_column: str = flag("the texts", "text")
    pair_column: str | None = flag("the second text of a pair, which is the one edited")
    label_column: str = flag("class numbers or names", "label")
    max_train_samples: int = flag("so many rows are drawn at random; 0 takes all", 2_000)
    max_eval_samples: int = flag("likewise", 300)
    generator_type: str = flag("lstm is the paper's", "masked_lm", choices=["masked_lm", "lstm"])
    masked_lm: str | None = flag("to start from; by default, one that suits the classifier")
    word_vectors: str | None = flag("a text file of counter-fitted vectors (+cf)")
    free_words: int = flag("the copy mask frees so many words of a text; 0 frees all (+cpy)", 9)
    lstm_size: str = flag("paper is 512 wide", "small", choices=list(LSTM_SIZES))
    pretrain_epochs: float = flag("for which the LSTM first learns to copy all the rows", 5)
    similarity_model: str | None = flag("the guards' models, as for hf-vlaug attack")
    meaning_model: str | None = flag("likewise")
    fluency_model: str | None = flag("likewise")


def read_rows(file: str, script: ScriptArguments, scratch: Path) -> Dataset:
    texts = [script.text_column, *filter(None, [script.pair_column])]
    return read_dataset(DataSource(file, texts, script.label_column, encoding=script.encoding), scratch)


def drawn(rows: Dataset, count: int, seed: int) -> Dataset:
    """Files are often sorted by label, so the first rows will not do."""
    return rows.shuffle(seed, keep_in_memory=True).take(count) if 0 < count < len(rows) else rows


def new_generator(
    script: ScriptArguments, rows: Dataset, classes: int, victims_tokenizer: PreTrainedTokenizerBase
) -> tuple[LSTMGenerator | MaskedLMGenerator, PreTrainedTokenizerBase]:
    vectors = WordTable.load(script.word_vectors) if script.word_vectors else None
    settings = {"free_words": script.free_words or None, "num_labels": classes}
    if script.generator_type == "lstm":
        roles = {"text": script.text_column, "pair": script.pair_column}
        columns = [find_column(role, name, rows.column_names) for role, name in roles.items() if name]
        tokenizer = train_word_tokenizer(str(text) for name in columns for text in rows[name] if text)
        return LSTMGenerator.from_tokenizer(tokenizer, vectors, **settings, **LSTM_SIZES[script.lstm_size]), tokenizer
    name = script.masked_lm or choose_masked_lm(victims_tokenizer)
    masked_lm, tokenizer = load_trained(AutoModelForMaskedLM, name, "masked LM")
    return MaskedLMGenerator.from_masked_lm(masked_lm, tokenizer, vectors, **settings), tokenizer


def train(script: ScriptArguments, arguments: GreyBoxTrainingArguments, scratch: Path) -> None:
    set_seed(arguments.seed)
    rows = read_rows(script.train_file, script, scratch)
    validation = None
    if script.validation_file:
        validation = drawn(read_rows(script.validation_file, script, scratch), script.max_eval_samples, arguments.seed)
    victim = load_classifier(script.model, arguments.device)
    generator, tokenizer = new_generator(script, rows, victim[0].config.num_labels, victim[1])
    helpers = {name: getattr(script, name) for name in ("similarity_model", "meaning_model", "fluency_model")}
    shared = {name: getattr(script, name) for name in ("text_column", "pair_column", "label_column")}
    shared |= {"victim": victim, "attack_options": {name: value for name, value in helpers.items() if value}}

    # Made first, so that a wrong set-up is refused before any pre-training.
    attacked_rows = drawn(rows, script.max_train_samples, arguments.seed)
    trainer = GreyBoxTrainer(generator, arguments, attacked_rows, validation, tokenizer, **shared)
    if isinstance(generator, LSTMGenerator) and not arguments.resume_from_checkpoint:
        phase = {"pretrain": True, "defend": False, "target_accuracy": None, "load_best_model_at_end": False}
        phase |= {"num_train_epochs": script.pretrain_epochs, "max_steps": -1, "learning_rate": 3e-3}
        phase |= {"eval_strategy": "no", "save_strategy": "no", "per_device_train_batch_size": 32, "push_to_hub": False}
        phase |= {"eval_on_start": False, "output_dir": str(Path(arguments.output_dir, "pretrained"))}
        copier = GreyBoxTrainer(generator, replace(arguments, **phase), rows, None, tokenizer, **shared)
        copier.train()
        copier.save_model()

    trainer.save_metrics("train", trainer.train(arguments.resume_from_checkpoint).metrics)
    trainer.save_model()
    trainer.save_state()
    if validation is not None:
        metrics = trainer.evaluate()
        trainer.log_metrics("eval", metrics)
        trainer.save_metrics("eval", metrics)
    (trainer.push_to_hub if arguments.push_to_hub else trainer.create_model_card)()


def main() -> None:
    parser = HfArgumentParser((ScriptArguments, GreyBoxTrainingArguments), description=__doc__)
    given, _ = parser.parse_known_args()
    parser.set_defaults(num_train_epochs=1, logging_steps=0.05, save_steps=0.1, save_total_limit=1)
    if given.validation_file:
        parser.set_defaults(eval_strategy="steps", eval_steps=0.1)
    if given.generator_type == "lstm":
        parser.set_defaults(learning_rate=LSTM_ATTACK_RATE, max_train_samples=0, per_device_train_batch_size=32)
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            train(*parser.parse_args_into_dataclasses(), Path(scratch))
    except MissingColumnError as error:
        raise SystemExit(f"{error.problem} Pass --{error.role}_column {error.suggestion}") from None
    except (ValueError, OSError) as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
