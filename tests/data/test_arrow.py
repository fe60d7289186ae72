import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, Features, Value
from openpyxl import Workbook

from hf_vlaug.data.reading import preview_file, read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.data.writing import write_tables

FEATURES = Features(text=Value("string"), label=ClassLabel(names=["bad", "good"]))
FAR = pa.array([2**31 - 1], pa.date32())


def source(path, **options):
    return DataSource(str(path), ["text"], "label", **options)


@pytest.fixture
def rows():
    return Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, 0, 1]}, FEATURES)


_SAVES_VIEWS = pytest.mark.xfail(pa.__version__.startswith("21."), reason="datasets cannot save views with it")


@pytest.mark.parametrize("name", ["a.parquet", pytest.param("saved", marks=_SAVES_VIEWS)])
def test_rows_can_be_picked_from_views_and_dictionaries(tmp_path, name):
    table = pa.table(
        {"text": pa.array(["a", None], pa.string_view()), "kind": pa.array(["x", "y"]).dictionary_encode()}
    )
    table = table.append_column("parts", pa.array([[b"z"], []], pa.list_(pa.binary_view())))
    if name == "saved":
        Dataset(table).save_to_disk(tmp_path / name)
    else:
        pq.write_table(table, tmp_path / name)
    assert read_dataset(source(tmp_path / name), tmp_path).data.table.take([0, 1]).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([[1], [2]], '"x" twice'),
        ([pa.StructArray.from_arrays([[1], [2]], ["k", "k"])], 'column "x" names "k" twice'),
        ([FAR], 'column "x" has a date'),
        ([pa.ListArray.from_arrays([0, 1], FAR)], 'column "x" has a date'),
        ([pa.array([2**62], pa.timestamp("ms"))], 'column "x" has a date'),
        ([pa.array([b"\xff"]).view(pa.string())], 'column "x" has a value that cannot be read'),
        ([pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8()))], 'column "x" holds map'),
    ],
)
def test_a_column_that_cannot_be_kept_is_named(read, columns, message):
    with pytest.raises(ValueError, match=message):
        read("a.parquet", pa.table([["a"], *columns], ["text", *["x"] * len(columns)]))


def test_a_limit_reads_no_more_of_a_file_than_it_needs(read, tmp_path):
    pq.write_table(pa.table({"text": ["a", "b", "c", "d"]}), path := tmp_path / "a.parquet", row_group_size=2)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset)
        file.write(b"\xff" * 20)
    assert read(path, limit=2) == [{"text": "a"}, {"text": "b"}]
    with pytest.raises(ValueError, match="cannot read"):
        read(path)


def test_damage_loses_no_row_in_silence(read, tmp_path):
    pq.write_table(pa.table({"text": ["a", "b"]}), path := tmp_path / "a.parquet", compression="none")
    content = bytearray(path.read_bytes())
    content[pq.read_metadata(path).row_group(0).column(0).data_page_offset + 1] = 2  # No longer a page of data.
    with pytest.raises(ValueError, match="fewer rows than it says"):
        read("b.parquet", bytes(content))


def test_damaged_metadata_does_not_end_the_process(read, tmp_path):
    pq.write_table(pa.table({"text": ["a", "b"]}), path := tmp_path / "a.parquet")
    optional, required = b"\x25\x02\x18\x04text", b"\x25\x00\x18\x04text"
    with pytest.raises(ValueError, match="histogram size mismatch"):
        read("b.parquet", path.read_bytes().replace(optional, required))


def test_a_limit_streams_one_split_of_a_repository(rows, tmp_path):
    rows.to_parquet(tmp_path / "repository" / "train.parquet")
    (tmp_path / "repository" / "test.parquet").write_text("never opened")
    found = read_dataset(source(tmp_path / "repository", limit=2, splits=["dev", "train"]), tmp_path)
    assert (found.to_dict(), found.features, found.split) == (rows[:2], FEATURES, "train")


def test_a_preview_has_the_class_names_and_the_metadata_that_was_written(rows, tmp_path):
    table = rows.data.table.replace_schema_metadata({**rows.data.schema.metadata, b"made_by": b"us"})
    write_tables([table, table], tmp_path / "a.parquet")
    preview = preview_file(source(tmp_path / "a.parquet"), 2)
    assert (preview.to_pydict(), Features.from_arrow_schema(preview.schema)) == (rows[:2], FEATURES)
    assert preview.schema.metadata[b"made_by"] == b"us"
    assert preview_file(source("user/reviews"), 2) is None


def test_a_preview_imports_no_slow_library(rows, tmp_path):
    for name in ("a.parquet", "a.csv", "a.jsonl"):
        write_tables([rows.data.table], tmp_path / name)
    book = Workbook()
    book.active["A1"], book.active["A2"] = "text", "a"
    book.save(tmp_path / "a.xlsx")
    script = """
import sys
import hf_vlaug_command, hf_vlaug.data.writing
from hf_vlaug.data.reading import DataSource, preview_file
print(*(preview_file(DataSource(name, ["text"], "label"), 1)["text"][0] for name in sys.argv[1:]))
print(*{"torch", "transformers", "datasets"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, *tmp_path.iterdir()], text=True).split() == ["a"] * 4
