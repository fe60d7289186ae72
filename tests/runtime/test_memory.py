import gc

import pytest
import torch

from hf_vlaug import TYC, GreyBoxAttack, VLAttack
from hf_vlaug.victims.translator import Translator, translate
from tests import tiny, tiny_translation


@pytest.fixture(autouse=True)
def quick_collections():
    """Each retry collects garbage, which would walk every object of the test run."""
    gc.freeze()
    yield
    gc.unfreeze()


def limit_memory(model, tokens):
    def check(_, inputs):
        if inputs[0].ndim == 2 and inputs[0].numel() > tokens:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.get_input_embeddings().register_forward_pre_hook(check)


@pytest.mark.full_precision
@pytest.mark.parametrize("attack_class", [VLAttack, TYC, GreyBoxAttack])
def test_batches_shrink_and_every_row_gets_the_same_result_once(make_attack, make_victim, attack_class):
    rows, victim, ticks = tiny.reviews(8), make_victim(), []
    expected = make_attack(attack_class=attack_class)(*rows)
    limit_memory(victim[0], 60)
    attack = make_attack(victim=victim, attack_class=attack_class)
    with pytest.warns(UserWarning, match="batches shrink"):
        results = attack(*rows, progress=lambda: ticks.append(1))
    assert [(r.text, r.status) for r in results] == [(r.text, r.status) for r in expected]
    assert len(ticks) == 8


def test_a_guards_batches_shrink_too(make_attack):
    meaning = tiny.untrained_victim("bert", "wordpiece", id2label={0: "CONTRADICTION", 1: "ENTAILMENT"})
    limit_memory(meaning[0], 60)
    with pytest.warns(UserWarning, match="batches shrink"):
        results = make_attack(meaning_model=meaning, min_entailment=0.01, max_queries=8)(*tiny.reviews(8))
    assert len(results) == 8


@pytest.mark.filterwarnings("ignore:The device ran out")
def test_a_text_that_cannot_fit_alone_is_an_error(make_attack):
    attack = make_attack(batch_tokens=8)
    limit_memory(attack.model, 3)
    with pytest.raises(torch.OutOfMemoryError):
        attack(*tiny.reviews(2))


def test_translation_shrinks_its_batches():
    (model, tokenizer), sources = tiny_translation.trained(), tiny_translation.pairs(12)[0]
    expected = tiny_translation.translate(model, tokenizer, sources)
    limit_memory(model, 250)
    with pytest.warns(UserWarning, match="batches shrink"):
        assert translate(Translator(model, tokenizer), sources) == expected
