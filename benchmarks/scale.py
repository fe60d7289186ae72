"""Measure how the time and the memory of `hf-vlaug augment` grow with its rows, on one thread.

Times are wall-clock. "Work" is the command's own figure, which leaves loading out.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time

from benchmarks.rows import SENTIMENT_VICTIM
from benchmarks.store import Store, open_store, show


def augment(store: Store, rows: int) -> dict[str, float]:
    arguments, name = store.arguments, f"{rows}-rows"

    def measure() -> dict[str, float]:
        data = store.runs / f"{rows}.jsonl"
        lines = map(json.dumps, store.read(arguments.set, rows))
        data.write_text("\n".join(lines), "utf-8")
        command = [sys.executable, "-m", "hf_vlaug", "augment", f"--model={arguments.model}", "--device=cpu"]
        command += [f"--preset={arguments.preset}", f"--data={data}", f"--output={store.runs / name}.jsonl"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed.")
        work = rows / float(re.search(r"Rows a second +(\S+)", printed)[1])
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return {"whole": time.perf_counter() - started, "work": work, "peak GB": peak}

    figures = store.stored(name, measure)
    show(f"{rows} rows", figures)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--set", default="sst2/train", help="(sst2/train)")
    add("--rows", type=int, default=128, help="of the small run; the other has ten times as many (128)")
    add("--model", default=SENTIMENT_VICTIM)
    add("--preset", default="strong")
    store = open_store("scale", parser, Store)

    augment(store, 2)  # Downloads and calibrates.
    small, large = augment(store, store.arguments.rows), augment(store, 10 * store.arguments.rows)
    show("Ten times the rows", {name: large[name] / small[name] for name in small})


if __name__ == "__main__":
    main()
