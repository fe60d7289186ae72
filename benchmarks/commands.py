"""Time whole commands by the wall clock, on two cores, beside another checkout. Nothing else should run meanwhile."""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.rows import SENTIMENT_VICTIM
from benchmarks.store import Store, run_parts, show

STRONG = "--model", SENTIMENT_VICTIM, "--preset=strong", "--limit=200"
COMMANDS = {
    "warm-up": ("attack", *STRONG[:-1], "--limit=2"),  # Downloads and calibrates.
    "noise": ("augment", "--method=noise", "--limit=5"),
    "attack": ("attack", *STRONG),
    "augment": ("augment", *STRONG),
    "audit": ("audit", "--model", SENTIMENT_VICTIM),
}


def seconds(store: Store, checkout: Path, name: str) -> float:
    data = store.file("attack/mr").resolve()
    output = (store.runs / f"{checkout.name}-{name}-output.{'json' if name == 'audit' else 'jsonl'}").resolve()
    command = [sys.executable, "-m", "hf_vlaug", *COMMANDS[name], f"--data={data}", f"--output={output}"]
    environment, started = os.environ | {"OMP_NUM_THREADS": "2", "PYTHONPATH": str(checkout)}, time.perf_counter()
    subprocess.run(command, cwd=checkout, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def times(store: Store) -> None:
    checkouts = [folder.resolve() for folder in (Path(), *store.arguments.beside)]
    for name in COMMANDS:
        show(
            name,
            {own.name: store.stored(f"{own.name}-{name}", partial(seconds, store, own, name)) for own in checkouts},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, nargs="*", default=[], metavar="CHECKOUT", help="as by git worktree add")
    run_parts("commands", parser, Store, [times])


if __name__ == "__main__":
    main()
