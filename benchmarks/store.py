"""Keeps a benchmark's models and figures in its --runs folder, so that what is there is not redone."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def show(name: str, figures: dict[str, Any]) -> None:
    print(f"| {name} |", ", ".join(f"{key} {value:.4g}" for key, value in figures.items()), flush=True)
