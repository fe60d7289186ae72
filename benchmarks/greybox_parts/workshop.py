"""Trains the benchmark's models. Each is kept in a folder of its own, and one that is there is not trained again."""

import argparse
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset, concatenate_datasets
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from benchmarks.paper_table import bert_table, fitted_vectors
from benchmarks.rows import SENTIMENT_VICTIM, data_file, read_rows
from benchmarks.store import Store
from hf_vlaug import (
    GreyBoxTrainer,
    GreyBoxTrainingArguments,
    LSTMGenerator,
    MaskedLMGenerator,
    WordTable,
    train_word_tokenizer,
)
from hf_vlaug.models.generators.base import load_generator
from hf_vlaug.models.word_vectors import token_vectors
from hf_vlaug.runtime.loading import load_trained


class Sizes(NamedTuple):
    embedding: int
    classifier: int
    generator: int
    classifier_rows: int | None
    generator_rows: int | None
    defence_rows: int  # Attacked for the baseline defences.
    test_rows: int = 1000
    guarded_rows: int = 200  # Where each row costs a search with guards.
    judged_rows: int = 100
    afresh_rows: int = 60  # For `safe` against each defended model.
    hub_minutes: float = 30
    hub_steps: int = 850  # Of 8 rows. So many fit in those minutes with --bf16.


SIZES = {
    "small": Sizes(128, 64, 128, None, 30_000, 1_000),
    "paper": Sizes(300, 256, 512, None, None, 50_000, guarded_rows=1000, judged_rows=1000, afresh_rows=1000),
    "smoke": Sizes(16, 8, 16, 20_000, 256, 12, test_rows=12, guarded_rows=4, afresh_rows=4, hub_minutes=0.1),
}


class Variant(NamedTuple):
    counter_fitted: bool
    free_words: int | None
    settings: dict[str, Any]


_SMOOTHED = {"copy_weight": 0.2, "reconstruction_weight": 0.7, "learning_rate": 2e-4, "per_device_train_batch_size": 32}
_BALANCED = _SMOOTHED | {"target_smoothing": 0}
VARIANTS = {
    "ae": Variant(False, None, _BALANCED | {"balance_classes": False}),
    "bal": Variant(False, None, _BALANCED),
    "ls": Variant(False, None, _SMOOTHED),
    "ls-cf": Variant(True, None, _SMOOTHED),
    # The paper frees 9 words, of texts three times as long.
    "ls-cf-cpy": Variant(True, 3, _SMOOTHED | {"learning_rate": 1e-3}),
}
MASKED_LM = "masked-lm"
_BACKBONE = "distilbert/distilbert-base-uncased"
_MEANING = {"min_entailment": 0.3}  # The one guard of the masked-LM generator's reward against C-LSTM.
TARGET_ACCURACY = 0.75
_DEV_ROWS = 250


class TimeLimit(TrainerCallback):
    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self._clock, self._end = clock, clock() + seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop |= self._clock() >= self._end


