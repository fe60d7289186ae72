"""What `hf-vlaug harden` wins back of what people's own disguises and misspellings cost, beside cheap controls.

Each model is hardened by the real command. --size dev has the rows that the rules were tuned on, and our own typos in
place of people's misspellings.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.resources import files
from itertools import product
from pathlib import Path
from statistics import fmean
from string import ascii_lowercase
from typing import Any

import numpy as np
import torch
from rapidfuzz import process
from rapidfuzz.distance import OSA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from symspellpy import SymSpell, Verbosity
from transformers import AutoModelForSequenceClassification, AutoModelForTokenClassification, AutoTokenizer

from benchmarks.classifiers import MINILM, Rows, fine_tune, first_of_each_class, sampled, save_backbone
from benchmarks.real_edits import is_learnt_from
from benchmarks.rows import misspelt
from benchmarks.store import Store, run_parts
from benchmarks.taggers import entity_f1, fine_tune_tagger, predicted_tags
from hf_vlaug import AdversarialCallback, Noise, harden_tokenizer
from hf_vlaug.hardening.check import changed_words
from hf_vlaug.repair.lexicon import listed_words

TOXIC_BERT, CASED = "unitary/toxic-bert", "distilbert/distilbert-base-cased"
ATTACKED_ROWS, ATTACK_ROUNDS, ATTACK_TRIES = 200, 2, 24
Scorer = Callable[[Sequence[str]], np.ndarray]


class Reader:
    """A model as plain transformers runs it. Ids that it has seen cost nothing again."""

    def __init__(self, name: object, answers: dict[tuple[int, ...], np.ndarray] | None = None) -> None:
        self.model = AutoModelForSequenceClassification.from_pretrained(name)
        self.tokenizer, self.answers = AutoTokenizer.from_pretrained(name), {} if answers is None else answers

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        rows = list(map(tuple, self.tokenizer(list(texts), truncation=True)["input_ids"]))
        new = sorted(set(rows).difference(self.answers), key=len)
        for batch in (new[first : first + 32] for first in range(0, len(new), 32)):
            inputs = self.tokenizer.pad({"input_ids": list(map(list, batch))}, return_tensors="pt")
            self.answers.update(zip(batch, self.model(**inputs).logits.numpy(), strict=True))
        return np.array([self.answers[row] for row in rows])


class Noisy(Store):
    @property
    def is_dev(self) -> bool:
        return self.arguments.size == "dev"

    def disguised(self) -> tuple[list[str], list[str]]:
        rows = [r for r in self.read("pairs/disguised") if is_learnt_from(r["original"]) == self.is_dev]
        return [row["original"] for row in rows], [row["text"] for row in rows]

    def tweets(self) -> Rows:
        return self.read("tweets/train")[:1000] if self.is_dev else self.read("tweets/test")

    def trained(self, name: str, backbone: str, layers: int, rows: Rows, epochs: int, **settings: Any) -> Path:
        def train(folder: Path) -> None:
            save_backbone(backbone, layers, folder / "backbone")
            fine_tune(rows, folder, epochs, backbone=str(folder / "backbone"), **settings)

        return self.built(name, train)

    def hardened(self, name: str, model: object, rows: Rows = (), *flags: object, threads: int = 1) -> Path:
        def run() -> dict[str, float]:
            (data := self.runs / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
            command = ["harden", "--model", model, "--output", self.runs / name, *["--data", data] * bool(rows), *flags]
            started, environment = time.perf_counter(), os.environ | {"OMP_NUM_THREADS": str(threads)}
            if (code := subprocess.call([sys.executable, "-m", "hf_vlaug", *map(str, command)], env=environment)) == 1:
                raise SystemExit(code)
            return {"seconds": round(time.perf_counter() - started), "exit code": code}

        print(name, self.stored(name, run))
        return self.runs / name


def symspell(texts: Sequence[str]) -> Callable[[str], str]:
    """The task's own words count as correct, and as common."""
    speller = SymSpell()
    speller.load_dictionary(str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1)
    for word, count in Counter(re.findall(r"[a-z']+", " ".join(texts).lower())).items():
        speller.create_dictionary_entry(word, count * 10_000_000)

    def corrected(word: re.Match[str]) -> str:
        (best,) = speller.lookup(word[0].lower(), Verbosity.TOP, include_unknown=True)
        return word[0] if len(word[0]) < 3 or best.term == word[0].lower() else best.term

    return partial(re.sub, r"(?<![@#\w'])[A-Za-z]+(?![\w'])", corrected)


def behind_symspell(scorer: Scorer, texts: Sequence[str]) -> Scorer:
    correct = symspell(texts)
    return lambda given: scorer(list(map(correct, given)))


def tf_idf(rows: Rows) -> Scorer:
    parts = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, max_features=30_000)
    model = make_pipeline(parts, LogisticRegression(C=20, max_iter=100))
    return model.fit([row["text"] for row in rows], [row["label"] for row in rows]).predict_log_proba


