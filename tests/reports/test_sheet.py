import csv
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from openpyxl import load_workbook

FORMULAS = ["=1+1", "+1", "-2", "@SUM(A1)", "  =cmd()", "\t=1", "ok;=1+1", "#N/A", "bell\x07"]
ROWS = [(f"Soup {n} was great.", 1, f"Soup {n} was {('fine', 'awful')[n % 2]}.", 1) for n in range(8)]
ROWS += [("A dull film.", 0, None, 0)]


def read_csv(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def rated(line):
    """Answer as a rater would, from the texts alone."""
    row_id, text, other = line[:3]
    if other:
        return [row_id, text, other, "n/a", "n/a", "0" if "awful" in text + other else "0,5"]
    return [row_id, text, "", "5" if "great" in text else "3", "Bad " if "awful" in text else "g", "n/a"]


def save_csv(name, lines, **dialect):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, **dialect).writerows(lines)


@pytest.fixture
def export(cli, write_results):
    write_results("ours.jsonl", ROWS)
    write_results("theirs.jsonl", ROWS[:1])

    def export(name, *flags):
        return cli(
            "export-sheet", "ours.jsonl", "theirs.jsonl", f"--output={name}", "--label-names", "bad", "good", *flags
        )

    return export


def test_the_sheet_is_blind_shuffled_and_repeatable(export):
    assert export("a.csv")[0] == export("b.csv")[0] == export("c.csv", "--seed=1")[0] == 0
    assert read_csv("a.csv") == read_csv("b.csv") != read_csv("c.csv")
    assert not any(word in Path("a.csv").read_text() for word in ("ours", "theirs", "original", "success"))
    singles, pairs = read_csv("a.csv")[5:21], read_csv("a.csv")[21:]
    assert sorted(line[1] for line in singles) == sorted(text for row in ROWS[:8] for text in row[::2])
    assert 0 < sum("great" in line[1] for line in singles[::2]) < 8
    assert 0 < sum("great" in line[1] for line in pairs) < len(pairs) == 8


def test_ratings_are_summed_by_source_however_the_sheets_were_saved(export, cli):
    export("sheet.xlsx")
    workbook = load_workbook("sheet.xlsx")
    lines = [rated(line) for line in workbook.active.iter_rows(min_row=6, values_only=True)]
    for cells, line in zip(workbook.active.iter_rows(min_row=6), lines, strict=True):
        for cell, value in zip(cells, line, strict=True):
            cell.value = int(value) if value.isdecimal() else value
    workbook.save("first.xlsx")
    save_csv("second.csv", [["ID", "Text", "Other", "Grammar", "Label", "Similarity"], [], *lines[::-1]], delimiter=";")
    code, out, _ = cli("score-sheet", "first.xlsx", "second.csv", "--key=sheet.key.json")
    assert code == 0
    assert "Originals ours.jsonl theirs.jsonl" in out
    assert "Grammar, 1 to 5 5.00 of 16 3.00 of 16 3.00 of 2" in out
    assert "Similarity, 0 to 1 n/a 0.25 of 16 0.50 of 2" in out
    assert "Label kept 100.0% of 16 50.0% of 16 100.0% of 2" in out


