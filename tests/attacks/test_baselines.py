"""What is particular to each baseline. The contract suite covers what all attacks share."""

import math

import numpy as np
import pytest
import torch

from hf_vlaug import TYC, BertAttack, TextFooler, WordTable
from hf_vlaug.attacks.masked_lm import MaskedLM, Passage
from tests import tiny

WEIGHTS = {"great": 3, "lovely": 2, "fine": 0.5, "tasty": 1, "warm": 0.1, "awful": -3, "dull": -1}


def by_lexicon(texts):
    scores = [sum(WEIGHTS.get(word.strip(".").lower(), 0) for word in text.split()) - 0.01 for text in texts]
    return [[1 / (1 + math.exp(score)), 1 / (1 + math.exp(-score))] for score in scores]


def table(*groups):
    words = [word for group in groups for word in group]
    return WordTable(words, torch.eye(len(groups))[[n for n, group in enumerate(groups) for _ in group]])


@pytest.fixture
def fooler(make_attack):
    return lambda function=by_lexicon, **options: make_attack(victim=[function], attack_class=TextFooler, **options)


def test_textfooler_swaps_the_most_important_word_first_and_keeps_the_most_damaging_swap(fooler):
    vectors = table(["great", "lovely", "fine"], ["tasty", "dull"], ["the", "awful"])
    attack = fooler(word_vectors=vectors, max_edit_ratio=1, min_similarity=-1)
    (result,) = attack(["The soup was tasty and great."], [1])
    assert result.text == "The soup was dull and fine."  # "The" is a stop word, or "Awful" would have been used.
    assert result.queries == 1 + 3 + 2 + 1


def test_textfooler_takes_the_most_similar_flip(fooler, encoder):
    text, flips = "The soup was great.", ["awful", "dull", "cold", "stale"]
    (result,) = fooler(word_vectors=table(["great", *flips]), min_similarity=-1)([text], [1])
    candidates = [text.replace("great", word) for word in flips]
    cosines = encoder.similarity(encoder.encode(text), encoder.encode(candidates))
    assert result.text == candidates[cosines.argmax()]


def test_textfooler_leaves_distant_words_alone(fooler):
    vectors = WordTable(["great", "awful"], torch.tensor([[1, 0], [0.4, 0.92]]))
    statuses = [
        fooler(word_vectors=vectors, min_word_similarity=floor)(["The soup was great."], [1])[0].status
        for floor in (0.5, 0.3)
    ]
    assert statuses == ["failed", "success"]


def test_textfooler_without_vectors_says_so_and_runs(make_attack):
    with pytest.warns(UserWarning, match="no counter-fitted vectors"):
        attack = make_attack(attack_class=TextFooler, word_vectors=None, min_word_similarity=-1)
    assert "success" in {result.status for result in attack(*tiny.reviews(4))}


def test_ranking_a_long_text_leaves_queries_for_the_swaps(fooler):
    (result,) = fooler(max_queries=40)(["A great " + "soup " * 200], [1])
    assert result.status == "success"


@pytest.mark.full_precision
@pytest.mark.parametrize("attack_class", [TextFooler, BertAttack])
def test_a_function_is_attacked_as_its_model_is(make_attack, make_victim, attack_class):
    model, tokenizer = make_victim()
    seen = []

    def predict(texts, pairs):
        seen.extend(pairs)
        return model(**tokenizer(texts, pairs, padding=True, return_tensors="pt").to(model.device)).logits.softmax(1)

    seconds, labels = tiny.reviews(8)
    rows = ["We were in a room."] * 8, [("bad", "good")[label] for label in labels], seconds
    found = make_attack(victim=[predict], attack_class=attack_class, class_names=["bad", "good"])(*rows)
    expected = make_attack(attack_class=attack_class)(rows[0], labels, seconds)
    assert [(result.pair, result.queries) for result in found] == [(result.pair, result.queries) for result in expected]
    assert "success" in {result.status for result in found}
    assert len(seen) == sum(result.queries for result in found)


def test_a_function_that_answers_only_0_or_1_can_be_attacked(fooler):
    (result,) = fooler(lambda texts: np.round(by_lexicon(texts)))(["The soup was great."], [1])
    assert (result.status, result.prediction) == ("success", 0)


