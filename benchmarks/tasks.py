"""Attack through a function and towards a target, and train a tagger and a multi-label model with the callback.

One thread. Models and figures are kept in --runs, and what is there is not redone.
"""

import argparse
import math
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
)

from benchmarks.classifiers import MINILM, Rows, fine_tune, first_of_each_class, sampled
from benchmarks.rows import NLI_VICTIM, SENTIMENT_VICTIM, attack_arguments
from benchmarks.store import Store, run_parts, show
from benchmarks.taggers import entities, entity_f1, fine_tune_tagger
from hf_vlaug import AdversarialCallback, Noise, VLAttack
from hf_vlaug.victims.loading import load_victim

TRAINING_ROWS = 3000
KINDS = ("typos", "formatting", "synonyms", "lookalikes", "invisible")
TWO_TYPOS: dict[str, Any] = {"preset": "typos", "max_edits": 2, "max_edit_ratio": 1.0}
PROMPTS = {
    "google/flan-t5-small": "Review: {text}\nIs this review negative or positive?",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "Review: {text}\nIs this review negative or positive? It is",
}


class Tasks(Store):
    def scored(self, test: str, dev: str, limit: int) -> Rows:
        return self.read(dev if self.arguments.size == "tuning" else test, limit)

    def report(self, name: str, measure: Callable[[], dict[str, float]]) -> None:
        show(name, self.stored(name.replace("/", "-").replace(" ", "-"), measure))


def outcomes(results: list[Any]) -> dict[str, float]:
    attacked = [result for result in results if result.status != "skipped"]
    return {
        "before": len(attacked) / len(results),
        "accuracy": sum(result.status == "failed" for result in results) / len(results),
        "success": mean(result.status == "success" for result in attacked),
        "queries": mean(result.queries for result in attacked),
    }


def function(tasks: Tasks) -> None:
    """Compare the queries with BAE's, which benchmarks.attack prints."""
    pipe = pipeline("text-classification", SENTIMENT_VICTIM, device="cpu", top_k=None, batch_size=16)

    def measure(predict: Callable[[list[str]], Any]) -> dict[str, float]:
        attack = VLAttack(predict, preset="strong", class_names=["NEGATIVE", "POSITIVE"])
        return outcomes(attack(*attack_arguments(tasks.scored("attack/mr", "sst2/dev", 100))))

    tasks.report("function", partial(measure, pipe.__call__))


def prompted(tasks: Tasks) -> None:
    def measure(name: str) -> dict[str, float]:
        model, tokenizer = load_victim(name, "cpu", is_prompted=True)
        attack = VLAttack(
            model.float(), tokenizer, "strong", prompt=PROMPTS[name], class_names=["negative", "positive"]
        )
        return outcomes(attack(*attack_arguments(tasks.scored("attack/mr", "sst2/dev", 20))))

    for name in PROMPTS:
        tasks.report(name, partial(measure, name))


def targeted(tasks: Tasks) -> None:
    def measure(victim: Any, rows: Rows) -> dict[str, float]:
        attack, rng = VLAttack.from_pretrained(victim, "strong"), random.Random(0)
        names = [name.lower() for name in attack.model.config.id2label.values()]
        wanted = [rng.choice([name for name in names if name != row["label"]]) for row in rows]
        return outcomes(attack(*attack_arguments(rows), target=wanted))

    tasks.report("targeted NLI", partial(measure, NLI_VICTIM, tasks.scored("attack/snli", "snli/dev", 100)))
    rows = first_of_each_class(tasks.read("clinc/train"), 20)
    intents = tasks.built("clinc", partial(fine_tune, rows, epochs=10, learning_rate=3e-4))
    tasks.report("targeted CLINC", partial(measure, intents, tasks.scored("clinc/test", "clinc/dev", 100)))


def alignment(tasks: Tasks) -> None:
    """A row is out of line if its entities differ in type or order, or hold words that came from elsewhere."""
    rows = tasks.read("snips/train")

    def measure(kind: str) -> dict[str, float]:
        results = Noise([kind], rate=0.3)([row["tokens"] for row in rows], [row["tags"] for row in rows])
        faults = 0
        for row, result in zip(rows, results, strict=True):
            old, new = entities(row["tags"]), entities(result.tags)
            faults += (
                len(result.words) != len(result.tags)
                or len(old) != len(new)
                or not all(
                    was == now and result.origins[first] == start and result.origins[last - 1] in range(start, end)
                    for (was, start, end), (now, first, last) in zip(old, new, strict=True)
                )
            )
        return {"rows": len(rows), "edited": sum(bool(result.edits) for result in results), "out of line": faults}

    for kind in KINDS:
        tasks.report(f"alignment {kind}", partial(measure, kind))


def train(model: Any, tokenizer: Any, rows: Dataset, is_hardened: bool, folder: Path, epochs: int, seed: int) -> None:
    settings = {"num_train_epochs": epochs, "learning_rate": 2e-4, "warmup_steps": 0.06, "seed": seed}
    settings |= {"per_device_train_batch_size": 32, "train_sampling_strategy": "group_by_length"}
    arguments = TrainingArguments(folder, save_strategy="no", report_to=[], disable_tqdm=True, **settings)
    callbacks = [AdversarialCallback()] * is_hardened
    trainer = Trainer(model, arguments, train_dataset=rows, processing_class=tokenizer, callbacks=callbacks)
    trainer.train()
    trainer.save_model()


