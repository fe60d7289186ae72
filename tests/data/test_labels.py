import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from hf_vlaug import audit
from hf_vlaug.data.labels import ClassIndex, LabelMap, spell_labels

REVERSED = {0: "POSITIVE", 1: "NEGATIVE"}


def test_numbers_and_names_as_files_hold_them():
    labels = [
        0,
        1.0,
        "1",
        " 0 ",
        "1.0",
        np.int64(1),
        True,
        "Negative ",
        "pos",
        None,
        -1,
        "-1",
        "-1.0",
        "",
        float("nan"),
    ]
    assert LabelMap(REVERSED).to_model(labels) == [0, 1, 1, 0, 1, 1, 1, 1, 0, *[None] * 6]


@pytest.mark.parametrize("names", [["negative", "positive"], ["neg", "pos"], ["Negative", "POSITIVE"]])
def test_classes_are_matched_by_name(names):
    labels = LabelMap(REVERSED, names)
    assert labels.to_model([0, 1, -1]) == [1, 0, None]
    assert [labels.to_dataset(index) for index in (0, 1, None)] == [1, 0, -1]


def test_unnamed_model_classes_follow_the_datasets_order():
    assert LabelMap({0: "LABEL_0", 1: "LABEL_1"}, ["bad", "good"]).to_model([0, 1, "good"]) == [0, 1, 1]


@pytest.mark.parametrize(
    ("names", "labels", "named"),
    [
        (None, ["joy", "anger", "joy", "positive"], 'labels "joy" and "anger"'),
        (None, [2], "label 2"),
        (None, [0.5], "label 0.5"),
        (None, ["inf"], 'label "inf"'),
        (["negative", "neutral", "positive"], [0, 1, 2], 'label "neutral"'),
        (["joy", "anger", "fear"], [0], 'label "joy"'),
    ],
)
def test_unknown_labels_are_named(names, labels, named):
    with pytest.raises(ValueError, match=f'unknown {named};.*"POSITIVE" and "NEGATIVE"'):
        LabelMap(REVERSED, names).to_model(labels)


def test_a_models_numeric_names_do_not_silently_shift_numbers():
    stars = LabelMap({0: "1", 1: "2", 2: "3"})
    assert stars.to_model(["1", "3"]) == [0, 2]
    assert LabelMap({0: "100 points", 1: "other"}).to_model(["1"]) == [1]


def test_lists_of_labels_are_refused():
    with pytest.raises(ValueError, match="multi-label"):
        LabelMap(REVERSED).to_model([[0, 1]])


def model_of(*classes):
    return LabelMap(dict(enumerate(classes)))


@pytest.mark.parametrize("kind", [int, float, str, np.int8, np.float32, torch.tensor, pa.scalar, Decimal])
def test_a_class_name_wins_whatever_the_labels_type(kind, no_warnings):
    assert model_of("-1", "1").to_model(map(kind, [1, -1, 1, -1])) == [1, 0, 1, 0]
    assert model_of("1", "-1").to_model(map(kind, [1, -1])) == [0, 1]
    assert model_of("-1", "0", "1").to_model(map(kind, [-1, 0, 1])) == [0, 1, 2]
    assert model_of(*"12345").to_model(map(kind, [1, 2, 5])) == [0, 1, 4]
    assert model_of("01", "2.0").to_model(map(kind, [1, 2])) == [0, 1]


def test_numbers_that_could_be_names_or_positions_are_refused():
    for names, labels in [("10", [0, 1]), ("12345", [1, 2, 4])]:
        with pytest.raises(ValueError, match="could be names, or positions"):
            model_of(*names).to_model(labels)
    with pytest.raises(ValueError, match="seems to be a class"):
        model_of("negative", "positive").to_model([-1, 1] * 5)
    with pytest.warns(UserWarning, match="read as the model's class names"):
        assert model_of("1", "0").to_model(["0", "1"]) == [1, 0]


def test_names_and_positions_are_never_mixed():
    assert model_of(*"12345").to_model([0, 1, 2, 3, 4]) == [0, 1, 2, 3, 4]
    with pytest.raises(ValueError, match=r"unknown label 0;.* every one as a position"):
        model_of(*"12345").to_model([0, 1, 5])
    assert model_of("-1", "1").to_model([0, 1]) == [0, 1]
    with pytest.raises(ValueError, match="-1 and 0 would be one class"):
        model_of("-1", "1").to_model([-1, 0, 1])


def test_a_datasets_own_numbers_are_positions(no_warnings):
    assert LabelMap(dict(enumerate("123")), list("321")).to_model([0, 1, 2, -1]) == [2, 1, 0, None]
    assert LabelMap(dict(enumerate("123")), ["bad", "fair", "good"]).to_model([0, "1", 2.0]) == [0, 1, 2]
    assert LabelMap({0: "LABEL_0", 1: "LABEL_1"}, ["-1", "1"]).to_model([-1, 1]) == [0, 1]
    with pytest.raises(ValueError, match=r"unknown label -1;.* count your label names from 0"):
        LabelMap(dict(enumerate("abc")), ["-1", "0", "1"]).to_model([-1, 0, 1])


def test_class_indices_are_not_read_again(no_warnings):
    indices = model_of(*"123").to_model([1, 2, 3, None])
    assert model_of(*"123").to_model(pickle.loads(pickle.dumps(indices))) == [0, 1, 2, None]
    assert model_of("1", "0").to_model(map(ClassIndex, (0, 1))) == [0, 1]


