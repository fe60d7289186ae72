import pytest
from datasets import ClassLabel, Dataset
from transformers import BertConfig

from hf_vlaug import number_labels, read_rows


def test_columns_get_their_usual_names(tmp_path):
    (tmp_path / "rows.csv").write_text(
        "id;Title;Body;Reply;Stars\n1;Soup;Cold;Sorry;bad\n2;;Fine;;good\n3;a;b;c;good\n"
    )
    rows = read_rows(tmp_path / "rows.csv", ["title", "body"], "reply", "stars", separator=": ", limit=2)
    assert rows.to_dict() == {"text": ["Soup: Cold", ": Fine"], "pair": ["Sorry", ""], "label": ["bad", "good"]}


def test_a_saved_dataset_keeps_its_class_names(tmp_path):
    saved = Dataset.from_dict({"text": ["a"], "y": [1]}).cast_column("y", ClassLabel(names=["bad", "good"]))
    saved.save_to_disk(tmp_path)
    assert read_rows(tmp_path, label_column="y").features["label"].names == ["bad", "good"]


def test_a_language_counts_as_a_column_and_labels_can_be_absent():
    pairs = Dataset.from_dict({"translation": [{"de": "Hund", "en": "dog"}]})
    assert read_rows(pairs, "de", label_column="en")[0] == {"text": "Hund", "label": "dog"}
    assert read_rows(pairs, "de", label_column="fr", needs_labels=False)[0] == {"text": "Hund", "label": None}
    with pytest.raises(ValueError, match='no column "fr"'):
        read_rows(pairs, "de", label_column="fr")
    with pytest.raises(ValueError, match="both the texts and their labels"):
        read_rows(pairs, "de", label_column="DE")


def test_tagging_data_keeps_its_words_and_spans(tmp_path):
    (tmp_path / "a.conll").write_text("to O\nRome B-LOC\n")
    assert read_rows(tmp_path / "a.conll").to_list() == [{"text": ["to", "Rome"], "label": ["O", "B-LOC"]}]
    (tmp_path / "a.jsonl").write_text('["to Rome", {"entities": [[3, 7, "LOC"]]}]')
    assert read_rows(tmp_path / "a.jsonl")[0] == {"text": "to Rome", "label": [[3, 7, "LOC"]]}


def numbered(labels, names=None, for_training=True):
    config = BertConfig(id2label=dict(enumerate(names))) if names else BertConfig()
    rows = labels if isinstance(labels, Dataset) else Dataset.from_dict({"label": labels})
    return number_labels({"rows": rows}, config, for_training)["rows"]["label"][:], list(config.id2label.values())


def test_a_new_head_takes_on_the_rows_classes():
    assert numbered(["10", "2", "", "10.0"]) == ([1, 0, 1], ["2", "10"])


def test_a_trained_head_keeps_its_order():
    assert numbered(["bad", "good"], ["Good", "Bad"]) == ([1, 0], ["Good", "Bad"])


@pytest.mark.parametrize(
    ("labels", "names", "expected"),
    [
        ([1, -1], ["bad", "good"], ([1, 0], ["-1", "1"])),
        ([0, -1, 1], ["bad", "good"], ([0, 1], ["0", "1"])),
        ([0, -1, 1], None, ([1, 0, 2], ["-1", "0", "1"])),
        ([0, -1, 1, 2], None, ([0, 1, 2], ["0", "1", "2"])),
        ([-2, -1, 2], None, ([0, 1, 2], ["-2", "-1", "2"])),
        ([0, 1], ["1", "0"], ([1, 0], ["1", "0"])),
        ([True, False], ["TRUE", "FALSE"], ([0, 1], ["TRUE", "FALSE"])),
        (["1", "good", "Bad"], ["Good", "Bad"], ([1, 0, 1], ["Good", "Bad"])),
        (["None", "NaN", "Severe"], None, ([0, 1], ["none", "severe"])),
        (["007", "010"], None, ([0, 1], ["007", "010"])),
    ],
)
@pytest.mark.filterwarnings("ignore:Labels are read as")
def test_the_classes_to_train(labels, names, expected):
    assert numbered(labels, names) == expected


def test_a_class_label_holds_positions_whatever_its_names():
    rows = Dataset.from_dict({"label": [0, -1, 1]}).cast_column("label", ClassLabel(names=["-1", "1"]))
    assert numbered(rows, ["1", "-1"]) == numbered(rows, ["1", "-1"], for_training=False) == ([1, 0], ["1", "-1"])


def test_an_evaluation_guesses_no_order_for_named_classes():
    assert numbered(["b", "a"], for_training=False)[0] == [1, 0]
    with pytest.raises(ValueError, match='unknown labels "yes" and "no"'):
        numbered(["yes", "no"], ["good", "bad"], for_training=False)
