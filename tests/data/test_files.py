import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest
from datasets import Dataset, DatasetDict

from hf_vlaug.data.reading import DataSource, read_dataset
from hf_vlaug.data.writing import check_fits, write_tables

ROWS = [{"text": 'Très "bon", no', "label": 1}, {"text": "NA", "label": 0}]
CSV = 'text,label\n"Très ""bon"", no",1\nNA,0\n'
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.fixture
def read(tmp_path_factory):
    def read(name, content=None, **options):
        folder = tmp_path_factory.mktemp("data")
        if content is not None:
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(DataSource(str(folder / name), ["text"], "label", **options), folder).to_list()

    return read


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
        ("a.xlsx", "PK", "must end in"),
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


@pytest.mark.parametrize(("name", "value"), [("a.parquet", {}), ("a.csv", {"image": b"x"})])
def test_columns_that_a_format_cannot_hold_are_refused(name, value):
    with pytest.raises(ValueError, match=r"Use a \.jsonl output|only a \.parquet output"):
        check_fits(Path(name), pa.table({"meta": [value]}).schema)


def test_a_second_file_leaves_the_first_as_it_was_read(tmp_path):
    datasets = []
    for name in ("train", "valid"):
        (tmp_path / f"{name}.csv").write_text(f"text,label\n{name},1")
        datasets.append(read_dataset(DataSource(str(tmp_path / f"{name}.csv"), ["text"], "label"), tmp_path))
    assert [rows["text"][0] for rows in datasets] == ["train", "valid"]
