"""Trains the benchmark's models. Each is kept in a folder of its own, and one that is there is not trained again."""

import argparse
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import (
    AutoConfig,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from benchmarks.greybox_parts.reviews import review_splits
from benchmarks.paper_table import bert_table, fitted_vectors
from benchmarks.store import DeviceStore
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
    train_rows: int | None
    test_rows: int | None = None
    attack_steps: int = 600  # At most.
    fresh_steps: int = 150
    defence_steps: int = 400  # In joint training, each follows a step of attack.
    masked_lm_seconds: float = 300


SIZES = {"paper": Sizes(300, 256, 512, None), "smoke": Sizes(16, 8, 16, 512, 12, 25, 2, 2, 2)}


class Variant(NamedTuple):
    counter_fitted: bool
    free_words: int | None
    settings: dict[str, Any]


_SMOOTHED = {"copy_weight": 0.2, "reconstruction_weight": 0.7, "learning_rate": 2e-4}
_FREE = _SMOOTHED | {"eval_delay": 100}  # With no copy mask it first writes nonsense, which fools C too.
_BALANCED = _FREE | {"target_smoothing": 0}
VARIANTS = {
    "ae": Variant(False, None, _BALANCED | {"balance_classes": False}),
    "bal": Variant(False, None, _BALANCED),
    "ls": Variant(False, None, _FREE),
    "ls-cf": Variant(True, None, _FREE),
    "ls-cf-cpy": Variant(True, 9, _SMOOTHED),
    "ls-cf-cpy-close": Variant(True, 9, {"copy_weight": 0.5, "reconstruction_weight": 1, "learning_rate": 3e-4}),
}
MASKED_LM = "masked-lm"
_BACKBONE = "distilbert/distilbert-base-uncased"
_MEANING = {"min_entailment": 0.3}  # The one guard of the masked-LM generator's reward against C-LSTM.
TARGET_ACCURACY = 0.68  # As in the paper, 20 points under C's own on dev rows.
_BAND = [0.73, 0.63]
_BATCH = 32


class TimeLimit(TrainerCallback):
    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self._clock, self._end = clock, clock() + seconds

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop |= self._clock() >= self._end


class Workshop(DeviceStore):
    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__(arguments)
        self.sizes = SIZES[arguments.size]
        self._splits = review_splits(arguments.data_dir)
        self._quiet = {"use_cpu": arguments.device == "cpu", "save_strategy": "no", "disable_tqdm": True}

    def rows(self, split: str, count: int | None = None) -> Dataset:
        most = self.sizes.train_rows if split == "train" else self.sizes.test_rows
        return Dataset.from_list(self._splits[split][:most][:count])

    @cached_property
    def tokenizer(self) -> Any:
        def train(folder: Path) -> None:
            texts = self.rows("train")["text"]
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
            self._fit(model, self.rows("train"), folder, learning_rate=2e-3)

        return self.built(f"c-{kind}", train)

    def trained_on(self) -> Path:
        """A control: C-LSTM goes on for as many clean rows as C* sees, at its constant rate."""

        def train(folder: Path) -> None:
            rows = self.rows("train", 2 * _BATCH * self.sizes.defence_steps)
            model = AutoModelForSequenceClassification.from_pretrained(self.classifier("lstm"))
            self._fit(model, rows, folder, learning_rate=1e-3, lr_scheduler_type="constant")

        return self.built("c-trained-on", train)

    def _fit(self, model: Any, rows: Dataset, folder: Path, **settings: Any) -> None:
        rows = rows.map(lambda batch: self.tokenizer(batch["text"]), batched=True)
        settings |= {"num_train_epochs": 1, "per_device_train_batch_size": 64}
        arguments = TrainingArguments(str(folder), bf16=self.arguments.bf16, **settings, **self._quiet)
        trainer = Trainer(model, arguments, train_dataset=rows, processing_class=self.tokenizer)
        trainer.train()
        trainer.save_model()

    def copier(self, counter_fitted: bool) -> Path:
        victim, vectors = self.classifier("lstm"), lambda: self.vectors(counter_fitted)

        def train(folder: Path) -> None:
            generator = LSTMGenerator.from_tokenizer(self.tokenizer, vectors(), hidden_size=self.sizes.generator)
            settings = {"pretrain": True, "num_train_epochs": 0.6, "learning_rate": 2e-3, "warmup_steps": 0.03}
            self._train(generator, self.tokenizer, victim, folder, **settings)

        return self.built("copier-cf" if counter_fitted else "copier", train)

    def generator(self, name: str) -> Path:
        """Return the generator that came nearest the target accuracy or, if none came near it, the last."""
        settings = {"max_steps": self.sizes.attack_steps, "eval_strategy": "steps", "eval_steps": 25}
        settings |= {"target_accuracy": TARGET_ACCURACY, "accuracy_bands": _BAND}
        folder = self._attacker(f"g-{name}", name, self.classifier("lstm"), **settings)
        return next(folder.glob("accuracy-*"), folder)

    def fresh_generator(self, name: str, victim: Path, own: str) -> Path:
        return self._attacker(f"g-{name}-against-{own}", name, victim, max_steps=self.sizes.fresh_steps)

    def defending(self, name: str) -> Path:
        """Return the generator that learnt beside C*, which is in its subfolder "defended"."""
        settings = {"defend": True, "defence_learning_rate": 1e-3, "max_steps": 2 * self.sizes.defence_steps}
        return self._attacker(f"joint-{name}", name, self.classifier("lstm"), **settings)

    def _attacker(self, own: str, name: str, victim: Path, **settings: Any) -> Path:
        start = None if name == MASKED_LM else self.copier(VARIANTS[name].counter_fitted)

        def train(folder: Path) -> None:
            if start is None:
                masked_lm, tokenizer = load_trained(AutoModelForMaskedLM, _BACKBONE, "masked LM")
                vectors = WordTable.load(fitted_vectors(self.arguments))
                generator = MaskedLMGenerator.from_masked_lm(masked_lm, tokenizer, vectors)
                limit = TimeLimit(self.sizes.masked_lm_seconds, self.clock)
                own_settings = {"preset": "paper", "per_device_train_batch_size": 8, **settings}
                self._train(generator, tokenizer, victim, folder, limit, options=_MEANING, **own_settings)
                return
            generator, tokenizer = load_generator(start, self.arguments.device)
            generator.config.free_words = VARIANTS[name].free_words
            self._train(generator, tokenizer, victim, folder, max_edit_ratio=1.0, **VARIANTS[name].settings | settings)

        return self.built(own, train)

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
        usual = {"per_device_train_batch_size": _BATCH, "per_device_eval_batch_size": 128, "accuracy_bands": []}
        settings = {"bf16": self.arguments.bf16, **usual, **schedule, **settings}
        arguments = GreyBoxTrainingArguments(str(folder), logging_steps=50, **settings, **self._quiet)
        rows = self.rows("train"), self.rows("dev")
        trainer = GreyBoxTrainer(
            generator, arguments, *rows, tokenizer, victim=victim, attack_options=options, callbacks=list(callbacks)
        )
        trainer.train()
        trainer.save_model()
        trainer.save_state()
