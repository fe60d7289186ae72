import copy

import pytest
import torch
from datasets import Dataset, load_from_disk
from datasets.fingerprint import Hasher
from datasets.utils._dill import dumps

from hf_vlaug import Augmenter
from tests import tiny


def test_the_fingerprint_does_not_pickle_weights(make_attack):
    assert len(dumps(Augmenter(make_attack(preset="safe")))) < 2000


def test_map_is_cached_until_an_optimizer_step(attack, tmp_path):
    texts, labels = tiny.reviews(1)
    Dataset.from_dict({"text": texts, "label": labels}).save_to_disk(tmp_path)
    reviews, augmenter, passes = load_from_disk(tmp_path), Augmenter(attack), []
    attack.model.register_forward_hook(lambda *_: passes.append(1))

    def is_computed():
        passes.clear()
        reviews.map(augmenter, batched=True)
        return bool(passes)

    assert is_computed()
    inputs = attack.tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(attack.model.device)
    assert not is_computed()
    attack.model(**inputs).logits.sum().backward()
    torch.optim.AdamW(attack.model.parameters()).step()
    assert is_computed()


def test_all_that_affects_the_rows_affects_the_fingerprint(make_attack, make_victim, encoder, monkeypatch):
    def refusing(word):
        return [lambda _, candidates: [word not in candidate for candidate in candidates]]

    def fingerprint(attack, **options):
        return Hasher.hash(Augmenter(attack, **options))

    relabelled, shortened, other_encoder = make_victim(), make_victim(), copy.deepcopy(encoder)
    relabelled[0].config.id2label = {0: "POSITIVE", 1: "NEGATIVE"}
    shortened[1].model_max_length = 8
    next(other_encoder.parameters()).data += 1
    variations = [
        {},
        {"seed": 1},
        {"preset": "paper"},
        {"preset": "safe"},
        {"preset": "safe", "meaning_model": tiny.untrained_victim("bert", "bpe", id2label={0: "no", 1: "entailment"})},
        {"protected_words": ["soup"]},
        {"masked_lm": tiny.masked_lm("bpe")},
        {"similarity_model": other_encoder},
        {"guards": refusing("a")},
        {"guards": refusing("b")},
        {"victim": relabelled},
        {"victim": shortened},
    ]
    prints = [fingerprint(make_attack(**options)) for options in variations]
    assert fingerprint(make_attack()) == prints[0]
    prints += [fingerprint(make_attack(), **options) for options in ({"mode": "replace"}, {"text_column": "x"})]
    monkeypatch.setattr("hf_vlaug.attacks.source.__version__", "99")
    prints.append(fingerprint(make_attack()))
    assert len(set(prints)) == len(prints)


def test_how_the_victim_is_read_affects_the_fingerprint(make_attack):
    names, prompted = ["awful", "great"], {"victim": tiny.causal_lm(), "prompt": "The {text} was"}
    variations = [
        {},
        {"class_names": names},
        {"class_names": names[::-1]},
        {"multi_label": True},
        prompted | {"class_names": names},
        prompted | {"class_names": {"bad": "awful", "good": "great"}},
        prompted | {"class_names": names, "prompt": "A {text} was"},
    ]
    prints = [Hasher.hash(Augmenter(make_attack(preset="typos", **options))) for options in [*variations, {}]]
    assert (len(set(prints)), prints[0]) == (len(variations), prints[-1])


def test_the_target_language_affects_the_fingerprint(make_attack):
    model, tokenizer = tiny.untrained_translator("bart", "bpe")
    augmenter, prints = Augmenter(make_attack("bpe", (model, tokenizer), preset="typos")), set()
    for tokenizer.tgt_lang in ("de_DE", "fr_XX"):
        prints.add(Hasher.hash(augmenter))
    assert len(prints) == 2


@pytest.mark.parametrize("role", ["victim", "label_model", "guards"])
def test_a_function_is_asked_again_as_its_model_may_have_changed(make_attack, tmp_path, role):
    Dataset.from_dict(dict(zip(("text", "label"), tiny.reviews(2), strict=True))).save_to_disk(tmp_path / "rows")
    asked = tmp_path / "asked"

    def function(texts, *_):
        asked.touch()
        return [role == "guards" or 1] * len(texts)

    options = {role: function if role == "label_model" else [function], "class_names": ["bad", "good"]}
    augmenter = Augmenter(make_attack(max_queries=20, **options))
    for _ in range(2):
        load_from_disk(tmp_path / "rows").map(augmenter, batched=True)
        asked.unlink()


@pytest.mark.parametrize("family", ["bpe", "decoder"])
def test_using_an_attack_does_not_change_its_fingerprint(make_attack, family):
    augmenter = Augmenter(make_attack(family, preset="safe", max_queries=10))
    before = Hasher.hash(augmenter)
    augmenter.attack(*tiny.reviews(2))
    assert Hasher.hash(augmenter) == before
