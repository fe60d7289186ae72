"""Does the audit rank models as people's own misspellings and disguises do?

Each task has nine models: a cased and an uncased one, each plain, with the callback, repaired and behind SymSpell;
and character TF-IDF.
"""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import spearmanr

from benchmarks.classifiers import MINILM, Rows, first_of_each_class, sampled
from benchmarks.real_edits import is_learnt_from
from benchmarks.real_noise import CASED, Noisy, Reader, Scorer, behind_symspell, tf_idf
from benchmarks.rows import misspelt
from benchmarks.store import run_parts, show
from hf_vlaug import AdversarialCallback, Noise, audit, harden_tokenizer

LAYERS = 2


def models(store: Noisy, task: str, rows: Rows, epochs: int) -> Iterator[tuple[str, Scorer]]:
    texts = [row["text"] for row in rows]
    for case, backbone, rate in (("uncased", MINILM, 5e-4), ("cased", CASED, 2e-4)):
        train = partial(store.trained, backbone=backbone, layers=LAYERS, rows=rows, epochs=epochs, learning_rate=rate)
        yield f"{case}, plain", (plain := Reader(folder := train(f"{task}-{case}")))
        yield f"{case}, callback", Reader(train(f"{task}-{case}-callback", callbacks=[AdversarialCallback()]))
        repaired = Reader(folder)
        repaired.tokenizer = harden_tokenizer(repaired.tokenizer, texts=texts)
        yield f"{case}, repaired", repaired
        yield f"{case}, SymSpell", behind_symspell(plain, texts)
    yield "character TF-IDF", tf_idf(rows)


def compare(store: Noisy, task: str, test: str, rows: Rows, epochs: int, tidy: Rows, noisy: Sequence[str]) -> None:
    """The losses are in points, on the same rows. The control has random edits of one kind, in 30% of the words."""
    names = sorted({row["label"] for row in rows})
    labels = np.searchsorted(names, [row["label"] for row in tidy])

    texts, kind = [row["text"] for row in tidy], {"noise": "typos", "evasion": "disguises"}[test]
    at_random = [own.text for own in Noise([kind], rate=0.3)(texts)]

    def losses(scorer: Any) -> dict[str, float]:
        right = [(scorer(own).argmax(axis=1) == labels).mean() for own in (texts, noisy, at_random)]
        if isinstance(scorer, Reader):
            victim, options = (scorer.model, scorer.tokenizer), {}
        else:
            victim, options = (lambda texts: softmax(scorer(texts), axis=1), None), {"class_names": names}
        found = audit(*victim, tidy, tests=[test], rows=len(tidy), progress=False, **options).to_dict()
        audited = found["clean"]["accuracy"] - found["tests"][test]["accuracy"]
        found = {"real": right[0] - right[1], test: audited, f"random {kind}": right[0] - right[2]}
        return {name: 100 * own for name, own in ({"clean": right[0]} | found).items()}

    found = []
    for name, scorer in models(store, task, rows, epochs):
        show(name, figures := store.stored(f"{task} {name}", partial(losses, scorer)))
        found.append(list(figures.values())[1:])
    show(f"{task}: rank correlation", dict(zip((test, kind), spearmanr(found).statistic[0, 1:], strict=True)))


def misspellings(store: Noisy) -> None:
    rows = first_of_each_class(store.read("clinc/train"), 20)
    kept = set(sorted({row["label"] for row in rows})[::3])
    rows, tidy = ([row for row in own if row["label"] in kept] for own in (rows, store.read("clinc/test")))
    noisy = misspelt([row["text"] for row in tidy], store.read("lexical/human_misspellings"))
    compare(store, "intents", "noise", rows, 8, tidy, noisy)


def disguises(store: Noisy) -> None:
    """A filter of tweets alone catches few of these sentences. So it also learns the other half, and mild comments."""
    pairs = store.read("pairs/disguised")
    toxic = [{"text": row["original"], "label": "toxic"} for row in pairs if is_learnt_from(row["original"])]
    mild = [row for row in store.read("goemotions/train") if {"anger", "disgust"}.isdisjoint(row["labels"])]
    rows = [*sampled(store.read("tweets/train"), 400), *toxic * 2]
    rows += [{"text": row["text"], "label": "fine"} for row in sampled(mild, 400)]
    rows += [{"text": row["text"], "label": "fine"} for row in sampled(store.read("sst2/train"), 300)]
    tidy, noisy = store.disguised()
    compare(store, "filter", "evasion", rows, 2, [{"text": text, "label": "toxic"} for text in tidy], noisy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.set_defaults(size="test")
    run_parts("foretelling", parser, Noisy, [misspellings, disguises])


if __name__ == "__main__":
    main()
