"""Attacks the benchmark's rows, and scores the examples as the paper does."""

from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from datasets import Dataset

from benchmarks.classifiers import Rows
from benchmarks.greybox_parts.workshop import TARGET_ACCURACY, Workshop
from benchmarks.judge import judge
from benchmarks.paper_table import fitted_vectors
from hf_vlaug import TYC, GreyBoxAttack, TextFooler, VLAttack, load_metric
from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.victims.base import best_class
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.loading import load_classifier

BASELINES = ("tyc", "hotflip", "textfooler")
_metric = cache(load_metric)


def attacked(shop: Workshop, attack: Attack, rows: Dataset) -> dict[str, Any]:
    texts, labels = rows["text"][:], rows["label"][:]
    started = shop.clock()
    results = attack(texts, labels)
    seconds = shop.clock() - started
    outcomes = ({"adv_text": r.text, "adv_status": r.status, "adv_similarity": r.similarity} for r in results)
    return {"seconds": seconds, "rows": [row | outcome for row, outcome in zip(rows, outcomes, strict=True)]}


def are_right(shop: Workshop, classifier: Path, rows: Rows, column: str = "adv_text") -> list[bool]:
    victim = ClassifierVictim(*load_classifier(classifier, shop.arguments.device))
    with victim.borrowed():
        logits = victim.outputs([(row[column],) for row in rows], exact=True)
    return [best_class(values) == row["label"] for values, row in zip(logits, rows, strict=True)]


def generated(shop: Workshop, generator: Path, name: str) -> dict[str, Any]:
    """One text a row, with no edit budget and no guard."""

    def measure() -> dict[str, Any]:
        attack = GreyBoxAttack.from_pretrained(generator, "paper", verify=False, device=shop.arguments.device)
        return attacked(shop, attack, shop.rows("test"))

    return shop.stored(f"rows-{name}", measure)


def searched(shop: Workshop, name: str, split: str) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        attack_class = {"tyc": TYC, "hotflip": VLAttack, "textfooler": TextFooler}[name]
        options = {"word_vectors": fitted_vectors(shop.arguments)} if name == "textfooler" else {}
        options |= HOTFLIP if name == "hotflip" else {}
        attack = attack_class.from_pretrained(shop.classifier("lstm"), "paper", device=shop.arguments.device, **options)
        return attacked(shop, attack, shop.rows(split))

    return shop.stored(f"rows-{name}-{split}", measure)


def at_equal_strength(shop: Workshop, name: str) -> dict[str, Any]:
    """Keep a search's most similar successes, down to the similarity that leaves the target accuracy on dev rows."""
    dev = searched(shop, name, "dev")["rows"]
    similarities = sorted((row["adv_similarity"] for row in dev if row["adv_status"] == "success"), reverse=True)
    wanted = sum(row["adv_status"] != "skipped" for row in dev) - round(TARGET_ACCURACY * len(dev))
    floor = min(similarities[: max(wanted, 1)], default=1.0)
    test = searched(shop, name, "test")
    rows = [row if row["adv_similarity"] >= floor else row | {"adv_text": row["text"]} for row in test["rows"]]
    return test | {"rows": rows}


def scores(shop: Workshop, name: str, run: dict[str, Any]) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        rows, victim = run["rows"], shop.classifier("lstm")
        before, after = (are_right(shop, victim, rows, column) for column in ("text", "adv_text"))
        fooled = [row for row, was, is_still in zip(rows, before, after, strict=True) if was and not is_still]
        found = {"accuracy": fmean(after), "successes": len(fooled), "seconds_a_row": run["seconds"] / len(rows)}
        for label, kind in enumerate(("negative", "positive")):
            found[kind] = fmean(is_right for is_right, row in zip(after, rows, strict=True) if row["label"] == label)
        if not fooled:
            return found
        pairs = {"predictions": [row["adv_text"] for row in fooled], "references": [row["text"] for row in fooled]}
        for metric in ("bleu", "similarity", "acceptability", "words_edited"):
            found |= _metric(metric).compute(**pairs)
        found["transfer"] = fmean(are_right(shop, shop.classifier("cnn"), fooled))
        verdict = judge([row | {"adv_status": "success"} for row in fooled])
        return found | {"kept": verdict["kept"], "judged": verdict["judged"]}

    return shop.stored(f"scores-{name}", measure)
