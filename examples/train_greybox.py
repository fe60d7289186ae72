"""Train a generator against a classifier once; after that, an adversarial example costs one pass of a small tagger.

python examples/train_greybox.py --model distilbert/distilbert-base-uncased-finetuned-sst-2-english \
    --train_file train.csv --validation_file dev.csv --output_dir generator

hf-vlaug augment --method greybox --generator generator --data train.csv --output bigger.csv

With --defend, a hardened copy of the classifier is saved in generator/defended.
For several GPUs, start it with: accelerate launch --config_file examples/multi_gpu.yaml
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer, HfArgumentParser, set_seed

from hf_vlaug import (
    GreyBoxTrainer,
    GreyBoxTrainingArguments,
    LSTMGenerator,
    MaskedLMGenerator,
    WordTable,
    choose_masked_lm,
    read_rows,
    train_word_tokenizer,
)

GENERATORS = ["tagger", "masked_lm", "lstm"]
TAGGER_EPOCHS = 6  # Only the first one searches, so the others cost little.
LSTM_SIZES = {"small": {"hidden_size": 128, "embedding_size": 128}, "paper": {}}
LSTM_ATTACK_RATE = 1e-3


def flag(help, default=None, **others):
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
    generator_type: str | None = flag("tagger, unless --masked_lm or --word_vectors is given", choices=GENERATORS)
    kinds: list[str] | None = field(default=None, metadata={"help": "kinds of edit (see docs/papers.md)", "nargs": "+"})
    language: str = flag("of the texts, for the tagger's typos and synonyms; or other", "en")
    thesaurus: str | None = flag("for the tagger: a file of synonyms, as for hf-vlaug attack")
    masked_lm: str | None = flag("by default, one that suits the classifier")
    word_vectors: str | None = flag("a text file of counter-fitted vectors (+cf)")
    free_words: int = flag("the copy mask frees so many words of a text; 0 frees all (+cpy)", 9)
    lstm_size: str = flag("paper is 512 wide", "small", choices=list(LSTM_SIZES))
    pretrain_epochs: float = flag("for which the LSTM first learns to copy all the rows", 5)
    similarity_model: str | None = flag("the guards' models, as for hf-vlaug attack")
    meaning_model: str | None = flag("likewise")
    fluency_model: str | None = flag("likewise")


def drawn(rows, count, seed):
    """Files are often sorted by label, so the first rows will not do."""
    return rows.shuffle(seed, keep_in_memory=True).take(count) if 0 < count < len(rows) else rows


def generator_type(script):
    return script.generator_type or ("masked_lm" if script.masked_lm or script.word_vectors else "tagger")


def attack_options(script):
    if generator_type(script) != "tagger":
        names = "similarity_model", "meaning_model", "fluency_model"
        return {name: getattr(script, name) for name in names if getattr(script, name)}
    options = {name: getattr(script, name) for name in ("kinds", "thesaurus", "masked_lm") if getattr(script, name)}
    return options | {"language": None if script.language == "other" else script.language}


def new_generator(script, rows):
    if generator_type(script) == "tagger":  # The trainer makes it.
        return None, None
    try:
        victim = AutoConfig.from_pretrained(script.model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise OSError(f'cannot load the model "{script.model}": {error}') from error
    vectors = WordTable.load(script.word_vectors) if script.word_vectors else None
    settings = {"free_words": script.free_words or None, "num_labels": victim.num_labels}
    if script.generator_type == "lstm":
        sides = ["text", "pair"] if script.pair_column else ["text"]
        tokenizer = train_word_tokenizer(text for side in sides for text in rows[side] if text)
        return LSTMGenerator.from_tokenizer(tokenizer, vectors, **settings, **LSTM_SIZES[script.lstm_size]), tokenizer
    name = script.masked_lm or choose_masked_lm(AutoTokenizer.from_pretrained(script.model, trust_remote_code=False))
    masked_lm, report = AutoModelForMaskedLM.from_pretrained(name, output_loading_info=True, trust_remote_code=False)
    if report["missing_keys"]:
        raise ValueError(f'"{name}" is not a trained masked LM.')
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    return MaskedLMGenerator.from_masked_lm(masked_lm, tokenizer, vectors, **settings), tokenizer


def train(script, arguments):
    set_seed(arguments.seed)
    columns = script.text_column, script.pair_column, script.label_column
    rows, validation = read_rows(script.train_file, *columns, encoding=script.encoding), None
    if script.validation_file:
        validation = read_rows(script.validation_file, *columns, encoding=script.encoding)
        validation = drawn(validation, script.max_eval_samples, arguments.seed)
    generator, tokenizer = new_generator(script, rows)
    shared = {"victim": script.model, "pair_column": "pair" if script.pair_column else None}
    shared["attack_options"] = attack_options(script)

    # Made first, so that a wrong set-up is refused before any pre-training.
    attacked_rows = drawn(rows, script.max_train_samples, arguments.seed)
    trainer = GreyBoxTrainer(generator, arguments, attacked_rows, validation, tokenizer, **shared)
    if generator is None:
        trainer.generator.config.free_words = script.free_words or None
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


def main():
    parser = HfArgumentParser((ScriptArguments, GreyBoxTrainingArguments), description=__doc__)
    given, _ = parser.parse_known_args()
    parser.set_defaults(num_train_epochs=1, logging_steps=0.05, save_steps=0.1, save_total_limit=1)
    if given.validation_file:
        parser.set_defaults(eval_strategy="steps", eval_steps=0.1)
    if generator_type(given) == "tagger":
        parser.set_defaults(num_train_epochs=TAGGER_EPOCHS)
    if given.generator_type == "lstm":
        parser.set_defaults(learning_rate=LSTM_ATTACK_RATE, max_train_samples=0, per_device_train_batch_size=32)
    try:
        train(*parser.parse_args_into_dataclasses())
    except (ValueError, OSError) as error:  # Its advice names a Python argument, where this script has a flag.
        raise SystemExit(re.sub(r'(\w+_column)="(.*)"\.$', r"--\1 \2", str(error).partition("\n")[0])) from None


if __name__ == "__main__":
    main()
