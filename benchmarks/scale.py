"""Measure how `hf-vlaug augment` grows with its rows and with its processes. Nothing else should be running.

Each process has one thread. Times are wall-clock. "Work" is the command's own figure, which leaves loading out.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.rows import SENTIMENT_VICTIM, data_file, read_rows
from benchmarks.store import Store, show

# It is told when to start, so that two loops overlap wholly.
_FORWARD_LOOP = """
import sys, time, torch, transformers
model = transformers.AutoModelForSequenceClassification.from_pretrained(sys.argv[1])
ids = torch.randint(1000, 2000, (16, 24))
print(flush=True), input()
passes, started = 0, time.perf_counter()
with torch.no_grad():
    while (seconds := time.perf_counter() - started) < 20:
        model(ids)
        passes += 1
print(passes / seconds)
"""


def augment(store: Store, rows: int, processes: int) -> dict[str, float]:
    arguments, name = store.arguments, f"{rows}-rows-{processes}"

    def measure() -> dict[str, float]:
        data = store.runs / f"{rows}.jsonl"
        lines = map(json.dumps, read_rows(data_file(arguments.data_dir, arguments.set), rows))
        data.write_text("\n".join(lines), "utf-8")
        launch = ["-m", "accelerate.commands.launch", "--multi_gpu", f"--num_processes={processes}"] * (processes > 1)
        command = [sys.executable, *launch, "-m", "hf_vlaug", "augment", f"--model={arguments.model}", "--device=cpu"]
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
    show(f"{rows} rows, {processes} processes", figures)
    return figures


def forward_rate(model: str, processes: int) -> float:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    loops = [subprocess.Popen([sys.executable, "-c", _FORWARD_LOOP, model], **pipes) for _ in range(processes)]
    for loop in loops:
        loop.stdout.readline()
    for loop in loops:
        print(file=loop.stdin, flush=True)
    return sum(float(loop.communicate()[0]) for loop in loops)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data-dir", type=Path, required=True)
    add("--set", default="sst2/train", help="(sst2/train)")
    add("--rows", type=int, default=128, help="of the small run; the others have ten times as many (128)")
    add("--model", default=SENTIMENT_VICTIM)
    add("--preset", default="strong")
    add("--runs", type=Path, default=Path("benchmarks/runs/scale"))
    parser.set_defaults(device="cpu")
    store = Store(arguments := parser.parse_args())
    os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")

    augment(store, 2, 1)  # Downloads and calibrates.
    rows = 10 * arguments.rows
    small, large, shared = augment(store, arguments.rows, 1), augment(store, rows, 1), augment(store, rows, 2)
    show("Ten times the rows", {name: large[name] / small[name] for name in small})
    one, two = store.stored("forward", lambda: [forward_rate(arguments.model, count) for count in (1, 2)])
    is_equal = len({(store.runs / f"{rows}-rows-{count}.jsonl").read_bytes() for count in (1, 2)}) == 1
    gains = {name: large[name] / shared[name] for name in ("whole", "work")}
    show("Two processes", gains | {"plain forward loops": two / one, "same output": is_equal})


if __name__ == "__main__":
    main()
