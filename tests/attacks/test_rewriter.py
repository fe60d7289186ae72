import pytest

from hf_vlaug.text.edits import apply_edits
from tests import tiny

TEXT = "  The soup was great for {name} today.\n"


def attacked(make_attack, *rewrites, **options):
    (result,) = make_attack(rewriter=lambda texts: [rewrites] * len(texts), min_similarity=-1, **options)([TEXT], [1])
    return result


def test_the_smallest_rewrites_that_fool_the_victim_come_back_whole(make_attack):
    rewrites = "We were in a cold, awful room for {name}", "The soup was lovely for {name} today.", TEXT
    result = attacked(make_attack, *rewrites, "The meal was awful for {name} today.", num_examples=3)
    found = [result, *result.alternatives]
    assert [r.text for r in found] == ["  The meal was awful for {name} today.\n", f"  {rewrites[0]}\n"]
    assert all(apply_edits(TEXT, r.edits) == r.text for r in found)
    assert [(TEXT[e.start : e.end], e.text) for e in result.edits] == [("soup", "meal"), ("great", "awful")]


@pytest.mark.parametrize(
    ("rewrite", "options", "refusal"),
    [
        ("The soup was awful for Ann today.", {}, "limits"),
        ("The soup was awful for {name}s today.", {}, "limits"),
        ("The soup was awful for {name} today, http://a.org", {}, "limits"),
        ("The meal was awful for {name} today.", {"protected_words": ["soup"]}, "limits"),
        ("The soup was a very awful meal for {name} today.", {"protected_words": ["awful meal"]}, "limits"),
        ("The soup was cold and awful for {name} today.", {"max_edits": 2}, "limits"),
        ("The soup was awful [SEP] for {name} today.", {}, "limits"),
        ("The soup was not awful for {name} today.", {"preset": "safe", "max_confidence": 1}, "meaning"),
        ("The soup was awful for {name} today.", {"label_model": lambda texts: [0] * len(texts)}, "label"),
    ],
)
def test_rewrites_meet_the_limits_and_the_guards(make_attack, rewrite, options, refusal):
    result = attacked(make_attack, rewrite, **options)
    assert (result.status, result.text, result.refusals) == ("failed", TEXT, {refusal: 1})


def test_a_placeholder_may_move_and_size_is_counted_in_words(make_attack):
    assert attacked(make_attack, "For {name}, the soup was awful.").status == "success"
    assert "meal" in attacked(make_attack, "awful for {name} today.", "The meal was awful for {name} again.").text


def test_it_is_asked_once_in_a_batch_about_the_side_that_is_edited(make_attack):
    (texts, labels), calls = tiny.reviews(6), []
    attack = make_attack(rewriter=lambda rows: calls.append(rows) or ["It was cold."] * len(rows), min_similarity=-1)
    results = attack(["We were in a room."] * 6, labels, texts)
    assert calls == [texts]
    assert [result.pair == "It was cold." for result in results] == list(map(bool, labels))


@pytest.mark.parametrize(
    ("answer", "message"), [("a", "must return a list"), ([], "0 answers for 1"), ([[{"text": "a"}]], "one rewrite is")]
)
def test_a_faulty_answer_is_named(make_attack, answer, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make_attack(rewriter=lambda _: answer)([TEXT], [1])
