"""Keeps a benchmark's models and figures in its --runs folder, so that what is there is not redone."""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from transformers import set_seed

from benchmarks.rows import data_file, read_rows

AnyStore = TypeVar("AnyStore", bound="Store")


class Store:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.runs = arguments, arguments.runs
        self.clock = time.process_time if arguments.device == "cpu" else time.perf_counter
        self.runs.mkdir(parents=True, exist_ok=True)

    def file(self, name: str) -> Path:
        return data_file(self.arguments.data_dir, name)

    def read(self, name: str, limit: int | None = None) -> list[dict[str, Any]]:
        return read_rows(self.file(name), limit)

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

    def training_time(self, folder: Path) -> dict[str, float]:
        """Of a folder that `built` returned."""
        return json.loads(Path(f"{folder}.json").read_text())


class DeviceStore(Store):
    """For a script that takes --device. The others run on the CPU."""


def open_store(name: str, parser: argparse.ArgumentParser, kind: type[AnyStore]) -> AnyStore:
    """Add the flags that all benchmarks share, read them, and keep torch to one thread."""
    parser.add_argument("--data-dir", type=Path, required=True, help="as docs/benchmarks.md lays it out")
    parser.set_defaults(device="cpu")
    if issubclass(kind, DeviceStore):
        parser.add_argument("--device", default="cpu", help="elsewhere, times are wall-clock seconds")
    parser.add_argument("--runs", type=Path, help=f"(benchmarks/runs/{name}, and -SIZE if there are several)")
    arguments = parser.parse_args()
    folder = f"{name}-{arguments.size}" if "size" in arguments else name
    arguments.runs = arguments.runs or Path("benchmarks/runs", folder)
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")
    torch.set_num_threads(1)
    return kind(arguments)


def run_parts(
    name: str, parser: argparse.ArgumentParser, kind: type[AnyStore], parts: list[Callable[[AnyStore], None]]
) -> None:
    """Run those that --parts names."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    store = open_store(name, parser, kind)
    for part in store.arguments.parts:
        print(f"| {part} |")
        by_name[part](store)


def with_interval(name: str, values: np.ndarray) -> dict[str, float]:
    """Return the mean, and half the width of its 95% interval."""
    return {name: values.mean(), f"{name} ±": 1.96 * values.std() / len(values) ** 0.5}


def show(name: str, figures: dict[str, Any]) -> None:
    print(f"| {name} |", ", ".join(f"{key} {value:.4g}" for key, value in figures.items()), flush=True)
