"""Do insertion and deletion beat replacement alone, as the VL-Attack paper finds on IMDB?

The victim is fine-tuned on reviews with [BLK], as the paper's is. All attacks have the paper's limits, and are
compared at equal numbers of edits. "verified" is `strong`'s search, which tries its edits on the victim. Reviews are
cut so that no blank or inserted word pushes their end out of the window. The successes are kept in --runs, to be read.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModel, AutoTokenizer

from benchmarks.classifiers import MINILM, Rows, fine_tune, sampled
from benchmarks.robustness import gain
from benchmarks.rows import attack_arguments
from benchmarks.store import DeviceStore, run_parts, show
from hf_vlaug import AdversarialCallback, VLAttack, prepare
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.reports.terminal import show_edits
from hf_vlaug.victims.blank import TOKENS_PER_BLANK

WORDS, TRAINING_ROWS, ATTACKED_ROWS, STEPS = 160, 3000, 100, 24
EQUAL_EDITS = (2, 4, 8, STEPS)
ATTACKS: dict[str, dict[str, Any]] = {
    "paper": {},
    "replacing alone": {"edit_kinds": ["replace"]},
    "HotFlip": HOTFLIP,
    "the mask as the blank": {"blank": "mask"},
    "random deletion": {"deletion": "random"},
    "verified": {"search": "verified"},
}


def openings(rows: Rows) -> Rows:
    return [row | {"text": " ".join(row["text"].replace("<br />", " ").split()[:WORDS])} for row in rows]


def victim(store: DeviceStore) -> Path:
    """It learns blanks as densely as the attack puts them in."""

    def train(folder: Path) -> None:
        rows = openings(sampled(store.read("imdb/train"), TRAINING_ROWS))
        model, tokenizer = AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM)
        prepare(model, tokenizer)
        # [BLK] would start as a copy of the mask, and leave that ablation little to show.
        model.get_input_embeddings().weight.data[-1].normal_(std=model.config.initializer_range)
        for part in (model, tokenizer):
            part.save_pretrained(start := folder / "backbone")
        blanks = AdversarialCallback(adversarial_ratio=0, blank_probability=1 / TOKENS_PER_BLANK)
        fine_tune(rows, folder, 1, callbacks=[blanks], backbone=str(start), per_device_train_batch_size=16)

    return store.built("victim", train)


def attacked(store: DeviceStore, name: str) -> list[dict[str, Any]]:
    rows = store.read("attack/imdb", ATTACKED_ROWS)
    texts, labels = attack_arguments(openings(rows))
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


def reviews(store: DeviceStore) -> None:
    found = {}
    for name in store.arguments.attacks:
        rows = found[name] = store.stored(name, partial(attacked, store, name))
        successes = [row for row in rows if row["status"] == "success"]
        figures = {"clean": held(rows, 0).mean(), **{f"{most} edits": held(rows, most).mean() for most in EQUAL_EDITS}}
        figures["edits a success"] = np.mean([len(row["kinds"]) for row in successes])
        figures["similarity"] = np.mean([row["similarity"] for row in successes])
        show(name, figures | Counter(kind for row in successes for kind in row["kinds"]))
        if name != "paper" and "paper" in found:
            gains = (gain(held(rows, most)[None], held(found["paper"], most)[None]) for most in EQUAL_EDITS)
            print("  Its accuracy, less that under paper:", "; ".join(gains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attacks", nargs="+", choices=ATTACKS, default=list(ATTACKS))
    run_parts("variable-length", parser, DeviceStore, [reviews])


if __name__ == "__main__":
    main()