def with_controls(plain: Reader, rows: Rows) -> dict[str, Scorer]:
    return {
        "plain": plain,
        "lower-cased": lambda texts: plain([text.lower() for text in texts]),
        "SymSpell": behind_symspell(plain, [row["text"] for row in rows]),
        **({"character TF-IDF": tf_idf(rows)} if rows else {}),
    }


def print_table(figures: Mapping[str, Mapping[str, float]]) -> None:
    """The first two figures are on tidy and on noisy text."""
    tidy, noisy, *_ = figures["plain"].values()
    print("| |", " | ".join(figures["plain"]), "| won back |")
    for name, own in figures.items():
        won = (list(own.values())[1] - noisy) / (tidy - noisy)
        print(f"| {name} |", " | ".join(f"{100 * value:.1f}" for value in own.values()), f"| {won:.0%} |", flush=True)


def as_filters(store: Noisy, scorers: Mapping[str, Scorer], is_toxic: Callable[[np.ndarray], np.ndarray]) -> None:
    (tidy, noisy), tweets = store.disguised(), store.tweets()
    are_toxic = np.array([row["label"] == "toxic" for row in tweets])

    def figures(scorer: Scorer) -> dict[str, float]:
        flagged = is_toxic(scorer([row["text"] for row in tweets]))
        return {
            "caught, tidy": is_toxic(scorer(tidy)).mean(),
            "caught, disguised": is_toxic(scorer(noisy)).mean(),
            "harmless tweets flagged": flagged[~are_toxic].mean(),
            "accuracy on tweets": (flagged == are_toxic).mean(),
        }

    print_table({name: figures(scorer) for name, scorer in scorers.items()})


def print_costs(plain: Reader, hardened: Reader, texts: Sequence[str]) -> None:
    for name, backend in (
        ("plain", plain.tokenizer.backend_tokenizer),
        ("hardened", hardened.tokenizer.backend_tokenizer),
    ):
        started = time.process_time()
        for text in texts:
            backend.encode(text)
        each = 1000 * (time.process_time() - started) / len(texts)
        print(f"{name}: {each:.2f} ms a text, and {len(backend.to_str().encode()) / 1e6:.2f} MB")


def toxic_bert(store: Noisy) -> None:
    """Nothing else should run while the command is timed."""
    plain = Reader(TOXIC_BERT)
    hardened = Reader(store.hardened("toxic-bert", TOXIC_BERT, threads=2), plain.answers)
    scorers = with_controls(plain, []) | {"harden": hardened}
    as_filters(store, scorers, lambda logits: logits[:, 0] > 0)
    print_costs(plain, hardened, [row["text"] for row in store.tweets()])


def cased_filter(store: Noisy) -> None:
    rows = store.read("tweets/train")[1000:]
    plain = Reader(folder := store.trained("cased", CASED, 2, rows, 1))
    scorers = with_controls(plain, rows) | {
        "harden, no data": Reader(store.hardened("cased-no-data", folder), plain.answers),
        "harden --epochs 0": Reader(store.hardened("cased-rules", folder, rows, "--epochs=0"), plain.answers),
        "harden --epochs 1": Reader(store.hardened("cased-tuned", folder, rows, "--epochs=1")),
    }
    as_filters(store, scorers, lambda logits: logits[:, 1] > logits[:, 0])


def intents(store: Noisy) -> None:
    rows, test = first_of_each_class(store.read("clinc/train"), 20), store.read(f"clinc/{store.arguments.size}")
    plain = Reader(folder := store.trained("clinc", MINILM, 6, rows, 10, learning_rate=3e-4))
    texts, unlabelled = [row["text"] for row in test], [{"text": row["text"]} for row in rows]
    labels = np.searchsorted(sorted({row["label"] for row in rows}), [row["label"] for row in test])
    if store.is_dev:
        noisy = [own.text for own in Noise(["typos.ear", "typos.drop", "typos.double"], rate=0.2)(texts)]
    else:
        noisy = misspelt(texts, store.read("lexical/human_misspellings"))
    scorers = with_controls(plain, rows) | {
        "harden --epochs 0": Reader(store.hardened("clinc-rules", folder, unlabelled, "--epochs=0"), plain.answers),
        "harden": Reader(store.hardened("clinc-tuned", folder, unlabelled)),
    }
    del scorers["lower-cased"]  # The rows and the model are.
    some = random.Random(0).sample(range(len(test)), ATTACKED_ROWS)

    def figures(scorer: Scorer) -> dict[str, float]:
        right = {"clean": scorer(texts).argmax(axis=1) == labels, "misspelt": scorer(noisy).argmax(axis=1) == labels}
        right["attacked"] = np.array([withstands(scorer, texts[at], labels[at]) for at in some])
        return {name: float(own.mean()) for name, own in right.items()}

    size = store.arguments.size
    print_table({name: store.stored(f"clinc {name} {size}", partial(figures, own)) for name, own in scorers.items()})
    print_costs(plain, scorers["harden"], texts)


