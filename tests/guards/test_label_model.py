import math

import numpy as np
import pytest
import torch
from transformers import pipeline

from hf_vlaug import VLAttack
from hf_vlaug.guards.base import Candidate
from hf_vlaug.guards.label import LabelGuard
from tests import tiny

CLASSES = {0: "NEGATIVE", 1: "POSITIVE"}
ROWS = [(text,) for text in tiny.reviews(12)[0]]
SAFE = {"preset": "safe", "max_confidence": 1, "thesaurus": tiny.ANY_FOR_ANY}


def classes_by(source, rows=ROWS, names=CLASSES):
    return [ruling.label for ruling in LabelGuard(source, names, None, torch.device("cpu")).rulings(rows)]


def by_words(texts):
    return ["positive" if any(word in text.lower() for word in tiny.GOOD) else "negative" for text in texts]


def nli_model():
    names = {"contradiction": 0, "neutral": 1, "entailment": 2}
    return tiny.untrained_victim("bert", "wordpiece", id2label=dict(enumerate(names)), label2id=names)


@pytest.mark.parametrize("options", [{}, {"preset": "typos"}, SAFE], ids=["strong", "typos", "safe"])
def test_only_examples_that_keep_their_label_count(make_attack, options):
    texts, asked = tiny.reviews(8)[0][::2], []  # All are negative.
    free = make_attack(**options)(texts, [0] * 4)
    refused = {result.text for result in free if result.edits}

    def judge(rows):
        asked.extend(rows)
        return [int(row in refused) for row in rows]

    judged = make_attack(label_model=judge, **options)(texts, [0] * 4)
    found = {result.text for result in judged if result.edits}
    assert any(result.edits and result.refusals.get("label") for result in judged)  # The search went on.
    assert found <= set(asked) - refused
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize("scale", [1, 10])
def test_a_model_must_stay_nearly_as_sure_as_it_was_of_the_original(make_victim, monkeypatch, scale):
    leads = {"sure": 4, "nearly as sure": 3.2, "in doubt": 2, "misread": -1}
    guard = LabelGuard(make_victim(), CLASSES, None, torch.device("cpu"))
    monkeypatch.setattr(guard._judge, "outputs", lambda rows: [[0, scale * leads[text]] for (text,) in rows])
    pairs = [("sure", "nearly as sure"), ("sure", "in doubt"), ("sure", "misread"), ("misread", "in doubt")]
    assert guard([Candidate((old,), (new,), 1) for old, new in pairs]) == [True, False, False, True]


def test_a_function_sees_both_sides_of_a_pair(make_attack):
    (texts, labels), seen = tiny.reviews(4), []
    attack = make_attack(label_model=lambda first, second: seen.extend(first) or by_words(second), max_queries=12)
    attack(["We were in a room."] * 4, labels, texts)
    assert set(seen) == {"We were in a room."}


@pytest.mark.parametrize(
    "answers",
    [
        ["negative", " Positive."],
        [0, 1],
        [False, True],
        np.array([[0.9, 0.1], [0.2, 0.8]]),
        torch.tensor([0, 1]),
        [[3.0, -2.0], [-7.0, -6.0]],
        [0.1, 0.8],
        [{"label": "NEGATIVE", "score": 0.9}, {"labels": ["positive", "negative"]}],
        [{"negative": 0.9, "positive": 0.1}, [{"label": "neg", "score": 0.2}, {"label": "pos", "score": 0.8}]],
    ],
    ids=str,
)
def test_a_function_may_answer_in_any_usual_form(answers):
    assert classes_by(lambda _: answers, ROWS[:2]) == [0, 1]


