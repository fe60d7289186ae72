"""The benchmark data, and the victim for each set."""

import gzip
import json
import random
import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import Any

SENTIMENT_VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NLI_VICTIM = "cross-encoder/nli-MiniLM2-L6-H768"
MISSPELT_SHARE = 0.3


def data_file(data_dir: Path, name: str) -> Path:
    return data_dir / f"{name}.jsonl.gz"


def read_rows(path: Path, limit: int | None = None) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in islice(lines, limit)]


def misspelt(texts: list[str], misspellings: list[dict[str, Any]]) -> list[str]:
    """Give a share of the words that people have misspelt one of their misspellings."""
    typed, rng = defaultdict(list), random.Random(0)
    for entry in misspellings:
        typed[entry["word"].lower()] += [entry["typed"]] * entry["count"]

    def misspell(word: re.Match[str]) -> str:
        known = typed.get(word[0].lower())
        return rng.choice(known) if known and rng.random() < MISSPELT_SHARE else word[0]

    return [re.sub(r"[A-Za-z']+", misspell, text) for text in texts]


def attack_arguments(rows: list[dict[str, Any]]) -> tuple[list[Any], ...]:
    """Return the texts, the labels and, for NLI, the hypotheses."""
    columns = ("premise", "label", "hypothesis") if "premise" in rows[0] else ("text", "label")
    return tuple([row[column] for row in rows] for column in columns)


def victim_for(rows: list[dict[str, Any]]) -> str:
    return NLI_VICTIM if "premise" in rows[0] else SENTIMENT_VICTIM
