"""Fine-tune MiniLM with and without the callback, and attack every model afresh. One thread; times are CPU seconds.

A run is named TASK-RECIPE-SEED. Models and figures are kept in --runs, and what is there is not redone, so two
processes can share the runs.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import f1_score

from benchmarks.classifiers import Rows, fine_tune, first_of_each_class, predictions, sampled
from benchmarks.freelb import FreeLBTrainer
from benchmarks.rows import misspelt
from benchmarks.store import Store, open_store
from hf_vlaug import AdversarialCallback, Noise, VLAttack
from hf_vlaug.victims.loading import load_classifier

ATTACKED_ROWS = {"typos": 400, "single_slips": 400, "synonyms": 400, "safe": 200}
Reader = Callable[[str], Rows]


class Task(NamedTuple):
    training: Callable[[Reader, int], Rows]
    dev: str | None
    test: str
    settings: dict[str, Any]
    measures: tuple[str, ...]


def three_classes(read: Reader, seed: int) -> Rows:
    """Each seed has other classes, of one domain, so that they can be mistaken for each other."""
    names = [
        ("balance", "bill_balance", "rewards_balance"),
        ("pay_bill", "bill_due", "min_payment"),
        ("report_lost_card", "damaged_card", "card_declined"),
    ][seed % 3]
    return [row for row in first_of_each_class(read("clinc/train"), 10) if row["label"] in names]


ATTACKS = ("clean", "misspelt", "typos", "synonyms")
INTENTS = {"epochs": 10, "learning_rate": 3e-4}
TASKS = {
    "clinc": Task(
        lambda read, _: first_of_each_class(read("clinc/train"), 20),
        "clinc/dev",
        "clinc/test",
        INTENTS,
        (*ATTACKS, "single_slips", "safe"),
    ),
    **{
        f"clinc{epochs}": Task(
            lambda read, _: first_of_each_class(read("clinc/train"), 20),
            "clinc/dev",
            "clinc/test",
            INTENTS | {"epochs": epochs},
            ("clean",),
        )
        for epochs in (2, 4)
    },
    "sst2": Task(
        lambda read, _: sampled(read("sst2/train"), 3000),
        "sst2/dev",
        "sst2/train",
        {"epochs": 3},
        (*ATTACKS, "advglue", "safe"),
    ),
    **{
        name: Task(
            lambda read, _, n=name: read(f"hint3/{n}_train"),
            None,
            f"hint3/{name}_test",
            INTENTS | {"epochs": 15},
            ("clean", "f1"),
        )
        for name in ("curekart", "sofmattress")
    },
    "small": Task(
        three_classes, "clinc/dev", "clinc/test", {"epochs": 25, "per_device_train_batch_size": 8}, ("clean",)
    ),
}
RUNS = [f"{task}-{recipe}-{seed}" for task in TASKS for seed in range(3) for recipe in ("plain", "callback")]
RUNS += [f"{task}-{recipe}-0" for task in ("clinc", "sst2") for recipe in ("longer", "noise", "freelb")]
FREELB_STEP = 0.1  # Chosen with --tuning, between sst2-freelb0.03-0 and sst2-freelb0.1-0.


class Bench(Store):
    def trained(self, run: str) -> dict[str, Any]:
        return self.stored(run, partial(self.train, run))

    def train(self, run: str) -> dict[str, Any]:
        name, recipe, seed = run.split("-")
        rows, settings = TASKS[name].training(self.read, int(seed)), dict(TASKS[name].settings)
        if recipe.startswith("callback"):
            settings["callbacks"] = [AdversarialCallback(**json.loads(self.arguments.callback))]
        elif recipe == "longer":
            plain, ours = (self.trained(f"{name}-{other}-{seed}")["seconds"] for other in ("plain", "callback"))
            settings["epochs"] *= ours / plain
        elif recipe == "noise":  # The callback's kinds and its rate in short rows, with one copy a row: as many passes.
            copies = Noise(["typos", "synonyms"], rate=0.25)([row["text"] for row in rows])
            rows = rows + [row | {"text": copy.text} for row, copy in zip(rows, copies, strict=True)]
        elif recipe.startswith("freelb"):
            step = float(recipe.removeprefix("freelb") or FREELB_STEP)
            settings["trainer_class"] = type("Tuned", (FreeLBTrainer,), {"step_size": step})
        return fine_tune(rows, self.runs / run, seed=int(seed), **settings)

    def scored_rows(self, name: str) -> Rows:
        task = TASKS[name]
        if (source := task.dev if self.arguments.tuning else task.test) is None:
            raise SystemExit(f"{name} has no rows to tune on")
        if source != "sst2/train":
            return self.read(source)
        trained = {row["text"] for row in task.training(self.read, 0)}  # Its other rows serve as a test set.
        return [row for row in self.read(source) if row["text"] not in trained]

    def measure(self, run: str, what: str) -> list[float]:
        """Return whether each row is still right or, for macro F1, that one figure."""
        (model, tokenizer), rows = load_classifier(self.runs / run, "cpu"), self.scored_rows(run.split("-")[0])
        if run.startswith("small"):
            rows = [row for row in rows if row["label"] in model.config.id2label.values()]
        if what == "advglue":
            rows = self.read("pairs/sst2_kept")
        texts, labels = [row["text"] for row in rows], [str(row["label"]) for row in rows]
        if count := ATTACKED_ROWS.get(what):
            attack = VLAttack(model, tokenizer, what.replace("single_slips", "typos"), **self.attack_options(what))
            return [result.status == "failed" for result in attack(texts[:count], labels[:count])]
        found = predictions(model, tokenizer, self.misspelt(texts) if what == "misspelt" else texts)
        if what == "f1":
            return [f1_score(labels, found, average="macro")]
        return [name == label for name, label in zip(found, labels, strict=True)]

    def attack_options(self, preset: str) -> dict[str, Any]:
        if preset == "safe":
            return {"max_confidence": 1.0}
        options: dict[str, Any] = {"max_edits": 2, "max_edit_ratio": 1.0}
        if preset == "single_slips":
            options["kinds"] = [f"typos.{style}" for style in ("drop", "key", "extra", "swap", "double", "ear")]
        if preset == "synonyms":  # A table that training never saw, and no fillers, which it did see.
            entries = self.read("lexical/counterfitted_neighbours")
            table = {entry["word"]: entry["neighbours"] for entry in entries if entry["word"].isalpha()}
            options |= {"kinds": ["synonyms.words"], "thesaurus": table}
        return options

    def misspelt(self, texts: list[str]) -> list[str]:
        """These are for testing alone, so tuning has our own random typos in their place."""
        if self.arguments.tuning:
            return [result.text for result in Noise(["typos"], rate=0.15, seed=7)(texts)]
        return misspelt(texts, self.read("lexical/human_misspellings"))

    def run(self, run: str) -> None:
        figures = {"seconds": round(self.trained(run)["seconds"])}
        for what in TASKS[run.split("-")[0]].measures:
            if what not in self.arguments.skip and not (self.arguments.tuning and what == "advglue"):
                name = f"{run}.{'dev_' * self.arguments.tuning}{what}"
                figures[what] = round(100 * mean(self.stored(name, partial(self.measure, run, what))), 1)
        print(run, figures, flush=True)


def gain(ours: np.ndarray, plain: np.ndarray) -> str:
    """The 95% interval is a paired bootstrap's, over the seeds and the rows. Both have the shape (seeds, rows)."""
    differences, rng = 100 * (ours - plain), np.random.default_rng(0)
    draws = [differences[np.ix_(*(rng.integers(size, size=size) for size in ours.shape))].mean() for _ in range(2000)]
    return "{:+.1f}, {:+.1f} to {:+.1f}".format(differences.mean(), *np.percentile(draws, [2.5, 97.5]))


def print_table(runs: Path) -> None:
    """A recipe is compared with plain training on the seeds that both have."""
    found: defaultdict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)
    for path in sorted(runs.glob("*.json")):
        name, recipe, seed, what = re.fullmatch(r"(\w+)-([\w.]+)-(\d+)\.?(\w*)", path.stem).groups()  # type: ignore[union-attr]
        found[name, recipe].setdefault(what, {})[seed] = json.loads(path.read_text())
    for (name, recipe), measures in found.items():
        times = measures.pop("")
        print(f"{name}, {recipe}: {mean(run['seconds'] for run in times.values()):.0f} s")
        for what, seeds in measures.items():
            plain = found.get((name, "plain"), {}).get(what, {})
            line = f"  {what}: {100 * mean(map(mean, seeds.values())):.1f} over {len(seeds)} seeds"
            if recipe != "plain" and (shared := sorted(seeds.keys() & plain.keys())):
                line += f" ({gain(*(np.array([side[seed] for seed in shared], float) for side in (seeds, plain)))})"
            print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=RUNS, metavar="RUN", help=f"({' '.join(RUNS)})")
    parser.add_argument("--skip", nargs="*", default=[], metavar="MEASURE", help="such as safe, which is slow")
    parser.add_argument("--tuning", action="store_true", help="score on dev rows")
    parser.add_argument(
        "--callback", default="{}", metavar="JSON", help="its arguments, for a recipe such as callback2"
    )
    bench = open_store("robustness", parser, Bench)
    for run in bench.arguments.only:
        bench.run(run)
    print_table(bench.runs)


if __name__ == "__main__":
    main()
