import math

import evaluate
import numpy as np
import pytest
import sacrebleu
import torch
from datasets import Dataset
from transformers import Trainer, TrainingArguments

from hf_vlaug import load_metric
from tests import tiny

ORIGINALS = ["The soup was very cold today.", "We were in a great room."]
EDITED = ["The soup was very warm today.", "We were in a room again."]


@pytest.fixture
def options(encoder):
    judge = {"model": tiny.trained_victim("wordpiece")}
    helpers = {
        "similarity": {"model": encoder, "device": "cpu"},
        "acceptability": {"model": tiny.causal_lm(), "device": "cpu"},
    }
    return helpers | {"transfer": judge, "label_preservation": judge}


def test_accuracy_is_given_overall_and_by_class_without_unlabelled_rows():
    metric = load_metric("accuracy_under_attack", class_names=np.array(["neg", "pos"]))
    metric.add_batch(predictions=np.array([[2.0, 1.0], [0.0, 1.0], [0.0, 1.0]]), references=torch.tensor([0, 0, 1]))
    metric.add(prediction=-1, reference=1)
    found = metric.compute(predictions=[1, 0], references=["POS", None])
    assert found == {"accuracy_under_attack": 0.6, "accuracy_under_attack_neg": 0.5, "accuracy_under_attack_pos": 2 / 3}
    plain = load_metric("accuracy_under_attack").compute(predictions=[1, 0], references=[1.0, math.nan])
    assert plain["accuracy_under_attack"] == 1


def test_a_metric_serves_as_compute_metrics(make_victim, tmp_path):
    model, tokenizer = make_victim()
    texts, labels = tiny.reviews(8)
    rows = Dataset.from_dict({**tokenizer(texts), "label": [1, *labels[1:]]})
    metric = load_metric("accuracy_under_attack")
    trainer = Trainer(
        model,
        TrainingArguments(tmp_path, use_cpu=True, report_to=[]),
        processing_class=tokenizer,
        compute_metrics=lambda found: metric.compute(predictions=found.predictions, references=found.label_ids),
    )
    logged = trainer.evaluate(rows)
    assert (logged["eval_accuracy_under_attack"], logged["eval_accuracy_under_attack_1"]) == (7 / 8, 4 / 5)


def test_text_metrics_follow_their_formulas(options, encoder):
    metrics = [
        load_metric(name, **options.get(name, {})) for name in ("words_edited", "bleu", "similarity", "acceptability")
    ]
    found = evaluate.combine(metrics).compute(predictions=EDITED, references=ORIGINALS)
    cosines = encoder.similarity_pairwise(encoder.encode(ORIGINALS), encoder.encode(EDITED))
    model, tokenizer = tiny.causal_lm()

    def score(text):
        ids = torch.tensor([[tokenizer.eos_token_id, *tokenizer(text)["input_ids"]]])
        count = ids.shape[1] - 1
        return -model(ids, labels=ids).loss.item() * count / ((5 + count) / 6) ** 0.8

    expected = {
        "words_edited": (1 / 6 + 2 / 6) / 2,
        "bleu": sacrebleu.corpus_bleu(EDITED, [ORIGINALS]).score,
        "similarity_cosine": cosines.mean().item(),
        "similarity_angular": 100 * (1 - cosines.arccos()).mean().item(),
        "acceptability": (sum(map(score, EDITED)) - sum(map(score, ORIGINALS))) / 2,
    }
    assert found == pytest.approx(expected, abs=1e-2)


def test_transfer_takes_names_and_pairs(options):
    metric = load_metric("transfer", **options["transfer"])
    texts = ["A great film.", "A dull film.", "A lovely meal.", "A film."]
    labels = ["positive", "positive", 1, None]
    assert metric.compute(predictions=texts, references=labels) == {"transfer_accuracy": 2 / 3}
    pairs = [("We were in a room.", text) for text in texts]
    assert metric.compute(predictions=pairs, references=labels) == {"transfer_accuracy": 2 / 3}


def test_a_judge_that_names_no_class_is_never_right():
    metric = load_metric("transfer", model=lambda texts: ["I cannot say"] * len(texts), class_names=["no", "yes"])
    assert metric.compute(predictions=["so good", "bad"], references=[0, 0]) == {"transfer_accuracy": 0}
    found = load_metric("accuracy_under_attack").compute(
        predictions=np.array([[np.nan] * 2, [1, 0]]), references=[0, 0]
    )
    assert found["accuracy_under_attack"] == 0.5


def test_label_preservation_leaves_out_originals_that_the_judge_misreads():
    def judge(texts):
        return [[0, 1] if "good" in text else [1, 0] for text in texts]

    names = ("label_preservation", "transfer")
    metric = evaluate.combine([load_metric(name, model=judge, class_names=np.array(["no", "yes"])) for name in names])
    found = metric.compute(
        predictions=["so good", "bad", "good"], references=["yes"] * 3, originals=["good", "good", "ok"]
    )
    assert found == {"label_preservation": 0.5, "label_preservation_rows": 2, "transfer_accuracy": 2 / 3}


@pytest.mark.parametrize(
    "name",
    ["accuracy_under_attack", "words_edited", "similarity", "bleu", "acceptability", "transfer", "label_preservation"],
)
def test_no_rows_give_nan(name, options):
    metric = load_metric(name, **options.get(name, {}))
    assert math.isnan(next(iter(metric.compute(**dict.fromkeys(metric.features, ())).values())))


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("blue", {}, 'the metrics are .*"bleu"'),
        ("bleu", {"predictions": ["a"], "references": ["a", "b"]}, "differ in length"),
        ("bleu", {"predictions": "a film", "references": "a soup"}, "as a list"),
        ("bleu", {"predictions": [None], "references": ["a"]}, "must be texts"),
        ("accuracy_under_attack", {"predictions": [0.7], "references": [1]}, "class numbers"),
        ("accuracy_under_attack", {"predictions": [1], "references": ["pos"]}, "pass class_names"),
    ],
)
def test_bad_input_names_its_cause(name, inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        load_metric(name).compute(**inputs)
