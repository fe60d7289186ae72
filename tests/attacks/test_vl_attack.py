import pytest
import torch
from transformers import AutoModelForMaskedLM

from hf_vlaug import VLAttack
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.text.edits import apply_edits
from tests import tiny


def test_strong_fools_the_victim_with_one_edit_and_few_queries(attack):
    results = attack(*tiny.reviews(30))
    assert [(result.status, len(result.edits)) for result in results] == [("success", 1)] * 30
    assert sum(result.queries for result in results) / 30 < 8


@pytest.mark.parametrize("preset", ["strong", "paper"])
@pytest.mark.parametrize("kind", ["replace", "insert", "delete"])
def test_each_edit_kind_succeeds_alone(make_attack, preset, kind):
    results = make_attack(preset=preset, edit_kinds=[kind], max_edit_ratio=0.5)(*tiny.reviews(20))
    assert {edit.kind for result in results for edit in result.edits} == {kind}


def test_no_edit_of_a_success_can_be_dropped(make_attack):
    attack = make_attack(max_edit_ratio=1.0, min_similarity=-1)
    texts = [
        f"{word} soup and {word} staff, {word} room, {word} film and a {word} meal" for word in tiny.GOOD + tiny.BAD
    ]
    labels = [1] * 6 + [0] * 6
    results = attack(texts, labels)
    assert any(len(result.edits) > 1 for result in results)
    for text, label, result in zip(texts, labels, results, strict=True):
        for edit in result.edits:
            rest = apply_edits(text, [other for other in result.edits if other != edit])
            assert tiny.predict(attack.model, attack.tokenizer, rest) == label


@pytest.mark.parametrize("preset", ["strong", "paper"])
def test_the_search_goes_on_after_a_refusal(make_attack, preset):
    options = {"preset": preset, "edit_kinds": ["replace"]}
    texts = ["The soup we were in for today was very cold again"]
    (first,) = make_attack(**options)(texts, [0])
    guard = lambda _, candidates: [candidate != first.text for candidate in candidates]  # noqa: E731
    (second,) = make_attack(**options, guards=[guard])(texts, [0])
    assert first.status == second.status == "success"
    assert first.text != second.text


def test_a_long_text_is_screened_on_excerpts(attack):
    texts, labels = tiny.reviews(6, length=200)
    widths = []
    attack.model.register_forward_pre_hook(
        lambda _, __, inputs: widths.extend(inputs["attention_mask"].sum(1).tolist()), with_kwargs=True
    )
    results = attack(texts, labels)
    assert sum(result.status == "success" for result in results) >= 4
    assert len(widths) >= sum(result.queries for result in results)
    assert sum(width < 30 for width in widths) > 2 * (sum(width >= 30 for width in widths) - 2 * len(texts))


@pytest.mark.full_precision
def test_queries_count_the_texts_that_the_victim_ran(attack):
    rows = []
    attack.model.register_forward_pre_hook(
        lambda _, __, inputs: rows.append(len(inputs["input_ids"])), with_kwargs=True
    )
    results = attack(*tiny.reviews(12))
    final_checks = len(results) + sum(result.status == "success" for result in results)
    assert sum(result.queries for result in results) == sum(rows) - final_checks


def test_the_largest_batch_does_not_grow_with_the_rows(make_attack):
    attack = make_attack(max_queries=1, batch_tokens=512)
    sizes = []
    attack.model.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(inputs["input_ids"].numel()), with_kwargs=True
    )
    largest = []
    for rows in (100, 3_000):
        attack(["The soup was cold."] * rows, [0] * rows)
        largest.append(max(sizes))
    assert largest[0] == largest[1]


@pytest.mark.parametrize("family", ["bpe", "sentencepiece"])
def test_candidates_travel_as_words_between_vocabularies(make_attack, family):
    results = make_attack(family, masked_lm=tiny.masked_lm("wordpiece"))(*tiny.reviews(10))
    assert {result.status for result in results} == {"success"}
    assert {edit.text.strip().lower() for result in results for edit in result.edits} <= {"", *tiny.WORDS}


