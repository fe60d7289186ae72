"""Trains the translation benchmark's models. One that is there is not trained again, and a stopped run resumes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    PegasusConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
)
from transformers.trainer_utils import get_last_checkpoint

from benchmarks.store import DeviceStore
from hf_vlaug import Distiller, MaskPredictCollator, MaskPredictConfig, train_joint_tokenizer
from hf_vlaug.victims.loading import load_translator


class Sizes(NamedTuple):
    preset: str
    pieces: int
    epochs: float
    autoregressive_epochs: float
    fine_tuning_steps: int
    train_rows: int | None = None
    test_rows: int | None = None
    attacked_rows: int | None = 300


SIZES = {
    "tiny": Sizes("tiny", 5000, 30, 10, 1500),
    "small": Sizes("small", 8000, 150, 60, 3000, attacked_rows=None),
    "smoke": Sizes("tiny", 300, 1, 1, 2, train_rows=200, test_rows=8, attacked_rows=4),
}
_TEACHER_BEAMS = 4
_SHARED_SIZES = ("d_model", "dropout", "vocab_size", "max_position_embeddings", "pad_token_id", "eos_token_id")


class Models(DeviceStore):
    @property
    def sizes(self) -> Sizes:
        return SIZES[self.arguments.size]

    def pairs(self, split: str, count: int | None) -> list[dict[str, str]]:
        return [row["translation"] for row in self.read(f"multi30k/{split}", count)]

    def tokenizer(self) -> Any:
        def train(folder: Path) -> None:
            texts = (text for pair in self.pairs("train", self.sizes.train_rows) for text in pair.values())
            train_joint_tokenizer(texts, self.sizes.pieces).save_pretrained(folder)

        return AutoTokenizer.from_pretrained(self.built("tokenizer", train))

    def _rows(self, targets: list[str] | None) -> Dataset:
        pairs = self.pairs("train", self.sizes.train_rows)
        targets = targets or [pair["en"] for pair in pairs]
        rows = dict(self.tokenizer()([pair["de"] for pair in pairs], text_target=targets))
        lengths = [max(map(len, sides)) for sides in zip(rows["input_ids"], rows["labels"], strict=True)]
        return Dataset.from_dict(rows | {"length": lengths})

    def mask_predict(self, name: str = "mask-predict", targets: list[str] | None = None) -> Path:
        def train(folder: Path) -> None:
            model = AutoModelForSeq2SeqLM.from_config(MaskPredictConfig.from_preset(self.sizes.preset, tokenizer))
            self._fit(model, tokenizer, folder, targets=targets, num_train_epochs=self.sizes.epochs)

        tokenizer = self.tokenizer()  # Making it would count towards the training's time.
        return self.built(name, train)

    def distilled(self) -> Path:
        def teach() -> list[str]:
            teacher = load_translator(self.autoregressive(), self.arguments.device)
            sources = [pair["de"] for pair in self.pairs("train", self.sizes.train_rows)]
            return Distiller(*teacher, "de", "en", num_beams=_TEACHER_BEAMS)({"de": sources})["en"]

        return self.mask_predict("distilled", self.stored("teacher-lines", teach))

    def autoregressive(self) -> Path:
        """Pegasus is the plain pre-norm Transformer, here with mask-predict's sizes."""

        def train(folder: Path) -> None:
            tokenizer = self.tokenizer()
            like = MaskPredictConfig.from_preset(self.sizes.preset, tokenizer).to_dict()
            sizes = {k: v for k, v in like.items() if k in _SHARED_SIZES or k.startswith(("encoder_", "decoder_"))}
            config = PegasusConfig(**sizes, scale_embedding=True, activation_function="relu", init_std=0.05)
            config.forced_eos_token_id = None
            model = AutoModelForSeq2SeqLM.from_config(config, attn_implementation="eager")
            torch.nn.init.normal_(model.get_input_embeddings().weight, std=config.d_model**-0.5)
            settings = {"num_train_epochs": self.sizes.autoregressive_epochs, "label_smoothing_factor": 0.1}
            self._fit(model, tokenizer, folder, **settings)

        return self.built("autoregressive", train)

    def fine_tuned(
        self, name: str, callbacks: Callable[[], list[Any]] = list, rounds: int = 1, start: Path | None = None
    ) -> Path:
        start = start or self.mask_predict()

        def train(folder: Path) -> None:
            model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(start), AutoTokenizer.from_pretrained(start)
            settings = {
                "max_steps": rounds * self.sizes.fine_tuning_steps,
                "learning_rate": 1e-3,
                "warmup_steps": 0.1,
                "seed": 1,
            }
            self._fit(model, tokenizer, folder, *callbacks(), **settings)

        return self.built(name, train)

    def _fit(
        self,
        model: Any,
        tokenizer: Any,
        folder: Path,
        *callbacks: Any,
        targets: list[str] | None = None,
        **settings: Any,
    ) -> None:
        recipe = {"learning_rate": 3e-3, "warmup_steps": 500, "weight_decay": 0.01, "adam_beta2": 0.98}
        recipe |= {"per_device_train_batch_size": 96, "train_sampling_strategy": "group_by_length"}
        recipe |= {"save_steps": 300, "save_total_limit": 1, "logging_steps": 150, "disable_tqdm": True}
        recipe |= {
            "bf16": self.arguments.bf16,
            "use_cpu": self.arguments.device == "cpu",
            "remove_unused_columns": False,
        }
        arguments = Seq2SeqTrainingArguments(str(folder), **recipe | settings)
        is_ours = isinstance(model.config, MaskPredictConfig)
        pad = MaskPredictCollator(tokenizer) if is_ours else DataCollatorForSeq2Seq(tokenizer, model)

        def collate(rows: list[dict[str, Any]]) -> Any:
            return pad([{name: values for name, values in row.items() if name != "length"} for row in rows])

        rows = self._rows(targets)
        trainer = Seq2SeqTrainer(model, arguments, collate, rows, None, tokenizer, callbacks=list(callbacks))
        trainer.train(get_last_checkpoint(folder))
        trainer.save_model()
