"""Keeps a benchmark's models and figures in its --runs folder, so that what is there is not redone."""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import set_seed


class Store:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.runs = arguments, arguments.runs
        self.clock = time.process_time if arguments.device == "cpu" else time.perf_counter
        self.runs.mkdir(parents=True, exist_ok=True)

    def stored(self, name: str, measure: Callable[[], Any]) -> Any:
        if not (path := self.runs / f"{name}.json").exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())

    def built(self, name: str, train: Callable[[Path], object]) -> Path:
        def timed() -> dict[str, float]:
            set_seed(0)
            started = self.clock()
            train(self.runs / name)
            return {"seconds": self.clock() - started}

        self.stored(name, timed)
        return self.runs / name


def run_parts(
    name: str, parser: argparse.ArgumentParser, kind: type[Store], parts: list[Callable[[Any], None]]
) -> None:
    """Run those that --parts names, on one thread. `parser` must have --size."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--device", default="cpu", help="elsewhere, times are wall-clock seconds")
    parser.add_argument("--runs", type=Path, help=f"(benchmarks/runs/{name}-SIZE)")
    arguments = parser.parse_args()
    arguments.runs = arguments.runs or Path(f"benchmarks/runs/{name}-{arguments.size}")
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    torch.set_num_threads(1)
    store = kind(arguments)
    for part in arguments.parts:
        print(f"| {part} |")
        by_name[part](store)


def with_interval(name: str, values: np.ndarray) -> dict[str, float]:
    """Return the mean, and half the width of its 95% interval."""
    return {name: values.mean(), f"{name} ±": 1.96 * values.std() / len(values) ** 0.5}


def show(name: str, figures: dict[str, Any]) -> None:
    print(f"| {name} |", ", ".join(f"{key} {value:.4g}" for key, value in figures.items()), flush=True)
