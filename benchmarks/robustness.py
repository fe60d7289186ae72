"""Fine-tune MiniLM on MR in several ways, and attack every model afresh. One thread; times are CPU seconds.

Models and figures are kept in --runs, and what is there is not redone, so two processes can share the recipes.
"""

import argparse
import json
import os
import random
import runpy
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import torch
from datasets import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    pipeline,
    set_seed,
)

from benchmarks.freelb import FreeLBTrainer
from benchmarks.rows import attack_arguments, data_file, read_rows
from hf_vlaug import AdversarialCallback, Augmenter, VLAttack
from hf_vlaug.attacks.vl.attack import quick_attack
from hf_vlaug.victims.loading import load_classifier

BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
TRAINING_ROWS, OFFLINE_ROWS, ATTACKED_ROWS, JUDGED_ROWS, EPOCHS = 3000, 1000, 200, 400, 3
RUNS = [f"{recipe}-{seed}" for seed in range(3) for recipe in ("plain", "callback")]
RUNS += ["blank-0", "longer-0", "offline-0", "freelb-0"]

Rows = list[dict[str, Any]]


def split_rows(data_dir: Path, is_tuning: bool) -> tuple[Rows, Rows]:
    """Return the training rows, and the rows to score on: for tuning, others from the training file."""
    rows = [{"text": row["text"], "label": row["label"]} for row in read_rows(data_file(data_dir, "mr/train"))]
    random.Random(0).shuffle(rows)
    return rows[:TRAINING_ROWS], rows[-1000:] if is_tuning else read_rows(data_file(data_dir, "attack/mr"))


def train(
    rows: Rows, seed: int, folder: Path, callbacks: Any = (), epochs: float = EPOCHS, trainer_class: type = Trainer
) -> dict[str, Any]:
    set_seed(seed)
    tokenizer = AutoTokenizer.from_pretrained(BACKBONE)
    model = AutoModelForSequenceClassification.from_pretrained(BACKBONE, num_labels=2)
    dataset = Dataset.from_list(rows).map(lambda batch: tokenizer(batch["text"], truncation=True), batched=True)
    settings = {"learning_rate": 1e-4, "per_device_train_batch_size": 32, "warmup_steps": 0.06}
    # Both make plain training faster, and so the callback's share of the time larger.
    settings |= {"train_sampling_strategy": "group_by_length", "bf16": torch.cpu._is_avx512_bf16_supported()}
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "use_cpu": True}
    arguments = TrainingArguments(folder, num_train_epochs=epochs, seed=seed, **settings, **quiet)
    started = time.process_time()
    trainer = trainer_class(
        model, arguments, train_dataset=dataset, processing_class=tokenizer, callbacks=list(callbacks)
    )
    trainer.train()
    seconds = time.process_time() - started
    trainer.save_model()
    refreshes = [entry for entry in trainer.state.log_history if "adv/seconds" in entry]
    return {"seconds": seconds, "epochs": epochs, "rows": len(rows), "refreshes": refreshes}


