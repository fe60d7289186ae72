"""The core of the contract for each kind of victim and goal, with oracles that use none of our code."""

import copy

import numpy as np
import pytest
import torch
from transformers import AutoModelForQuestionAnswering, pipeline

from hf_vlaug import VLAttack, audit
from hf_vlaug.text.edits import apply_edits
from tests import tiny

PROMPT = "The soup {text} it was"
WORDS = ["awful", "great"]
OPTIONS = {
    "strong": {"preset": "strong", "max_queries": 25},
    "typos": {"preset": "typos", "max_queries": 25},
    "safe": {"preset": "safe", "max_queries": 25, "thesaurus": tiny.ANY_FOR_ANY, "max_confidence": 1},
}


@torch.no_grad()
def logits_of(model, tokenizer, *texts, **inputs):
    return model(**tokenizer(*texts, return_tensors="pt"), **inputs).logits[0]


def classifier():
    return copy.deepcopy(tiny.trained_victim("wordpiece"))


def probabilities(texts):
    return np.stack([logits_of(*tiny.trained_victim("wordpiece"), text).softmax(dim=0) for text in texts])


def plain_answer(text):
    return int(probabilities([text]).argmax())


def a_pipeline():
    model, tokenizer = classifier()
    return [pipeline("text-classification", model, tokenizer=tokenizer, device="cpu")], {}, plain_answer


def single_logit():
    model, tokenizer = classifier()
    weight, bias = model.classifier.weight.data, model.classifier.bias.data
    model.classifier, model.config.num_labels = torch.nn.Linear(weight.shape[1], 1), 1
    model.classifier.weight.data, model.classifier.bias.data = weight[1:] - weight[:1], bias[1:] - bias[:1]
    return [model, tokenizer], {}, lambda text: int(logits_of(model, tokenizer, text) > 0)


def function():
    return [probabilities], {}, plain_answer


def class_only():
    def name(texts):
        return [f" {WORDS[plain_answer(text)].title()}." for text in texts]

    return [name], {"class_names": WORDS}, plain_answer


def causal():
    model, tokenizer = tiny.causal_lm()
    ids = [tokenizer.encode(f" {word}")[0] for word in WORDS]
    with torch.no_grad():  # Evens the two words out, so that an edit can tip them.
        model = copy.deepcopy(model)
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
        states = model.transformer(**tokenizer(PROMPT.format(text="a soup."), return_tensors="pt"))[0][0, -1]
        model.lm_head.weight[ids] -= (model.lm_head.weight[ids] @ states)[:, None] * states / states.square().sum()

    def answer(text):
        return int(logits_of(model, tokenizer, PROMPT.format(text=text))[-1, ids].argmax())

    return [model, tokenizer], {"prompt": PROMPT, "class_names": WORDS}, answer


def zero_shot():
    model, tokenizer = tiny.untrained_victim(
        "bert", "wordpiece", id2label={0: "neutral", 1: "entailment"}, initializer_range=0.5
    )
    model.config.label2id = {"neutral": 0, "entailment": 1}
    pipe = pipeline("zero-shot-classification", model, tokenizer=tokenizer, device="cpu", hypothesis_template="a {}")
    names = ["soup", "film was"]
    return [pipe], {"class_names": names}, lambda text: names.index(pipe(text, names)["labels"][0])


def multi_label():
    model, tokenizer = classifier()
    model.config.problem_type = "multi_label_classification"
    return [model, tokenizer], {}, lambda text: tuple((logits_of(model, tokenizer, text) > 0).nonzero()[:, 0].tolist())