def test_a_function_goes_through_map_and_its_cache_follows_the_function(fooler):
    datasets = pytest.importorskip("datasets")
    from hf_vlaug import Augmenter

    rows = datasets.Dataset.from_dict({"text": ["The soup was great."], "label": [1]})
    fooled, firm = (rows.map(Augmenter(fooler(f)), batched=True) for f in (by_lexicon, lambda t: [[0, 1]] * len(t)))
    assert (len(fooled), len(firm)) == (2, 1)
    assert fooled._fingerprint != firm._fingerprint


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts: [[2.5, -1.0]] * len(texts), "apply softmax"),
        (lambda texts: [[math.nan, 0.5]] * len(texts), "not .nan"),
        (lambda texts: [[0.3, 0.7]] * 2, r"shape \(2,"),
        (lambda texts: [{"label": "POSITIVE", "score": 0.9}] * len(texts), "Give class_names"),
        ("a-hub/name", "use from_pretrained"),
    ],
)
def test_a_function_that_gives_no_probabilities_is_refused(fooler, function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fooler(function)


def test_a_function_may_answer_with_a_data_frame(fooler):
    pandas = pytest.importorskip("pandas")
    (result,) = fooler(lambda texts: pandas.DataFrame(by_lexicon(texts)))(["The soup was great."], [1])
    assert result.status == "success"


@pytest.mark.full_precision
def test_tyc_swaps_the_deciding_word_for_its_opposite(make_attack):
    texts, labels = tiny.reviews(12)
    results = make_attack(attack_class=TYC, max_edits=1, max_steps=3, step_size=10, min_similarity=-1)(texts, labels)
    swaps = [{text[e.start : e.end], e.text} for text, result in zip(texts, results, strict=True) for e in result.edits]
    assert sum(not swap.isdisjoint(tiny.GOOD) and not swap.isdisjoint(tiny.BAD) for swap in swaps) >= 4


def test_tyc_never_tries_a_word_twice_in_one_place(make_attack):
    attack = make_attack(attack_class=TYC, step_size=1e-3, max_steps=6, guards=[lambda _, new: [False] * len(new)])
    seen = []
    attack.model.register_forward_pre_hook(
        lambda _, __, given: seen.append(given["input_ids"][0, 1].item()), with_kwargs=True
    )
    attack(["great"], [1])
    assert len(set(seen)) == 7
    assert len(seen) <= 7 + 2  # The original and the one flip are checked again.


def test_a_white_box_attack_refuses_a_function(make_attack):
    with pytest.raises(TypeError, match="TextFooler and BertAttack also take"):
        make_attack(victim=(by_lexicon, None), attack_class=TYC)


def test_unmasked_suggestions_are_the_masked_lms_own_whole_words():
    model, tokenizer = tiny.masked_lm("wordpiece")
    texts = ["The soup was cold.", "A dull film and a very poor meal today."]
    found = MaskedLM(model, tokenizer).suggest_unmasked(
        [Passage(texts[0], (4, 13), 30), Passage(texts[1], (2,), 20)], 512
    )

    def expected(text, position, count):
        best = model(**tokenizer(text, return_tensors="pt")).logits[0, position].argsort(descending=True)
        return [token for token in tokenizer.convert_ids_to_tokens(best) if token in tiny.WORDS][:count]

    assert found == [[expected(texts[0], 2, 30), expected(texts[0], 4, 30)], [expected(texts[1], 2, 20)]]


def test_bert_attack_reaches_a_word_late_in_a_long_text_with_one_masked_lm_pass(make_attack):
    attack = make_attack(victim=[by_lexicon], attack_class=BertAttack)
    passes = []
    with attack.recipe.search.proposers[0].masked_lm.model.register_forward_hook(lambda *_: passes.append(1)):
        (result,) = attack(["the " * 700 + "tasty and warm."], [1])
    assert (result.status, len(passes)) == ("success", 1)


@pytest.mark.parametrize(("attack_class", "ratio"), [(TextFooler, 1), (BertAttack, 0.4), (TYC, 0.1)])
def test_presets_give_the_papers_budget_or_the_shared_guards(make_attack, attack_class, ratio):
    assert make_attack(attack_class=attack_class, preset="paper").config.max_edit_ratio == ratio
    attack = make_attack(attack_class=attack_class, preset="safe", max_perplexity_ratio=0.01, max_queries=20)
    results = attack(*tiny.reviews(2))
    assert "success" not in {result.status for result in results}
    assert any("fluency" in result.refusals for result in results)


def test_textfooler_needs_no_encoder(fooler):
    (result,) = fooler(similarity_model=None, min_similarity=-1)(["The soup was great."], [1])
    assert result.status == "success"
