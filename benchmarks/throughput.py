"""Measure each preset's rows a second by batch size, and what would hold a GPU back.

`--models base` has untrained models of real sizes, and `tiny` ones so small that only the host's time is left: that is
a GPU's ceiling. Neither downloads anything. `--models hub` has the default models, on MR.
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from statistics import fmean

import torch
from transformers.utils import logging

from benchmarks.random_models import SIZES, random_attack_parts
from benchmarks.rows import SENTIMENT_VICTIM, attack_arguments, data_file, read_rows
from benchmarks.store import show
from benchmarks.waits import Waits
from hf_vlaug import VLAttack
from hf_vlaug.attacks.config import ALL_PRESETS, PRESETS
from hf_vlaug.victims.loading import load_classifier

TOKENS_A_ROW = 32
COUNTED_ROWS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--models", choices=[*SIZES, "hub"], default="base")
    add("--data-dir", type=Path, help="for --models hub: holds attack/mr.jsonl.gz")
    add("--presets", nargs="+", choices=ALL_PRESETS, default=ALL_PRESETS)
    add("--precision", default="auto")
    add("--host-time", action="store_true", help="on a CPU, also give the time without the arithmetic")
    add("--rows", type=int, default=512)
    add("--batch-sizes", type=int, nargs="+", default=[8, 64, 512], help="texts a forward pass")
    arguments = parser.parse_args()
    if arguments.models == "hub" and not arguments.data_dir:
        parser.error("--models hub needs --data-dir")
    torch.set_num_threads(1)
    logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as folder:
        if arguments.models == "hub":
            victim, helpers = load_classifier(SENTIMENT_VICTIM, arguments.device), {}
            texts, labels = attack_arguments(read_rows(data_file(arguments.data_dir, "attack/mr"), arguments.rows))
        else:
            victim, helpers, texts = random_attack_parts(arguments.models, arguments.rows, arguments.device, folder)
            labels = [0] * len(texts)
        for preset, size in product(arguments.presets, arguments.batch_sizes):
            is_used = {"similarity_model": preset in PRESETS, "thesaurus": preset == "synonyms"}
            own = {name: part for name, part in helpers.items() if is_used.get(name, True)}
            attack = VLAttack(*victim, preset, batch_tokens=size * TOKENS_A_ROW, precision=arguments.precision, **own)
            with Waits() as waits:  # This also warms up the kernels.
                attack(texts[:COUNTED_ROWS], labels[:COUNTED_ROWS])
            started = time.perf_counter()
            with Waits() if arguments.host_time else nullcontext() as timed:
                results = attack(texts, labels)
            seconds = (time.perf_counter() - started) / len(texts)
            figures = {"rows a second": 1 / seconds, "ms a row": 1000 * seconds}
            if timed:
                figures["of which the host's"] = 1000 * (seconds - timed.device_seconds / len(texts))
            figures["queries"] = fmean(result.queries for result in results)
            figures["successes"] = fmean(result.status == "success" for result in results)
            figures[f"for {COUNTED_ROWS} rows, syncs"] = waits.syncs.total()
            show(f"{preset}, batches of {size}", figures | {"shapes": len(waits.shapes), "tensor calls": waits.calls})


if __name__ == "__main__":
    main()
