import gzip
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hf_vlaug.data import reading
from hf_vlaug.data.source import DEEPEST, LONGEST_ROW

MEGABYTE = b"a" * 1_000_000


def gzipped(start, middle, times, end=b""):
    return gzip.compress(start) + gzip.compress(middle) * times + gzip.compress(end)


def nested(depth):
    return '{"text": "a", "x": ' + "[" * depth + "1" + "]" * depth + "}"


def new_keys(place):
    return "\n".join(json.dumps({"text": "a", **place({f"user{n}": 1})}) for n in range(1000))


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("cell.csv.gz", lambda: gzipped(b"text,label\n", MEGABYTE, 64, b",1"), "line 2 is longer than the limit"),
        ("lines.csv.gz", lambda: gzipped(b'text,label\n"', MEGABYTE + b"\n", 64), "row on line 2, .* is longer"),
        ("cell.jsonl.gz", lambda: gzipped(b'{"text": "', MEGABYTE, 64, b'"}'), "line 1 is longer than the limit"),
        ("cell.json.gz", lambda: gzipped(b'[\n{"text": "', MEGABYTE, 64, b'"}]'), "line 2 is longer than the limit"),
        ("rows.csv.gz", lambda: gzipped(b"text,label\n", b"a,1\n" * 250_000, 999), "limit of 100 MB and 200 times"),
        ("rows.json.gz", lambda: gzipped(b"[\n", b" " * 1_000_000, 999), "limit of 100 MB and 200 times"),
        ("deep.jsonl", lambda: nested(5000), "deeper than the limit"),
        ("deep.jsonl", lambda: nested(DEEPEST + 1), 'column "x" is nested deeper'),
        ("keys.jsonl", lambda: new_keys(lambda votes: {"votes": votes}), 'column "votes" has 1,000 different'),
        ("keys.jsonl", lambda: new_keys(dict), "it has 1,001 different"),
        ("wide.csv", lambda: "text,label" + ",x" * 30_000 + "\na,1", "limit of 20,000 columns"),
        ("gaps.csv", lambda: f"text,{','.join(map(str, range(900)))}\na\nb\n", "average row lacks"),
    ],
)
def test_a_file_over_a_limit_is_refused_in_little_memory(read, name, make, message):
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            read(name, content)
        assert tracemalloc.get_traced_memory()[1] < 80_000_000
    finally:
        tracemalloc.stop()


def test_a_file_within_the_limits_is_read(read):
    assert read("a.jsonl", nested(DEEPEST)) == [json.loads(nested(DEEPEST))]
    rows = [{"text": letter * (LONGEST_ROW // 2), "label": 1} for letter in "abcd"]
    assert read("a.json", json.dumps({"data": rows})) == rows
    assert read("a.csv", f"text,label\n{rows[0]['text']},1\n") == rows[:1]
    assert len(read("a.csv.gz", gzipped(b"text,label\n", b"a,1\n" * 250_000, 999), limit=3)) == 3


def test_a_limit_reads_only_the_start_of_an_array(read):
    assert read("a.json.gz", gzipped(b"[", b'{"text": "a"},' * 100_000, 999), limit=2) == [{"text": "a"}] * 2
    assert read("cut.json", '[{"text": "a"}, {"text": "a"}, {"te', limit=2) == [{"text": "a"}] * 2


def test_a_long_text_in_parquet_is_refused(read):
    with pytest.raises(ValueError, match='a text in column "text" is longer'):
        read("a.parquet", pa.table({"text": ["a" * (LONGEST_ROW + 1)]}))


@pytest.mark.parametrize("in_lists", [False, True])
def test_a_text_that_parquet_stores_once_is_not_copied_a_thousand_times(read, tmp_path, monkeypatch, in_lists):
    texts = pa.DictionaryArray.from_arrays([0] * 5000, [MEGABYTE.decode()])
    table = pa.table({"text": pa.ListArray.from_arrays(range(5001), texts) if in_lists else texts})
    pq.write_table(table, tmp_path / "a.parquet", store_schema=False, dictionary_pagesize_limit=10**7)
    peaks, check = [], reading.check_growth

    def watch(size, file_size, _):
        peaks.append(pa.total_allocated_bytes() - before)
        check(size, file_size, (50_000_000, 1))

    before = pa.total_allocated_bytes()
    monkeypatch.setattr(reading, "check_growth", watch)
    with pytest.raises(ValueError, match="it unpacks to more than the limit"):
        read(tmp_path / "a.parquet")
    assert max(peaks) < 200_000_000
