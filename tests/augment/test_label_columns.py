"""A column of 0 and 1 for each label."""

import json

import pytest

from hf_vlaug import Augmenter, VLAttack, audit
from hf_vlaug.cli.main import main

NAMES = ["price", "delivery", "size"]
ROWS = {
    "text": ["good price and slow delivery", "the size is wrong", "thank you kindly", "what a price"],
    "size": [0, 1, 0, 1],
    "price": [1, 0, 0, 1],
    "delivery": [1, 0, 0, 0],
}
OPTIONS = {"class_names": NAMES, "tests": ["noise"], "progress": False}


def topics(texts):
    return [[0.9 if name in text else 0.1 for name in NAMES] for text in texts]


def one_topic(texts):
    return [next((name for name in NAMES if name in text), "size") for text in texts]


def test_an_audit_reads_them_as_it_does_lists_of_labels():
    lists = {"text": ROWS["text"], "label": [["price", "delivery"], ["size"], [], ["size", "price"]]}
    found = audit(topics, ROWS, label_column=["size", "price", "delivery"], multi_label=True, **OPTIONS).to_dict()
    assert (found["rows"], found["clean"]["right"]) == (4, 3)
    assert found["clean"] == audit(topics, lists, multi_label=True, **OPTIONS).to_dict()["clean"]


def test_they_are_not_taken_for_no_labels():
    with pytest.raises(ValueError, match="--label-column"):
        audit(topics, ROWS, multi_label=True, **OPTIONS)
    with pytest.raises(ValueError, match="label_column"):
        Augmenter(VLAttack(topics, preset="typos", class_names=NAMES, multi_label=True))(ROWS)
    assert audit(topics, ROWS, multi_label=True, labels="predicted", **OPTIONS).to_dict()["clean"]["right"] == 4


def test_a_model_that_picks_one_class_takes_one_mark_a_row():
    single = ROWS | {"size": [0, 1, 0, 0], "delivery": [0, 0, 0, 0]}
    assert audit(one_topic, single, label_column=NAMES, **OPTIONS).to_dict()["clean"]["right"] == 3
    with pytest.raises(ValueError, match="--multi-label"):
        audit(one_topic, ROWS, label_column=NAMES, **OPTIONS)
    with pytest.raises(ValueError, match="\"size\" has '3'"):
        audit(one_topic, single | {"size": [0, 3, 0, 0]}, label_column=NAMES, **OPTIONS)


def test_the_commands_keep_the_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [list(ROWS), *zip(*ROWS.values(), strict=True)]
    (tmp_path / "rows.csv").write_text("".join(f"{','.join(map(str, line))}\n" for line in lines))
    flags = [f"--model={__name__}:topics", "--multi-label", "--data=rows.csv", "--preset=typos", "--output=out.jsonl"]
    flags += [*(f"--label-column={name}" for name in NAMES), "--class-names", *NAMES]
    for command, count in (("augment", 6), ("attack", 4)):
        assert main([command, *flags]) == 0
        rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
        assert len(rows) == count
        assert all(row[name] == ROWS[name][row.get("source_id", n)] for n, row in enumerate(rows) for name in NAMES)
    assert [row["adv_status"] for row in rows] == ["success", "success", "failed", "skipped"]
    assert rows[0]["adv_original_label"] == "price; delivery"
    assert main(["compare", "out.jsonl"]) == 0
