import pytest
import torch

from hf_vlaug.attacks.vl.attack import quick_attack
from tests import tiny


@pytest.fixture
def make_quick(make_victim, encoder):
    def make(family="wordpiece", **options):
        helpers = {"masked_lm": tiny.masked_lm(family), "meaning_model": tiny.lenient_nli()}
        helpers["thesaurus"] = dict.fromkeys(tiny.THINGS, tiny.THINGS)
        return quick_attack(*make_victim(family), similarity_model=encoder, **helpers | options)

    return make


def examples_of(result):
    return [found for found in (result, *result.alternatives) if found.edits]


def margin(attack, text, label):
    with torch.no_grad():
        logits = attack.model(**attack.tokenizer(text, return_tensors="pt").to(attack.model.device)).logits[0]
    return float(logits[1 - label] - logits[label])


@pytest.mark.full_precision
@pytest.mark.parametrize("family", ["wordpiece", "decoder"])
def test_a_success_fools_the_victim_and_a_near_miss_only_moves_it(make_quick, family):
    thesaurus = dict.fromkeys(tiny.THINGS, tiny.THINGS) | dict.fromkeys(tiny.GOOD, tiny.BAD)
    attack, (texts, labels) = make_quick(family, max_confidence=1.0, thesaurus=thesaurus), tiny.reviews(40, length=16)
    statuses = set()
    for text, label, result in zip(texts, labels, attack(texts, labels), strict=True):
        for found in examples_of(result):
            statuses.add(found.status)
            assert margin(attack, found.text, label) > margin(attack, text, label) - 1e-5
            assert (margin(attack, found.text, label) > 0) == (found.status == "success")
            assert len(found.edits) <= max(len(text.split()) // 5, 1)
        assert result.status == "success" or result.text == text
    assert statuses == {"success", "failed"}


def test_near_misses_obey_the_guards_too(make_quick):
    rows = tiny.reviews(30, length=16)
    written = {edit.text.lower() for r in make_quick()(*rows) for found in examples_of(r) for edit in found.edits}
    banned = set(sorted(written - {""})[::2])

    def guard(originals, candidates):
        pairs = zip(originals, candidates, strict=True)
        return [all(new.lower().count(word) <= old.lower().count(word) for word in banned) for old, new in pairs]

    edits = [edit for r in make_quick(guards=[guard])(*rows) for found in examples_of(r) for edit in found.edits]
    assert banned
    assert edits
    assert not banned & {edit.text.lower() for edit in edits}


def test_negations_and_numbers_stay(make_quick):
    texts = [f"It was not a {word} soup for two today and never again." for word in tiny.GOOD + tiny.BAD]
    attack = make_quick()
    results = attack(texts, [tiny.predict(attack.model, attack.tokenizer, text) for text in texts])
    found = [found.text for result in results for found in examples_of(result)]
    assert found
    assert all({"not", "two", "never"} <= set(text.lower().strip(".").split()) for text in found)


def test_other_attacks_keep_no_near_miss(make_attack):
    results = make_attack(preset="safe", max_queries=4)(*tiny.reviews(12))
    assert {result.alternatives for result in results if result.status == "failed"} == {()}
