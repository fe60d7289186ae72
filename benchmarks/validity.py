"""Measure whether examples keep their label: those of `safe`, of `label_model` and the hardest copies.

Attacks run on one thread, loading left out. Rows and figures are kept in --runs, and what is there is not redone.
"""

import argparse
import json
import math
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.attack import run_peer
from benchmarks.judge import judge
from benchmarks.rows import SENTIMENT_VICTIM, attack_arguments, read_rows
from benchmarks.store import Store, open_store
from hf_vlaug import MeaningGuard, VLAttack

PERPLEXITY_MODEL = "distilbert/distilgpt2"
SETS = {"mr": "attack/mr", "uci": "uci/sentences"}
PAIR_SETS = ("yelp_flipped", "imdb_flipped", "sst2_kept", "snli_flipped", "mnli_kept")
WITH_LABEL_MODEL = {"preset": "strong", "label_model": "facebook/bart-large-mnli"}


def run_attack(rows: list[dict[str, Any]], output: Path, options: dict[str, Any]) -> dict[str, Any]:
    """With `keep="hardest"`, every row that has a copy counts as a success, and every other as a failure."""
    options = {"preset": "safe", **options}
    keep = options.pop("keep", "successes")
    attack = VLAttack.from_pretrained(SENTIMENT_VICTIM, device="cpu", **options)
    started = time.process_time()
    results = attack(*attack_arguments(rows), keep=keep)
    seconds = time.process_time() - started
    if keep == "hardest":
        copies = (r.hardest[0] if r.hardest else r for r in results)
        results = [replace(copy, status="success" if copy.edits else "failed") for copy in copies]
    outcomes = ({"adv_text": r.text, "adv_status": r.status, "adv_queries": r.queries} for r in results)
    output.write_text("".join(json.dumps(row | outcome) + "\n" for row, outcome in zip(rows, outcomes, strict=True)))
    return {"cpu_seconds": seconds, "refusals": sum((Counter(result.refusals) for result in results), Counter())}


@torch.no_grad()
def median_perplexity_ratio(successes: list[dict[str, Any]]) -> float:
    """Score whole texts with plain transformers, not with the guard's code."""
    tokenizer = AutoTokenizer.from_pretrained(PERPLEXITY_MODEL)
    model = AutoModelForCausalLM.from_pretrained(PERPLEXITY_MODEL)

    def loss(text: str) -> float:
        ids = tokenizer(tokenizer.bos_token + text, truncation=True, return_tensors="pt").input_ids
        return model(ids, labels=ids).loss.item()

    return median(math.exp(loss(row["adv_text"]) - loss(row["text"])) for row in successes)


def judged(stored: Path) -> dict[str, Any]:
    """Add the judge's figures to those stored for a run, whose rows lie beside them."""
    figures = json.loads(stored.read_text())
    if "kept" not in figures:
        rows = read_rows(stored.with_suffix(".jsonl"))
        successes = [row for row in rows if row["adv_status"] == "success"]
        figures |= judge(rows)
        figures["perplexity_ratio"] = median_perplexity_ratio(successes)
        figures["kept_per_second"] = len(successes) * figures["kept"] / figures["cpu_seconds"]
        stored.write_text(json.dumps(figures))
    print(stored.stem, {key: round(v, 3) if isinstance(v, float) else v for key, v in figures.items()}, flush=True)
    return figures


def measure(store: Store, name: str, data: str, limit: int, options: dict[str, Any]) -> dict[str, Any]:
    run = f"{name}-{data.replace('/', '-')}-{limit}"
    store.stored(run, lambda: run_attack(store.read(data, limit), store.runs / f"{run}.jsonl", options))
    return judged(store.runs / f"{run}.json")


def beside_the_peer(store: Store) -> None:
    """The same rows, one attack after another."""
    rows = store.runs / "bae-attack-mr-100.jsonl"
    store.stored(rows.stem, lambda: run_peer("bae", store.file(SETS["mr"]), 100, rows, store.arguments.peer))
    theirs = judged(rows.with_suffix(".json"))["kept_per_second"]
    for preset in ("safe", "typos", "strong"):
        ours = measure(store, preset, SETS["mr"], 100, {"preset": preset})["kept_per_second"]
        print(f"{preset}: {ours / theirs:.1f} times BAE's label-keeping examples a second", flush=True)


def measure_guard(store: Store) -> None:
    guard = MeaningGuard()
    for name in PAIR_SETS:
        rows = store.read(f"pairs/{name}")
        originals = [row[f"original_{row['edited']}" if "edited" in row else "original"] for row in rows]
        verdicts = guard(originals, [row[row.get("edited", "text")] for row in rows])
        print(f"{name}: {sum(verdicts)} of {len(rows)} accepted ({sum(verdicts) / len(rows):.1%})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*SETS, "hardest", "label-model", "guard"]
    parser.add_argument("--peer", metavar="PYTHON", help="that of the environment with TextAttack, for the part peer")
    parser.add_argument("--parts", nargs="+", choices=[*parts, "peer"], default=parts)
    parser.add_argument("--limit", type=int, default=300)
    store = open_store("validity", parser, Store)
    if "peer" in store.arguments.parts and not store.arguments.peer:
        parser.error("the part peer needs --peer")
    for part in store.arguments.parts:
        if part == "guard":
            measure_guard(store)
        elif part == "hardest":
            measure(store, "hardest", SETS["mr"], 100, {"keep": "hardest"})
        elif part == "label-model":
            measure(store, "label-model", SETS["mr"], 50, WITH_LABEL_MODEL)
        elif part == "peer":
            beside_the_peer(store)
        else:
            measure(store, "safe", SETS[part], store.arguments.limit, {})


if __name__ == "__main__":
    main()
