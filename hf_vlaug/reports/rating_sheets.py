"""A blind, shuffled sheet on which people rate examples, the key that says what each row was, and the scores."""

import csv
import io
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any

import regex
import xxhash

from hf_vlaug.data.columns import refuse_doubled
from hf_vlaug.data.files import appearing_whole
from hf_vlaug.data.formats.delimited import read_delimited
from hf_vlaug.data.formats.workbook import Sheets, write_workbook
from hf_vlaug.data.reading import naming_the_file
from hf_vlaug.data.source import DataSource
from hf_vlaug.reports.runs import AttackRun, Grid
from hf_vlaug.text.messages import quoted_list

SHEET_SUFFIXES = (".xlsx", ".csv")
KEY_FORMAT, KEY_VERSION = "hf-vlaug rating key", 1
_COLUMNS = ("id", "text", "other_text", "grammar", "label", "similarity")
NOT_ASKED, CANNOT_TELL = "n/a", "cannot tell"
_LONGEST_CELL = 32_000  # A spreadsheet cuts a cell at 32,767 characters.
_UNSTORABLE = regex.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A spreadsheet that splits on another separator starts a cell after that too.
_FORMULA_START = regex.compile(r"(?<=^|[;\t\r\n])(?=[ \"]*[=+\-@＝＋－＠])")
_SCALES = {"grammar": (1, 2, 3, 4, 5), "similarity": (0, 0.5, 1)}
_LINES = {
    "grammar": ("Grammar, 1 to 5", ".2f"),
    "similarity": ("Similarity, 0 to 1", ".2f"),
    "kept": ("Label kept", ".1%"),
    "unsure": ("Label: cannot tell", ".1%"),
}


def export_sheet(runs: Sequence[AttackRun], sheet: Path, key: Path, most: int, seed: int) -> int:
    """Return the number of rows. Single texts come first, as a pair would show which of them were edited."""
    if other := next((run for run in runs if run.labelling != "class"), None):
        raise ValueError(f"raters give one class a text, and the labels of {other.name} are of another sort.")
    labels = sorted({label for run in runs for label in (*run.class_names, *run.by_class)})
    if len(labels) < 2:
        raise ValueError("the rows have one class, which would give the answer away. Name all with --label-names.")
    rng = random.Random(seed)
    singles: dict[tuple[str, str], list[str | None]] = {}  # A text and its label, to the runs that made it.
    pairs: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        fitting = [e for e in run.successes if max(len(_shown(e.texts)), len(_shown(e.edited))) <= _LONGEST_CELL]
        if not fitting:
            raise ValueError(f"{run.name} has no successes to rate.")
        # One order for all runs, so that they are rated on the same rows where they can be.
        fitting.sort(key=lambda outcome: xxhash.xxh3_64_intdigest(repr((seed, outcome.texts)).encode()))
        for outcome in fitting[:most]:
            original, edited = _shown(outcome.texts), _shown(outcome.edited)
            if None not in (makers := singles.setdefault((original, outcome.label), [])):
                makers.append(None)
            singles.setdefault((edited, outcome.label), []).append(run.name)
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
        _write_sheet(sheet, _instructions(labels), rows)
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


def _write_sheet(path: Path, instructions: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """No text in it is ever taken for a formula."""
    given = [*([line] for line in instructions), _COLUMNS, *rows]
    lines = [[_UNSTORABLE.sub(" ", cell) for cell in line] for line in given]
    with appearing_whole(path) as file:
        if path.suffix.lower() == ".xlsx":
            write_workbook(lines[0], lines[1:], file)
        else:
            text = io.StringIO()
            csv.writer(text).writerows([_FORMULA_START.sub("'", cell) for cell in line] for line in lines)
            file.write(text.getvalue().encode("utf-8-sig"))  # Without the mark, Excel guesses another encoding.


def score_sheets(sheets: Sequence[Path], key_path: Path, encoding: str) -> Grid:
    """Give each mean with its count of ratings, for the originals and for each run. Empty cells do not count."""
    key = _read_key(key_path)
    labels = list(map(_fold, key["labels"]))
    ratings: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for sheet in sheets:
        seen = set()
        for row in _read_sheet(sheet, encoding):
            place = f'row "{row["id"]}" of "{sheet}"'
            if row["id"] not in key["rows"]:
                raise ValueError(f'{place} is not in "{key_path}". Use the key that was written with this sheet.')
            if row["id"] in seen:
                raise ValueError(f"{place} is there twice. Give each rater a file of their own.")
            seen.add(row["id"])
            answer = key["rows"][row["id"]]
            for line, value in _ratings(row, answer.get("label"), labels, place):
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
        yield "kept", matches[0] == _fold(label)
        yield "unsure", matches[0] == CANNOT_TELL


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return float("nan")


def _read_sheet(path: Path, encoding: str) -> list[dict[str, str]]:
    """Return the id and the answers of each row, in lower case."""
    wanted = ("id", "grammar", "label", "similarity")
    source = DataSource(str(path), [name for name in wanted if name != "label"], "label", encoding=encoding)
    rows = []
    with naming_the_file(source):
        if path.suffix.lower() == ".xlsx":
            sheets = Sheets(source)
            parts = [sheets.read(title) for title in sheets.headers]
        else:
            parts = [read_delimited(source)]
        for part in parts:
            names = [_fold(name) for name in part.schema.names]
            refuse_doubled(name for name in names if name in wanted)
            for batch in part.batches if set(wanted) <= set(names) else ():
                found = batch.rename_columns(names).select(wanted).to_pylist()
                rows += [{name: _fold(value) for name, value in row.items()} for row in found]
    if not rows:
        raise ValueError(f'"{path}" is not a rating sheet: it needs rows under the columns {", ".join(wanted)}.')
    return [row for row in rows if any(row.values())]


def _fold(value: object) -> str:
    return "" if value is None else str(value).strip().casefold()
