import pickle
from datetime import datetime

import pyarrow as pa
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, List, Value
from datasets.fingerprint import Hasher

from hf_vlaug import AttackResult, Augmenter, Edit
from hf_vlaug.attacks.source import SourceInfo
from tests import tiny

MODES = ["append", "replace", "annotate"]


@pytest.fixture
def reviews():
    texts, labels = tiny.reviews(8)
    columns = {
        "id": list(range(11)),
        "text": [None, "", *texts, "The soup was cold."],
        "label": [0, 1, *labels, -1],
        "tags": [[], [], *[["a"]] * 9],
        "note": [None, None, *["n"] * 9],
    }
    features = {"id": Value("int8"), "text": Value("string"), "label": ClassLabel(names=["negative", "positive"])}
    return Dataset.from_dict(columns, Features({**features, "tags": List(Value("string")), "note": Value("string")}))


def test_append_puts_each_copy_after_its_original(attack, reviews):
    augmented = reviews.map(Augmenter(attack), batched=True)
    assert augmented.features == {**reviews.features, "is_adversarial": Value("bool"), "source_id": Value("int64")}
    originals = augmented.filter(lambda row: not row["is_adversarial"])
    assert originals.select_columns(reviews.column_names).to_list() == reviews.to_list()
    assert len(set(originals["source_id"])) == len(reviews)
    rows = augmented.to_list()
    copies = [(rows[index - 1], row) for index, row in enumerate(rows) if row["is_adversarial"]]
    assert len(copies) == 8
    for original, copy in copies:
        assert {**copy, "text": original["text"], "is_adversarial": False} == original
        assert tiny.predict(attack.model, attack.tokenizer, copy["text"]) != copy["label"]


def test_replace_swaps_only_the_successes(attack, reviews):
    replaced = reviews.map(Augmenter(attack, mode="replace"), batched=True)
    assert replaced.column_names == [*reviews.column_names, "is_adversarial"]
    assert list(replaced["is_adversarial"]) == [False, False, *[True] * 8, False]
    assert [new != old for new, old in zip(replaced["text"], reviews["text"], strict=True)] == replaced[
        "is_adversarial"
    ]


def test_annotate_only_adds_columns(attack, reviews):
    annotated = reviews.map(Augmenter(attack, mode="annotate"), batched=True)
    assert annotated.select_columns(reviews.column_names).to_list() == reviews.to_list()
    for row, result in zip(annotated, attack(reviews["text"], reviews["label"]), strict=True):
        assert {name: value for name, value in row.items() if name not in reviews.column_names} == {
            "adv_text": result.text,
            "adv_status": result.status,
            "adv_edits": len(result.edits),
            "adv_prediction": -1 if result.prediction is None else result.prediction,
            "adv_similarity": result.similarity,
            "adv_queries": result.queries,
        }


@pytest.mark.full_precision
@pytest.mark.parametrize("mode", MODES)
def test_every_way_of_mapping_gives_the_same_rows(make_attack, reviews, mode):
    def rows(dataset):
        return [{**row, "adv_similarity": round(row.get("adv_similarity", 0), 3)} for row in dataset]

    augmenter, reviews = Augmenter(make_attack(max_queries=20), mode), reviews.select([0, 1, 2, 3, 10])
    expected = rows(reviews.map(augmenter, batched=True))
    assert any(row.get("is_adversarial") or row.get("adv_edits") for row in expected)
    assert rows(reviews.map(augmenter, batched=True, batch_size=1, writer_batch_size=1)) == expected
    assert rows(reviews.map(augmenter, batched=True, with_rank=True)) == expected
    assert rows(reviews.to_iterable_dataset().map(augmenter, batched=True, batch_size=3)) == expected
    assert rows(DatasetDict(train=reviews, test=reviews).map(augmenter, batched=True)["test"]) == expected
    assert rows(reviews.map(pickle.loads(pickle.dumps(augmenter)), batched=True)) == expected
    reviews = reviews.remove_columns("tags")  # Any `map` fails on empty lists in a tensor format.
    expected = rows(reviews.map(augmenter, batched=True))
    for kind in ("torch", "numpy", "arrow"):
        assert rows(reviews.with_format(kind).map(augmenter, batched=True).with_format(None)) == expected


