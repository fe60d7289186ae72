"""The grey-box paper's tables on short Yelp reviews, with models as wide as its own.

One thread; times are CPU seconds. Models, rows and figures are kept in --runs, and what is there is not redone.
"""

import argparse
from statistics import fmean
from typing import Any

import numpy as np
import sacrebleu
import torch

from benchmarks.greybox_parts import examples
from benchmarks.greybox_parts.workshop import MASKED_LM, SIZES, VARIANTS, Workshop
from benchmarks.store import run_parts, show, with_interval
from hf_vlaug.models.generators.base import load_generator

PAPERS_BEST, PAPERS_DEFENDER = "ls-cf-cpy", "ls-cf"


def classifiers(shop: Workshop) -> None:
    rows = shop.rows("test").to_list()
    for kind in ("lstm", "cnn"):
        show(f"C-{kind.upper()}", {"accuracy": fmean(examples.are_right(shop, shop.classifier(kind), rows, "text"))})


def reconstruction(shop: Workshop) -> None:
    """Decode freely, with no copy mask. An unknown word counts as an error."""
    texts = shop.rows("test")["text"][:]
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
    for name in shop.arguments.variants:
        show(name, examples.scores(shop, name, _generated(shop, name)))


def baselines(shop: Workshop) -> None:
    for name in examples.BASELINES:
        show(name, examples.scores(shop, name, examples.at_equal_strength(shop, name)))


def defences(shop: Workshop) -> None:
    """The paper replays examples that were made for C. A fresh generator attacks the model itself."""
    joint = shop.defending(PAPERS_DEFENDER)
    replayed = {"its own generator": examples.generated(shop, joint, "joint")["rows"]}
    replayed |= {name: _generated(shop, name)["rows"] for name in (PAPERS_DEFENDER, PAPERS_BEST)}
    models = {"c": shop.classifier("lstm"), "c-trained-on": shop.trained_on(), "c-star": joint / "defended"}
    first = None
    for name, model in models.items():
        fresh = examples.generated(shop, shop.fresh_generator(PAPERS_BEST, model, name), f"against-{name}")["rows"]
        held = {
            attack: examples.are_right(shop, model, rows) for attack, rows in (replayed | {"afresh": fresh}).items()
        }
        held["clean"] = examples.are_right(shop, model, fresh, "text")
        first = first or held
        for attack, own in held.items():
            gains = np.subtract(own, first[attack], dtype=int)
            show(f"{name}, {attack}", {"accuracy": fmean(own)} | with_interval("gain", gains))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, names = parser.add_argument, [*VARIANTS, MASKED_LM]
    add("--size", choices=SIZES, default="paper", help="smoke only shows that the script runs")
    add("--variants", nargs="+", choices=names, default=names, help="for the part of that name")
    add("--bf16", action="store_true", help="train so; only some CPUs gain by it")
    run_parts("greybox", parser, Workshop, [classifiers, reconstruction, variants, baselines, defences])


if __name__ == "__main__":
    main()
