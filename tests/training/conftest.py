import pytest
from huggingface_hub import constants
from transformers import set_seed

from hf_vlaug import AdversarialCallback, VLAttack
from tests import tiny
from tests.training import scripts


@pytest.fixture(autouse=True)
def brief_calibration(monkeypatch, tmp_path_factory):
    """An attack calibrates again whenever training has moved the weights. Other tests must not meet these fits."""
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path_factory.getbasetemp() / "training-assets"))
    scripts.calibrate_briefly(monkeypatch.setattr)


@pytest.fixture(autouse=True)
def no_collection_at_each_start(monkeypatch):
    monkeypatch.setattr("accelerate.utils.memory.clear_device_cache", lambda **_: None)


@pytest.fixture
def make_callback(encoder):
    def make(family="wordpiece", **options):
        defaults = {"attack": scripts.tiny_attack(encoder, family), "warmup_steps": 2, "refresh_steps": 2}
        defaults |= {"thesaurus": scripts.THESAURUS} if "kinds" not in options else {}
        return AdversarialCallback(**defaults | options)

    return make


@pytest.fixture
def small_safe(monkeypatch, encoder):
    """The attacks that the callback makes for itself get tiny helper models."""

    def make(model, tokenizer, preset, **options):
        helpers = {"similarity_model": encoder, "meaning_model": tiny.lenient_nli(), "fluency_model": tiny.causal_lm()}
        own = {**helpers, "max_confidence": 1.0, "max_perplexity_ratio": 100, "max_queries": 12}
        return VLAttack(model, tokenizer, preset, **options, **own if preset == "safe" else {})

    monkeypatch.setattr("hf_vlaug.training.callback.attacking.VLAttack", make)


@pytest.fixture
def make_trainer(make_victim, make_callback, tmp_path):
    def make(callbacks=None, victim=None, **options):
        victim = victim or make_victim()
        set_seed(0)
        return scripts.make_trainer(victim, tmp_path, [make_callback()] if callbacks is None else callbacks, **options)

    return make