def test_many_classes(make_attack):
    model, tokenizer = tiny.untrained_victim("bert", "wordpiece", num_labels=50, initializer_range=0.5)
    texts, _ = tiny.reviews(8)
    labels = [tiny.predict(model, tokenizer, text) for text in texts]
    for result, label in zip(make_attack(victim=(model, tokenizer))(texts, labels), labels, strict=True):
        assert result.prediction == tiny.predict(model, tokenizer, result.text) != label


@pytest.mark.parametrize("ablation", [{"blank": "mask"}, {"deletion": "random"}])
def test_an_ablation_changes_the_search(make_attack, ablation):
    options = {"preset": "paper", "edit_kinds": ["insert", "delete"], "max_edit_ratio": 0.5}
    rows = tiny.reviews(30)
    assert make_attack(**options, **ablation)(*rows) != make_attack(**options)(*rows)


def test_the_paper_preset_finds_the_sensitive_gaps_of_a_long_text(make_attack, monkeypatch):
    """With one gap a step, chance would choose another for each seed."""
    monkeypatch.setattr("hf_vlaug.attacks.searches.paper._MOST_GAPS", 1)
    options = {"preset": "paper", "edit_kinds": ["insert"], "min_similarity": -1}
    first, other = (make_attack(**options, seed=seed)(*tiny.reviews(12)) for seed in (1, 2))
    assert first == other
    assert any(result.edits for result in first)


def test_the_seed_steers_the_paper_preset(make_attack):
    rows = tiny.reviews(12)
    first, again, other = (make_attack(preset="paper", seed=seed)(*rows) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_torch_mode_changes_nothing(make_attack, make_victim, context):
    rows, victim = tiny.reviews(4), make_victim()
    expected = make_attack(victim=victim)(*rows)
    with context():
        assert make_attack(victim=victim)(*rows) == expected


def test_the_recipe_rejects_what_a_search_got_wrong(make_attack):
    class Careless(Search):
        def find(self, row, spent):
            yield from ()
            the, _, _, cold = (site for site in row.sites if not site.is_gap)
            flipped, cut = row.original.changed(cold, "great"), row.original.changed(cold._replace(end=18), "superb")
            unedited, unfooled, too_many = row.original, row.original.changed(the, "a"), flipped.changed(the, "a")
            return [unedited, unfooled, too_many, cut, row.original.changed(cold, "lovely"), flipped][next(calls)]

    calls = iter(range(6))
    attack = make_attack(num_examples=6, protected_words=["lovely"])
    attack.recipe.search = Careless()
    (result,) = attack(["The soup was cold."], [0])
    assert (result.text, result.alternatives) == ("The soup was great.", ())


def test_labels_may_be_names_or_tensors(attack, no_warnings):
    texts, labels = tiny.reviews(6)
    expected = attack(texts, labels)
    assert attack(texts, [("Negative", "positive")[label] for label in labels]) == expected
    assert attack(iter(texts), torch.tensor(labels)) == expected


def test_accuracy_far_under_chance_warns_of_label_order(attack):
    texts, labels = tiny.reviews(8)
    with pytest.warns(UserWarning, match="label order"):
        attack(texts, [1 - label for label in labels])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("one text", [0]), TypeError, "texts must be a list"),
        ((["a"], 0), TypeError, "labels must be a list"),
        ((["a", 3], [0, 0]), TypeError, "item 1 is of type int"),
        ((["a", "b"], [0]), ValueError, "2 texts but 1 labels"),
        ((["a"], [0], ["b", "c"]), ValueError, "1 texts but 2 text_pairs"),
        ((["a"], [2]), ValueError, "unknown label 2"),
        ((["a\ud83d"], [0]), ValueError, "surrogate"),
    ],
)
def test_bad_rows_are_refused(attack, arguments, error, message):
    with pytest.raises(error, match=message):
        attack(*arguments)


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "gentle"},
        {"max_edit_ratio": 10},
        {"max_edit_ratio": 0},
        {"min_similarity": float("nan")},
        {"max_queries": 0},
        {"num_examples": 1.5},
        {"edit_kinds": ["swap"]},
        {"edit_kinds": []},
        {"edit": "third"},
        {"precision": "half"},
        {"protected_words": [1]},
        {"max_edit_rate": 0.1},
        {"guards": ["meaning"]},
    ],
    ids=str,
)
def test_a_bad_option_is_named(make_attack, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        make_attack(**options)


def test_a_guard_must_answer_for_every_pair(make_attack):
    with pytest.raises(ValueError, match="one bool a pair"):
        make_attack(guards=[lambda originals, candidates: []])(*tiny.reviews(2))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_labels": 1, "problem_type": "regression"}, "regression"),
        ({"num_labels": 3, "problem_type": "regression"}, "regression"),
    ],
)
def test_other_heads_are_refused(make_attack, settings, message):
    with pytest.raises(ValueError, match=message):
        make_attack(victim=tiny.untrained_victim("bert", "wordpiece", **settings))


