"""Measure `strong` beside BAE: the same rows, one thread, loading left out.

Each run is a process of its own. Its figures and rows are kept in --runs, and a run that is there is not repeated.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.rows import attack_arguments, data_file, read_rows, victim_for

# Each part lists its runs as (attacker, set, rows). Ours are a preset and a precision.
PARTS = {
    "mr": [("strong auto", "mr", 50), ("strong auto", "mr", 500)],
    "imdb": [("strong auto", "imdb", 10), ("strong auto", "imdb", 100)],
    "snli": [("strong auto", "snli", 200)],
    "mr-speed": [("bae", "mr", 100), ("strong auto", "mr", 100), ("strong float32", "mr", 100)],
}


def run_ours(attacker: str, data: Path, limit: int, output: Path) -> dict[str, Any]:
    preset, precision = attacker.split()
    import torch

    from hf_vlaug import VLAttack
    from hf_vlaug.reports.outcomes import Outcome, Summary

    torch.set_num_threads(1)
    rows = read_rows(data, limit)
    texts, labels, *pairs = attack_arguments(rows)
    attack = VLAttack.from_pretrained(victim_for(rows), preset, device="cpu", precision=precision)
    started = time.process_time()
    results = attack(texts, labels, *pairs)
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    summary = Summary()
    names = {name.lower(): index for index, name in attack.model.config.id2label.items()}
    with output.open("w", encoding="utf-8") as file, torch.no_grad():
        for row, edited, result in zip(rows, pairs[0] if pairs else texts, results, strict=True):
            summary.add([Outcome.of(result, [edited], [0])])
            # Plain transformers must agree about which rows the victim still gets right.
            logits = attack.model(
                **attack.tokenizer(result.text, result.pair, truncation=True, return_tensors="pt")
            ).logits
            if (logits.argmax().item() == names.get(row["label"], row["label"])) != (result.status == "failed"):
                raise RuntimeError(f"The victim does not confirm {result}")
            outcome = {"adv_text": result.text, "adv_pair": result.pair, "adv_status": result.status}
            print(json.dumps(row | outcome), file=file)
    kinds = [edit.kind for result in results for edit in result.edits]
    return {
        "accuracy_before": summary.before.value,
        "accuracy_under_attack": summary.held.value,
        "words_edited": summary.words_edited,
        "similarity": summary.similarity,
        "queries": summary.queries,
        "edits": {kind: kinds.count(kind) for kind in sorted(set(kinds))},
        "cpu_seconds": seconds,
        "peak_gb": peak / 1e9,
    }


def run_peer(recipe: str, data: Path, limit: int, output: Path, python: str) -> dict[str, Any]:
    command = [python, "-m", "benchmarks.peer", recipe, data, output, "--limit", str(limit)]
    printed = subprocess.check_output(command, text=True)
    queries = [row["adv_queries"] for row in read_rows(output) if row["adv_status"] != "skipped"]
    return {**json.loads(printed.splitlines()[-1]), "queries": mean(queries)}


def measure(attacker: str, name: str, limit: int, arguments: argparse.Namespace) -> dict[str, Any]:
    stored = arguments.runs / f"{attacker.replace(' ', '-')}-{name}-{limit}.json"
    if not stored.exists():
        job = data_file(arguments.data_dir, f"attack/{name}"), limit, stored.with_suffix(".jsonl")
        if attacker == "bae":
            figures = run_peer(attacker, *job, arguments.peer)
        else:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(run_ours, attacker, *job).result()
        stored.write_text(json.dumps(figures))
    figures = json.loads(stored.read_text())
    print(stored.stem, {key: round(v, 4) if isinstance(v, float) else v for key, v in figures.items()}, flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds attack/{mr,imdb,snli}.jsonl.gz")
    parser.add_argument("--peer", metavar="PYTHON", help="that of the environment with TextAttack and nlpaug")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/attack"))
    arguments = parser.parse_args()
    attackers = {attacker for part in arguments.parts for attacker, _, _ in PARTS[part]}
    if "bae" in attackers and not arguments.peer:
        parser.error("these parts need --peer; without it, pass --parts mr imdb snli")
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    arguments.runs.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        first, *others = (measure(*run, arguments) for run in PARTS[part])
        for other, (attacker, _, _) in zip(others, PARTS[part][1:], strict=True):
            if part.endswith("speed"):
                print(f"{part}: {attacker} is {first['cpu_seconds'] / other['cpu_seconds']:.1f} times as fast")
            else:
                print(f"{part}: peak memory {other['peak_gb'] / first['peak_gb'] - 1:+.1%} at ten times the rows")


if __name__ == "__main__":
    main()