def test_classes_in_another_order_are_matched_by_name(attack, no_warnings):
    texts, labels = tiny.reviews(8)
    plain = Dataset.from_dict({"text": texts, "label": [1 - label for label in labels]})
    named = plain.cast_column("label", ClassLabel(names=["Positive", "Negative"]))
    streamed = plain.to_iterable_dataset().map(Augmenter(attack, "annotate", label_names=["pos", "neg"]), batched=True)
    for annotated in (named.map(Augmenter(attack, "annotate"), batched=True), streamed):
        assert [(row["adv_status"], row["adv_prediction"]) for row in annotated] == [
            ("success", label) for label in labels
        ]


class Exclaiming:
    def __init__(self, mark):
        self.mark, self.info = mark, SourceInfo(name="Exclaiming", settings={"mark": mark})

    def __call__(self, texts, labels=None, text_pairs=None):
        return [AttackResult(t + self.mark, "unchecked", (Edit("insert", len(t), len(t), self.mark),)) for t in texts]


def test_a_source_needs_no_model_and_no_labels(tmp_path, no_warnings):
    Dataset.from_dict({"text": ["Good"]}).save_to_disk(tmp_path)
    rows = Dataset.load_from_disk(tmp_path)  # Its maps are cached.
    assert rows.map(Augmenter(Exclaiming("!")), batched=True)["text"] == ["Good", "Good!"]
    assert rows.map(Augmenter(Exclaiming("?")), batched=True)["text"] == ["Good", "Good?"]
    assert rows.map(Augmenter(Exclaiming("!"), "annotate"), batched=True)["adv_prediction"] == [-1]


def test_pairs(attack):
    texts, labels = tiny.reviews(4)
    pairs = Dataset.from_dict({"Premise": ["We were in a room."] * 4, "hypothesis": texts, "gold": labels})
    columns = {"text_column": "premise", "pair_column": "hypothesis", "label_column": "gold"}
    annotated = pairs.map(Augmenter(attack, "annotate", **columns), batched=True)
    replaced = pairs.map(Augmenter(attack, "replace", **columns), batched=True)
    assert annotated["adv_text"] == replaced["Premise"] == pairs["Premise"]
    assert annotated["adv_pair"] == replaced["hypothesis"]
    assert not set(replaced["hypothesis"]) & set(texts)


def test_only_append_takes_several_examples(make_attack, reviews):
    attack = make_attack(num_examples=2)
    augmented = reviews.map(Augmenter(attack), batched=True, with_indices=True)
    assert list(augmented["source_id"]) == [0, 1, *sorted([*range(2, 10)] * 3), 10]
    with pytest.raises(ValueError, match='mode="append"'):
        Augmenter(attack, "replace")


def test_the_same_map_twice_adds_no_duplicates(make_attack, reviews, no_warnings):
    augmenter = Augmenter(make_attack(num_examples=2))
    once = reviews.select(range(2, 6)).map(augmenter, batched=True)
    assert len(once) == 12
    assert once.map(augmenter, batched=True).to_list() == once.to_list()


def test_a_second_round_with_another_source_adds_its_copies(no_warnings):
    once = Dataset.from_dict({"text": ["A", "B"]}).map(Augmenter(Exclaiming("!")), batched=True)
    assert " ".join(once.map(Augmenter(Exclaiming("?")), batched=True)["text"]) == "A A? A! A!? B B? B! B!?"


@pytest.mark.parametrize("batch_size", [1, 2, 3, 1000])
@pytest.mark.parametrize("mark", "!?")
def test_no_end_of_a_batch_loses_a_new_copy(batch_size, mark, no_warnings):
    once = Dataset.from_dict({"text": list("ABC")}).map(Augmenter(Exclaiming("!")), batched=True)
    twice = once.map(Augmenter(Exclaiming(mark)), batched=True, batch_size=batch_size)
    expected = {(row["source_id"], row["text"] + end) for row in once for end in ("", mark)}
    assert set(zip(twice["source_id"], twice["text"], strict=True)) == expected
    assert list(twice["is_adversarial"]).count(False) == 3