def train_offline(rows: Rows, seed: int, folder: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    """Attack the plain model, then train a new one. Both trainings and the attack count as its time."""
    before = trained(f"plain-{seed}", rows, arguments)["seconds"]
    started = time.process_time()
    augmenter = Augmenter(VLAttack.from_pretrained(arguments.runs / f"plain-{seed}", device="cpu"))
    augmented = Dataset.from_list(rows[:OFFLINE_ROWS]).map(augmenter, batched=True, batch_size=100)
    before += time.process_time() - started
    figures = train(augmented.select_columns(["text", "label"]).to_list() + rows[OFFLINE_ROWS:], seed, folder)
    return figures | {"seconds": before + figures["seconds"]}


def trained(name: str, rows: Rows, arguments: argparse.Namespace) -> dict[str, Any]:
    folder, stored = arguments.runs / name, arguments.runs / f"{name}.json"
    if not stored.exists():
        recipe, seed = name.split("-")[0], int(name.split("-")[1])
        if recipe == "offline":
            figures = train_offline(rows, seed, folder, arguments)
        elif recipe == "longer":
            plain, ours = (trained(f"{other}-{seed}", rows, arguments)["seconds"] for other in ("plain", "callback"))
            figures = train(rows, seed, folder, epochs=EPOCHS * ours / plain)
        elif recipe == "freelb":
            figures = train(rows, seed, folder, trainer_class=FreeLBTrainer)
        else:
            callbacks = {"callback": [AdversarialCallback()], "blank": [AdversarialCallback(adversarial_ratio=0)]}
            figures = train(rows, seed, folder, callbacks.get(recipe, ()))
        stored.write_text(json.dumps(figures))
    return json.loads(stored.read_text())


def clean_accuracy(folder: Path, rows: Rows) -> float:
    answers = pipeline("text-classification", str(folder), device="cpu")([row["text"] for row in rows])
    return mean(answer["label"] == f"LABEL_{row['label']}" for answer, row in zip(answers, rows, strict=True))


def accuracy_under(preset: str, folder: Path, rows: Rows) -> float:
    results = VLAttack.from_pretrained(folder, preset, device="cpu")(*attack_arguments(rows))
    return mean(result.status == "failed" for result in results)


def measure(name: str, training: Rows, scored: Rows, arguments: argparse.Namespace) -> None:
    figures, folder = trained(name, training, arguments), arguments.runs / name
    if "clean" not in figures:
        figures["clean"] = clean_accuracy(folder, scored)
        figures |= {preset: accuracy_under(preset, folder, scored[:ATTACKED_ROWS]) for preset in ("safe", "strong")}
        (arguments.runs / f"{name}.json").write_text(json.dumps(figures))
    print(name, figures, flush=True)


def judge_refresh(folder: Path, rows: Rows, judge: Path) -> None:
    """Judge what a refresh would put in the pool: its successes and its near misses."""
    results = quick_attack(*load_classifier(folder, "cpu"))(*attack_arguments(rows))
    found = [
        (row, f) for row, result in zip(rows, results, strict=True) for f in (result, *result.alternatives) if f.edits
    ]
    counts = {}
    for name, status in (("successes", "success"), ("near misses", "failed")):
        examples = [row | {"adv_text": f.text, "adv_status": "success"} for row, f in found if f.status == status]
        figures = runpy.run_path(str(judge))["judge"](examples)
        counts[name] = round(figures["kept"] * figures["judged"]), figures["judged"]
    counts["all"] = tuple(map(sum, zip(*counts.values(), strict=True)))
    for name, (kept, judged) in counts.items():
        print(f"refresh on {folder.name}, {name}: {kept / max(judged, 1):.1%} of {judged} keep the label")


def print_blank_cost(rows: Rows, folder: Path) -> None:
    """Two long runs differ by more than the cost itself, so short ones alternate."""
    ratios = []
    for seed in range(6):
        recipes = [("plain", []), ("blank", [AdversarialCallback(adversarial_ratio=0)])][:: -1 if seed % 2 else 1]
        seconds = {name: train(rows, seed, folder, callbacks, epochs=0.5)["seconds"] for name, callbacks in recipes}
        ratios.append(seconds["blank"] / seconds["plain"] - 1)
    print(f"[BLK] alone adds {median(ratios):.1%}: the median of {', '.join(f'{ratio:.1%}' for ratio in ratios)}")


def print_table(runs: Path) -> None:
    by_recipe: dict[str, Rows] = {}
    for name in RUNS:
        if (stored := runs / f"{name}.json").exists() and "clean" in (figures := json.loads(stored.read_text())):
            by_recipe.setdefault(name.split("-")[0], []).append(figures)
    for recipe, seeds in by_recipe.items():
        scores = [
            f"{key} {mean(s[key] for s in seeds):.1%} ({', '.join(format(s[key], '.1%') for s in seeds)})"
            for key in ("clean", "safe", "strong")
        ]
        print(f"{recipe}: {'; '.join(scores)}; {mean(s['seconds'] for s in seeds):.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--only", nargs="*", choices=RUNS, default=RUNS)
    parser.add_argument("--judge", type=Path, help="a script with a function judge(rows), to check a refresh's labels")
    parser.add_argument("--blank-cost", action="store_true", help="also time [BLK] alone, in six short pairs of runs")
    parser.add_argument("--tuning", action="store_true", help="score on spare rows of mr/train; use another --runs")
    parser.add_argument("--runs", type=Path, default=Path("benchmarks/runs/robustness"))
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    arguments.runs.mkdir(parents=True, exist_ok=True)
    training, scored = split_rows(arguments.data_dir, arguments.tuning)
    for name in arguments.only:
        measure(name, training, scored, arguments)
    if arguments.judge:
        trained("callback-0", training, arguments)
        judge_refresh(arguments.runs / "callback-0", training[:JUDGED_ROWS], arguments.judge)
    if arguments.blank_cost:
        print_blank_cost(training, arguments.runs / "timing")
    print_table(arguments.runs)


if __name__ == "__main__":
    main()
