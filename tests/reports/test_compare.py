import re
from pathlib import Path

import pytest
from scipy.stats import binomtest

from hf_vlaug.reports.outcomes import Share
from hf_vlaug.reports.result_files import ResultColumns, read_runs
from hf_vlaug.reports.runs import word_grid

ROWS = [
    ("The soup was great.", 1, "The soup was fine.", 1),
    ("A Great film, we say.", 1, "A Fine film, we say again.", 2),
    ("The room was very cold.", 0, "The room was cold.", 1),
    ("A dull film.", 0, None, 0),
]


def test_files_stand_side_by_side(cli, write_results):
    write_results("a.jsonl", ROWS)
    write_results("[b].jsonl", [(text, label, None, 0) for text, label, _, _ in reversed(ROWS)])
    code, out, err = cli("compare", "a.jsonl", "[b].jsonl", "--label-names", "bad", "good", "--report", "both.html")
    assert (code, err) == (0, "")
    assert "a.jsonl [b].jsonl" in out
    assert "Accuracy under attack 25.0% 100.0%" in out
    assert f"Words edited {(1 / 4 + 2 / 5 + 1 / 5) / 3:.1%} n/a" in out
    assert "bad 100.0% -> 50.0% of 2 100.0% -> 100.0% of 2" in out
    assert Path("both.html").read_text().count("<polyline") == 2
    assert re.findall(r'"row":(\d)', Path("both.html").read_text()) == list("14233241")


def test_files_that_name_their_classes_in_two_ways_need_the_names(cli, write_results):
    write_results("a.jsonl", ROWS)
    Path("b.jsonl").write_text(Path("a.jsonl").read_text().replace('l": 1', 'l": "Pos"').replace('l": 0', 'l": "neg"'))
    assert "Pass --label-names" in cli("compare", "a.jsonl", "b.jsonl")[2]
    assert "pos 100.0% -> 0.0% of 2 100.0%" in cli("compare", "a.jsonl", "b.jsonl", "--label-names", "neg", "pos")[1]


def test_predictions_are_not_shown_where_the_labels_are_not_class_numbers(write_results):
    write_results("stars.jsonl", [("A great film.", 5, None, 0)], adv_prediction=4)
    assert read_runs([Path("stars.jsonl")], ResultColumns())[0].rows[0].prediction == ""


def test_other_rows_give_a_warning(cli, write_results):
    write_results("a.jsonl", ROWS)
    write_results("b.jsonl", ROWS[:2])
    assert "b.jsonl does not hold the same rows as a.jsonl" in cli("compare", "a.jsonl", "b.jsonl")[2]


def test_the_curve_and_the_words_come_from_the_rows(write_results):
    write_results("a.jsonl", ROWS)
    (run,) = read_runs([Path("a.jsonl")], ResultColumns())
    assert run.accuracy_by_budget(3) == [1, 0.5, 0.25, 0.25]
    assert word_grid(run)[1:] == [
        ["great", "2", "fine (2)"],
        ["(inserted)", "1", "again (1)"],
        ["very", "1", "(deleted) (1)"],
    ]


def test_words_edited_counts_the_edited_side_of_a_pair(cli):
    Path("nli.csv").write_text(
        "premise;hypothesis;label;ADV_TEXT;Adv_Pair;adv_status;Adv_Edits;adv_prediction;adv_similarity;adv_queries\n"
        "A man runs in a park.;A man is out.;Entailment;A man runs in a park.;A man is away.;success;1;2;0,8;9\n"
        "A dog  sits.;A dog is in.;;A dog sits.;A dog is in.;skipped;0;-1;1;0\n"
    )
    _, out, _ = cli("compare", "nli.csv")
    assert "Words edited 25.0% Similarity 0.800" in out
    assert "entailment 100.0% -> 0.0% of 1" in out


OUTCOME = "adv_status,adv_edits,adv_prediction,adv_similarity,adv_queries"


@pytest.mark.parametrize("stale", ["The soup was warm.", "We sat in a room."])
def test_a_pair_that_an_earlier_attack_left_does_not_count(cli, stale):
    Path("a.csv").write_text(
        f"premise,text,label,adv_text,adv_pair,{OUTCOME}\n"
        f"We were in a room.,The soup was cold.,0,The soup was fine.,{stale},success,1,1,0.9,3\n"
    )
    assert "Words edited 25.0%" in cli("compare", "a.csv")[1]


@pytest.mark.parametrize("other", ["0", "0.0", "neg", " NEGATIVE"])
def test_a_class_that_is_spelled_in_two_ways_is_one_class(cli, other):
    rows = [
        f"A film,{label},A farm,success,1,{found},0.9,3"
        for label, found in [(other, 1), ("positive", 0), ("negative", 1)]
    ]
    Path("a.csv").write_text("\n".join([f"text,label,adv_text,{OUTCOME}", *rows]))
    assert cli("compare", "a.csv")[1].endswith("a.csv negative 100.0% -> 0.0% of 2 positive 100.0% -> 0.0% of 1")


def test_where_the_rows_leave_the_order_open_the_names_are_asked_for(cli):
    rows = [f"A film,{label},A farm,success,1,2,0.9,3" for label in ("0", "good", "bad")]
    Path("a.csv").write_text("\n".join([f"text,label,adv_text,{OUTCOME}", *rows]))
    assert "Pass --label-names" in cli("compare", "a.csv")[2]
    assert "bad 100.0% -> 0.0% of 2" in cli("compare", "a.csv", "--label-names", "bad", "good", "odd")[1]


@pytest.mark.parametrize(("failures", "rows"), [(0, 20), (7, 20), (100, 100)])
def test_the_interval_is_wilsons(failures, rows):
    expected = binomtest(failures, rows).proportion_ci(method="wilson")
    assert Share(failures, rows).interval == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("others", "arguments", "message"),
    [
        ({}, ["missing"], "no such file"),
        ({}, ["./a.jsonl"], "named twice"),
        ({}, ["plain.csv"], 'not a result of hf-vlaug attack: it has no column "adv_text"'),
        ({}, ["--label-names", "one"], "class 1 has no name"),
        ({}, ["--label-column", "stars"], 'no column "stars"'),
        ({}, ["--report", "a.jsonl"], "would change the input"),
        ({"adv_status": "done"}, [], 'row 1 of "a.jsonl" has the adv_status "done"'),
        ({"adv_edits": None}, [], "None for adv_edits"),
        ({"review": "?"}, [], "Name the originals with --text-column"),
    ],
)
def test_a_mistake_gives_one_line(cli, write_results, others, arguments, message):
    write_results("a.jsonl", ROWS, **others)
    Path("plain.csv").write_text("text,label\nA film,1\n")
    code, _, err = cli("compare", "a.jsonl", *arguments)
    assert (code, err.count("\n")) == (1, 1)
    assert message in err


def test_a_doubled_label_column_is_refused(cli):
    header = "text,label,label,adv_text,adv_status,adv_edits,adv_prediction,adv_similarity,adv_queries"
    Path("a.csv").write_text(f"{header}\nGood,1,0,Good,failed,0,1,1.0,5\n")
    assert '"label" twice' in cli("compare", "a.csv")[2]