def test_no_text_becomes_a_formula(cli, write_results):
    write_results("a.jsonl", [(text, n % 2, f"{text} too", 1) for n, text in enumerate(FORMULAS)])
    cli("export-sheet", "a.jsonl", "--output=book.xlsx")
    cells = [cell for line in load_workbook("book.xlsx").active.iter_rows() for cell in line if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert set(FORMULAS[:-1]) <= {cell.value for cell in cells}
    cli("export-sheet", "a.jsonl", "--output=plain.csv")
    parts = [part for line in read_csv("plain.csv") for cell in line for part in cell.split(";")]
    assert "'=1+1" in parts
    assert not any(part.lstrip().startswith(tuple("=+-@")) for part in parts)


def test_raters_are_offered_classes_that_no_row_has(cli, write_results):
    write_results("a.jsonl", ROWS[:2])
    assert "would give the answer away" in cli("export-sheet", "a.jsonl", "--output=a.csv")[2]
    cli("export-sheet", "a.jsonl", "--output=a.csv", "--label-names", "bad", "good")
    assert "bad, good, or cannot tell" in Path("a.csv").read_text()


def attack_a_function(cli, monkeypatch, answer, *flags):
    monkeypatch.setitem(sys.modules, "victim", SimpleNamespace(ask=lambda texts: list(map(answer, texts))))
    Path("rows.csv").write_text("text\nthis film is wonderful to watch\nwhat a wonderful story it was\n")
    common = "--model=victim:ask", "--data=rows.csv", "--preset=typos", "--labels=predicted", "--output=a.jsonl"
    assert cli("attack", *common, "--class-names", "BAD", "GOOD", *flags)[0] == 0


def test_class_names_in_capitals_are_scored(cli, monkeypatch):
    attack_a_function(cli, monkeypatch, lambda text: "GOOD" if "wonderful" in text else "BAD")
    cli("export-sheet", "a.jsonl", "--output=sheet.csv")
    save_csv(
        "filled.csv", [[*line[:4], "Good", "n/a"] if line[5:] == ["n/a"] else line for line in read_csv("sheet.csv")]
    )
    assert "Label kept 100.0% of 2 100.0% of 2" in cli("score-sheet", "filled.csv", "--key=sheet.key.json")[1]


def test_several_labels_are_refused_before_anyone_rates_them(cli, monkeypatch):
    attack_a_function(cli, monkeypatch, lambda text: [0.9, 0.9 if "wonderful" in text else 0.1], "--multi-label")
    code, _, err = cli("export-sheet", "a.jsonl", "--output=sheet.csv")
    assert (code, "one class a text" in err, Path("sheet.csv").exists()) == (1, True, False)


def test_a_sheet_that_may_hold_ratings_is_never_overwritten(export):
    Path("sheet.csv").write_text("ratings")
    code, _, err = export("sheet.csv")
    assert (code, "is there already" in err, Path("sheet.csv").read_text()) == (1, True, "ratings")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda line: [line], "no rating has been filled in"),
        (lambda line: [[*line[:3], "6", "", ""]], 'has "6" for grammar'),
        (lambda line: [[*line[:3], "", "neutral", ""]], 'has the label "neutral"'),
        (lambda line: [["s000000-1", *line[1:]]], "Use the key that was written with this sheet"),
        (lambda line: [line, line], "is there twice"),
        (lambda line: [], "is not a rating sheet"),
    ],
)
def test_a_bad_rating_names_its_row(export, cli, change, message):
    export("sheet.csv")
    lines = read_csv("sheet.csv")
    save_csv("filled.csv", lines[:5] + change(lines[5]))
    code, _, err = cli("score-sheet", "filled.csv", "--key=sheet.key.json")
    assert code == 1
    assert message in err


def test_a_key_of_version_1_opens_and_a_later_one_is_refused(cli):
    rows = {"s1-1": {"runs": [None], "label": "good"}, "s1-2": {"runs": ["a.jsonl"]}}
    key = {"format": "hf-vlaug rating key", "format_version": 1, "runs": ["a.jsonl"], "labels": ["good"], "rows": rows}
    Path("filled.csv").write_text("id,grammar,label,similarity\ns1-1,4,cannot tell,n/a\ns1-2,n/a,n/a,1\n")
    Path("key.json").write_text(json.dumps(key))
    assert "Label: cannot tell 100.0% of 1" in cli("score-sheet", "filled.csv", "--key=key.json")[1]
    Path("key.json").write_text(json.dumps(key | {"format_version": 2}))
    assert "Upgrade" in cli("score-sheet", "filled.csv", "--key=key.json")[2]
    assert "is not a key" in cli("score-sheet", "filled.csv", "--key=filled.csv")[2]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
@pytest.mark.parametrize("extra", ["grammar", "Grammar "])
def test_a_doubled_answer_column_is_refused(export, cli, name, extra):
    export(name)
    if name == "sheet.csv":
        save_csv(name, [[*line, extra if line[0] == "id" else "5"] for line in read_csv(name)])
    else:
        workbook = load_workbook(name)
        workbook.active["G5"], workbook.active["G6"] = extra, 5
        workbook.save(name)
    assert '"grammar" twice' in cli("score-sheet", name, "--key=sheet.key.json")[2]


@pytest.mark.parametrize(
    "change",
    [
        {"rows": None},
        {"format_version": "1"},
        {"runs": "ours.jsonl"},
        {"labels": [0, 1]},
        {"rows": {"s1-1": []}},
        {"rows": {"s1-1": {"label": "good"}}},
        {"rows": {"s1-1": {"runs": ["other.jsonl"]}}},
        {"rows": {"s1-1": {"runs": [None], "label": "neutral"}}},
    ],
    ids=str,
)
def test_a_damaged_key_is_refused(export, cli, change):
    export("sheet.csv")
    key = json.loads(Path("sheet.key.json").read_text()) | change
    Path("sheet.key.json").write_text(json.dumps({name: part for name, part in key.items() if part is not None}))
    assert '"sheet.key.json" is damaged, at' in cli("score-sheet", "sheet.csv", "--key=sheet.key.json")[2]
