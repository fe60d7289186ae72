"""Time the audit, the callback and `harden` on one device, with an untrained model. It downloads nothing."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import torch
from datasets import Dataset
from transformers import Trainer, TrainingArguments

from benchmarks.random_models import SIZES, random_attack_parts
from benchmarks.store import show
from hf_vlaug import AdversarialCallback, audit


def seconds_of(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--models", choices=SIZES, default="base")
    parser.add_argument("--rows", type=int, default=512)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, device = Path(scratch), arguments.device
        (model, tokenizer), _, texts = random_attack_parts(arguments.models, arguments.rows, device, f"{folder}/helper")
        rows = {"text": texts, "label": [0] * len(texts)}  # The model gets them all right, so all are edited.

        def train(*callbacks: AdversarialCallback) -> None:
            quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "use_cpu": device == "cpu"}
            settings = TrainingArguments(folder / "run", num_train_epochs=2, per_device_train_batch_size=32, **quiet)
            encoded = Dataset.from_dict({**tokenizer(texts), "label": rows["label"]})
            own = deepcopy(tokenizer)
            Trainer(deepcopy(model), settings, None, encoded, processing_class=own, callbacks=list(callbacks)).train()

        seconds = seconds_of(lambda: audit(model, tokenizer, rows, rows=len(texts), language=None, progress=False))
        show("audit", {"rows a second": len(texts) / seconds})
        train()  # Warms up the kernels.
        plain, ours = seconds_of(train), seconds_of(lambda: train(AdversarialCallback(language=None)))
        show("callback", {"rows a second": 2 * len(texts) / ours, "times plain training's": ours / plain})
        for part in (model, tokenizer):
            part.save_pretrained(folder / "model")
        (folder / "rows.jsonl").write_text("".join(f"{json.dumps({'text': text})}\n" for text in texts))
        files = [f"--model={folder}/model", f"--data={folder}/rows.jsonl", f"--output={folder}/hardened"]
        command = [sys.executable, "-m", "hf_vlaug", "harden", *files, "--epochs=1", f"--device={device}"]

        def harden() -> None:
            if (code := subprocess.call([*command, "--language=other"])) not in (0, 3):  # Its answers are fickle.
                raise SystemExit(code)

        show("harden, one epoch", {"seconds": seconds_of(harden)})


if __name__ == "__main__":
    main()
