import pytest
from transformers import set_seed

from hf_vlaug import AdversarialCallback
from tests.training import scripts


@pytest.fixture
def make_callback(encoder):
    def make(family="wordpiece", **options):
        defaults = {"attack": scripts.tiny_attack(encoder, family), "warmup_steps": 2, "refresh_steps": 2}
        defaults |= {"thesaurus": scripts.THESAURUS} if "kinds" not in options else {}
        return AdversarialCallback(**defaults | options)

    return make


@pytest.fixture
def make_trainer(make_victim, make_callback, tmp_path):
    def make(callbacks=None, victim=None, **options):
        victim = victim or make_victim()
        set_seed(0)
        return scripts.make_trainer(victim, tmp_path, [make_callback()] if callbacks is None else callbacks, **options)

    return make
