"""Mask-predict on Multi30k, German to English: BLEU, distillation, adversarial training, fresh attacks and latency.

One thread; times are CPU seconds. Models, rows and figures are kept in --runs, and what is there is not redone.
"""

import argparse
import random
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from sacrebleu import BLEU

from benchmarks.store import run_parts, show
from benchmarks.translation_parts.models import SIZES, Models
from hf_vlaug import AdversarialCallback, Noise, VLAttack, harden_tokenizer
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.victims.loading import load_translator
from hf_vlaug.victims.translator import Translator, translate

UNGUARDED = {"preset": "paper", "min_similarity": -1, "similarity_model": None}
THREE_STEPS = {"max_edits": 3, "max_edit_ratio": 1}
ATTACKS = {"vl": UNGUARDED, "hotflip": UNGUARDED | HOTFLIP}
# The paper edits up to 15% of the words, in sentences twice as long as these. `vl-denser` takes as many steps.
RECIPES = ATTACKS | {"vl-denser": UNGUARDED | {"max_edit_ratio": 0.3}}
MEANING_KEPT: dict[str, dict[str, Any]] = {
    "typos": {"preset": "typos", "language": "de"},
    "insertions": UNGUARDED | {"edit_kinds": ["insert"]},
    # It tries its words on the model, so a gradient that hardening has made misleading cannot hide a weakness.
    "verified-insertions": UNGUARDED | {"edit_kinds": ["insert"], "search": "verified"},
}
PARTICLES = ("eben", "halt", "eigentlich", "übrigens", "wohl", "ja", "doch", "nun", "quasi", "sozusagen", "also")
PASSES, LENGTHS = (1, 2, 4, 10), (2, 5)
QUICK = {"num_iterations": 4, "num_beams": 2}  # Over twice the speed of greedy decoding.
_AS_LONG = 3  # So many clean steps take as long as one with the callback.
_TIMED_ROWS, _RESAMPLES = 40, 1000


def side(models: Models, language: str, count: int | None) -> list[str]:
    return [pair[language] for pair in models.pairs("test", count)]


def translated(models: Models, folder: Path, name: str, sources: list[str], **generation: int) -> list[str]:
    def measure() -> list[str]:
        return translate(Translator(*load_translator(folder, models.arguments.device)), sources, **generation)

    return models.stored(f"lines-{folder.name}-{name}", measure)


def bleu(lines: list[str], references: list[str], rows: np.ndarray | None = None) -> Any:
    """With `rows`, of shape (resamples, count), return one score for each resample."""
    metric = BLEU()
    if rows is None:
        return metric.corpus_score(lines, [references]).score
    counts = np.array(metric._extract_corpus_statistics(lines, [references]))
    return np.array([metric._compute_score_from_stats(counts[drawn].sum(axis=0).tolist()).score for drawn in rows])


def resamples(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))


def interval(differences: np.ndarray) -> dict[str, float]:
    return dict(zip(("from", "to"), np.percentile(differences, [2.5, 97.5]).tolist(), strict=True))


def compare(name: str, lines: list[str], others: list[str], references: list[str]) -> None:
    rows, score = resamples(len(references)), bleu(lines, references)
    differences = bleu(lines, references, rows) - bleu(others, references, rows)
    show(name, {"bleu": score, "difference": score - bleu(others, references), **interval(differences)})


def bleu_lost(before: list[str], after: list[str], references: list[str]) -> tuple[dict[str, float], np.ndarray]:
    """Return the scores with the share that was lost, and that share in each resample."""
    rows, scores = resamples(len(references)), {"before": bleu(before, references), "after": bleu(after, references)}
    scores["lost"] = 1 - scores["after"] / max(scores["before"], 1e-9)
    return scores, 1 - bleu(after, references, rows) / bleu(before, references, rows).clip(min=1e-9)


def quality(models: Models) -> None:
    sources, references = (side(models, language, models.sizes.test_rows) for language in ("de", "en"))
    greedy = translated(models, models.autoregressive(), "test-1", sources, num_beams=1)
    show("autoregressive, greedy", {"bleu": bleu(greedy, references), **models.training_time(models.autoregressive())})
    for folder in (models.mask_predict(), models.distilled()):
        for name, options in {"test": {}, "test-quick": QUICK}.items():
            lines = translated(models, folder, name, sources, **options)
            compare(f"{folder.name}, {options or 'as by default'}, less greedy", lines, greedy, references)


