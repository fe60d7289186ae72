"""What the audit's gate fails: it should fail planted regressions, and pass retrainings with another seed.

Each bot is MiniLM's first three layers behind a threshold, audited on its test rows and on messages that fit no
intent. Models and audits are kept in --runs, so two processes can share the work by --bots. The gate was tuned on
the bot "dev", and its allowance near the threshold on the first half of each other bot's retrainings.
"""

import argparse
import pickle
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoTokenizer

from benchmarks.classifiers import MINILM, Rows, fine_tune, first_of_each_class, save_backbone
from benchmarks.store import Store, run_parts
from hf_vlaug import AdversarialCallback, AuditResult, audit
from hf_vlaug.auditing.baseline import as_stored
from hf_vlaug.auditing.figures import AuditFigures
from hf_vlaug.auditing.gate import Gate
from hf_vlaug.auditing.options import AuditOptions
from hf_vlaug.victims.loading import load_classifier

OTHER = "other"
BASELINES = 3
SHUFFLED_SHARE, SHORT_SHARE, SHARPENING = 0.3, 0.25, 4
SIZES: dict[str, dict[str, Any]] = {"test": {}, "quick": {"tests": ["noise"]}}
WRONG_TOKENIZER = "google-bert/bert-base-cased"
REGRESSIONS = ("class_lost", "swapped", "shuffled", "short", "wrong_tokenizer", "overconfident")


class Bot(NamedTuple):
    training: Rows
    test: Rows
    epochs: int
    seeds: int
    has_hardened: bool = False


