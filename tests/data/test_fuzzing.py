"""Set FUZZ_EXAMPLES for a longer run, with new examples each time."""

import json
import os
from datetime import date
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hf_vlaug.data.reading import read_dataset
from hf_vlaug.data.source import DataSource
from hf_vlaug.data.writing import write_tables
from tests.data.test_workbooks import LINES, edited

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzzed = settings(
    max_examples=EXAMPLES or 50,
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
)
PIECES = [*",;|\t\n\r\"' \\{}[]:a01\x00\ufeff\u2028é", "\r\n", '""', "text", "label", '"text":', "True", "1.5", "sep="]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


def read(name, content, columns=("text", "label")):
    with TemporaryDirectory() as folder:
        if isinstance(content, bytes):
            Path(folder, name).write_bytes(content)
        else:
            write_tables([content], Path(folder, name))
        return read_dataset(DataSource(str(Path(folder, name)), columns[:1], columns[1]), Path(folder)).to_list()


def read_or_refuse(name, content, *columns):
    try:
        read(name, content, *columns)
    except ValueError as error:
        assert str(error).startswith("cannot read")


@fuzzed
@given(st.sampled_from(["a.csv", "a.tsv", "a.jsonl", "a.parquet"]), st.lists(st.tuples(texts, texts), min_size=1))
def test_what_is_written_is_read_back(name, pairs):
    rows = [{"text": text, "label": 1, "note": f"{note}x", "id": 7, "flag": False} for text, note in pairs]
    assert read(name, pa.Table.from_pylist(rows)) == rows


def is_kept(old, new):
    if isinstance(old, dict):
        return old.keys() <= new.keys() and all(is_kept(old.get(key), new[key]) for key in new)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_kept, old, new))
    return old == new and isinstance(old, bool) == isinstance(new, bool)


@fuzzed
@given(st.lists(values, min_size=1, max_size=3))
def test_json_values_are_kept_or_refused_by_name(column):
    rows = [{"text": "a", "x": value} for value in column]
    try:
        found = read("a.json", json.dumps(rows).encode())
    except ValueError as error:
        assert 'column "x"' in str(error)
    else:
        assert is_kept(rows, found)


@fuzzed
@given(
    st.sampled_from(["a.csv", "a.json"]),
    st.sampled_from(["", "text,label\n", "text\tlabel\n", '{"data":[{"text":', '{"text":']),
    st.lists(texts, max_size=4).map("\n".join),
    st.sampled_from([("text", "label"), ("2", "1"), ("1", "label")]),
)
@pytest.mark.filterwarnings("ignore:Row .* is taken as the header")
def test_any_text_is_read_or_refused(name, start, rest, columns):
    read_or_refuse(name, (start + rest).encode(), columns)


def damaged(content, changes):
    content = bytearray(content)
    for place, byte in changes:
        content[place % len(content)] = byte
    return bytes(content)


@fuzzed
@given(
    st.sampled_from(["parquet", "xlsx", "sheet"]),
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=3),
)
def test_a_damaged_file_is_read_or_refused(kind, changes):
    if kind == "parquet":
        table = pa.table({"text": ["a", "b"], "x": [[{"k": "v"}], None], "day": [date(2024, 1, 2), None]})
        pq.write_table(table, file := BytesIO(), compression="none", store_schema=len(changes) > 2)
        read_or_refuse("a.parquet", damaged(file.getvalue(), changes))
    elif kind == "xlsx":
        read_or_refuse("a.xlsx", damaged(edited(LINES, bytes), changes))
    else:
        read_or_refuse("a.xlsx", edited([*LINES, ["=A2", 1]], lambda xml: damaged(xml, changes)))
