"""Record what a refactoring must not change, and compare with an earlier record. It uses public names alone.

Run it before the change, and again after it with the same --record. Each part gives its outputs on fixed seeds. Those
of tiny models depend on a machine's rounding, so a record is not committed. The parts named real_* download DistilBERT.
"""

import argparse
import json
import tempfile
import time
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import Trainer, TrainingArguments, set_seed

from benchmarks.rows import SENTIMENT_VICTIM, data_file, read_rows
from hf_vlaug import TYC, AdversarialCallback, BertAttack, GreyBoxAttack, Noise, TextFooler, VLAttack, audit
from tests import tiny, tiny_translation

KINDS = ["typos", "formatting", "synonyms", "lookalikes", "invisible"]
TEXTS, LABELS = tiny.reviews(16)
SENTENCES = ["Please tell me when my parcel will arrive.", "I am sure it's a funny film, and you are right!"]
HOTFLIP = {"edit_kinds": ["replace"], "candidates": "vocabulary", "search": "gradient"}


@cache
def encoder() -> Any:
    return tiny.save_encoder(Path(tempfile.mkdtemp()))


def victim(family: str = "wordpiece") -> tuple[Any, Any]:
    return deepcopy(tiny.trained_victim(family))


def function() -> tuple[Callable[[list[str]], Any]]:
    model, tokenizer = victim()
    return (lambda texts: model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(dim=1),)


def outcomes(results: list[Any]) -> list[Any]:
    return [[r.status, r.queries, *(c.text for c in (r, *r.alternatives, *r.hardest))] for r in results]


def attacked(kind: Any = VLAttack, held: Any = victim, rows: Any = (TEXTS, LABELS), **options: Any) -> list[Any]:
    helpers = {"similarity_model": encoder(), "meaning_model": tiny.lenient_nli(), "fluency_model": tiny.causal_lm()}
    helpers |= {"masked_lm": tiny.masked_lm("wordpiece")} if kind in (VLAttack, BertAttack) else {}
    keep = options.pop("keep", "successes")
    return outcomes(kind(*held(), **{"preset": "strong"} | helpers | options)(*rows, keep=keep))


def trained(make: Callable[[], tuple[Any, Any]], rows: Callable[[Any], Any], **options: Any) -> list[Any]:
    """Return the ids of every batch that the model meets."""
    (model, tokenizer), seen = make(), []
    set_seed(0)
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "use_cpu": True}
    arguments = TrainingArguments(tempfile.mkdtemp(), max_steps=6, learning_rate=1e-4, **quiet)
    callbacks = [AdversarialCallback(warmup_steps=1, **options)]
    trainer = Trainer(model, arguments, train_dataset=rows(tokenizer), processing_class=tokenizer, callbacks=callbacks)
    model.register_forward_pre_hook(lambda m, _, batch: seen.append(batch["input_ids"].tolist()), with_kwargs=True)
    trainer.train()
    return seen


def reviews(tokenizer: Any) -> Dataset:
    return Dataset.from_dict({**tokenizer(TEXTS), "label": LABELS})


def audited(held: Any) -> list[Any]:
    found = audit(*held(), {"text": TEXTS, "label": LABELS}, thesaurus=tiny.ANY_FOR_ANY, progress=False).to_dict()
    return [found["rows_digest"], found["clean"], *found["tests"].items()]


def real(preset: str, count: int, data_dir: Path) -> list[Any]:
    rows = read_rows(data_file(data_dir, "sst2/dev"), count)
    attack = VLAttack.from_pretrained(SENTIMENT_VICTIM, preset, device="cpu", precision="float32")
    started = time.process_time()
    results = attack([row["text"] for row in rows], [row["label"] for row in rows])
    successes, queries = sum(r.status == "success" for r in results), sum(r.queries for r in results)
    print(f"{preset}: {successes} successes, {queries} queries, {time.process_time() - started:.1f} CPU seconds")
    return outcomes(results)


def parts(data_dir: Path) -> dict[str, Callable[[], list[Any]]]:
    flipping = {"thesaurus": tiny.ANY_FOR_ANY}
    presets: dict[str, Any] = {"safe": flipping | {"max_confidence": 1.0}, "synonyms": flipping}
    presets |= {name: {} for name in ("strong", "paper", "typos", "evasion")}
    sources = tiny_translation.pairs(6)
    translation = {"held": lambda: deepcopy(tiny_translation.trained()), "rows": sources, "language": "de"}
    translation["masked_lm"] = None
    tagging = {"held": lambda: deepcopy(tiny.trained_tagger()), "rows": tiny.tagged_reviews(8)}
    return {
        **{name: partial(attacked, preset=name, **own) for name, own in presets.items()},
        **{
            f"{name}_function": partial(attacked, held=function, preset=name, max_queries=40, **presets[name])
            for name in ("safe", "strong", "typos")
        },
        **{f"{name}_translation": partial(attacked, preset=name, **translation) for name in ("strong", "typos")},
        "typos_tagger": partial(attacked, preset="typos", **tagging),
        "hardest": partial(attacked, preset="typos", keep="hardest", num_examples=2),
        "hotflip": partial(attacked, preset="paper", **HOTFLIP),
        "textfooler": lambda: attacked(TextFooler, word_vectors=tiny.word_table(), max_queries=60),
        "bert_attack": partial(attacked, BertAttack, max_queries=60),
        "tyc": partial(attacked, TYC, max_steps=8),
        "greybox": lambda: attacked(GreyBoxAttack, generator=tiny.masked_lm_generator()),
        "tagger_generator": lambda: attacked(GreyBoxAttack, generator=tiny.tagger_generator(*victim())),
        "noise": lambda: outcomes(Noise(KINDS, rate=0.3, num_examples=4)([*SENTENCES, *TEXTS])),
        "callback": partial(trained, victim, reviews, **flipping),
        "callback_bpe": partial(trained, partial(victim, "bpe"), reviews, kinds=KINDS),
        "audit": partial(audited, victim),
        "audit_function": partial(audited, function),
        "real_safe": partial(real, "safe", 80, data_dir),
        "real_strong": partial(real, "strong", 20, data_dir),
        "real_typos": partial(real, "typos", 20, data_dir),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, required=True, help="a .json file; parts that it lacks are added")
    parser.add_argument("--data-dir", type=Path, default=Path("data"), help="for the real parts")
    parser.add_argument("--parts", nargs="+", metavar="PART", help="(all but the real ones)")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    tiny.masked_lm("wordpiece")  # Making it draws random numbers, so no part may be the first to ask.
    record = json.loads(arguments.record.read_text()) if arguments.record.exists() else {}
    known, changed = parts(arguments.data_dir), []
    for name in arguments.parts or [name for name in known if not name.startswith("real_")]:
        found = json.loads(json.dumps(known[name]()))
        if name not in record:
            record[name] = found
            arguments.record.write_text(json.dumps(record))
        elif found != record[name]:
            changed.append(name)
            other = [pair for pair in zip(record[name], found, strict=False) if pair[0] != pair[1]]
            print(f"{name}: {len(other)} of {len(found)} differ, such as {other[:1]!s:.400}")
    if changed:
        raise SystemExit(f"changed: {' '.join(changed)}")
    print("nothing changed")


if __name__ == "__main__":
    main()
