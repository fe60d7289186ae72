import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest
from datasets import Dataset, DatasetDict

from hf_vlaug.data.columns import MissingColumnError, find_column
from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.data.writing import check_fits, write_tables

ROWS = [{"text": 'Très "bon", no', "label": 1}, {"text": "NA", "label": 0}]
CSV = 'text,label\n"Très ""bon"", no",1\nNA,0\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("bom.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("mac.csv", CSV.replace("\n", "\r")),
        ("title.csv", "Reviews, May\n\n" + CSV),
        ("gaps.csv", "\n" + CSV.replace("\nNA", "\n\n,\n \nNA") + ",,\n"),
        ("padded.csv", CSV.replace("\n", ",,\n")),
        ("spaced.csv", CSV.replace("text,label", 'text , "label"').replace(",1", ", 1").replace(",0", ",0 ")),
        ("typed.csv", 'label, text\n1, "Très ""bon"", no"\n0, NA'),
        ("excel.csv", 'sep=;\ntext;label\n"Très ""bon"", no";1\nNA;0'),
        ("pipes.txt", 'text|label\nTrès "bon", no|1\nNA|0'),
        ("tabs.csv", 'text\tlabel\nTrès "bon", no\t1\nNA\t0'),
        ("a.jsonl", JSONL),
        ("bom.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n")),
        ("array.json", json.dumps(ROWS, indent=2)),
        ("indented.json", "".join(json.dumps(row, indent=2) for row in ROWS)),
        ("indented.jsonl", "".join(json.dumps(row, indent=2) for row in ROWS)),
        ("pairs.jsonl", "\n".join(json.dumps([row["text"], {"label": row["label"]}]) for row in ROWS)),
        ("array.jsonl", json.dumps(ROWS)),
        ("one line.json", json.dumps({"data": ROWS}) + "\n\n"),
        ("key.json", json.dumps({"version": 1.5, "tags": ["a"], "data": ROWS, "more": []}, indent=2)),
        ("splits.json", json.dumps({"test": ROWS[1:], "train": ROWS})),
        ("quote.csv", '"Reviews, 12\n' + CSV),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 14 else "",
)
def test_files_as_people_save_them_read_like_a_clean_one(read, name, content):
    assert read(name, content) == ROWS


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read("a.csv", CSV.encode(encoding))
    assert read("a.csv", CSV.encode(encoding), encoding=encoding) == ROWS


def test_values_are_not_reinterpreted(read):
    assert read("a.csv", ",zip,price,n,text,label\n0,007,1.50,,12,\n1,8,2.5,3,,1\n") == [
        {"column_1": 0, "zip": "007", "price": "1.50", "n": None, "text": "12", "label": None},
        {"column_1": 1, "zip": "8", "price": "2.5", "n": 3, "text": "", "label": 1},
    ]
    rows = [{"text": "2020-01-01", "label": None}] * 1001 + [{"text": "a", "label": 1, "late": [2]}]
    assert read("a.jsonl", "\n".join(map(json.dumps, rows))) == [{"late": None, **row} for row in rows]