@pytest.mark.parametrize(
    ("make", "preset"),
    [
        *((make, "strong") for make in (a_pipeline, single_logit, class_only, causal, zero_shot, multi_label)),
        *((make, "typos") for make in (function, class_only, causal, multi_label)),
        *((make, "safe") for make in (function, class_only, multi_label)),
    ],
)
def test_a_success_holds_within_the_limits(make_attack, make, preset):
    victim, arguments, answer = make()
    attack, texts = make_attack(victim=victim, **arguments, **OPTIONS[preset]), tiny.reviews(10)[0]
    results = attack(texts, "predicted")
    assert [result.label for result in results] == list(map(answer, texts))
    assert max(result.queries for result in results) <= 25
    assert "success" in {result.status for result in results}
    for text, result in zip(texts, results, strict=True):
        assert apply_edits(text, result.edits) == result.text
        assert result.prediction == answer(result.text)
        assert (result.prediction != result.label) == (result.status == "success")
    labels = [list(r.label) if make is multi_label else r.label for r in results]
    assert attack(texts[2:3], labels[2:3])[0].text == results[2].text


def test_a_sequence_to_sequence_model_reads_the_prompt_whole(make_attack):
    model, tokenizer = tiny.untrained_translator("bart", "bpe")
    tokenizer.model_max_length, seen = 16, []
    attack = make_attack("bpe", (model, tokenizer), prompt=PROMPT, class_names={"bad": "awful", "good": "great"})
    model.register_forward_pre_hook(lambda _, __, inputs: seen.extend(inputs["input_ids"].tolist()), with_kwargs=True)
    (result,) = attack(["a film " * 20], "predicted")
    assert result.text.endswith("a film " * 10)
    for text in tokenizer.batch_decode(seen[-5:], skip_special_tokens=True):
        assert text.startswith("The soup ")
        assert text.endswith(" it was")


@pytest.mark.parametrize("preset", ["strong", "paper", "typos", "evasion"])
def test_a_function_gets_no_text_twice_and_no_more_than_the_cap(make_attack, preset):
    sent = []
    predict = [lambda texts: sent.extend(texts) or probabilities(texts)]
    attack = make_attack(victim=predict, preset=preset, class_names=WORDS, max_queries=7)
    text = "The film and the room were great in a warm cinema today."
    results = attack([text, text], "predicted")
    assert 1 < len(sent) == len(set(sent)) == results[0].queries <= 7


def test_a_function_that_failed_is_asked_afresh(make_attack):
    def predict(texts):
        if answer == "great" and texts != ["a fine film"]:
            raise ConnectionError
        return [answer] * len(texts)

    attack, answer = make_attack(victim=[predict], preset="typos", class_names=WORDS), "great"
    with pytest.raises(ConnectionError):
        attack(["a fine film"], ["great"])
    answer = "awful"
    assert attack(["a fine film"], ["great"])[0].reason == "already misclassified"


def test_a_single_logit_speaks_for_the_class_that_it_names(make_attack):
    (model, tokenizer), _, answer = single_logit()
    model.config.id2label, texts = {0: "great"}, tiny.reviews(6)[0]
    attack = make_attack(victim=(model, tokenizer), preset="typos", class_names=WORDS[::-1], max_queries=1)
    assert {result.status for result in attack(texts, [WORDS[answer(text)] for text in texts])} == {"failed"}


def test_an_answer_that_is_no_class_is_no_success(make_attack):
    attack = make_attack(
        victim=[lambda texts: ["great" if t == "a fine film" else "Hm?" for t in texts]], class_names=WORDS
    )
    with pytest.warns(UserWarning, match="none of"):
        results = attack(["a fine film", "a dull film"], ["great", "awful"])
    assert [(result.status, result.prediction) for result in results] == [("failed", 1), ("skipped", None)]


@pytest.mark.parametrize("form", ["model", "method", "svm"])
def test_scikit_learn_names_its_own_classes(make_attack, form):
    from sklearn import feature_extraction, linear_model, pipeline, svm

    texts, labels = tiny.reviews(200)
    head = svm.LinearSVC() if form == "svm" else linear_model.LogisticRegression()
    model = pipeline.make_pipeline(feature_extraction.text.CountVectorizer(), head).fit(
        texts, [WORDS[n] for n in labels]
    )
    attack = make_attack(
        victim=[model.predict_proba if form == "method" else model],
        class_names=WORDS[::-1] if form == "model" else None,
    )
    results = attack(texts[:4], [WORDS[n] for n in labels[:4]])
    assert list(model.predict([result.text for result in results])) == [WORDS[1 - n] for n in labels[:4]]