def test_a_second_round_on_shuffled_rows_gives_a_warning():
    once = Dataset.from_dict({"text": ["A", "B"]}).map(Augmenter(Exclaiming("!")), batched=True)
    with pytest.warns(UserWarning, match="not beside them"):
        once.select([0, 2, 1, 3]).map(Augmenter(Exclaiming("!")), batched=True)


@pytest.mark.parametrize("kind", ["torch", "numpy"])
@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        [[0.1], [1234567.891, 1.0]],
        [{"score": [1234567.891]}, {"score": [0.1]}],
        [[[0.1], [0.2, 0.3]], [[1234567.891]]],
        [[2**24 + 1, None], [1]],
    ],
    ids=str,
)
def test_append_refuses_a_column_that_a_format_has_changed(kind, is_stream, column):
    rows = Dataset.from_dict({"text": ["A", "B"], "other": column})
    formatted, augmenter = (
        (rows.to_iterable_dataset() if is_stream else rows).with_format(kind),
        Augmenter(Exclaiming("!")),
    )
    with pytest.raises(ValueError, match=r'round column "other".*with_format\(None\)'):
        list(formatted.map(augmenter, batched=True))
    assert [row["other"] for row in formatted.with_format(None).map(augmenter, batched=True)][1::2] == column


@pytest.mark.parametrize(
    ("value", "kind"), [(2**63 + 5, "uint64"), (b"a\0", "binary"), (datetime(2024, 1, 2), "timestamp[s, tz=CET]")]
)
def test_a_format_changes_more_than_floats(value, kind):
    rows = Dataset(pa.table({"text": ["A"], "other": pa.array([value], Value(kind).pa_type)}))
    with pytest.raises(ValueError, match='column "other"'):
        rows.with_format("numpy").map(Augmenter(Exclaiming("!")), batched=True)


@pytest.mark.parametrize("kind", ["torch", "numpy"])
def test_whole_numbers_and_text_are_copied_under_a_format(kind):
    rows = Dataset.from_dict({"text": ["A", "B"], "ids": [[2**60 + 1], [1, -2]], "seen": [True, False]})
    copies = rows.with_format(kind).map(Augmenter(Exclaiming("!")), batched=True).with_format(None)[1::2]
    assert (copies["ids"], copies["seen"]) == (rows["ids"], rows["seen"])


def test_annotate_replaces_only_an_earlier_attacks_columns():
    def annotated(rows, mark="!", **columns):
        return rows.map(Augmenter(Exclaiming(mark), "annotate", **columns), batched=True)

    rows = Dataset.from_dict({"text": ["A"]})
    once = annotated(rows)
    assert annotated(once, "?")["adv_text"] == ["A?"]
    assert annotated(rows.add_column("adv_pair", ["mine"]))["adv_pair"] == ["mine"]
    for own in (rows.add_column("adv_text", ["mine"]), once.map(lambda row: {"adv_status": "reviewed"})):
        with pytest.raises(ValueError, match=r'"adv_text" of its own.*Rename it'):
            annotated(own)
    with pytest.raises(ValueError, match='"adv_text" of its own'):
        annotated(once, text_column="adv_text")
    with pytest.raises(ValueError, match='"adv_pair" is from an earlier attack'):
        annotated(once.add_column("adv_pair", ["B"]))


@pytest.mark.parametrize("removed", ["adv_text", "adv_status", "adv_queries"])
def test_results_that_lost_a_column_are_annotated_again(removed):
    once = Dataset.from_dict({"text": ["A"], "adv_label": ["mine"]}).map(
        Augmenter(Exclaiming("!"), "annotate"), batched=True
    )
    with pytest.warns(UserWarning, match='"adv_label" is kept'):
        again = once.remove_columns(removed).map(Augmenter(Exclaiming("?"), "annotate"), batched=True)
    assert again[0] == once[0] | {"adv_text": "A?"}