def test_unquoted_tsv_keeps_its_quotation_marks(read):
    rows = read("a.tsv", 'text\tlabel\n"Up" is good\t1\n"never closed\t0\n')
    assert [row["text"] for row in rows] == ['"Up" is good', '"never closed']
    rows = read("a.tsv", 'text\tlabel\n"One quotation\t1\nover\t0\nthree rows"\t0\n')
    assert [row["text"] for row in rows] == ['"One quotation', "over", 'three rows"']
    assert read("a.tsv", 'text\tlabel\n"really\nquoted"\t1\n"say ""hi"""\t0\n')[1]["text"] == 'say "hi"'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", None, "no such file"),
        ("a.csv", "\n", "empty"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.jsonl", "", "no rows"),
        ("a.csv", 'text,label\n"a\nb",1\nwell, no,0\n', "line 4 has 3 fields"),
        ("a.csv", 'text,label\nfine,1\n"open,0\nlost,1\n', "line 3 has a misplaced quotation mark"),
        ("a.csv", "text,text,label\na,b,1\n", '"text" twice'),
        ("a.jsonl", JSONL + "{oops\n", "line 3 is not valid JSON"),
        ("a.jsonl", JSONL + '{"text": "a", "label": "good"}', 'column "label"'),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-9], "ended before"),
        ("a.parquet", "not parquet", "magic bytes"),
        ("a.xls", "PK", "must end in"),
        ("a.csv", "Text,Label,Label\na,1,0\n", '"Label" twice'),
        ("a.tsv", 'text\tlabel\tnote\n"Cold\t0\ta\nFine\t1\tb\n12"\t0\tc\nShort\t0\n', "line 2 opens a quotation"),
        ("a.tsv", 'text\tlabel\tnote\nShort\t0\n"Cold\t0\n12"\t0\n', "line 3 opens a quotation"),
        ("a.txt", 'text|label|note\nShort|0\n"Cold|0|a\n12"|0\n', "line 3 opens a quotation"),
        ("a.jsonl", JSONL + '{"text": "a", "label": 1, "label": 0}', 'line 3, an object names "label" twice'),
        ("a.jsonl", '{"text": "a", "x": [{"k": 1, "k": 2}]}', '"k" twice'),
        ("a.json", '{"data": [{"text": "a"}], "data": [{"text": "b"}]}', '"data" twice'),
        ("a.json", '{"a": [{"text": "a"}], "b": [{"text": "b"}]}', 'no key "train", only "a" and "b"'),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2 is not valid JSON"),
        ("a.json", '["a"]', "line 1 must hold JSON objects"),
        ("a.json", "[{}, {}]", "first rows are empty objects"),
        ("a.jsonl", '{"text": "a", "x": 1e999}', "1e999 is too large"),
        ("a.jsonl", '{"text": "\\ud83d"}', 'column "text" has half a character'),
        ("a.jsonl", '{"\\ud83d": 1}', "half a character"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_unreadable_file_is_named_with_its_cause(read, name, content, message):
    with pytest.raises(ValueError, match=f'cannot read ".*{name}": .*{message}'):
        read(name, content)


def test_saved_datasets_and_repository_folders(read, tmp_path):
    DatasetDict(train=Dataset.from_list(ROWS), test=Dataset.from_list(ROWS[1:])).save_to_disk(tmp_path / "saved")
    assert read(tmp_path / "saved", limit=1) == ROWS[:1]
    assert read(tmp_path / "saved", splits=["validation", "test"]) == ROWS[1:]
    with pytest.raises(ValueError, match='no split "dev", only "train" and "test"'):
        read(tmp_path / "saved", splits=["dev"])
    (tmp_path / "saved" / "train" / "state.json").write_text("{}")
    with pytest.raises(ValueError, match="not as save_to_disk wrote it"):
        read(tmp_path / "saved")
    Dataset.from_list(ROWS).to_parquet(tmp_path / "repository" / "train.parquet")
    assert read(tmp_path / "repository") == ROWS


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.json", "a.csv", "a.tsv", "a.parquet", "a.parquet.gz"])
def test_texts_come_back_unchanged_from_every_format(read, tmp_path, name):
    texts = ["=1+1", "<script>alert(1)</script>", ' "a",\tb\r\nc\u2028 🍜 ', "null", "007"]
    rows = [{"text": text, "label": 1, "score": 0.1 + 0.2, "is_adversarial": False} for text in texts]
    write_tables([pa.Table.from_pylist(rows[:2]), pa.Table.from_pylist(rows[2:])], tmp_path / name)
    assert read(tmp_path / name) == rows


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def tables():
        yield pa.Table.from_pylist(ROWS)
        raise OSError("disk full")

    output = tmp_path / "out.jsonl"
    output.write_text("earlier")
    with pytest.raises(OSError, match="disk full"):
        write_tables(tables(), output)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(output, "earlier")]


