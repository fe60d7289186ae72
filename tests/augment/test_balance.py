from collections import Counter

import pytest
from datasets import ClassLabel, Dataset, DatasetDict

from hf_vlaug import AttackResult, Augmenter, Edit, Noise, balance
from hf_vlaug.attacks.source import SourceInfo
from tests import tiny

TEXTS = tiny.reviews(20)[0]


def rows(labels, texts=TEXTS):
    return Dataset.from_dict({"text": texts[: len(labels)], "label": labels, "row": range(len(labels))})


@pytest.mark.usefixtures("no_warnings")
@pytest.mark.parametrize(("wanted", "sizes"), [(None, [10, 10, 10]), (5, [10, 5, 5]), (37, [37, 37, 37])])
def test_small_classes_get_distinct_copies_evenly(wanted, sizes):
    given = rows(["big"] * 10 + ["Small", "small ", "SMALL", "one", None])
    found = balance(given, Noise(), wanted)
    assert found.filter(lambda row: not row["is_adversarial"]).select_columns(given.column_names)[:] == given[:]
    counts = Counter((label or "").strip().lower() for label in found["label"])
    assert counts == dict(zip(["big", "small", "one", ""], [*sizes, 1], strict=True))
    assert len(set(found["text"])) == len(found)
    assert found["source_id"] == found["row"]
    copies = Counter(found["source_id"])
    assert max(copies[row] for row in (10, 11, 12)) - min(copies[row] for row in (10, 11, 12)) <= 1
    assert found[:] == balance(given, Noise(), wanted)[:]


def test_it_names_the_classes_that_fall_short_and_keeps_the_features():
    given = rows([0, 1, 1, 0, -1], ["ok", "The soup was cold.", "12", "ok", "The room was dull."])
    given = given.cast_column("label", ClassLabel(names=["short", "long", "empty"]))
    with pytest.warns(UserWarning, match='2 of 3 classes fell short of 9 rows.*"short" has 2 and "empty" has 0'):
        found = balance(given, Noise(["typos"]), 9)
    assert Counter(found["label"]) == {0: 2, 1: 9, -1: 1}
    assert found.features["label"] == given.features["label"]


def test_a_copy_that_its_offsets_cannot_follow_does_not_count():
    class Dropping:
        info = SourceInfo(name="Dropping")

        def __call__(self, texts, labels, **options):
            return [AttackResult(text[:7], "unchecked", (Edit("delete", 7, 14, ""),)) for text in texts]

    given = Dataset.from_dict({"text": ["Send to Lisbon"], "label": [0], "start": [8], "end": [14]})
    with pytest.warns(UserWarning, match='"0" has 1'):
        assert len(balance(given, Dropping(), 2)) == 1


def test_a_second_round_evens_out_the_first():
    second = balance(balance(rows([0] * 8), Noise(), 12), Noise(seed=1), 16)
    assert set(Counter(second["source_id"]).values()) == {2}


def test_class_names_that_differ_in_case_alone_are_two_classes():
    given = rows([0, 0, 0, 1, 2]).cast_column("label", ClassLabel(names=["x", "US", "us"]))
    assert Counter(balance(given, Noise())["label"]) == {0: 3, 1: 3, 2: 3}


def test_a_second_round_copies_only_originals():
    first = balance(rows([0, 1, 1]), Noise(rate=0.01), 4)
    second = balance(first, Noise(rate=0.01), 8)
    assert Counter(second["label"]) == {0: 8, 1: 8}
    assert len(set(second["text"])) == 16
    assert sum(not mark for mark in second["is_adversarial"]) == 3


def test_an_attack_is_asked_only_about_the_rows_that_it_needs(make_attack):
    texts, labels = tiny.reviews(20)
    given, seen = rows(labels, texts).select([0, 2, 4, 6, 8, 10, 1, 3, 5, 7]), set()
    attack = make_attack(guards=[lambda originals, _: seen.update(originals) or [True] * len(originals)])
    assert Counter(balance(given, attack)["label"]) == {0: 6, 1: 6}
    assert len(seen) == 2
    found = balance(given, attack, 20)
    assert Counter(found["label"]) == {0: 20, 1: 20}
    assert attack.config.num_examples == 1


@pytest.mark.parametrize(
    ("dataset", "wanted", "message"),
    [
        (DatasetDict(train=rows([0])), 2, "its training split"),
        (rows([0]).to_iterable_dataset(), 2, "must count"),
        (rows([0]), 0, "at least 1"),
        (rows([0]), 10**9, "adds at most"),
        (rows([0.5]), 2, "holds fractions"),
        (rows([None]), 2, "no row has a label"),
        (rows([[0, 1]]), 2, "multi-label"),
        (rows([0]).remove_columns("label"), 2, 'no column "label"'),
    ],
)
def test_what_cannot_be_balanced_is_named(dataset, wanted, message):
    with pytest.raises((TypeError, ValueError), match=message):
        balance(dataset, Noise(), wanted)


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_keep_hardest_gives_every_row_a_marked_copy(make_attack, mode):
    texts, labels = tiny.reviews(12)
    labels[0] = 1 - labels[0]
    attack = make_attack(preset="typos", protected_words=tiny.GOOD, max_edits=1)
    found = rows(labels, texts).map(Augmenter(attack, mode, keep="hardest"), batched=True)
    copies = found.filter(lambda row: row["is_adversarial"]).to_list()
    assert [row["row"] for row in copies] == list(range(12))
    assert {row["is_hardest"] for row in copies} == {True, False}
    assert copies[0]["is_hardest"]
    for row in copies[1:]:
        assert row["is_hardest"] == (tiny.predict(attack.model, attack.tokenizer, row["text"]) == row["label"])


@pytest.mark.full_precision
def test_the_hardest_copy_is_the_one_nearest_the_boundary(make_attack):
    rewrites = [f"The {thing} was great" for thing in tiny.THINGS]
    attack = make_attack(rewriter=lambda _: [rewrites], min_similarity=-1, num_examples=3, precision="float32")
    (result,) = attack(["It was great"], [1], keep="hardest")
    inputs = attack.tokenizer(rewrites, return_tensors="pt").to(attack.model.device)
    order = attack.model(**inputs).logits.diff().flatten().argsort().tolist()
    assert (result.status, [copy.text for copy in result.hardest]) == ("failed", [rewrites[at] for at in order[:3]])


@pytest.mark.filterwarnings("ignore:.*count as two classes")
@pytest.mark.parametrize("labels", [["1.1", "1.1", "1.10", "US", "us", "us"], [1.1, 1.1, 1.2, 2.1], ["01", "1", "1"]])
def test_classes_are_told_apart_as_they_are_written(labels):
    assert Counter(balance(rows(labels), Noise(), 3)["label"]) == dict.fromkeys(labels, 3)


def test_blank_texts_do_not_count():
    found = balance(rows([0, 0, 0, 1, 1], [TEXTS[0], " ", None, *TEXTS[1:3]]), Noise())
    assert Counter(row["label"] for row in found if (row["text"] or "").strip()) == {0: 2, 1: 2}
