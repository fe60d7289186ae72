import re

import pytest

from hf_vlaug import Noise, VLAttack
from tests import tiny

FLIPPING = {"preset": "safe", "thesaurus": tiny.ANY_FOR_ANY, "max_confidence": 1.0}


def copies(attack, texts):
    labels = [tiny.predict(attack.model, attack.tokenizer, text) for text in texts]
    results = attack(texts, labels, keep="hardest", num_examples=3)
    found = [(text, c) for text, r in zip(texts, results, strict=True) for c in (r, *r.alternatives, *r.hardest)]
    assert any(copy.edits for _, copy in found)
    return [(text, copy) for text, copy in found if copy.edits]


def with_asides(text):
    (result,) = Noise(["asides"], rate=0.01, num_examples=200)([text])
    return {copy.text for copy in (result, *result.alternatives) if copy.edits}


def test_safe_is_the_default(make_victim, encoder):
    helpers = {"meaning_model": tiny.lenient_nli(), "fluency_model": tiny.causal_lm(), "similarity_model": encoder}
    config = VLAttack(*make_victim(), **helpers).config
    assert config == type(config).from_preset("safe")


@pytest.mark.parametrize("family", ["wordpiece", "decoder"])
@pytest.mark.parametrize("kind", ["replace", "insert", "delete"])
def test_each_kind_of_edit_works_alone(make_attack, family, kind):
    texts = [f"the {thing} was really {word} today" for thing in tiny.THINGS[:2] for word in tiny.GOOD + tiny.BAD]
    found = copies(make_attack(family, edit_kinds=[kind], **FLIPPING), texts)
    assert {edit.kind for _, copy in found for edit in copy.edits} == {kind}
    assert kind != "delete" or {text[e.start : e.end] for text, copy in found for e in copy.edits} == {"really "}


def test_function_words_stay_and_asides_count_word_by_word(make_attack):
    texts = [text.lower() for text in tiny.reviews(20, length=14)[0]]
    for text, copy in copies(make_attack(**FLIPPING), texts):
        assert {text[edit.start : edit.end].strip() for edit in copy.edits} <= {"", *tiny.ANY_FOR_ANY, "really"}
        words = sum(max(len(edit.text.replace(",", " ").split()), 1) for edit in copy.edits)
        assert words <= max(int(0.3 * len(text.split())), 1)


@pytest.mark.parametrize(
    ("text", "among", "never"),
    [
        ("The soup was cold.", {"Honestly, the soup was cold.", "The soup was cold, to be honest."}, "please"),
        ("I had the soup", {"Frankly, I had the soup", "I had the soup, to be fair"}, " i "),
        ("turn off the lights", {"well, turn off the lights"}, "opinion|mind|overall"),
        ("What a lovely surprise!", set(), "(?i)question|wondering"),
        ("what is my balance", {"hey, what is my balance", "what is my balance, please"}, "honest"),
        ("cancel my order", {"cancel my order, thanks"}, "honest"),
        ("it 's a dull film", {"well , it 's a dull film"}, r"\w,"),
        ("Bill liked the soup.", {"Bill liked the soup, really."}, "bill"),
        ("It is long, but it is good.", {"It is long, but frankly, it is good."}, "It is long, but F"),
        ("Well, it is good, really.", set(), "."),
        ("We met with Dr. Okafor in the hall.", {"We met with Dr. Okafor in the hall, really."}, r"Dr,|\. \w+, Ok"),
        ("IT is ignoring my ticket", {"IT is ignoring my ticket, really"}, " it "),
        ("Will said it was cold.", set(), " will "),
        ("THE SOUP WAS COLD", set(), "."),
    ],
)
def test_an_aside_suits_its_sentence(text, among, never):
    found = with_asides(text)
    assert among <= found
    assert not [edited for edited in found if re.search(never, edited)]


def test_by_default_a_word_gives_way_only_to_the_ready_made_thesaurus(make_attack):
    texts = [f"we saw the film and the soup was {word} today" for word in tiny.GOOD + tiny.BAD]
    found = copies(make_attack(preset="safe", edit_kinds=["replace"]), texts)
    swaps = {(text[edit.start : edit.end], edit.text) for text, copy in found for edit in copy.edits}
    assert ("film", "movie") in swaps
    assert not {old for old, _ in swaps} & {"soup", "saw", "today", "warm"}
    assert not [(old, new) for old, new in swaps if new in (tiny.BAD if old in tiny.GOOD else tiny.GOOD)]


def test_another_language_gets_no_english(make_attack):
    texts = ["Die Suppe war very kalt.", "Der film war leider kein Erfolg."]
    found = copies(make_attack(preset="safe", language="de", max_edit_ratio=0.5), texts)
    assert {edit.text for _, copy in found for edit in copy.edits} <= {", übrigens", ", nebenbei gesagt"}
    with pytest.raises(ValueError, match="no edits for this language"):
        make_attack(preset="safe", language=None)


def test_names_and_contractions_are_not_touched(make_attack):
    texts = [f"We met {w.title()} Cinema and the {w} 's soup was {w} in a room." for w in tiny.GOOD + tiny.BAD]
    for text, copy in copies(make_attack(**FLIPPING), texts):
        assert re.search(r"\w+ Cinema and the \w+ 's", text)[0] in copy.text


def test_safe_goes_on_after_a_refusal(make_attack):
    rows = tiny.reviews(30)
    first = {r.text for r in make_attack(**FLIPPING)(*rows) if r.edits}
    guards = [lambda _, candidates: [candidate not in first for candidate in candidates]]
    results = make_attack(guards=guards, **FLIPPING)(*rows)
    assert any(result.edits and result.refusals.get("<lambda>") for result in results)
    assert first.isdisjoint(result.text for result in results)


def test_a_users_guard_sees_the_asides_too(make_attack):
    texts = [f"the soup was {word} in the room today" for word in tiny.GOOD + tiny.BAD]
    assert any("," in copy.text for _, copy in copies(make_attack(preset="safe"), texts))
    attack = make_attack(guards=[lambda _, candidates: ["," not in text for text in candidates]], **FLIPPING)
    assert not any("," in copy.text for _, copy in copies(attack, texts))


def test_kinds_that_respell_words_meet_no_guard_unless_safe_is_named(make_attack):
    assert make_attack(preset=None, kinds=["typos"]).info.preset == "typos"
    assert make_attack(preset=None, kinds=["asides"]).config.min_entailment == 0.3
    assert make_attack(preset="safe", kinds=["typos"]).config.min_entailment == 0.3
    with pytest.raises(ValueError, match='edit_kinds must be a list with "replace"'):
        make_attack(preset="typos", edit_kinds=["insert"])
