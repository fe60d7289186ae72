"""Sum up filled-in rating sheets."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any

from hf_vlaug.reports.sheet import KEY_FORMAT, KEY_VERSION
from hf_vlaug.reports.sheet_files import CANNOT_TELL, NOT_ASKED, read_sheet
from hf_vlaug.reports.tables import Grid
from hf_vlaug.text.listing import quoted_list

_SCALES = {"grammar": (1, 2, 3, 4, 5), "similarity": (0, 0.5, 1)}
_LINES = {
    "grammar": ("Grammar, 1 to 5", ".2f"),
    "similarity": ("Similarity, 0 to 1", ".2f"),
    "kept": ("Label kept", ".1%"),
    "unsure": ("Label: cannot tell", ".1%"),
}


def score_sheets(sheets: Sequence[Path], key_path: Path, encoding: str) -> Grid:
    """Give each mean with its count of ratings, for the originals and for each run. Empty cells do not count."""
    key = _read_key(key_path)
    ratings: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for sheet in sheets:
        seen = set()
        for row in read_sheet(sheet, encoding):
            place = f'row "{row["id"]}" of "{sheet}"'
            if row["id"] not in key["rows"]:
                raise ValueError(f'{place} is not in "{key_path}". Use the key that was written with this sheet.')
            if row["id"] in seen:
                raise ValueError(f"{place} is there twice. Give each rater a file of their own.")
            seen.add(row["id"])
            answer = key["rows"][row["id"]]
            for line, value in _ratings(row, answer.get("label"), key["labels"], place):
                for run in answer["runs"]:
                    ratings[line, run].append(value)
    if not ratings:
        raise ValueError("no rating has been filled in.")
    rows = [
        [
            title,
            *(f"{mean(v):{spec}} of {len(v)}" if (v := ratings[line, run]) else "n/a" for run in (None, *key["runs"])),
        ]
        for line, (title, spec) in _LINES.items()
    ]
    return [["", "Originals", *key["runs"]], *rows]


def _read_key(path: Path) -> dict[str, Any]:
    key = None
    with suppress(ValueError, RecursionError):
        key = json.loads(path.read_bytes())
    if not isinstance(key, dict) or key.get("format") != KEY_FORMAT:
        raise ValueError(f'"{path}" is not a key that export-sheet wrote.')
    if isinstance(key.get("format_version"), int) and key["format_version"] > KEY_VERSION:
        raise ValueError(f'"{path}" has format version {key["format_version"]}. Upgrade hf-vlaug to read it.')
    if part := _damaged_part(key):
        raise ValueError(f'"{path}" is damaged, at {part}. Run export-sheet as before, to write the same key again.')
    return key


def _damaged_part(key: dict[str, Any]) -> str | None:
    for name, kind in {"format_version": int, "runs": list, "labels": list, "rows": dict}.items():
        if not isinstance(key.get(name), kind) or not key[name]:
            return f'"{name}"'
        if kind is list and not all(isinstance(item, str) for item in key[name]):
            return f'"{name}"'
    for row_id, answer in key["rows"].items():
        match answer:
            case {"runs": [_, *_] as runs} if all(run in (None, *key["runs"]) for run in runs):
                if "label" not in answer or answer["label"] in key["labels"]:
                    continue
        return f'row "{row_id}"'
    return None


def _ratings(row: dict[str, str], label: str | None, labels: list[str], place: str) -> Iterator[tuple[str, float]]:
    """A row with no `label` is a pair, which is rated for similarity alone."""
    scale = "similarity" if label is None else "grammar"
    if row[scale] not in ("", NOT_ASKED):
        if (value := _number(row[scale])) not in _SCALES[scale]:
            raise ValueError(
                f'{place} has "{row[scale]}" for {scale}; it must be one of {quoted_list(_SCALES[scale])}.'
            )
        yield scale, value
    if label is not None and (given := row["label"]) and (given != NOT_ASKED or given in labels):
        choices = [*labels, CANNOT_TELL]
        matches = [given] if given in choices else [name for name in choices if name.startswith(given)]
        if len(matches) != 1:
            raise ValueError(f'{place} has the label "{given}"; it must be one of {quoted_list(choices)}.')
        yield "kept", matches[0] == label
        yield "unsure", matches[0] == CANNOT_TELL


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return float("nan")
