import copy
import json
import subprocess
import sys

import pytest
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from hf_vlaug import TYC, BertAttack, CNNClassifierConfig, TextFooler, VLAttack, train_word_tokenizer
from tests import tiny


@pytest.fixture(params=["lstm", "cnn"])
def classifier(request, pytestconfig):
    model, tokenizer = copy.deepcopy(tiny.trained_word_classifier(request.param))
    return model.to(pytestconfig.getoption("device")), tokenizer


def logits(model, tokenizer, texts, **options):
    return model(**tokenizer(texts, padding=True, return_tensors="pt", **options).to(model.device)).logits


def test_it_learns_and_comes_back_through_the_auto_classes(classifier, tmp_path):
    texts, labels = tiny.reviews(40)
    assert logits(*classifier, texts).argmax(dim=1).tolist() == labels
    for part in classifier:
        part.save_pretrained(tmp_path)
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path).to(classifier[0].device)
    assert torch.equal(logits(loaded, AutoTokenizer.from_pretrained(tmp_path), texts), logits(*classifier, texts))
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == 1


@pytest.mark.full_precision
@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_changes_nothing(classifier, side):
    texts = ["Dull", "", "The soup was great and the room was in a film."]
    alone = torch.cat([logits(*classifier, [text]) for text in texts])
    torch.testing.assert_close(logits(*classifier, texts, padding_side=side), alone)


@pytest.mark.parametrize("attack_class", [VLAttack, TextFooler, BertAttack, TYC])
def test_every_attack_takes_it(classifier, make_attack, attack_class):
    texts, labels = tiny.reviews(6)
    results = make_attack(victim=classifier, attack_class=attack_class)(texts, labels)
    fooled = [tiny.predict(*classifier, result.text) != label for result, label in zip(results, labels, strict=True)]
    assert fooled == [result.status == "success" for result in results]
    assert any(fooled)


def test_attention_falls_on_real_tokens_only():
    model, tokenizer = tiny.trained_word_classifier("lstm")
    batch = tokenizer(["Dull", "The soup was great."], padding=True, return_tensors="pt")
    weights = model.pooling_weights(**batch)
    torch.testing.assert_close((weights * batch["attention_mask"]).sum(dim=1), torch.ones(2))


def test_importing_the_package_is_enough_for_the_auto_classes():
    """The models would take seconds to import, so the script stops where they would be registered."""
    code = "import sys; sys.modules['hf_vlaug.models'] = None; import hf_vlaug"
    assert b"hf_vlaug.models halted" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr


def test_a_later_format_and_bad_sizes_are_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "vlaug_lstm_classifier", "format_version": 2}')
    with pytest.raises(ValueError, match="Upgrade hf-vlaug"):
        AutoConfig.from_pretrained(tmp_path)
    with pytest.raises(ValueError, match="kernel_sizes must be"):
        CNNClassifierConfig(kernel_sizes=[])


def test_the_word_tokenizer_keeps_words_whole():
    tokenizer = train_word_tokenizer(["It didn't work, café.", None, "it 's n't"], min_frequency=1)
    assert tokenizer.tokenize("CAFÉ didn't; it 's 🍜") == ["café", "didn't", "[UNK]", "it", "'s", "[UNK]"]
    with pytest.raises(ValueError, match="vocabulary would be empty"):
        train_word_tokenizer(["once only"])
