"""Show where an attack's time goes, on one thread."""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.profiler import profile, record_function

from benchmarks.rows import attack_arguments, data_file, read_rows, victim_for
from hf_vlaug import VLAttack
from hf_vlaug.attacks.masked_lm import MaskedLM
from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.victims.calibration import calibrate
from hf_vlaug.victims.classifier import ClassifierVictim

STAGES = {
    "victim, forward": (ClassifierVictim, "logits"),
    "victim, gradients": (ClassifierVictim, "gradients"),
    "masked LM": (MaskedLM, "suggest"),
    "similarity": (SentenceEncoder, "__call__"),
}
PRODUCTS = ("aten::addmm", "aten::mm", "aten::bmm", "aten::_scaled_dot_product_flash_attention_for_cpu")


def recorded(stage: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def run(*arguments: Any, **options: Any) -> Any:
        with record_function(stage):
            return method(*arguments, **options)

    return run


def time_in_products(event: Any) -> float:
    if event.name.startswith(PRODUCTS):
        return event.cpu_time_total
    return sum(map(time_in_products, event.cpu_children))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--set", default="attack/mr")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--preset", default="strong")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    rows = read_rows(data_file(arguments.data_dir, arguments.set), arguments.limit)
    attack = VLAttack.from_pretrained(victim_for(rows), arguments.preset, device="cpu")
    with attack.recipe.victim.borrowed():
        started = time.process_time()
        calibrate(attack.recipe.victim)
    print(f"calibration, once a victim: {time.process_time() - started:.1f} s")

    for stage, (owner, name) in STAGES.items():
        setattr(owner, name, recorded(stage, getattr(owner, name)))
    with profile() as profiler, record_function("all"):
        attack(*attack_arguments(rows))
    spent: Counter[str] = Counter()
    products: Counter[str] = Counter()
    for event in profiler.events():
        if event.name in (*STAGES, "all"):
            spent[event.name] += event.cpu_time_total
            products[event.name] += time_in_products(event)
    total = spent.pop("all")
    for stage in STAGES:
        print(f"{stage}: {spent[stage] / total:.0%} (matrix products: {products[stage] / total:.0%})")
    print(f"tokenising, ranking and the rest: {1 - spent.total() / total:.0%}")


if __name__ == "__main__":
    main()
