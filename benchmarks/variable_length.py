"""Do insertion and deletion beat replacement alone, as the VL-Attack paper finds on IMDB?

The victim is fine-tuned on reviews with [BLK], as the paper's is. All attacks have the paper's limits, and are
compared at equal numbers of edits. "verified" is `strong`'s search, which tries its edits on the victim.
The successes are kept in --runs, to be read.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModel, AutoTokenizer

from benchmarks.classifiers import MINILM, fine_tune, sampled
from benchmarks.robustness import gain
from benchmarks.rows import attack_arguments, data_file, read_rows
from benchmarks.store import Store, run_parts, show
from hf_vlaug import AdversarialCallback, VLAttack
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.reports.terminal import show_edits

WINDOW, TRAINING_ROWS, ATTACKED_ROWS, STEPS = 256, 3000, 100, 24
EQUAL_EDITS = (2, 4, 8, STEPS)
ATTACKS: dict[str, dict[str, Any]] = {
    "paper": {},
    "replacing alone": {"edit_kinds": ["replace"]},
    "HotFlip": HOTFLIP,
    "the mask as the blank": {"blank": "mask"},
    "random deletion": {"deletion": "random"},
    "verified": {"search": "verified"},
    "verified, replacing alone": {"search": "verified", "edit_kinds": ["replace"]},
}


def victim(store: Store) -> Path:
    def train(folder: Path) -> None:
        rows = sampled(read_rows(data_file(store.arguments.data_dir, "imdb/train")), TRAINING_ROWS)
        rows = [row | {"text": row["text"].replace("<br />", " ")} for row in rows]
        AutoModel.from_pretrained(MINILM).save_pretrained(start := folder / "backbone")
        AutoTokenizer.from_pretrained(MINILM, model_max_length=WINDOW).save_pretrained(start)
        blanks = AdversarialCallback(adversarial_ratio=0)
        fine_tune(rows, folder, 1, callbacks=[blanks], backbone=str(start), per_device_train_batch_size=16)

    return store.built("victim", train)


def attacked(store: Store, name: str) -> list[dict[str, Any]]:
    texts, labels = attack_arguments(read_rows(data_file(store.arguments.data_dir, "attack/imdb"), ATTACKED_ROWS))
    options = {"max_edits": STEPS, "max_query_tokens": None, "device": store.arguments.device, **ATTACKS[name]}
    results = VLAttack.from_pretrained(victim(store), "paper", **options)(texts, labels)
    return [
        {"status": own.status, "kinds": [edit.kind for edit in own.edits], "similarity": own.similarity}
        | {"label": label, "text": show_edits(text, own.edits).plain}
        for text, label, own in zip(texts, labels, results, strict=True)
    ]


def held(rows: list[dict[str, Any]], most: int) -> np.ndarray:
    """A success with more edits counts as a failure."""
    return np.array([row["status"] == "failed" or len(row["kinds"]) > most for row in rows], float)


def reviews(store: Store) -> None:
    found = {}
    for name in store.arguments.attacks:
        rows = found[name] = store.stored(name, partial(attacked, store, name))
        successes = [row for row in rows if row["status"] == "success"]
        figures = {"clean": held(rows, 0).mean(), **{f"{most} edits": held(rows, most).mean() for most in EQUAL_EDITS}}
        figures["edits a success"] = np.mean([len(row["kinds"]) for row in successes])
        figures["similarity"] = np.mean([row["similarity"] for row in successes])
        show(name, figures | Counter(kind for row in successes for kind in row["kinds"]))
        if name != (whole := "verified" if name.startswith("verified") else "paper") and whole in found:
            gains = (gain(held(rows, most)[None], held(found[whole], most)[None]) for most in EQUAL_EDITS)
            print(f"  Its accuracy, less that under {whole}:", "; ".join(gains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--attacks", nargs="+", choices=ATTACKS, default=list(ATTACKS))
    parser.set_defaults(size="test")
    run_parts("variable-length", parser, Store, [reviews])


if __name__ == "__main__":
    main()