def as_in_the_paper(models: Models, recipe: str) -> Path:
    """The model learns `[BLK]` first. It then goes on so, with clean pairs or with half of them attacked."""

    def blanks_alone() -> list[AdversarialCallback]:
        return [AdversarialCallback(adversarial_ratio=0)]

    def attacking() -> list[AdversarialCallback]:
        return [AdversarialCallback(attack=partial(VLAttack, **RECIPES[recipe]), adversarial_ratio=0.5, warmup_steps=0)]

    start, callbacks = models.fine_tuned("blanks", blanks_alone), blanks_alone if recipe == "clean" else attacking
    rounds = models.arguments.rounds
    return models.fine_tuned(f"blanks-then-{recipe}-x{rounds}", callbacks, rounds, start)


def fine_tuning(models: Models) -> None:
    sources, references = (side(models, language, models.sizes.test_rows) for language in ("de", "en"))
    names = "clean", *models.arguments.recipes
    folders = {name: as_in_the_paper(models, name) for name in names}
    lines = {name: translated(models, folder, "test", sources) for name, folder in folders.items()}
    for name, folder in folders.items():
        compare(f"{name}, less clean", lines[name], lines["clean"], references)
        show(f"{name}, training", models.training_time(folder))


def under_attack(models: Models, recipe: str, attack: str) -> tuple[list[str], list[str]]:
    """Return the translations of the clean sources, and of those that three steps have edited."""
    folder, count = as_in_the_paper(models, recipe), models.sizes.attacked_rows

    def attacked() -> list[str]:
        settings = ATTACKS[attack] | THREE_STEPS | {"device": models.arguments.device}
        results = VLAttack.from_pretrained(folder, **settings)(side(models, "de", count), side(models, "en", count))
        return [result.text for result in results]

    clean = translated(models, folder, "test", side(models, "de", models.sizes.test_rows))[:count]
    return clean, translated(models, folder, attack, models.stored(f"sources-{folder.name}-{attack}", attacked))


def attacks(models: Models) -> None:
    references = side(models, "en", models.sizes.attacked_rows)
    for attack in ATTACKS:
        lost = {}
        for recipe in ("clean", *models.arguments.recipes):
            scores, lost[recipe] = bleu_lost(*under_attack(models, recipe, attack), references)
            show(f"{recipe} under {attack}; interval less clean", scores | interval(lost[recipe] - lost["clean"]))


def with_particles(source: str) -> str:
    """Put in three German words that English leaves untranslated. No model and no training chose them."""
    rng, words = random.Random(source), source.split()
    for particle in rng.sample(PARTICLES, 3):
        words.insert(rng.randint(1, max(len(words) - 1, 1)), particle)
    return " ".join(words)


def hardening(models: Models) -> None:
    """Each model is attacked afresh, with three edits that take nothing from the source."""
    sources, references = (side(models, language, models.sizes.test_rows) for language in ("de", "en"))
    hardened = models.fine_tuned("callback", lambda: [AdversarialCallback(language="de")])
    controls = models.fine_tuned("clean"), models.fine_tuned("longer", rounds=_AS_LONG)
    folders, count = (*controls, hardened), models.sizes.attacked_rows
    clean = {folder: translated(models, folder, "test", sources) for folder in folders}
    for folder in folders:
        compare(f"{folder.name}, less clean", clean[folder], clean[controls[0]], references)
        show(f"{folder.name}, training", models.training_time(folder))
    sources, references = sources[:count], references[:count]

    def edited(folder: Path, name: str) -> list[str]:
        if name == "particles":
            return list(map(with_particles, sources))
        attack = VLAttack.from_pretrained(folder, device=models.arguments.device, **MEANING_KEPT[name] | THREE_STEPS)
        return [result.text for result in attack(sources, references)]

    for name in (*MEANING_KEPT, "particles"):
        lost = {}
        for folder in folders:
            texts = models.stored(f"sources-{folder.name}-{name}", partial(edited, folder, name))
            scores, shares = bleu_lost(clean[folder][:count], translated(models, folder, name, texts), references)
            lost[folder] = shares
            show(f"{folder.name} under {name}", scores | interval(shares))
        for control in controls:
            shares = lost[hardened] / lost[control].clip(min=1e-9)
            show(f"{name}: hardened's loss as a share of {control.name}'s", interval(shares))


