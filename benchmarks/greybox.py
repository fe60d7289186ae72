"""The grey-box paper's three tables on short Yelp sentences, and the masked-LM generator against a Hub classifier.

One thread; times are CPU seconds. Models, rows and figures are kept in --runs, and what is there is not redone.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import sacrebleu
import torch
from datasets import Dataset

from benchmarks.greybox_parts import examples
from benchmarks.greybox_parts.workshop import MASKED_LM, SIZES, VARIANTS, Workshop
from benchmarks.rows import SENTIMENT_VICTIM
from benchmarks.store import run_parts, show
from hf_vlaug import GreyBoxAttack, VLAttack
from hf_vlaug.models.generators.base import load_generator

PAPERS_BEST, PAPERS_DEFENDER = "ls-cf-cpy", "ls-cf"


def classifiers(shop: Workshop) -> None:
    rows = shop.rows("test", shop.sizes.test_rows).to_list()
    for kind in ("lstm", "cnn"):
        show(f"C-{kind.upper()}", {"accuracy": fmean(examples.are_right(shop, shop.classifier(kind), rows, "text"))})


def reconstruction(shop: Workshop) -> None:
    """Decode freely, with no copy mask. An unknown word counts as an error."""
    texts = shop.rows("test", shop.sizes.test_rows)["text"][:]
    for counter_fitted in (False, True):
        generator, tokenizer = load_generator(shop.copier(counter_fitted), shop.arguments.device)
        generator.config.free_words = None
        batch = tokenizer(texts, padding=True, return_tensors="pt").to(generator.device)
        with torch.no_grad():
            ids = generator.rewrite(**batch, editable=batch["attention_mask"].bool(), classes=None).ids[..., 0]
        written = tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        bleu = sacrebleu.corpus_bleu(written, [texts], force=True).score
        show("Reconstruction" + " +cf" * counter_fitted, {"bleu": bleu})


def _generated(shop: Workshop, name: str) -> dict[str, Any]:
    return examples.generated(shop, shop.generator(name), name)


def variants(shop: Workshop) -> None:
    for name in (*VARIANTS, MASKED_LM):
        show(name, examples.scores(shop, name, _generated(shop, name), shop.classifier("lstm")))


def _equal_attacks(shop: Workshop) -> dict[str, dict[str, Any]]:
    runs = {name: examples.at_equal_strength(shop, name) for name in examples.BASELINES}
    return runs | {name: _generated(shop, name) for name in (PAPERS_BEST, MASKED_LM)}


def attacks(shop: Workshop) -> None:
    for name, run in _equal_attacks(shop).items():
        show(name, examples.scores(shop, name, run, shop.classifier("lstm")))


def _successes_in_training(shop: Workshop, attack: str) -> Dataset:
    rows = examples.searched(shop, attack, "train", shop.sizes.defence_rows)["rows"]
    found = [row for row in rows if row["adv_status"] == "success"]
    return Dataset.from_list([{"text": row["adv_text"], "label": row["label"]} for row in found])


def _guarded(shop: Workshop, name: str, attack_class: Any, source: Any, count: int, **options: Any) -> dict[str, Any]:
    def measure() -> dict[str, Any]:
        attack = attack_class.from_pretrained(source, device=shop.arguments.device, **options)
        return examples.attacked(shop, attack, shop.rows("test", count))

    return shop.stored(f"rows-{name}", measure)


def defences(shop: Workshop) -> None:
    """The attacks' columns replay examples that were made for C. "afresh" attacks the model itself."""
    runs = _equal_attacks(shop) | {PAPERS_DEFENDER: _generated(shop, PAPERS_DEFENDER)}
    models = {"c": shop.classifier("lstm")} | {f"c-star-{n}": shop.defended(n) for n in (PAPERS_DEFENDER, MASKED_LM)}
    for attack in ("hotflip", "textfooler"):
        models[f"c-{attack}"] = shop.retrained(f"c-{attack}", partial(_successes_in_training, shop, attack))
    for name, model in models.items():
        figures = {"clean": fmean(examples.are_right(shop, model, runs[MASKED_LM]["rows"], "text"))}
        figures |= {attack: fmean(examples.are_right(shop, model, run["rows"])) for attack, run in runs.items()}
        rows = _guarded(shop, f"safe-{name}", VLAttack, model, shop.sizes.afresh_rows)["rows"]
        figures["afresh by safe"] = fmean(row["adv_status"] == "failed" for row in rows)
        if name.startswith("c-star"):
            kind = name.removeprefix("c-star-")
            rows = examples.generated(shop, shop.generator(kind, model), f"{kind}-afresh")["rows"]
            figures["afresh by a generator"] = fmean(examples.are_right(shop, model, rows))
        show(name, figures)


def _speed(shop: Workshop, name: str, generator: Path, victim: Path | str) -> None:
    """Both run in one process, on the same rows."""

    def measure() -> dict[str, float]:
        rows, device = shop.rows("test", shop.sizes.guarded_rows), shop.arguments.device
        unchecked = GreyBoxAttack.from_pretrained(generator, verify=False, device=device)
        both = {"unchecked": unchecked, "strong": VLAttack.from_pretrained(victim, "strong", device=device)}
        rates = {key: len(rows) / examples.attacked(shop, attack, rows)["seconds"] for key, attack in both.items()}
        return rates | {"ratio": rates["unchecked"] / rates["strong"]}

    show(f"Rows a second, {name}", shop.stored(f"speed-{name}", measure))


def speed(shop: Workshop) -> None:
    for name in (PAPERS_BEST, MASKED_LM):
        _speed(shop, name, shop.generator(name), shop.classifier("lstm"))


def hub(shop: Workshop) -> None:
    generator = shop.hub_generator()
    show("Training", shop.stored(generator.name, dict))
    for name, attack_class, source, options in (
        ("generator", GreyBoxAttack, generator, {}),
        ("generator-1", GreyBoxAttack, generator, {"num_candidates": 1}),
        ("safe", VLAttack, SENTIMENT_VICTIM, {}),
    ):
        run = _guarded(shop, f"hub-{name}", attack_class, source, shop.sizes.guarded_rows, **options)
        counts = Counter(row["adv_status"] for row in run["rows"])
        figures = {"success": counts["success"] / (counts["success"] + counts["failed"]), "seconds": run["seconds"]}
        show(name, figures | shop.stored(f"judged-hub-{name}", partial(examples.judged, shop, run["rows"])))
    unchecked = examples.generated(shop, generator, "hub-unchecked")
    show("unchecked", examples.scores(shop, "hub-unchecked", unchecked, SENTIMENT_VICTIM))
    _speed(shop, "hub", generator, SENTIMENT_VICTIM)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data-dir", type=Path, required=True, help="holds yelp_short/ and lexical/")
    add("--size", choices=SIZES, default="small", help="smoke only shows that the script runs")
    add("--bf16", action="store_true", help="train against the Hub classifier so; only some CPUs gain by it")
    run_parts("greybox", parser, Workshop, [classifiers, reconstruction, variants, attacks, defences, speed, hub])


if __name__ == "__main__":
    main()