def withstands(scorer: Scorer, text: str, label: int) -> bool:
    """The attack knows the rules. It changes two words: in two or three places each, or into another real word."""
    rng, words, common = random.Random(text), text.split(), list(listed_words("en"))[:20_000]
    places = [at for at, word in enumerate(words) if len(word) > 3 and word.isalpha()]

    def changed(word: str) -> str:
        near = process.extract(word, common, scorer=OSA.distance, score_cutoff=1, limit=None)
        if (others := [own for own, distance, _ in near if distance]) and rng.random() < 1 / 3:
            return rng.choice(others)
        for _ in range(2 + (len(word) > 6)):
            at = rng.randrange(1, len(word))
            word = word[:at] + rng.choice(ascii_lowercase) * rng.randrange(2) + word[at + rng.randrange(2) :]
        return word

    for _ in range(ATTACK_ROUNDS):
        tried = [(at, changed(words[at])) for at in rng.choices(places, k=ATTACK_TRIES)] if places else []
        scores = scorer([" ".join(words), *(" ".join([*words[:at], new, *words[at + 1 :]]) for at, new in tried)])
        margins = scores[:, label] - np.delete(scores, label, axis=1).max(axis=1)
        if margins.min() < 0 or not tried:
            return bool(margins.min() >= 0)
        at, words[at] = tried[margins[1:].argmin()]
        places.remove(at)
    return True


def tagger(store: Noisy) -> None:
    """The figures are entity F1, on people's rewrites and on their originals."""
    everything, rewritten = store.read("snips/train"), store.read("snips/rewritten")
    rows, names = sampled(everything, 3000), sorted({tag for row in everything for tag in row["tags"]})
    rewritten = [row for row in rewritten if is_learnt_from(" ".join(row["original_tokens"])) == store.is_dev]
    plain, correct = AutoTokenizer.from_pretrained(MINILM), symspell([" ".join(row["tokens"]) for row in rows])
    repairing = harden_tokenizer(plain, texts=[row["tokens"] for row in rows])

    def figures(folder: Path, tokenizer: Any, respell: Callable[[str], str] = str) -> dict[str, float]:
        model, found = AutoModelForTokenClassification.from_pretrained(folder), {}
        for kind, side in product(("misspellings", "abbreviations"), ("original_", "")):
            own = [row for row in rewritten if row["kind"] == kind]
            given = predicted_tags(model, tokenizer, [list(map(respell, row[f"{side}tokens"])) for row in own])
            found[side + kind] = entity_f1([row[f"{side}tags"] for row in own], given)
        return found

    runs = defaultdict(list)
    for seed in store.arguments.seeds:
        train = partial(fine_tune_tagger, rows, names, seed=seed)
        usual = store.built(f"tagger-{seed}", lambda folder, train=train: train(plain, folder))
        ours = store.built(
            f"tagger-callback-{seed}",
            lambda folder, train=train: train(harden_tokenizer(repairing), folder, callbacks=[AdversarialCallback()]),
        )
        for name, parts in {
            "plain": (usual, plain),
            "SymSpell": (usual, plain, correct),
            "repair": (usual, repairing),
            "callback and repair": (ours, repairing),
        }.items():
            runs[name].append(store.stored(f"tagger {name} {seed} {store.arguments.size}", partial(figures, *parts)))
    for kind in ("misspellings", "abbreviations"):
        sides = f"original_{kind}", kind
        print_table({name: {side: fmean(run[side] for run in own) for side in sides} for name, own in runs.items()})


def repairs(store: Noisy) -> None:
    """Print up to 65 repairs of unseen rows from each source, to be read."""
    chats = [[row["text"] for bot in ("curekart", "sofmattress") for row in store.read(f"hint3/{bot}_{part}")]
             for part in ("train", "other" if store.is_dev else "test")]  # fmt: skip
    tweets = [[row["text"] for row in rows] for rows in (store.read("tweets/train")[1000:], store.tweets())]
    for name, (known, unseen) in {"HINT3": chats, "tweets": tweets}.items():
        changes = changed_words(harden_tokenizer(AutoTokenizer.from_pretrained(MINILM), texts=known), unseen)
        print(f"{name}: {changes.total()} repairs in {len(unseen)} rows")
        print(*(f"{old} → {new}" for old, new in random.Random(0).sample([*changes], min(len(changes), 65))), sep="; ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=("dev", "test"), default="test")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="of the tagger")
    run_parts("real-noise", parser, Noisy, [toxic_bert, cased_filter, intents, tagger, repairs])


if __name__ == "__main__":
    main()
