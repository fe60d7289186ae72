"""Time `hf-vlaug audit`. Each audit is the real command, in a new process."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rows import SENTIMENT_VICTIM, data_file
from benchmarks.store import Store, run_parts


def run(store: Store, name: str, model: object, data: str, *flags: object, **environment: str) -> dict[str, object]:
    def measure() -> dict[str, object]:
        output = store.runs / f"{name}.audit.json"
        files = ["--data", data_file(store.arguments.data_dir, data), "--output", output]
        command = [sys.executable, "-m", "hf_vlaug", "audit", "--model", model, *files, *flags]
        started = time.perf_counter()
        code = subprocess.call(
            [*map(str, command), f"--report={output.with_suffix('.html')}"], env=os.environ | environment
        )
        if code not in (0, 3):
            raise SystemExit(code)
        found = json.loads(output.read_text())
        figures = {test: entry["accuracy"] for test, entry in {"clean": found["clean"], **found["tests"]}.items()}
        return {"exit code": code, "seconds": round(time.perf_counter() - started), **figures}

    print(name, figures := store.stored(name, measure), flush=True)
    return figures


def speed(store: Store) -> None:
    """An empty cache is a machine's first audit, less the downloads. Nothing else should run meanwhile."""
    with TemporaryDirectory() as cache:
        for name in store.arguments.caches:
            run(store, f"speed-{name}", SENTIMENT_VICTIM, "attack/mr", HF_ASSETS_CACHE=cache, OMP_NUM_THREADS="2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--caches", nargs="+", choices=("empty", "filled"), default=["empty", "filled"])
    parser.set_defaults(size="test")
    run_parts("audit", parser, Store, [speed])


if __name__ == "__main__":
    main()