@pytest.mark.parametrize("has_gradients", [True, False])
def test_a_success_reaches_its_target(make_attack, has_gradients):
    names = ["none", "soup", "film", "room"]
    model, tokenizer = tiny.untrained_victim(
        "bert", "wordpiece", id2label=dict(enumerate(names)), initializer_range=0.5
    )

    def predict(texts):
        return torch.stack([logits_of(model, tokenizer, text).softmax(dim=0) for text in texts])

    victim, texts = (model, tokenizer) if has_gradients else [predict], tiny.reviews(12)[0]
    labels = predict(texts).argmax(dim=1).tolist()
    wanted = [(label + 1 + number % 3) % 4 for number, label in enumerate(labels)]
    attack = make_attack(victim=victim, class_names=names, target=names[labels[0]], max_queries=40)
    found = [(r, target) for r, target in zip(attack(texts, labels, target=wanted), wanted, strict=True) if r.edits]
    assert found
    assert all(predict([result.text]).argmax() == target for result, target in found)
    assert attack(texts[:1], labels[:1])[0].reason == "already the target"
    with pytest.raises(ValueError, match=r"target must be a class.*soop"):
        make_attack(victim=victim, class_names=names, target="soop")


def test_only_the_named_label_counts_and_labels_may_be_written_in_many_ways(make_attack):
    (model, tokenizer), _, answer = multi_label()
    attack, texts = make_attack(victim=(model, tokenizer), target="positive"), tiny.reviews(8)[0]
    sets = list(map(answer, texts))
    results = attack(texts, [[float(n in own) for n in range(2)] for own in sets])
    assert {(1 in own) != (1 in answer(r.text)) for r, own in zip(results, sets, strict=True) if r.edits} == {True}
    assert attack(texts, [", ".join(model.config.id2label[n].lower() for n in own) for own in sets]) == results


def test_what_is_not_supported_is_named():
    tokenizer = tiny.make_tokenizer("wordpiece")
    answerer = AutoModelForQuestionAnswering.from_config(tiny.make_config("bert", tokenizer))
    several = pipeline("zero-shot-classification", zero_shot()[0][0].model, tokenizer=tokenizer, multi_label=True)
    refused = {
        "multi-label zero-shot": ([several], {"class_names": WORDS}),
        "question answering": ([answerer, tokenizer], {}),
        "regression": (tiny.untrained_victim("bert", "wordpiece", num_labels=1, problem_type="regression"), {}),
        '"fill-mask"': ([pipeline("fill-mask", tiny.masked_lm("wordpiece")[0], tokenizer=tokenizer, device="cpu")], {}),
        "Give prompt": (tiny.causal_lm(), {}),
        "{text} once": (tiny.causal_lm(), {"prompt": "Say", "class_names": WORDS}),
        "same token": (tiny.causal_lm(), {"prompt": PROMPT, "class_names": ["great", "great film"]}),
        "class_names": ([lambda texts: ["great"] * len(texts)], {}),
    }
    for message, (victim, arguments) in refused.items():
        with pytest.raises(ValueError, match=message):
            VLAttack(*victim, preset="typos", **arguments)


@pytest.mark.cpu
@pytest.mark.filterwarnings("ignore:torch")
def test_a_quantised_model_is_refused_and_can_be_attacked_as_a_function(make_victim):
    model, tokenizer = make_victim()
    pipe = pipeline("text-classification", model, tokenizer=tokenizer, device="cpu")
    pipe.model = torch.ao.quantization.quantize_dynamic(model.float(), {torch.nn.Linear})
    with pytest.raises(ValueError, match="has quantised gives no gradients"):
        VLAttack(pipe, preset="typos")
    results = VLAttack(lambda texts: pipe(texts, top_k=None), preset="typos")(*tiny.reviews(4))
    assert "success" in {result.status for result in results}
    data = dict(zip(("text", "label"), tiny.reviews(4), strict=True))
    assert audit(pipe, data, tests=["noise"], fail_under={"clean": 0.5}, progress=False).passed  # It needs no gradient.
