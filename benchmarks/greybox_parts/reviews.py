"""Yelp reviews of up to 50 tokens, as the grey-box paper has them."""

import random
import re
from pathlib import Path
from typing import Any

from benchmarks.classifiers import Rows
from benchmarks.rows import data_file, read_rows

_MOST_TOKENS = 50
_DEV_ROWS_A_CLASS = 60


def review_splits(data_dir: Path) -> dict[str, Rows]:
    """Whole reviews that are so short are few, so they are all dev and test rows, half of each class.

    The training rows are the openings of longer reviews, and sentences of one class that are joined at random.
    """
    rng = random.Random(0)
    reviews = [(_tokens(row["text"]), row["label"]) for row in read_rows(data_file(data_dir, "yelp/train"))]
    paired = _balanced([_row(*own) for own in reviews if len(own[0]) <= _MOST_TOKENS])
    train = _balanced([_row(tokens[:_MOST_TOKENS], label) for tokens, label in reviews if len(tokens) > _MOST_TOKENS])
    sentences = _balanced(read_rows(data_file(data_dir, "yelp_short/train")))
    for label in (0, 1):
        left = [row["text"].split() for row in sentences if row["label"] == label]
        while left:
            joined = [token for _ in range(min(rng.randint(1, 5), len(left))) for token in left.pop()]
            train.append(_row(joined[:_MOST_TOKENS], label))
    rng.shuffle(train)
    return {"train": train, "dev": paired[: 2 * _DEV_ROWS_A_CLASS], "test": paired[2 * _DEV_ROWS_A_CLASS :]}


def _balanced(rows: Rows) -> Rows:
    by_class = ([row for row in rows if row["label"] == label] for label in (0, 1))
    return [row for pair in zip(*by_class, strict=False) for row in pair]


def _tokens(text: str) -> list[str]:
    """Split it as the sentences are."""
    return re.findall(r"\w+(?=n't)|n't|'\w+|\w+|\.+|\S", text.lower())


def _row(tokens: list[str], label: int) -> dict[str, Any]:
    return {"text": " ".join(tokens), "label": label}