@pytest.mark.parametrize(("classes", "labels"), [("ab", [1, -1, 1, -1]), ("ab", ["-1.0", "+1"]), ("abc", [-1, 0, 1])])
def test_a_minus_one_that_looks_like_a_class_gives_a_warning(classes, labels):
    with pytest.warns(UserWarning, match="-1 means unlabelled"):
        assert None in model_of(*classes).to_model(labels)


@pytest.mark.parametrize(("classes", "labels"), [("ab", [0, -1, 1]), ("ab", [-1, -1]), ("abc", [0, 1, 2, -1])])
def test_a_minus_one_among_class_numbers_is_only_skipped(classes, labels, no_warnings):
    assert model_of(*classes).to_model(labels) == [None if label == -1 else label for label in labels]


@pytest.mark.parametrize(
    ("classes", "expected"), [(("TRUE", "FALSE"), 0), (("False", "True"), 1), (("LABEL_0", "LABEL_1"), 1)]
)
def test_every_true_reads_alike(classes, expected):
    trues = [True, "TRUE", " true", "True", np.True_, torch.tensor(True), pa.scalar(True)]
    assert model_of(*classes).to_model([*trues, False, "FALSE"]) == [expected] * len(trues) + [1 - expected] * 2


def test_true_is_no_number_beside_a_class_called_false():
    with pytest.raises(ValueError, match="unknown label"):
        model_of("real", "false").to_model([True])


def test_missing_values_are_unlabelled_unless_they_spell_a_class():
    missing = [None, math.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), np.ma.masked, " "]
    missing += [torch.tensor(math.nan), pa.scalar(None, pa.int64())]
    assert set(model_of("nanny", "b").to_model([*missing, "NaN", "nan", "<NA>"])) == {None}
    assert model_of("None", "NaN").to_model(["nan", "none", *missing]) == [1, 0, *[None] * len(missing)]


def test_numbers_as_people_and_programs_write_them():
    assert set(model_of("a", "b").to_model(["1.0", " 1 ", "+1", "1.", "01", "\xa01", "1.000000000000000000e+00"])) == {
        1
    }
    assert model_of("-1", "1").to_model(["−1"]) == [0]
    for label in ("1_0", "1" * 5000, "1e400", math.inf, 10**30):
        with pytest.raises(ValueError, match="unknown label"):
            model_of(*"abcdefghijk").to_model([label])


def test_a_name_that_fits_two_classes_is_refused():
    assert model_of("US", "us").to_model(["us", "US", 0]) == [1, 0, 0]
    assert LabelMap({0: "US", 1: "us"}, ["us", "US"]).to_model([0, 1]) == [1, 0]
    assert LabelMap({0: "same", 1: "same"}, ["same", "same"]).to_model([0, 1]) == [0, 1]
    assert model_of("card", "card_lost").to_model(["CARD"]) == [0]
    with pytest.raises(ValueError, match='"Us" fits the classes "US" and "us"'):
        model_of("US", "us").to_model(["Us"])
    with pytest.raises(ValueError, match='"card" fits the classes "card_lost" and "card_late"'):
        model_of("card_lost", "card_late").to_model(["card"])


@pytest.mark.parametrize(
    ("labels", "class_names", "expected"),
    [
        ([1, "1.0", " +1", 0, -1, "NaN", pd.NA], None, ["1", "1", "1", "0", "", "", ""]),
        (["Good ", "GOOD", "bad", None], None, ["good", "good", "bad", ""]),
        ([True, "TRUE", "false"], None, ["true", "true", "false"]),
        ([True, 1, 0], None, ["1", "1", "0"]),
        ([1, -1, "-1.0"], None, ["1", "-1", "-1"]),
        ([1, 2, 5, "5+"], None, ["1", "2", "5", "5+"]),
        ([None, -1], None, ["", ""]),
        (["0", "positive", "neg", -1], ["Negative", "Positive"], ["negative", "positive", "negative", ""]),
    ],
)
def test_labels_are_spelled_one_way_with_no_model(labels, class_names, expected, no_warnings):
    assert spell_labels(labels, class_names) == expected


def test_numbers_beside_names_need_the_names_order():
    with pytest.raises(ValueError, match="mix class numbers and names"):
        spell_labels(["0", "positive", "negative"])


def test_the_dataset_may_spell_out_the_names_that_the_model_shortens():
    def mood(texts):
        return ["POS" if "good" in text else "NEG" for text in texts]

    data, names = {"text": ["good soup", "bad soup"], "label": [0, 1]}, ["positive", "negative"]
    found = audit(mood, data, class_names=["NEG", "POS"], label_names=names, tests=["noise"], progress=False)
    assert found.to_dict()["clean"]["right"] == 2


def test_with_no_model_nothing_speaks_of_its_classes(no_warnings):
    assert spell_labels(["01", "1", "1.0", "1e0", None]) == ["1", "1", "1", "1e0", ""]


def test_a_refusal_of_numbers_names_a_way_out_that_works(no_warnings):
    with pytest.raises(ValueError, match="number them from 0"):
        model_of(*"abc").to_model([-1, 0, 1] * 5)
    with pytest.raises(ValueError, match="Pass label_names"):
        model_of("1", "0").to_model([0, 1])
    assert LabelMap({0: "1", 1: "0"}, ["0", "1"]).to_model([0, 1]) == [1, 0]
    assert LabelMap({0: "1", 1: "0"}, ["1", "0"]).to_model([0, 1]) == [0, 1]