def test_a_model_that_is_no_classifier_is_refused(make_attack, model_folders):
    model = AutoModelForMaskedLM.from_pretrained(model_folders["masked_lm"])
    with pytest.raises(ValueError, match="AutoModelForSequenceClassification"):
        make_attack(victim=(model, tiny.make_tokenizer("wordpiece")))
    with pytest.raises(ValueError, match="not a trained classifier"):
        VLAttack.from_pretrained(model_folders["masked_lm"])


def test_a_masked_lm_without_its_head_is_refused(make_attack, model_folders):
    with pytest.raises(ValueError, match="not a trained masked LM"):
        make_attack(masked_lm=model_folders["model"])


def test_a_table_is_no_list_of_texts_and_pandas_gaps_are_skipped(attack):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"text": ["A cold soup.", None], "label": [0, 0]}).convert_dtypes()
    for table in (frame, frame.to_dict("list")):
        with pytest.raises(TypeError, match="must be one column"):
            attack(table, [0, 0])
    assert [result.reason for result in attack(frame["text"], frame["label"])] == [None, "blank"]


def tokens_run(attack, text):
    sizes = []
    hook = attack.model.register_forward_pre_hook(
        lambda _, __, given: sizes.append(given["input_ids"].numel()), with_kwargs=True
    )
    with hook:
        (result,) = attack([text], [1])
    assert result.status == "failed"
    return sum(sizes)


@pytest.mark.parametrize("preset", ["strong", "paper"])
def test_the_default_cap_counts_tokens(make_attack, make_victim, preset):
    model, tokenizer = make_victim()
    model.classifier.bias.data[1] += 100
    attack = make_attack(victim=(model, tokenizer), preset=preset)
    assert attack.config.max_query_tokens == 40_000
    assert 5_000 < tokens_run(attack, "great " * 700) <= 40_000
    assert (
        tokens_run(make_attack(victim=(model, tokenizer), preset=preset, max_query_tokens=4000), "great " * 700) <= 5000
    )
    assert make_attack(preset=preset, max_queries=5000).config.max_query_tokens is None


def test_a_search_that_makes_no_progress_stops(make_attack, make_victim):
    model, tokenizer = make_victim()
    model.classifier.bias.data[1] += 1000
    (result,) = make_attack(victim=(model, tokenizer), max_queries=100_000)(["great " * 200], [1])
    assert result.queries < 1000


def test_no_gradient_is_taken_of_a_row_that_is_wrong_already(attack, monkeypatch):
    texts, labels = tiny.reviews(4)
    attack(texts, labels)
    monkeypatch.setattr(attack.recipe.victim, "gradients", None)
    with pytest.warns(UserWarning, match="under chance"):
        results = attack(texts, [1 - label for label in labels])
    assert [(result.reason, result.queries) for result in results] == [("already misclassified", 1)] * 4


def test_the_paper_preset_measures_a_pair_as_one_text(make_attack):
    texts, labels = tiny.reviews(12)
    premises = ["the " * 30] * len(texts)
    rows = [
        make_attack(preset="paper", **options).recipe.row_maker()((premises[0], "so very good"), 1)
        for options in ({}, {"max_edit_ratio": 0.3})
    ]
    assert [row.max_edits for row in rows] == [9, 1]
    attack = make_attack(preset="paper", min_similarity=-1)
    results = attack(premises, labels, texts)
    found = [(f"{a} {b}", f"{r.text} {r.pair}", r) for a, b, r in zip(premises, texts, results, strict=True) if r.edits]
    assert found
    for old, new, result in found:
        assert result.similarity == pytest.approx(attack.recipe.encoder([old], [new], 1024)[0], abs=0.02)