def tagging(tasks: Tasks) -> None:
    """A row that the attack fails on counts as it is."""
    everything, rows = tasks.read("snips/train"), tasks.scored("snips/test", "snips/dev", 700)
    names = sorted({tag for row in (*everything, *rows) for tag in row["tags"]})

    def build(is_hardened: bool, folder: Path) -> None:
        chosen, callbacks = sampled(everything, TRAINING_ROWS), [AdversarialCallback()] * is_hardened
        fine_tune_tagger(chosen, names, AutoTokenizer.from_pretrained(MINILM), folder, tasks.arguments.seed, callbacks)

    def f1(results: list[Any]) -> float:
        return entity_f1([own.tags for own in results], [[names[tag] for tag in own.prediction] for own in results])

    def measure(folder: Path) -> dict[str, float]:
        columns = [row["tokens"] for row in rows], [row["tags"] for row in rows]
        budgets = {"clean F1": 1, "F1 under typos": 100}  # One query is the original's.
        return {
            k: f1(VLAttack.from_pretrained(folder, max_queries=n, **TWO_TYPOS)(*columns)) for k, n in budgets.items()
        }

    for name, is_hardened in {"plain": False, "callback": True}.items():
        tasks.report(
            f"tagger {name} figures", partial(measure, tasks.built(f"tagger-{name}", partial(build, is_hardened)))
        )


def emotions(tasks: Tasks) -> None:
    """A row whose labels are wrong already counts as its hardest copy."""
    everything, rows = tasks.read("goemotions/train"), tasks.scored("goemotions/test", "goemotions/dev", 1000)
    chosen, epochs, folders = sampled(everything, TRAINING_ROWS), tasks.arguments.epochs, []
    names = sorted({label for row in chosen for label in row["labels"]})

    def flags(own: Rows) -> list[list[float]]:
        return [[float(name in row["labels"]) for name in names] for row in own]

    def build(is_hardened: bool, folder: Path) -> None:
        tokenizer, head = AutoTokenizer.from_pretrained(MINILM), {"problem_type": "multi_label_classification"}
        model = AutoModelForSequenceClassification.from_pretrained(MINILM, id2label=dict(enumerate(names)), **head)
        # From a bias of 0, MiniLM gives every text the labels' base rates for some epochs, and leaves them by chance.
        model.classifier.bias.data = torch.tensor(flags(chosen)).mean(dim=0).logit()
        batch = tokenizer([row["text"] for row in chosen], truncation=True)
        encoded = Dataset.from_dict({**batch, "labels": flags(chosen)})
        train(model, tokenizer, encoded, is_hardened, folder, epochs, tasks.arguments.seed)

    def f1(results: list[Any]) -> float:
        found = [[number in result.prediction for number in range(len(names))] for result in results]
        return f1_score(flags(rows), torch.tensor(found).float(), average="micro")

    def measure(folder: Path, odds: float = 1) -> dict[str, float]:
        columns, (model, tokenizer) = ([row["text"] for row in rows], flags(rows)), load_victim(folder, "cpu")
        model.classifier.bias.data += math.log(odds)
        clean = VLAttack(model, tokenizer, max_queries=1, **TWO_TYPOS)(*columns)
        attacked = VLAttack(model, tokenizer, **TWO_TYPOS)(*columns, keep="hardest")
        return {
            "clean F1": f1(clean),
            "F1 under typos": f1([(*result.hardest, result)[0] for result in attacked]),
            "labels a clean row": mean(len(result.prediction) for result in clean),
        }

    for name, is_hardened in {"plain": False, "callback": True}.items():
        folder = tasks.built(f"emotions-{name}-{epochs}", partial(build, is_hardened))
        tasks.report(f"emotions {name} {epochs} figures", partial(measure, folder))
        folders.append(folder)
        # The control: a lower threshold also keeps more labels under typos.
        tasks.report(f"emotions {name} {epochs} at a threshold of a third", partial(measure, folder, odds=2))
    seen = {row["text"] for row in chosen}
    for name, own in {"scored": rows, "unused": [row for row in everything if row["text"] not in seen]}.items():
        difference = partial(clean_difference, folders, [row["text"] for row in own], np.array(flags(own), bool))
        tasks.report(f"emotions {epochs} clean F1 of callback less plain on the {name} rows", difference)


def clean_difference(folders: list[Path], texts: list[str], truth: np.ndarray) -> dict[str, float]:
    """Return the second model's micro F1 less the first's, with a paired 95% interval."""
    order = np.argsort([len(text) for text in texts])  # Less padding.
    draws = np.vstack([np.arange(len(texts)), np.random.default_rng(0).integers(len(texts), size=(1000, len(texts)))])
    scores, truth = [], truth[order]
    for folder in folders:
        pipe = pipeline("text-classification", str(folder), device="cpu", batch_size=32, truncation=True)
        answers = pipe([texts[place] for place in order], top_k=None)
        by_name = [{label["label"]: label["score"] > 0.5 for label in answer} for answer in answers]
        found = np.array([[own[name] for name in pipe.model.config.id2label.values()] for own in by_name])
        right, total = (found & truth).sum(axis=1), found.sum(axis=1) + truth.sum(axis=1)
        scores.append(2 * right[draws].sum(axis=1) / total[draws].sum(axis=1))
    differences = scores[1] - scores[0]
    low, high = np.percentile(differences[1:], [2.5, 97.5]).tolist()
    return {"rows": len(texts), "difference": float(differences[0]), "from": low, "to": high}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=("test", "tuning"), default="test", help="tuning scores on dev rows")
    parser.add_argument("--epochs", type=int, default=5, help="for the emotions")
    parser.add_argument("--seed", type=int, default=42, help="of the Trainer; give each its own --runs")
    run_parts("tasks", parser, Tasks, [function, prompted, targeted, alignment, tagging, emotions])


if __name__ == "__main__":
    main()