class Bots(Store):
    def out_of_scope(self, name: str) -> Rows:
        return [row | {"label": OTHER} for row in self.read(name)]

    def bot(self, name: str) -> Bot:
        if name == "clinc":
            intents = sorted({row["label"] for row in self.read("clinc/test")})[-50:]
            training, test = ([r for r in self.read(f"clinc/{n}") if r["label"] in intents] for n in ("train", "test"))
            return Bot(first_of_each_class(training, 20), test + self.out_of_scope("clinc/other")[:500], 10, 9, True)
        if name != "dev":
            test = self.read(f"hint3/{name}_test") + self.out_of_scope(f"hint3/{name}_other")
            return Bot(self.read(f"hint3/{name}_train"), test, 15, 9 + 2 * (name == "sofmattress"), name == "curekart")
        # 24 intents of 3 to 26 rows. The dev rows of 12 more fit none.
        intents = sorted({row["label"] for row in self.read("clinc/dev")})[:36]
        sizes, seen = {intent: 3 + number for number, intent in enumerate(intents[:24])}, Counter[str]()
        rows = self.read("clinc/train")
        training = [r for r in rows if seen.update([r["label"]]) or seen[r["label"]] <= sizes.get(r["label"], 0)]
        test = [row for row in self.read("clinc/dev") if row["label"] in intents]
        return Bot(training, [row if row["label"] in sizes else row | {"label": OTHER} for row in test], 15, 8)

    def trained(self, name: str, recipe: str, seed: int) -> Path:
        bot, rng = self.bot(name), random.Random(0)
        rows, epochs = bot.training, bot.epochs * (SHORT_SHARE if recipe == "short" else 1)
        if recipe == "shuffled":
            labels = [rng.choice(rows)["label"] if rng.random() < SHUFFLED_SHARE else row["label"] for row in rows]
            rows = [row | {"label": label} for row, label in zip(rows, labels, strict=True)]
        callbacks = [AdversarialCallback()] if recipe == "hardened" else []
        settings = {"backbone": str(self.built("backbone", partial(save_backbone, MINILM, 3))), "learning_rate": 4e-4}
        return self.built(
            f"{name}-{recipe}-{seed}", lambda to: fine_tune(rows, to, epochs, seed, callbacks, **settings)
        )

    @torch.no_grad()
    def model(self, name: str, recipe: str, seed: int) -> tuple[Any, Any]:
        """The class that is lost or swapped is of middling size, among those with ten test rows or more."""
        is_trained = recipe in ("plain", "hardened", "shuffled", "short")
        with torch.enable_grad():
            model, tokenizer = load_classifier(self.trained(name, recipe if is_trained else "plain", seed), "cpu")
        sizes = Counter(row["label"] for row in self.bot(name).test if row["label"] != OTHER)
        numbers = {label: number for number, label in model.config.id2label.items()}
        ranked = [numbers[label] for label, size in sizes.most_common() if size >= 10]
        pair = ranked[len(ranked) // 2 :][:2]
        if recipe == "class_lost":
            model.classifier.bias[pair[0]] = -100
        for parameter in model.classifier.parameters():
            if recipe == "swapped":
                parameter[pair] = parameter[pair[::-1]]
            parameter *= SHARPENING if recipe == "overconfident" else 1
        return model, AutoTokenizer.from_pretrained(WRONG_TOKENIZER) if recipe == "wrong_tokenizer" else tokenizer


def train(store: Bots) -> None:
    for name in store.arguments.bots:
        bot = store.bot(name)
        for recipe, seed in [*(("plain", seed) for seed in range(bot.seeds)), ("shuffled", 3), ("short", 3)]:
            store.trained(name, recipe, seed)
        if bot.has_hardened:
            store.trained(name, "hardened", 0)


def audited(store: Bots, name: str, recipe: str, seed: int, **more: Any) -> AuditFigures:
    """The table is kept whole, so that it can be gated against any baseline."""
    if not (path := store.runs / f"{name}-{recipe}-{seed}{''.join(more)}.{store.arguments.size}.pickle").exists():
        options = {"other_label": OTHER, "threshold": store.arguments.threshold, **SIZES[store.arguments.size], **more}
        result = audit(*store.model(name, recipe, seed), store.bot(name).test, progress=False, **options)
        path.write_bytes(pickle.dumps(result._figures))
    return pickle.loads(path.read_bytes())


def failures(new: AuditFigures, baselines: Sequence[AuditFigures]) -> list[str]:
    options = AuditOptions(tests=new.tests)
    return AuditResult(new, Gate.of([as_stored(own) for own in baselines], None, options)).failures


def retrainings(store: Bots) -> None:
    """The first seeds are the baselines. Every other choice of them is tried too, as that costs nothing."""
    failed: defaultdict[str, list[bool]] = defaultdict(list)
    for name in store.arguments.bots:
        seeds = [audited(store, name, "plain", seed) for seed in range(store.bot(name).seeds)]
        print(name, "clean:", *(f"{own.shares['clean'].value:.1%}" for own in seeds))
        for count in (1, BASELINES):
            for seed, new in enumerate(seeds):
                for others in combinations((number for number in range(len(seeds)) if number != seed), count):
                    found = failures(new, [seeds[number] for number in others])
                    failed[f"against {count}, every choice"].append(bool(found))
                    if seed >= BASELINES and others == tuple(range(count)):
                        failed[f"against {count}"].append(bool(found))
                        print(f"  seed {seed} against {count}:", *found or ["passes"])
    print_counts(failed)


def regressions(store: Bots) -> None:
    """Each is planted in a model of another seed than the baselines have."""
    failed: defaultdict[str, list[bool]] = defaultdict(list)
    for name in store.arguments.bots:
        plain = [audited(store, name, "plain", seed) for seed in range(BASELINES)]
        cases = {recipe: (audited(store, name, recipe, BASELINES), plain) for recipe in REGRESSIONS}
        if store.bot(name).has_hardened:
            cases["hardening_dropped"] = audited(store, name, "plain", BASELINES), [audited(store, name, "hardened", 0)]
        for recipe, (new, baselines) in cases.items():
            failed["against 1"].append(bool(found := failures(new, baselines[:1])))
            print(f"{name}, {recipe}:", " ".join(found)[:200] or "PASSES")
            if len(baselines) > 1:
                failed[f"against {BASELINES}"].append(bool(failures(new, baselines)))
    print_counts(failed)


def searches(store: Bots) -> None:
    """With `max_queries`, no search gives up early. Each style of evasion then has a search of its own too."""
    for name in store.arguments.bots:
        for recipe in ["plain", *["hardened"] * store.bot(name).has_hardened]:
            usual, patient = audited(store, name, recipe, 0), audited(store, name, recipe, 0, max_queries=100)
            for test in usual.shown:
                shares = (f"{own.shares[test].value:.1%}" for own in (usual, patient))
                print(f"{name}, {recipe}, {test}:", " and with 100 queries ".join(shares))
            style, share = next(iter(patient.by_style("evasion").items()))
            print(f"{name}, {recipe}, the strongest style with 100 queries: {style}, {share:.1%}")


def print_counts(failed: Mapping[str, Sequence[bool]]) -> None:
    for title, found in failed.items():
        print(f"{title}: {sum(found)} of {len(found)} fail")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bots", nargs="+", default=["clinc", "curekart", "sofmattress"])
    parser.add_argument("--size", choices=SIZES, default="test")
    parser.add_argument("--threshold", type=float, default=0.5)
    run_parts("gate", parser, Bots, [train, retrainings, regressions, searches])


if __name__ == "__main__":
    main()