def test_json_output_stays_valid_json(tmp_path):
    write_tables([pa.table({"a": [float("nan")], "b": [[float("inf")]]})], tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == '{"a": null, "b": [null]}\n'


@pytest.mark.parametrize(
    ("name", "value"), [("a.parquet", {}), ("a.csv", {"image": b"x"}), ("a.jsonl", pa.scalar(b"x", pa.binary(1)))]
)
def test_columns_that_a_format_cannot_hold_are_refused(name, value):
    with pytest.raises(ValueError, match=r"Use a \.jsonl output|only a \.parquet output"):
        check_fits(Path(name), pa.table({"meta": [value]}).schema)


def test_a_second_file_leaves_the_first_as_it_was_read(tmp_path):
    datasets = []
    for name in ("train", "valid"):
        (tmp_path / f"{name}.csv").write_text(f"text,label\n{name},1")
        datasets.append(read_dataset(DataSource(str(tmp_path / f"{name}.csv"), ["text"], "label"), tmp_path))
    assert [rows["text"][0] for rows in datasets] == ["train", "valid"]


def test_an_unknown_encoding_is_named(read):
    with pytest.raises(ValueError, match='no encoding "ansi-7"'):
        read("a.csv", CSV, encoding="ansi-7")


@pytest.mark.parametrize("name", ["Notes\n(optional)", "price, usd", 'say "a, b"', "a; b"])
def test_a_quoted_name_in_the_header_changes_no_row(read, name):
    quoted = '"' + name.replace('"', '""') + '"'
    assert read("a.csv", f"text,label,{quoted}\n  Cold.,0, 3\n") == [{"text": "  Cold.", "label": 0, name: " 3"}]
    assert read("a.csv", f"{quoted},text,label\n3, Cold.,0\n") == [{name: 3, "text": " Cold.", "label": 0}]


def test_spaces_are_layout_only_after_separators_that_the_header_spaces_too(read):
    assert read("a.csv", "text, label\n  Cold., 0\n") == [{"text": "  Cold.", "label": 0}]
    assert read("a.csv", "id,text, label\n1, Cold., 0\n") == [{"id": 1, "text": " Cold.", "label": 0}]


@pytest.mark.parametrize(
    "values",
    [
        (1.5, True),
        (True, 1),
        ([1.5], [False]),
        ({"a": 1.5}, {"a": True}),
        ("a", ["a"]),
        (0.5, 2**53 + 1),
        (1, 2**64),
        ([1, "a"], []),
        ([1, 2], ["a"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("between", [0, 1000])
def test_json_values_that_would_change_are_refused_by_name(read, values, between):
    rows = [{"text": "a", "x": value} for value in (values[0], *[None] * between, values[1])]
    with pytest.raises(ValueError, match='column "x" has'):
        read("a.jsonl", "\n".join(map(json.dumps, rows)))


def test_json_values_that_fit_are_kept(read):
    rows = [{"text": "a", "id": 2**63 - 1, "x": 1, "spans": [{"text": "b", "at": [[0.1, 2]]}]}]
    assert read("a.json", json.dumps(rows[0])) == rows
    rows.append({"text": "b", "id": -1, "x": 0.1, "spans": []})
    assert read("a.json", json.dumps(rows)) == rows


def test_a_column_of_json_is_written_as_json(tmp_path):
    write_tables([pa.table({"x": pa.array(["true", '{"a":1}', None], pa.json_())})], tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == '{"x": true}\n{"x": {"a": 1}}\n{"x": null}\n'


@pytest.mark.parametrize(
    "content",
    [
        '1,"Good, hot; fresh"\n2,Cold\n',
        '\ufeff1,"Good, hot; fresh"\r\n\r\n2,Cold',
        "1\tGood, hot; fresh\n2\tCold\n",
        '1;"Good, hot; fresh"\n2;Cold\n',
    ],
)
def test_columns_by_position_keep_the_first_row(read, content):
    assert read("a.csv", content, text="2", label="1") == [{"1": 1, "2": "Good, hot; fresh"}, {"1": 2, "2": "Cold"}]


def test_positions_are_not_misled_by_what_the_rows_hold(read):
    assert read("a.csv", "Good, hot;1\nCold, late;0\n", text="1", label="2")[0] == {"1": "Good, hot", "2": 1}
    assert len(read("a.csv", "3,2,Good\n4,1,Cold\n", text="3", label="2")) == 2
    assert len(read("a.csv", "2,3,Good\n4,1,Cold\n", text="3", label="2")) == 2
    assert len(read("a.csv", "Good,1\ntext,label\n", text="1", label="2")) == 2


@pytest.mark.parametrize(
    ("header", "text", "label"),
    [
        ("2,1", "2", "1"),
        ("0,1", "0", "1"),
        ("body,stars", "1", "2"),
        ("Review text,Label", "1", "2"),
        ("a,b", "1", "b"),
    ],
)
def test_a_real_header_is_not_taken_for_a_row(read, header, text, label):
    with pytest.warns(UserWarning, match="Row 1 of .* is taken as the header"):
        (row,) = read("a.csv", f"{header}\nCold,0\n", text=text, label=label)
    assert (row[find_column("text", text, [*row])], row[find_column("label", label, [*row])]) == ("Cold", 0)


@pytest.mark.parametrize(
    "content", ["1,The review was great\n0,Cold\n", "1\tGood, hot\n0\tCold\n", "negative,awful\npositive,ok"]
)
def test_the_error_for_a_file_with_no_header_says_how_to_read_it(read, content):
    with pytest.raises(MissingColumnError, match="by its position, counted from 1"):
        find_column("text", "text", [*read("a.csv", content)[0]])


@pytest.mark.parametrize(
    "content",
    ["Great review,first class\nCold.,negative", "awful,negative\nCold.,0", "context,classy\nCold.,negative"],
)
def test_a_first_row_that_resembles_names_is_kept(read, content, no_warnings):
    assert len(read("a.csv", content, text="1", label="2")) == 2


@pytest.mark.parametrize(
    ("names", "role", "suggestion"),
    [
        ("body,polarity", "text", "..."),
        ("body,polarity", "label", "..."),
        ("Full body,star rating", "text", "..."),
        ("review_id,context,polarity", "text", "..."),
        ("review_id,reviewText,gold_label", "text", "reviewText"),
        ("review_id,reviewText,gold_label", "label", "gold_label"),
        ("sentence1,sentence2,label", "pair", "sentence2"),
        ("Cold.,negative", "text", "..."),
        ("Too cold.,disappointed", "label", "..."),
    ],
)
def test_a_missing_column_gets_no_wrong_guess(names, role, suggestion):
    error = MissingColumnError(role, "absent", names.split(","))
    assert (error.suggestion, "position" in error.problem) == (suggestion, "." in names)


@pytest.mark.filterwarnings("ignore:Row 1 of")
def test_a_doubled_column_that_is_not_named_is_kept(read):
    content = "text,label,note,note\na,1,2,3\n"
    assert read("a.csv", content) == [{"text": "a", "label": 1, "note": 2, "note_4": 3}]
    assert read("a.csv", content, text="4") == [{"text": "a", "label": 1, "note": 2, "note_4": "3"}]


@pytest.mark.parametrize("value", ["a", True, 1, ["a"], {"k": "a"}], ids=str)
def test_nan_in_json_is_a_missing_value(read, value):
    rows = [{"text": "a", "label": value}, {"text": float("nan"), "label": float("nan")}]
    assert read("a.json", json.dumps(rows)) == [rows[0], {"text": None, "label": None}]


@pytest.mark.parametrize("frame", ["```csv\n{}```\n", "Here you are:\n\n~~~\n{}~~~\n\n", "{}```,"])
def test_a_code_fence_is_no_row(read, frame):
    assert read("a.csv", frame.format(CSV)) == ROWS
    assert len(read("a.tsv", frame.replace("Here you are:", "").format('"So" dull\t0\nGood\t1\n'), "1", "2")) == 2
    with pytest.raises(ValueError, match=r"line \d is a code fence"):
        read("a.csv", frame.format(CSV) + "\nEnjoy, friend")


def test_a_fence_in_a_text_stays_and_a_markdown_rule_goes(read):
    assert read("a.csv", 'text,label\n"See\n```\nthis",1\n```,0')[0]["text"] == "See\n```\nthis"
    assert read("a.txt", "|text|label|\n|---|--:|\n|Good|1|") == [{"text": "Good", "label": 1}]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("label;text\n1;'Late; we''re off'\n0;A \"quiet\" draw", ["Late; we're off", 'A "quiet" draw']),
        ("text,label\n'Two\nlines',1\n", ["Two\nlines"]),
        ("text,label\n'It''s so',1\n", ["It's so"]),
        ("'text','label'\n'Good',1\n", ["Good"]),
        ("text,label\n'Good',1\n'Tis so,0\n", ["'Good'", "'Tis so"]),
        ("text,label\n'Tis so,1\nThe boys',0\n", ["'Tis so", "The boys'"]),
    ],
)
def test_single_quotes_count_only_where_the_file_needs_them(read, content, texts):
    assert [row["text"] for row in read("a.csv", content)] == texts


def test_single_quotes_that_cannot_be_read_are_named(read):
    with pytest.raises(ValueError, match=r"line 2 .* Single quotes"):
        read("a.csv", "text,label\n'Late, we\\'re off',1\n")


def test_the_rows_that_were_read_are_in_no_file_that_a_kill_could_leave(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, "utf-8")
    rows = read_dataset(DataSource(str(tmp_path / "a.csv"), ["text"], "label"), tmp_path)
    assert (rows.to_list(), list(tmp_path.iterdir())) == (ROWS, [tmp_path / "a.csv"])
