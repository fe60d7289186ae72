import copy
import math

import pytest
import torch

from hf_vlaug import MeaningGuard, VLAttack
from hf_vlaug.guards.built_in import GUARDS, warn_unless_english
from hf_vlaug.guards.fluency import FluencyGuard
from tests import tiny


@pytest.mark.parametrize(
    ("original", "candidate", "is_accepted"),
    [
        ("It was good.", "It was not good.", False),
        ("It isn’t good.", "It is good.", False),
        ("it is n't good", "it is not good", True),
        ("A ragbag of cliches", "A ragbag without cliches", False),
        ("I paid $3.50 for it", "I paid $3.60 for it", False),
        ("Two men sat down", "Three men sat down", False),
        ("We flew to Paris today", "We flew to Rome today", False),
        ("We met Dr. Jones there", "We met Dr. Smith there", False),
        ("Fine food in Paris", "Good food in paris", True),
        ("THE SOUP WAS FINE", "THE SOUP WAS GOOD", True),
        ("Fine food", "Really Fine food", True),
        ("Stocks Fall as Oil Prices Rise", "Stocks Really Drop as Oil Prices Rise", True),
        ("I love my iPhone a lot", "I love my phone a lot", False),
        ("It has 16GB", "It has 64GB", False),
        ("On the 2nd day", "On the 3rd day", False),
        ("the third act", "the fourth act", False),
        ("hundreds came", "thousands came", False),
        ("It was -5 outside", "It was 5 outside", False),
        ("from 2 to 5", "from 5 to 2", False),
        ("it loses its way", "it l0ses its way", True),
        ("Fine", "", False),
        ("", "", True),
        ("Fine " + "a," * 600, "Good " + "a," * 600, False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_negations_numbers_and_names_must_stay(original, candidate, is_accepted):
    assert MeaningGuard(tiny.lenient_nli())([original], [candidate]) == [is_accepted]


def test_the_nli_model_is_read_by_class_name():
    model, tokenizer = copy.deepcopy(tiny.lenient_nli())
    model.config.id2label = {0: "entailment", 1: "not_entailment"}
    assert MeaningGuard((model, tokenizer))(["a film"], ["a scene"]) == [False]
    with pytest.raises(ValueError, match='class named "entailment"'):
        MeaningGuard(tiny.trained_victim("wordpiece"))


@pytest.mark.parametrize("arguments", [("a", "b"), (["a"], ["b", "c"]), (["a"], [None])])
def test_bad_pairs_are_refused(arguments):
    with pytest.raises((TypeError, ValueError), match="originals"):
        MeaningGuard(tiny.lenient_nli())(*arguments)


@pytest.mark.full_precision
def test_the_fluency_guard_compares_the_edited_sentences_perplexities():
    model, tokenizer = tiny.causal_lm()
    texts = ["The soup was cold.", "The soup was very rude."]
    with torch.no_grad():
        rows = [
            torch.tensor([[tokenizer.eos_token_id, *tokenizer.encode(text)]], device=model.device) for text in texts
        ]
        before, after = (model(ids, labels=ids).loss.item() for ids in rows)
    ratio = math.exp(after - before)
    pair = [[f"A great film. {text}"] for text in texts]
    assert [FluencyGuard((model, tokenizer), ratio * scale)(*pair) for scale in (1.001, 0.999)] == [[True], [False]]


def test_safe_loads_its_models_by_name_and_counts_refusals_by_guard(model_folders):
    def new_only(_, candidates):
        return [candidate not in found for candidate in candidates]

    folders, found = model_folders | {"thesaurus": tiny.ANY_FOR_ANY}, []
    attack = VLAttack.from_pretrained(folders.pop("model"), "safe", guards=[new_only], max_confidence=1.0, **folders)
    for refused in (0, 1):
        (result,) = attack(["The soup was cold."], [0])
        assert (result.status, result.refusals.get("new_only", 0)) == ("success", refused)
        assert result.text not in found
        found.append(result.text)


def test_a_flip_that_convinces_the_victim_too_well_is_refused(make_attack):
    def run(limit):
        attack = make_attack(max_confidence=limit)
        results = attack(*tiny.reviews(8))
        inputs = attack.tokenizer([r.text for r in results if r.edits], padding=True, return_tensors="pt")
        logits = attack.model(**inputs.to(attack.model.device)).logits.float()
        return logits.softmax(dim=1).amax(dim=1), sum(result.refusals.get("confidence", 0) for result in results)

    unlimited, none_refused = run(1.0)
    limit = unlimited.median().item()
    limited, refused = run(limit)
    assert limited.max() <= limit + 0.005 < unlimited.max()
    assert none_refused == 0 < refused


@pytest.mark.parametrize(
    ("forwards", "backwards", "is_accepted"),
    [
        ([0.1, 0.4, 0.5], [0.1, 0.4, 0.5], True),
        ([0.1, 0.2, 0.7], [0.1, 0.4, 0.5], False),
        ([0.1, 0.4, 0.5], [0.1, 0.2, 0.7], False),
        ([0.55, 0.4, 0.05], [0.1, 0.4, 0.5], False),
        ([0.1, 0.4, 0.5], [0.55, 0.4, 0.05], False),
    ],
)
def test_each_direction_needs_entailment_and_no_contradiction(forwards, backwards, is_accepted):
    model, tokenizer = copy.deepcopy(tiny.lenient_nli())
    model.config.id2label = {0: "contradiction", 1: "entailment", 2: "neutral"}
    soup = tokenizer.convert_tokens_to_ids("soup")

    def script(_, __, inputs, output):
        output.logits = torch.tensor([forwards if ids[1] == soup else backwards for ids in inputs["input_ids"]]).log()

    model.register_forward_hook(script, with_kwargs=True)
    assert MeaningGuard((model, tokenizer), 0.3)(["soup was cold"], ["film was cold"]) == [is_accepted]


def test_the_meaning_model_is_loaded_onto_the_victims_device(make_attack, model_folders, monkeypatch):
    victim = copy.deepcopy(tiny.trained_victim("wordpiece"))
    asked = []
    monkeypatch.setattr("hf_vlaug.guards.meaning.usable_device", lambda name: asked.append(name) or "cpu")
    make_attack(victim=victim, preset="safe", meaning_model=model_folders["meaning_model"])
    assert asked == [victim[0].device]


@pytest.mark.parametrize("guard", [lambda *_: True, lambda _, candidates: [0.03] * len(candidates)])
def test_a_guard_must_give_bools(make_attack, guard):
    with pytest.raises(TypeError, match="one bool a pair"):
        make_attack(guards=[guard])(["The soup was cold."], [0])


def test_guards_of_one_name_are_counted_apart(make_attack):
    guards = [lambda _, texts: [True] * len(texts), lambda _, texts: [False] * len(texts)]
    (result,) = make_attack(guards=guards)(["The soup was cold."], [0])
    assert list(result.refusals) == ["<lambda> 2"]


def test_the_warning_names_the_models_that_are_still_english(make_attack, make_victim, model_folders, monkeypatch):
    model, tokenizer = make_victim()
    model.config.language = "de"
    guards = [GUARDS[0]._replace(default_model=model_folders["meaning_model"]), *GUARDS[1:]]
    monkeypatch.setattr("hf_vlaug.attacks.base.GUARDS", guards)
    with pytest.warns(UserWarning, match=r"language in meaning_model\.$"):
        make_attack(victim=(model, tokenizer), preset="safe", meaning_model=model_folders["meaning_model"])


def test_a_victim_that_declares_another_language_gives_a_warning(make_victim, tmp_path, no_warnings):
    model, tokenizer = make_victim()
    model.name_or_path = str(tmp_path)
    warn_unless_english(model, tokenizer, ["meaning_model"])
    (tmp_path / "README.md").write_text("---\nlanguage: en\n---\n")
    warn_unless_english(model, tokenizer, ["meaning_model"])
    (tmp_path / "README.md").write_text("---\nlanguage:\n- en\n- de\n---\n")
    with pytest.warns(UserWarning, match='declares the language "de".*meaning_model'):
        warn_unless_english(model, tokenizer, ["meaning_model"])


def test_the_guards_keep_to_the_token_budget(make_attack):
    helpers = {"meaning_model": copy.deepcopy(tiny.lenient_nli()), "fluency_model": copy.deepcopy(tiny.causal_lm())}
    attack = make_attack(preset="safe", batch_tokens=64, **helpers)
    sizes = {name: [] for name in helpers}
    for name, (model, _) in helpers.items():
        model.register_forward_pre_hook(
            lambda _, __, inputs, name=name: sizes[name].append(inputs["input_ids"].numel()), with_kwargs=True
        )
    attack(*tiny.reviews(8))
    assert all(max(seen) <= 64 < sum(seen) for seen in sizes.values())


def test_the_presets_cap_on_confidence_is_relative_and_a_users_is_plain(make_attack):
    attack = make_attack(preset="safe")
    assert attack.config.relative_confidence
    assert not type(attack.config).from_preset("safe", max_confidence=0.95).relative_confidence


@pytest.mark.parametrize("limit", [{"min_entailment": 0.3}, {"max_perplexity_ratio": 1.6}])
def test_a_limit_that_is_given_holds_for_asides_though_it_is_the_presets(make_attack, monkeypatch, limit):
    def refuse_edits(self, originals, candidates):
        return [old == new for old, new in zip(originals, candidates, strict=True)]

    def copies(attack):
        return [own for r in attack(*tiny.reviews(4), keep="hardest") for own in (r, *r.hardest) if own.edits]

    monkeypatch.setattr(MeaningGuard if "min_entailment" in limit else FluencyGuard, "__call__", refuse_edits)
    usual, strict = (make_attack(preset="safe", edit_kinds=["insert"], **own) for own in ({}, limit))
    assert copies(usual)
    assert not copies(strict)
