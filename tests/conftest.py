import copy
import gc
import os
import warnings
from importlib.util import find_spec

import pytest
import torch
from huggingface_hub import constants

from hf_vlaug import TYC, GreyBoxAttack, TextFooler, VLAttack
from tests import tiny

# `make gpu-check` must run on a machine that has little more than torch and transformers.
_NEEDS = {
    "datasets": [
        "augment",
        "cli",
        "data",
        "internals",
        "jobs",
        "pushes",
        "reports",
        "stored",
        "training",
        "test_docs.py",
        "test_examples.py",
        "test_hub.py",
    ],
    "evaluate": ["metrics"],
    "accelerate": ["training"],
    "peft": ["attacks/test_adapters.py", "training/test_lora.py", "training/test_steps.py"],
    "hypothesis": ["data/test_fuzzing.py", "text/test_properties.py", "proposers/test_kinds.py"],
}
collect_ignore = [path for package, paths in _NEEDS.items() if not find_spec(package) for path in paths]
gc.set_threshold(50_000)  # Each full collection walks all that the libraries have loaded.


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where the victims run")
    parser.addoption("--dtype", default="float32", choices=["float32", "bfloat16"], help="of the victims' weights")


def pytest_configure(config):
    if config.getoption("numprocesses", None):  # The workers fill the cores. They and their subprocesses inherit this.
        os.environ.update(OMP_NUM_THREADS="1", TOKENIZERS_PARALLELISM="false")


def pytest_collection_finish():
    gc.freeze()


def pytest_report_header():
    return [f"left out, for want of a package: {', '.join(collect_ignore)}"] if collect_ignore else []


def pytest_runtest_setup(item):
    device, dtype = item.config.getoption("device"), item.config.getoption("dtype")
    if item.get_closest_marker("full_precision") and (device.startswith("cuda") or dtype != "float32"):
        pytest.skip("half-precision rounding may reorder near ties")
    if item.get_closest_marker("cpu") and device != "cpu":
        pytest.skip("forked workers cannot use an accelerator")


@pytest.fixture(scope="session", autouse=True)
def private_calibration_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # A real model is then calibrated once.
    os.environ["HF_ASSETS_CACHE"] = constants.HF_ASSETS_CACHE = str(shared / "assets")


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
