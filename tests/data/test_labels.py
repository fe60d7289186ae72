import numpy as np
import pytest

from hf_vlaug.data.labels import LabelMap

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