def repair(models: Models) -> None:
    """Does a source tokenizer that repairs words help? Each is attacked afresh, and meets random typos too."""
    sources, references = (side(models, language, models.sizes.attacked_rows) for language in ("de", "en"))
    model, plain = load_translator(models.mask_predict(), models.arguments.device)
    repairing = harden_tokenizer(plain, texts=[pair["de"] for pair in models.pairs("train", None)], language="de")
    at_random = [own.text for own in Noise(["typos"], rate=0.25, language="de")(sources)]

    def lines(tokenizer: Any) -> list[list[str]]:
        worst = VLAttack(model, tokenizer, **MEANING_KEPT["typos"] | THREE_STEPS)(sources, references)
        versions = sources, at_random, [result.text for result in worst]
        return [translate(Translator(model, tokenizer), texts) for texts in versions]

    before, after = (models.stored(f"repair-{n}", partial(lines, own)) for n, own in enumerate((plain, repairing)))
    for name, old, new in zip(("clean", "random typos", "the three worst typos"), before, after, strict=True):
        compare(f"{name}: repairing, less plain", new, old, references)


def latency(models: Models) -> None:
    """The settings take turns on each sentence, so that all meet the same load."""
    sources, references = (side(models, language, models.sizes.attacked_rows) for language in ("de", "en"))
    ours, theirs = models.distilled(), models.autoregressive()
    settings = {f"{p}x{n}": (ours, {"num_iterations": p, "num_beams": n}) for n in LENGTHS for p in PASSES}
    settings |= {
        "greedy": (theirs, {"num_beams": 1, "max_length": 256}),
        "beam-5": (theirs, {"num_beams": 5, "max_length": 256}),
    }

    def timed() -> dict[str, float]:
        loaded = {folder: load_translator(folder, models.arguments.device) for folder in (ours, theirs)}
        times: dict[str, list[float]] = {name: [] for name in settings}
        for source in sources[:_TIMED_ROWS]:
            for name, (folder, options) in settings.items():
                model, tokenizer = loaded[folder]
                inputs, started = tokenizer(source, return_tensors="pt").to(model.device), models.clock()
                model.generate(**inputs, **options).tolist()
                times[name].append(1000 * (models.clock() - started))
        return {name: median(values) for name, values in times.items()}

    times, points = models.stored("latency", timed), {}
    for name, (folder, options) in settings.items():
        points[name] = times[name], bleu(translated(models, folder, name, sources, **options), references)
        show(name, {"ms": times[name], "bleu": points[name][1], "speed beside greedy": times["greedy"] / times[name]})
    plot(points, models.runs / "bleu-against-latency.png")


def plot(points: dict[str, tuple[float, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    lines = {f"Mask-predict, {n} length{'s' * (n > 1)} (passes)": [f"{p}x{n}" for p in PASSES] for n in LENGTHS}
    lines["Autoregressive"] = ["greedy", "beam-5"]
    for (label, names), offset in zip(lines.items(), ((-6, 5), (2, -13), (0, 7)), strict=True):
        (line,) = axes.plot(*zip(*(points[name] for name in names), strict=True), marker="o", label=label)
        for name in names:
            axes.annotate(
                name.partition("x")[0],
                points[name],
                offset,
                textcoords="offset points",
                ha="center",
                c=line.get_color(),
            )
    axes.margins(0.08)
    axes.set(xlabel="Milliseconds for one sentence", ylabel="BLEU", xlim=(0, None))
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--size", choices=SIZES, default="tiny", help="small is for a GPU; smoke only shows that the script runs")
    add("--recipes", nargs="*", choices=RECIPES, default=list(RECIPES), help="of fine-tuning, beside clean steps")
    add("--rounds", type=int, default=1, help="multiplies the steps of those recipes, to see if they have converged")
    add("--bf16", action="store_true", help="train so; only some CPUs gain by it")
    run_parts("translation", parser, Models, [quality, hardening, repair, latency, fine_tuning, attacks])


if __name__ == "__main__":
    main()