class Echoing:
    """Predicts each label as it was read."""

    def __init__(self, names):
        self.info = SourceInfo(name="Echoing", needs_labels=True, class_names=dict(enumerate(names)))

    def __call__(self, texts, labels):
        return [AttackResult(text, "failed", prediction=label) for text, label in zip(texts, labels, strict=True)]


def read_in_pairs(augmenter, labels):
    rows = Dataset.from_dict({"text": ["A"] * len(labels), "label": labels})
    return list(rows.map(augmenter, batched=True, batch_size=2)["adv_prediction"])


@pytest.mark.parametrize(
    ("names", "labels", "expected"),
    [
        ("12", [1, 2, 1, 1], [0, 1, 0, 0]),
        ("12", [None, None, 2.0, 1.0, 1.0], [-1, -1, 1, 0, 0]),
        ("12", ["1", "1", "1", "2"], [0, 0, 0, 1]),
        ("12345", [0, 2, 3, 4, 1], [0, 2, 3, 4, 1]),
    ],
)
def test_numbers_are_read_alike_in_every_batch(names, labels, expected):
    augmenter = Augmenter(Echoing(names), "annotate")
    before = Hasher.hash(augmenter)
    assert read_in_pairs(augmenter, labels) == expected
    assert Hasher.hash(augmenter) == before


def test_numbers_that_no_batch_has_settled_are_refused():
    with pytest.raises(ValueError, match=r"could be names.*label_names.*as strings"):
        read_in_pairs(Augmenter(Echoing("12"), "annotate"), [1, 1, 1, 2])
    with pytest.raises(ValueError, match="unknown label"):
        read_in_pairs(Augmenter(Echoing("12"), "annotate"), [2, 1, 7])


def test_mistakes_are_named(attack, reviews):
    with pytest.raises(ValueError, match=r'no column "text".*"sentence", "label".*Pass text_column="sentence"'):
        reviews.rename_column("text", "sentence").map(Augmenter(attack), batched=True)
    with pytest.raises(ValueError, match="batched=True"):
        reviews.map(Augmenter(attack))
    with pytest.raises(ValueError, match="batched=True"):
        next(iter(reviews.to_iterable_dataset().map(Augmenter(attack))))
    with pytest.raises(ValueError, match="Tokenise it afterwards"):
        reviews.add_column("input_ids", [[1]] * 11).map(Augmenter(attack), batched=True)
    with pytest.raises(ValueError, match="mode must be"):
        Augmenter(attack, mode="add")


@pytest.mark.parametrize("mode", ["replace", "annotate"])
def test_other_columns_are_left_to_map(attack, reviews, mode):
    scored = reviews.remove_columns("tags").add_column("score", [0.1234567890123] * 11).with_format("numpy")
    mapped = scored.map(Augmenter(attack, mode), batched=True, remove_columns=["id"]).with_format(None)
    assert "id" not in mapped.column_names
    assert mapped["score"][0] == 0.1234567890123
    with pytest.raises(ValueError, match='would round column "score"'):
        scored.map(Augmenter(attack), batched=True)


@pytest.mark.parametrize("name", ["source_id", "is_adversarial"])
def test_the_users_own_column_is_not_taken_over(attack, reviews, name):
    with pytest.raises(ValueError, match=f'"{name}" of its own'):
        reviews.add_column(name, ["no"] * 11).map(Augmenter(attack), batched=True)


@pytest.mark.parametrize(("names", "is_stream"), [(["yes", "maybe", "no"], True), (["-1", "0", "1"], False)])
def test_label_numbers_that_may_mean_something_else_give_a_warning(names, is_stream):
    rows = Dataset.from_dict({"text": ["A film"], "label": [1]})
    with pytest.warns(UserWarning, match="label_names"):
        list((rows.to_iterable_dataset() if is_stream else rows).map(Augmenter(Echoing(names)), batched=True))
