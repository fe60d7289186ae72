"""Measure the label-keeping kinds: the presets, `Noise` and `harden_tokenizer`. One thread.

The part `examples` writes successes to --runs, to be read. Models and the peer's run are kept there, and not redone.
"""

import argparse
import json
import random
import subprocess
import time
from collections import defaultdict
from statistics import mean, median
from typing import Any

from benchmarks.attack import run_peer
from benchmarks.classifiers import Rows, accuracy, fine_tune, first_of_each_class
from benchmarks.rows import SENTIMENT_VICTIM, attack_arguments, read_rows
from benchmarks.store import Store, run_parts, show
from hf_vlaug import Noise, VLAttack, harden_tokenizer
from hf_vlaug.attacks.config import KIND_PRESETS
from hf_vlaug.reports.terminal import show_edits
from hf_vlaug.victims.loading import load_classifier

EVASIONS = {
    "invisible and homoglyphs": ["invisible", "lookalikes.homoglyphs"],
    "digits for letters": ["lookalikes.digits"],
    "spaced letters": ["lookalikes.spaced"],
    "the whole preset": KIND_PRESETS["evasion"]["kinds"],
}
# The peer's environment has nlpaug. It runs as shipped, then at our rate: one key in a tenth of the words.
NLPAUG = """
import json, sys, time
from nlpaug.augmenter.char import KeyboardAug
texts = json.load(sys.stdin)
for augmenter in (KeyboardAug(), KeyboardAug(aug_word_p=0.1, aug_char_max=1)):
    started = time.process_time()
    augmenter.augment(texts)
    print(len(texts) / (time.process_time() - started))
"""


class KindStore(Store):
    @property
    def is_tuning(self) -> bool:
        return self.arguments.size == "dev"

    def peer(self) -> str:
        if not self.arguments.peer:
            raise SystemExit("this part needs --peer")
        return self.arguments.peer


def attacked(attack: VLAttack, rows: Rows) -> tuple[list[Any], dict[str, float]]:
    started = time.process_time()
    results = attack(*attack_arguments(rows))
    seconds, tried = time.process_time() - started, [result for result in results if result.status != "skipped"]
    return results, {
        "success": mean(result.status == "success" for result in tried),
        "edits": mean([len(result.edits) for result in tried if result.edits] or [0]),
        "queries": mean(result.queries for result in tried),
        "rows a second": len(rows) / seconds,
    }


def typos(store: KindStore) -> None:
    name, output = "sst2/dev" if store.is_tuning else "attack/mr", store.runs / "deepwordbug.jsonl"
    data = store.file(name)
    peer = store.stored("deepwordbug", lambda: run_peer("deepwordbug", data, 200, output, store.peer()))
    success = mean(row["adv_status"] == "success" for row in read_rows(output) if row["adv_status"] != "skipped")
    show("DeepWordBug", {"success": success, "queries": peer["queries"], "rows a second": 200 / peer["cpu_seconds"]})
    for precision in ("auto", "float32"):
        attack = VLAttack.from_pretrained(SENTIMENT_VICTIM, "typos", device="cpu", precision=precision)
        _, figures = attacked(attack, store.read(name, 200))
        show(f"typos, {precision}", figures | {"times as fast": figures["rows a second"] * peer["cpu_seconds"] / 200})


def examples(store: KindStore) -> None:
    training = first_of_each_class(store.read("clinc/train"), 20)
    intents = store.built("clinc", lambda folder: fine_tune(training, folder, epochs=10, learning_rate=3e-4))
    sets = ("sst2/dev", "clinc/dev") if store.is_tuning else ("attack/mr", "clinc/test")
    for preset in ("typos", "synonyms"):
        lines = []
        for victim, name in zip((SENTIMENT_VICTIM, intents), sets, strict=True):
            rows, attack = (
                store.read(name, 500 if victim == SENTIMENT_VICTIM else 2000),
                VLAttack.from_pretrained(victim, preset, device="cpu"),
            )
            results, figures = attacked(attack, rows := rows[:100] if preset == "typos" else rows)
            show(f"{preset} on {name}", figures)
            found = [(row, result) for row, result in zip(rows, results, strict=True) if result.status == "success"]
            lines += [f"{row['label']}\t{show_edits(row['text'], result.edits)}\n" for row, result in found[:50]]
        (store.runs / f"{preset}-examples.tsv").write_text("".join(lines), "utf-8")


def noise(store: KindStore) -> None:
    """The two take turns, so that both meet the same load on the machine."""
    texts, speeds = [row["text"] for row in store.read("mr/train")], defaultdict(list)
    Noise()(texts[:10])  # Reads the word list.
    for seed in range(5):
        random.Random(seed).shuffle(texts)
        for name, source in {"Noise": Noise(seed=seed), "with keys alone": Noise(["typos.key"], seed=seed)}.items():
            started = time.process_time()
            source(texts)
            speeds[name].append(len(texts) / (time.process_time() - started))
        printed = subprocess.check_output([store.peer(), "-c", NLPAUG], input=json.dumps(texts), text=True)
        for name, speed in zip(("KeyboardAug", "at our rate"), printed.splitlines()[-2:], strict=True):
            speeds[name].append(float(speed))
    show("sentences a second, median of 5", {name: median(values) for name, values in speeds.items()})


def evasion(store: KindStore) -> None:
    """RoBERTa's tokenizer keeps every character, where BERT's drops most invisible ones by itself."""
    options = {"epochs": 1, "backbone": "distilbert/distilroberta-base", "learning_rate": 5e-5}
    folder = store.built("sms", lambda folder: fine_tune(store.read("sms/train", 2000), folder, **options))
    (model, plain), rows = load_classifier(folder, "cpu"), store.read("sms/test")
    spam = [row for row in rows if row["label"] == "spam"][:100]
    for name, tokenizer in {"plain": plain, "hardened": harden_tokenizer(plain)}.items():
        show(f"{name} tokenizer", {"clean accuracy": accuracy(model, tokenizer, rows)})
        for title, kinds in EVASIONS.items():
            attack = VLAttack(model, tokenizer, "evasion", kinds=kinds)
            show(f"{name}, {title}", store.stored(f"{name} {title}", lambda: attacked(attack, spam)[1]))  # noqa: B023


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=["test", "dev"], default="test", help="dev rows are for tuning")
    parser.add_argument("--peer", metavar="PYTHON", help="that of the environment with TextAttack and nlpaug")
    run_parts("kinds", parser, KindStore, [typos, examples, noise, evasion])


if __name__ == "__main__":
    main()
