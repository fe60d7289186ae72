"""The benchmark data, and the victim for each set."""

import gzip
import json
from itertools import islice
from pathlib import Path
from typing import Any

SENTIMENT_VICTIM = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
NLI_VICTIM = "cross-encoder/nli-MiniLM2-L6-H768"


def data_file(data_dir: Path, name: str) -> Path:
    return data_dir / f"{name}.jsonl.gz"


def read_rows(path: Path, limit: int | None = None) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in islice(lines, limit)]


def attack_arguments(rows: list[dict[str, Any]]) -> tuple[list[Any], ...]:
    """Return the texts, the labels and, for NLI, the hypotheses."""
    columns = ("premise", "label", "hypothesis") if "premise" in rows[0] else ("text", "label")
    return tuple([row[column] for row in rows] for column in columns)


def victim_for(rows: list[dict[str, Any]]) -> str:
    return NLI_VICTIM if "premise" in rows[0] else SENTIMENT_VICTIM
