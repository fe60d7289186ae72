"""A blind, shuffled sheet on which people rate examples, and the key that says what each row was."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xxhash

from hf_vlaug.data.files import appearing_whole
from hf_vlaug.reports.runs import Run
from hf_vlaug.reports.sheet_files import CANNOT_TELL, LONGEST_CELL, NOT_ASKED, write_sheet

KEY_FORMAT, KEY_VERSION = "hf-vlaug rating key", 1


def export_sheet(runs: Sequence[Run], sheet: Path, key: Path, most: int, seed: int) -> int:
    """Return the number of rows. Single texts come first, as a pair would show which of them were edited."""
    labels = sorted({label for run in runs for label in (*run.class_names, *run.by_class)})
    if len(labels) < 2:
        raise ValueError("the rows have one class, which would give the answer away. Name all with --label-names.")
    rng = random.Random(seed)
    singles: dict[tuple[str, str], list[str | None]] = {}  # A text and its label, to the runs that made it.
    pairs: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        fitting = [e for e in run.successes if max(len(_shown(e.texts)), len(_shown(e.edited))) <= LONGEST_CELL]
        if not fitting:
            raise ValueError(f"{run.name} has no successes to rate.")
        # One order for all runs, so that they are rated on the same rows where they can be.
        fitting.sort(key=lambda example: xxhash.xxh3_64_intdigest(repr((seed, example.texts)).encode()))
        for example in fitting[:most]:
            original, edited = _shown(example.texts), _shown(example.edited)
            if None not in (makers := singles.setdefault((original, example.label), [])):
                makers.append(None)
            singles.setdefault((edited, example.label), []).append(run.name)
            pairs.setdefault((original, edited), []).append(run.name)

    entries: list[tuple[list[str], dict[str, Any]]] = [
        ([text, "", "", "", NOT_ASKED], {"runs": makers, "label": label})
        for (text, label), makers in rng.sample(list(singles.items()), len(singles))
    ]
    entries += [
        ([*rng.sample(texts, 2), NOT_ASKED, NOT_ASKED, ""], {"runs": names})
        for texts, names in rng.sample(list(pairs.items()), len(pairs))
    ]
    # The stamp ties a sheet to its key.
    stamp = xxhash.xxh32_hexdigest(json.dumps(entries).encode())[:6]
    ids = [f"s{stamp}-{number}" for number in range(1, len(entries) + 1)]
    stored = {
        "format": KEY_FORMAT,
        "format_version": KEY_VERSION,
        "runs": [run.name for run in runs],
        "labels": labels,
        "rows": {row_id: answer for row_id, (_, answer) in zip(ids, entries, strict=True)},
    }
    rows = [[row_id, *cells] for row_id, (cells, _) in zip(ids, entries, strict=True)]
    with appearing_whole(key) as file:
        file.write(json.dumps(stored, indent=1).encode())
        write_sheet(sheet, _instructions(labels), rows)
    return len(rows)


def _shown(texts: tuple[str, ...]) -> str:
    return texts[0] if len(texts) == 1 else f"First: {texts[0]}\nSecond: {texts[1]}"


def _instructions(labels: Sequence[str]) -> list[str]:
    return [
        f"Work from the top, and fill in the empty cells of the last three columns. Leave those that say {NOT_ASKED}.",
        "Grammar: from 1 (broken) to 5 (flawless).",
        f"Label: the class that you would give the text: {', '.join(labels)}, or {CANNOT_TELL}.",
        "Similarity: 1 if the two texts mean the same, 0.5 if you are unsure, 0 if they do not.",
    ]
