"""The fixtures that all tests share."""

import copy
import os
import warnings

import pytest
import torch
from huggingface_hub import constants

from hf_vlaug import TYC, GreyBoxAttack, TextFooler, VLAttack
from hf_vlaug.attacks.rankers import gradient
from tests import tiny


@pytest.fixture(scope="session", autouse=True)
def private_calibration_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # A real model is then calibrated once.
    os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = str(shared / "assets")
    os.environ.setdefault("HF_VLAUG_TEST_MODELS", str(shared))


@pytest.fixture(scope="session", autouse=True)
def calibrate_each_victim_once():
    """Hundreds of tests attack copies of the same few models. `test_calibration.py` tests the fits themselves."""
    found, measure = {}, gradient.average_gradients

    def remembered(victim):
        if (key := (victim.identity(), victim.device)) not in found:
            found[key] = measure(victim)
        return found[key]

    gradient.average_gradients = remembered


@pytest.fixture(scope="session")
def encoder_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("encoder")


@pytest.fixture(scope="session")
def encoder(encoder_folder):
    return tiny.save_encoder(encoder_folder)


@pytest.fixture(scope="session")
def make_victim(pytestconfig):
    def make(family="wordpiece"):
        model, tokenizer = copy.deepcopy(tiny.trained_victim(family))
        return model.to(pytestconfig.getoption("device"), getattr(torch, pytestconfig.getoption("dtype"))), tokenizer

    return make


@pytest.fixture(scope="session")
def make_attack(make_victim, encoder):
    def make(family="wordpiece", victim=None, attack_class=VLAttack, **options):
        own = {TextFooler: {"word_vectors": tiny.word_table()}, TYC: {}}
        if attack_class is GreyBoxAttack and "generator" not in options:
            options["generator"] = tiny.masked_lm_generator(family)
        helpers = (own | {GreyBoxAttack: {}}).get(attack_class, {"masked_lm": tiny.masked_lm(family)})
        helpers |= {"similarity_model": encoder, "preset": "strong"}
        helpers |= {"meaning_model": tiny.lenient_nli(), "fluency_model": tiny.causal_lm()}
        return attack_class(*(victim or make_victim(family)), **{**helpers, **options})

    return make


@pytest.fixture
def attack(make_attack):
    return make_attack()


@pytest.fixture(scope="session")
def model_folders(tmp_path_factory, encoder, encoder_folder):
    """Saved copies of the tiny victim and its helpers, for code that loads by name."""
    folders = {"similarity_model": str(encoder_folder)}
    models = {"model": tiny.trained_victim("wordpiece"), "masked_lm": tiny.masked_lm("wordpiece")}
    for name, parts in {**models, "meaning_model": tiny.lenient_nli(), "fluency_model": tiny.causal_lm()}.items():
        folders[name] = str(tmp_path_factory.mktemp(name))
        for part in parts:
            part.save_pretrained(folders[name])
    return folders


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield
