"""Top up the small classes of both hint3 sets with `balance`, or with copies of their rows, and score real messages."""

import argparse
from collections import Counter
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import mean

from datasets import Dataset
from sklearn.metrics import f1_score

from benchmarks.classifiers import Rows, fine_tune, predictions
from benchmarks.store import Store, run_parts
from hf_vlaug import Noise, balance
from hf_vlaug.victims.loading import load_classifier

ROWS_PER_CLASS = 20
TRAINING = {"epochs": 10, "learning_rate": 3e-4}


def copied(rows: Rows, counts: Counter[str]) -> Rows:
    return [
        row for label, count in counts.items() for row in islice(cycle(r for r in rows if r["label"] == label), count)
    ]


def hint3(store: Store) -> None:
    def macro_f1(name: str, rows: Rows, test: Rows, seed: int) -> float:
        folder: Path = store.built(f"{name}-model", partial(fine_tune, rows, seed=seed, **TRAINING))
        found = predictions(*load_classifier(folder, "cpu"), [row["text"] for row in test])
        return 100 * f1_score([row["label"] for row in test], found, average="macro")

    for name in ("sofmattress", "curekart"):
        rows, test = (store.read(f"hint3/{name}_{s}") for s in ("train", "test"))
        figures: dict[str, list[float]] = {"balance": [], "copies": []}
        for seed in range(3):
            noise = Noise(["typos", "formatting", "synonyms"], seed=seed)
            ours = balance(Dataset.from_list(rows), noise, ROWS_PER_CLASS).to_list()
            for way, own in {"balance": ours, "copies": copied(rows, Counter(row["label"] for row in ours))}.items():
                run = f"{name}-{way}-{seed}"
                figures[way].append(store.stored(run, partial(macro_f1, run, own, test, seed)))
        for way, found in figures.items():
            print(f"| {name} | {way} | {mean(found):.1f} | {', '.join(f'{f1:.1f}' for f1 in found)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    run_parts("balancing", parser, Store, [hint3])


if __name__ == "__main__":
    main()
