"""The default generator against DistilBERT-SST2 on short Yelp sentences, and the classifier that it hardens.

One thread; times are CPU seconds. Models, rows and figures are kept in --runs, and what is there is not redone.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset

from benchmarks.classifiers import Rows, fine_tune, predictions, sampled
from benchmarks.rows import SENTIMENT_VICTIM
from benchmarks.store import DeviceStore, run_parts, show, with_interval
from hf_vlaug import GreyBoxAttack, GreyBoxTrainer, GreyBoxTrainingArguments, Noise, VLAttack
from hf_vlaug.training.greybox.trained_models import TAGGER_KINDS
from hf_vlaug.victims.loading import load_classifier

BUDGET = 0.3
EPOCHS, DEFENCE_BATCH, DEFENCE_RATE = 6, 32, 5e-5


class Sizes(NamedTuple):
    searched: int
    defended: int
    split: str
    clean: int
    attacked: int


SIZES = {"test": Sizes(2000, 3000, "test", 1000, 200), "smoke": Sizes(8, 32, "dev", 8, 4)}


class Models(DeviceStore):
    @property
    def sizes(self) -> Sizes:
        return SIZES[self.arguments.size]

    def rows(self, split: str, count: int) -> Rows:
        return sampled(self.read(f"yelp_short/{split}"), count)

    def generator(self) -> Path:
        return self.built("generator", partial(self._train, None, self.sizes.searched, num_train_epochs=EPOCHS))

    def defended(self) -> Path:
        settings = {"defend": True, "learning_rate": 0, "defence_learning_rate": DEFENCE_RATE, "num_train_epochs": 1}
        settings |= {"per_device_train_batch_size": DEFENCE_BATCH, "warmup_steps": 0.06}
        return (
            self.built("c-star", partial(self._train, self.generator(), self.sizes.defended, **settings)) / "defended"
        )

    def control(self, name: str) -> Path:
        """It sees each row twice, as C* does: again as it is, or with random edits of the same kinds and budget."""

        def train(folder: Path) -> None:
            rows = self.rows("train", self.sizes.defended)
            copies = randomly_edited(rows) if name == "random" else [row["text"] for row in rows]
            rows += [row | {"text": text} for row, text in zip(rows, copies, strict=True)]
            settings = {"learning_rate": DEFENCE_RATE, "per_device_train_batch_size": 2 * DEFENCE_BATCH}
            fine_tune(rows, folder, 1, backbone=SENTIMENT_VICTIM, **settings)

        return self.built(f"c-{name}", train)

    def attacked(self, name: str, make: Any, count: int) -> dict[str, Any]:
        def measure() -> dict[str, Any]:
            attack, rows = make(), self.rows(self.sizes.split, self.sizes.clean)[:count]
            started = self.clock()
            results = attack([row["text"] for row in rows], [row["label"] for row in rows])
            return {"rows a second": len(rows) / (self.clock() - started), "texts": [r.text for r in results]}

        return self.stored(f"rows-{name}", measure)

    def searched(self, name: str, victim: Path | str) -> dict[str, Any]:
        options = {"kinds": list(TAGGER_KINDS), "max_edit_ratio": BUDGET, "device": self.arguments.device}
        return self.attacked(name, partial(VLAttack.from_pretrained, victim, "typos", **options), self.sizes.attacked)

    def are_right(self, name: str, victim: Path | str, texts: list[str] | None = None) -> np.ndarray:
        """Plain transformers judges the scored rows, or `texts` in their place."""

        def measure() -> list[bool]:
            rows, (model, tokenizer) = self.rows(self.sizes.split, self.sizes.clean), load_classifier(victim, "cpu")
            found = predictions(model, tokenizer, texts or [row["text"] for row in rows])
            return [name == model.config.id2label[row["label"]] for name, row in zip(found, rows, strict=False)]

        return np.array(self.stored(f"right-{name}", measure))

    def _train(self, start: Path | None, count: int, folder: Path, **settings: Any) -> None:
        quiet = {"save_strategy": "no", "disable_tqdm": True, "use_cpu": self.arguments.device == "cpu"}
        arguments = GreyBoxTrainingArguments(str(folder), max_edit_ratio=BUDGET, **quiet, **settings)
        rows = Dataset.from_list(self.rows("train", count))
        trainer = GreyBoxTrainer(start, arguments, rows, victim=SENTIMENT_VICTIM)
        trainer.train()
        trainer.save_model()


def randomly_edited(rows: Rows) -> list[str]:
    return [result.text for result in Noise(list(TAGGER_KINDS), rate=BUDGET)([row["text"] for row in rows])]


def fooling(models: Models) -> None:
    """All three edit the same rows. Fooled is a share of those that the victim gets right."""
    show("training", models.training_time(models.generator()))
    sizes, was_right = models.sizes, models.are_right("c", SENTIMENT_VICTIM)
    unchecked = partial(GreyBoxAttack.from_pretrained, models.generator(), verify=False, device=models.arguments.device)
    runs = {
        "generator": models.attacked("generator", unchecked, sizes.attacked),
        "search": models.searched("c", SENTIMENT_VICTIM),
        "random": {"texts": randomly_edited(models.rows(sizes.split, sizes.clean)[: sizes.attacked])},
    }
    for name, run in runs.items():
        is_right = models.are_right(f"c-under-{name}", SENTIMENT_VICTIM, run.pop("texts"))
        show(name, with_interval("fooled", ~is_right[was_right[: sizes.attacked]]) | run)


def defence(models: Models) -> None:
    """Each model is searched afresh. Gains are beside the victim's own figures, on the same rows."""
    defended, controls = models.defended(), [models.control(name) for name in ("plain", "random")]
    for folder in (defended.parent, *controls):
        show(f"{folder.name}, training", models.training_time(folder))
    victims = {"c": SENTIMENT_VICTIM, "c-star": defended} | {folder.name: folder for folder in controls}
    first = None
    for name, victim in victims.items():
        held = models.are_right(f"{name}-search", victim, models.searched(name, victim)["texts"])
        own = {"clean": models.are_right(name, victim).astype(int), "searched": held.astype(int)}
        first = first or own
        gains = {k: v for key in own for k, v in with_interval(f"{key} gain", own[key] - first[key]).items()}
        show(name, {key: fmean(values) for key, values in own.items()} | gains)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="test", help="smoke only shows that the script runs")
    run_parts("generator", parser, Models, [fooling, defence])


if __name__ == "__main__":
    main()