class Workshop(Store):
    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__(arguments)
        self.sizes = SIZES[arguments.size]
        self._quiet = {"use_cpu": arguments.device == "cpu", "save_strategy": "no", "disable_tqdm": True}

    def rows(self, split: str, count: int | None) -> Dataset:
        return Dataset.from_list(read_rows(data_file(self.arguments.data_dir, f"yelp_short/{split}"), count))

    @cached_property
    def tokenizer(self) -> Any:
        def train(folder: Path) -> None:
            texts = self.rows("train", self.sizes.classifier_rows)["text"]
            train_word_tokenizer(texts, min_frequency=3).save_pretrained(folder)

        return AutoTokenizer.from_pretrained(self.built("tokenizer", train))

    def vectors(self, counter_fitted: bool) -> WordTable:
        """BERT's embeddings stand in for GloVe: those of the corpus's words, along their principal components."""
        table = WordTable.load(fitted_vectors(self.arguments)) if counter_fitted else bert_table()
        vocabulary = self.tokenizer.get_vocab()
        rows = [row for row, word in enumerate(table.words) if word in vocabulary]
        centred = table.vectors[rows] - table.vectors[rows].mean(dim=0)
        axes = torch.linalg.svd(centred, full_matrices=False).Vh[: self.sizes.embedding]
        return WordTable([table.words[row] for row in rows], centred @ axes.T)

    def classifier(self, kind: str) -> Path:
        def train(folder: Path) -> None:
            sizes = {"embedding_size": self.sizes.embedding, "hidden_size": self.sizes.classifier}
            names = {0: "negative", 1: "positive"}
            config = AutoConfig.for_model(
                f"vlaug_{kind}_classifier", vocab_size=len(self.tokenizer), id2label=names, **sizes
            )
            model = AutoModelForSequenceClassification.from_config(config)
            ids, vectors = token_vectors(self.vectors(False), self.tokenizer)
            model.embeddings.weight.data[ids] = 3 * vectors
            self._fit(model, self.rows("train", self.sizes.classifier_rows), folder, 3e-3)

        return self.built(f"c-{kind}", train)

    def retrained(self, name: str, adversarial: Callable[[], Dataset]) -> Path:
        """Train C-LSTM on for as many clean rows as a generator sees, with an attack's examples among them."""

        def train(folder: Path) -> None:
            rows = concatenate_datasets([self.rows("train", self.sizes.generator_rows), adversarial()])
            self._fit(AutoModelForSequenceClassification.from_pretrained(self.classifier("lstm")), rows, folder, 1e-3)

        return self.built(name, train)

    def _fit(self, model: Any, rows: Dataset, folder: Path, rate: float) -> None:
        rows = rows.map(lambda batch: self.tokenizer(batch["text"]), batched=True)
        settings = {"num_train_epochs": 1, "learning_rate": rate, "per_device_train_batch_size": 128}
        arguments = TrainingArguments(str(folder), **settings, **self._quiet)
        trainer = Trainer(model, arguments, train_dataset=rows, processing_class=self.tokenizer)
        trainer.train()
        trainer.save_model()

    def copier(self, counter_fitted: bool) -> Path:
        victim, vectors = self.classifier("lstm"), lambda: self.vectors(counter_fitted)

        def train(folder: Path) -> None:
            generator = LSTMGenerator.from_tokenizer(self.tokenizer, vectors(), hidden_size=self.sizes.generator)
            settings = {"pretrain": True, "num_train_epochs": 1, "learning_rate": 5e-3, "warmup_steps": 0.03}
            self._train(generator, self.tokenizer, victim, folder, per_device_train_batch_size=32, **settings)

        return self.built("copier-cf" if counter_fitted else "copier", train)

    def generator(self, name: str, victim: Path | None = None) -> Path:
        """Return the generator nearest the middle of the 70-80% band or, if none reached it, the last."""
        own = f"g-{name}-against-{victim.parent.name}" if victim else f"g-{name}"
        folder = self._attacker(own, name, victim or self.classifier("lstm"), target_accuracy=TARGET_ACCURACY)
        return band if (band := folder / "accuracy-70-80").exists() else folder

    def defended(self, name: str) -> Path:
        folder = self._attacker(f"joint-{name}", name, self.classifier("lstm"), defend=True, defence_learning_rate=1e-3)
        return folder / "defended"

    def _attacker(self, own: str, name: str, victim: Path, **settings: Any) -> Path:
        copier = None if name == MASKED_LM else self.copier(VARIANTS[name].counter_fitted)
        settings |= {
            "eval_strategy": "steps",
            "eval_steps": 200 if settings.get("defend") else 40 if copier is None else 20,
            "num_train_epochs": 1,
        }

        def train(folder: Path) -> None:
            if copier is None:
                masked_lm, tokenizer = load_trained(AutoModelForMaskedLM, _BACKBONE, "masked LM")
                vectors = WordTable.load(fitted_vectors(self.arguments))
                generator = MaskedLMGenerator.from_masked_lm(masked_lm, tokenizer, vectors)
                limit = TimeLimit(10 * self.sizes.hub_minutes, self.clock)
                self._train(generator, tokenizer, victim, folder, limit, preset="paper", options=_MEANING, **settings)
                return
            generator, tokenizer = load_generator(copier, self.arguments.device)
            generator.config.free_words = VARIANTS[name].free_words
            self._train(generator, tokenizer, victim, folder, max_edit_ratio=1.0, **settings, **VARIANTS[name].settings)

        return self.built(own, train)

    def hub_generator(self) -> Path:
        def train(folder: Path) -> None:
            limit = TimeLimit(60 * self.sizes.hub_minutes * 0.99, self.clock)  # The last step and saving count too.
            settings = {"max_steps": self.sizes.hub_steps, "lr_scheduler_type": "linear", "bf16": self.arguments.bf16}
            self._train(_BACKBONE, None, SENTIMENT_VICTIM, folder, limit, **settings)

        return self.built("g-hub", train)

    def _train(
        self,
        generator: Any,
        tokenizer: Any,
        victim: Any,
        folder: Path,
        *callbacks: Any,
        options: Any = None,
        **settings: Any,
    ) -> None:
        schedule = {} if settings.get("pretrain") else {"lr_scheduler_type": "constant"}
        settings = {"accuracy_bands": [0.8, 0.7], "per_device_eval_batch_size": 128, **schedule, **settings}
        arguments = GreyBoxTrainingArguments(str(folder), logging_steps=50, **settings, **self._quiet)
        rows = self.rows("train", self.sizes.generator_rows), self.rows("dev", min(_DEV_ROWS, self.sizes.test_rows))
        trainer = GreyBoxTrainer(
            generator, arguments, *rows, tokenizer, victim=victim, attack_options=options, callbacks=list(callbacks)
        )
        trainer.train()
        trainer.save_model()
        trainer.save_state()
