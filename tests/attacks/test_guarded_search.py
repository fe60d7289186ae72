import pytest
import torch

from hf_vlaug import VLAttack
from hf_vlaug.lexicon.vectors import WordVectors
from tests import tiny


def test_safe_is_the_default(make_victim, encoder):
    helpers = {"meaning_model": tiny.lenient_nli(), "fluency_model": tiny.causal_lm(), "similarity_model": encoder}
    config = VLAttack(*make_victim(), masked_lm=tiny.masked_lm("wordpiece"), **helpers).config
    assert config == type(config).from_preset("safe")


@pytest.mark.parametrize("family", ["wordpiece", "decoder"])
@pytest.mark.parametrize("kind", ["replace", "insert", "delete"])
def test_each_kind_of_edit_can_succeed_alone(make_attack, family, kind):
    attack = make_attack(family, preset="safe", edit_kinds=[kind], max_confidence=1.0)
    assert {edit.kind for result in attack(*tiny.reviews(30)) for edit in result.edits} == {kind}


def test_a_replacement_is_like_the_old_word(make_attack, encoder):
    texts, labels = tiny.reviews(30)
    results = make_attack(preset="safe", edit_kinds=["replace"], max_confidence=1.0)(texts, labels)
    table = encoder.transformers_model.get_input_embeddings().weight.detach().cpu()
    pairs = [(text[e.start : e.end], e.text) for text, r in zip(texts, results, strict=True) for e in r.edits]
    assert pairs
    for pair in pairs:
        old, new = table[encoder.tokenizer.convert_tokens_to_ids([word.lower() for word in pair])] - table.mean(dim=0)
        assert torch.cosine_similarity(old, new, dim=0) >= 0.25


def test_names_and_contractions_are_not_touched(make_attack):
    texts = [f"We met {word.title()} Cinema and the {word} 's soup was in a room." for word in tiny.GOOD + tiny.BAD]
    attack = make_attack(preset="safe", max_confidence=1.0)
    seen = []

    def spy(_, candidates):
        seen.extend(candidates)
        return [False] * len(candidates)

    labels = [tiny.predict(attack.model, attack.tokenizer, text) for text in texts]
    make_attack(preset="safe", max_confidence=1.0, guards=[spy])(texts, labels)
    assert seen
    for candidate in seen:
        assert any(f"{w.title()} Cinema" in candidate and f"{w} 's" in candidate for w in tiny.GOOD + tiny.BAD)


def test_safe_goes_on_after_a_refusal(make_attack):
    rows = tiny.reviews(30)
    first = {r.text for r in make_attack(preset="safe", max_confidence=1.0)(*rows) if r.edits}
    guards = [lambda _, candidates: [candidate not in first for candidate in candidates]]
    results = make_attack(preset="safe", max_confidence=1.0, guards=guards)(*rows)
    assert any(result.edits and result.refusals.get("<lambda>") for result in results)
    assert first.isdisjoint(result.text for result in results)


def test_no_edit_is_built_on_a_refused_one(make_attack):
    texts = [f"The film was {a} and the soup was {b} today" for a in tiny.GOOD for b in tiny.GOOD]
    most_edits = []
    for verdict in (True, False):
        seen = []

        def spy(originals, candidates, verdict=verdict, seen=seen):
            seen.extend(zip(originals, candidates, strict=True))
            return [verdict] * len(candidates)

        make_attack(preset="safe", edit_kinds=["delete"], max_confidence=1.0, guards=[spy])(texts, [1] * len(texts))
        most_edits.append(max(len(old.split()) - len(new.split()) for old, new in seen))
    assert most_edits[0] > most_edits[1] == 1


def test_a_word_of_several_pieces_has_their_mean_vector():
    tokenizer = tiny.make_tokenizer("wordpiece")
    table = torch.randn(len(tokenizer), 8, generator=torch.Generator().manual_seed(0))
    centred = table - table.mean(dim=0)
    soups, film = (centred[tokenizer.encode(w, add_special_tokens=False)].mean(dim=0) for w in ("soups", "film"))
    expected = [torch.cosine_similarity(soups, film, dim=0).item(), 1.0]
    assert WordVectors(tokenizer, table, ["film", "soups"]).likeness("Soups", [0, 1]) == pytest.approx(
        expected, abs=1e-5
    )
    assert WordVectors(tokenizer, table, ["film"]).likeness("Soups", [0]) == pytest.approx(expected[:1], abs=1e-5)