def test_an_answer_that_is_no_class_refuses_and_warns_once():
    answers = ["I cannot say", "mixed", None, {"label": "neutral", "score": 0.9}, [math.nan] * 2]
    with pytest.warns(UserWarning, match="answer of label_model.*is none of") as caught:
        assert classes_by(lambda _: answers, ROWS[:5]) == [None] * 5
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda _: "positive", "label_model must return"),
        (lambda _: [1], r"for 2 texts its answer has the shape \(1,"),
        (lambda _: [[0.1, 0.2, 0.7]] * 2, "label_model gave 3 probabilities for 2 classes"),
        (lambda _: [7, 0], "unknown label"),
        (3, "must be a model's name"),
        (torch.nn.Linear(1, 1), "needs its tokenizer"),
    ],
)
def test_a_faulty_judge_is_named(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        classes_by(source, ROWS[:2])


def test_a_classifiers_classes_are_matched_by_name():
    model, tokenizer = tiny.untrained_victim("bert", "wordpiece", id2label=dict(enumerate(["pos", "mixed", "neg"])))
    for number, expected in enumerate([1, None, 0]):
        model.classifier.bias.data = 50 * torch.eye(3)[number]
        assert classes_by((model, tokenizer), ROWS[:1], {0: "neg", 1: "pos"}) == [expected]
        assert classes_by((model, tokenizer), ROWS[:1]) == [expected]
    with pytest.raises(ValueError, match='has the classes "pos"'):
        classes_by((model, tokenizer), names=dict(enumerate(["ham", "spam", "eggs"])))
    assert classes_by((model, tokenizer), ROWS[:1], {number: f"LABEL_{number}" for number in range(3)}) == [2]


def test_a_judge_must_pick_one_class_a_text():
    several = tiny.untrained_victim("bert", "wordpiece", problem_type="multi_label_classification")
    with pytest.raises(ValueError, match="must pick one class"):
        classes_by(several)


def test_the_best_of_many_classes_counts_however_low_its_score():
    answers = [{"label": "c", "score": 0.2}, 1.0]
    assert classes_by(lambda _: answers, ROWS[:2], dict(enumerate("abc"))) == [2, 1]


def test_stars_are_names():
    assert classes_by(lambda _: [1, 3], ROWS[:2], {0: "1", 1: "2", 2: "3"}) == [0, 2]


@pytest.mark.parametrize(
    "settings", [{}, {"candidate_labels": ["positive", "negative"], "hypothesis_template": "{} a"}]
)
def test_zero_shot_answers_as_the_pipeline_does(settings):
    model, tokenizer = nli_model()
    for weight in model.bert.encoder.parameters():
        weight.data *= 4  # So that its answers vary.
    pipe = pipeline("zero-shot-classification", model, tokenizer=tokenizer, device="cpu", **settings)
    answers = pipe([text for (text,) in ROWS], **{"candidate_labels": ["negative", "positive"]} | settings)
    expected = [int(answer["labels"][0] == "positive") for answer in answers]
    assert set(expected) == {0, 1}
    assert classes_by(pipe) == expected
    assert classes_by(pipe, [tuple(text.split(" ", 1)) for (text,) in ROWS]) == expected
    assert settings or classes_by((model, tokenizer)) == expected


def test_an_nli_model_judges_an_nli_victim_directly_and_refuses_nameless_classes():
    model, tokenizer = nli_model()
    model.classifier.bias.data[2] = 50
    assert classes_by(
        (model, tokenizer), [("a", "b")], dict(enumerate(["entailment", "neutral", "contradiction"]))
    ) == [0]
    with pytest.raises(ValueError, match="say nothing"):
        classes_by((model, tokenizer), names={0: "LABEL_0", 1: "LABEL_1", 2: "LABEL_2"})


def test_a_named_judge_is_saved_and_a_function_must_be_given_again(model_folders, tmp_path):
    folders = dict(model_folders)
    name = folders.pop("model")
    VLAttack.from_pretrained(name, "strong", label_model=name, **folders).save_pretrained(tmp_path / "named")
    results = VLAttack.from_pretrained(tmp_path / "named", max_queries=10)(*tiny.reviews(4))
    assert all(result.status == "failed" and result.refusals["label"] for result in results)  # It is the victim.
    VLAttack.from_pretrained(name, "strong", label_model=by_words, **folders).save_pretrained(tmp_path / "own")
    with pytest.raises(ValueError, match='does not record "label_model"'):
        VLAttack.from_pretrained(tmp_path / "own")


@pytest.mark.parametrize("form", ["pair", "folder", "pipeline", "wrapped", "chance", "row"])
def test_a_single_logit_is_read_as_a_sigmoid(tmp_path, form):
    model, tokenizer = tiny.untrained_victim("bert", "wordpiece", id2label={0: "negative"})
    model.config.problem_type, pipe = None, pipeline("text-classification", model, tokenizer=tokenizer, device="cpu")
    for bias, label in ((3, 0), (-3, 1)):
        model.classifier.bias.data.fill_(bias)
        model.classifier.weight.data.zero_()
        for part in (model, tokenizer):
            part.save_pretrained(tmp_path / str(label))
        judge = {
            "pair": (model, tokenizer),
            "folder": tmp_path / str(label),
            "pipeline": pipe,
            "wrapped": lambda texts: pipe(texts),
            "chance": lambda texts: [1 - answer["score"] for answer in pipe(texts)],
            "row": lambda texts: [[1 - answer["score"]] for answer in pipe(texts)],
        }[form]
        assert classes_by(judge, ROWS[:2]) == [label] * 2


@pytest.mark.parametrize(
    ("answer", "advice"), [([2.5], "sigmoid"), ({"label": "LABEL_0", "score": 0.1}, "score alone")]
)
def test_a_single_score_that_cannot_be_read_is_refused(answer, advice):
    with pytest.raises(ValueError, match=advice):
        classes_by(lambda texts: [answer] * len(texts))
