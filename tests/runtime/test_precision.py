import copy
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch

from hf_vlaug import MeaningGuard, VLAttack
from hf_vlaug.guards.fluency import FluencyGuard
from hf_vlaug.runtime import precision
from hf_vlaug.runtime.precision import reduced, searching_in
from tests import tiny, tiny_translation

pytestmark = [pytest.mark.cpu, pytest.mark.full_precision]
ROWS = tiny.reviews(4)


def dtypes_of(product):
    """Note the weight and the output of each pass."""
    seen = []
    product.register_forward_hook(lambda module, _, output: seen.append((module.weight.dtype, output.dtype)))
    return seen


@pytest.mark.parametrize("preset", ["safe", "strong", "paper"])
def test_the_search_has_half_precision_weights_and_the_final_check_the_models_own(make_attack, preset):
    own = {"thesaurus": tiny.ANY_FOR_ANY} if preset == "safe" else {}
    attack = make_attack(preset=preset, precision="bfloat16", max_confidence=1.0, **own)
    seen, weights = dtypes_of(attack.model.classifier), copy.deepcopy(attack.model.state_dict())
    results = attack(*ROWS)
    assert set(seen) == {(torch.bfloat16,) * 2, (torch.float32,) * 2}
    assert any(result.status == "success" for result in results)
    assert [r.prediction for r in results] == [tiny.predict(attack.model, attack.tokenizer, r.text) for r in results]
    assert all(torch.equal(weights[name], weight) for name, weight in attack.model.state_dict().items())
    assert attack.model.classifier.weight.dtype == torch.float32


@pytest.mark.parametrize(
    ("setting", "has_instructions", "least", "is_reduced"),
    [("auto", True, 0, True), ("auto", False, 0, False), ("auto", True, 10**6, False), ("float32", True, 0, False)],
)
def test_auto_asks_the_processor_and_the_models_size(
    make_attack, monkeypatch, setting, has_instructions, least, is_reduced
):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: has_instructions)
    monkeypatch.setattr(precision, "_LEAST_WEIGHTS", least)
    attack = make_attack(precision=setting)
    seen = dtypes_of(attack.model.classifier)
    attack(*ROWS)
    assert ((torch.bfloat16,) * 2 in seen) == is_reduced


def test_no_copy_is_made_that_memory_has_no_room_for(make_victim, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=40_000))
    model, _ = make_victim()
    with searching_in("bfloat16"), reduced(model, model.device):
        copied = [m.weight.nbytes for m in model.modules() if type(m) is torch.nn.Linear and m.weight.itemsize == 2]
    assert 0 < sum(copied) <= 10_000


def overflow(product, dtypes):
    product.register_forward_hook(lambda _, __, output: output * torch.nan if output.dtype in dtypes else None)


@pytest.mark.parametrize("part", ["victim", "masked_lm", "meaning_model"])
def test_an_overflow_falls_back_to_full_precision(make_attack, make_victim, part):
    parts = {"victim": make_victim(), "masked_lm": tiny.masked_lm("wordpiece"), "meaning_model": tiny.lenient_nli()}
    parts = copy.deepcopy(parts) | {"min_entailment": 0.1}
    expected = make_attack(precision="float32", **parts)(*ROWS)
    overflow(parts[part][0].bert.encoder.layer[0].output.dense, [torch.bfloat16])
    with pytest.warns(UserWarning, match="overflowed"):
        results = make_attack(precision="bfloat16", **parts)(*ROWS)
    assert [result.text for result in results] == [result.text for result in expected] != ROWS[0]


def test_a_translation_model_that_overflows_is_still_attacked():
    model, tokenizer = tiny_translation.trained("t5")
    overflow(model.encoder.block[0].layer[1].DenseReluDense.wo, [torch.bfloat16])
    options = {"min_similarity": -1, "similarity_model": None, "candidates": "vocabulary", "precision": "bfloat16"}
    with pytest.warns(UserWarning, match="overflowed"):
        results = VLAttack(model, tokenizer, "strong", **options)(*tiny_translation.pairs(4))
    assert "success" in {result.status for result in results}


def test_a_victim_that_always_gives_nan_is_not_called_sturdy(attack):
    overflow(attack.model.classifier, [torch.float32])
    with pytest.raises(ValueError, match="NaN or infinity"):
        attack(*ROWS)


def test_the_fluency_guards_output_layer_stays_in_full_precision():
    model, tokenizer = copy.deepcopy(tiny.causal_lm())
    body, head = dtypes_of(model.transformer.h[0].mlp.c_fc), dtypes_of(model.lm_head)
    texts = ["the soup was cold", "the soup was great today", "a film", "a film"]
    with torch.no_grad():
        rows = [torch.tensor([[tokenizer.eos_token_id, *ids]]) for ids in tokenizer(texts)["input_ids"]]
        expected = [-model(row, labels=row).loss.item() * (row.numel() - 1) for row in rows]
        body.clear()
        with searching_in("bfloat16"):
            found = FluencyGuard((model, tokenizer), 2).log_probabilities(texts)
    assert [total for total, _ in found] == pytest.approx(expected, abs=0.1)
    assert (set(body), set(head)) == ({(torch.bfloat16,) * 2}, {(torch.float32,) * 2})


def test_helpers_are_loaded_once_in_silence_and_serve_two_threads(model_folders, make_victim, capfd, tmp_path):
    helpers = {
        name: shutil.copytree(folder, tmp_path / name) for name, folder in model_folders.items() if name != "model"
    }
    victims = [make_victim(), make_victim()]
    capfd.readouterr()
    attacks = [VLAttack(*victim, precision="float32", max_confidence=1.0, **helpers) for victim in victims]
    assert capfd.readouterr() == ("", "")

    first, second = ([a.recipe.encoder, *(guard.check.model for guard in a.recipe.guards)] for a in attacks)
    assert (len(first), first) == (3, second)
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(lambda attack: [result.text for result in attack(*ROWS)], attacks))
    assert together == [[result.text for result in attacks[0](*ROWS)]] * 2

    assert MeaningGuard(helpers["meaning_model"], device="cpu").model in first
    tiny.lenient_nli()[0].save_pretrained(helpers["meaning_model"])
    assert MeaningGuard(helpers["meaning_model"], device="cpu").model not in first


@pytest.mark.skipif(torch.__version__ < "2.8", reason="its profiler names no dtypes")
def test_attention_with_gradients_builds_no_half_precision_kernel(make_victim):
    model, tokenizer = make_victim()
    with torch.profiler.profile(record_shapes=True) as seen:
        with searching_in("bfloat16"), reduced(model, model.device):
            logits = model(**tokenizer("the soup was cold", return_tensors="pt")).logits
        logits.sum().backward()
    assert {event.input_dtypes[0] for event in seen.events() if event.name == "aten::bmm"} == {"float"}


def test_half_precision_products_come_in_few_sizes_and_give_the_same(monkeypatch):
    product, sizes, linear = torch.nn.Linear(4, 3), set(), torch.nn.functional.linear
    monkeypatch.setattr(torch.nn.functional, "linear", lambda x, *more: sizes.add(x.numel() // 4) or linear(x, *more))
    for count in range(1, 100):
        inputs = torch.randn(2, count, 4)
        with searching_in("bfloat16"), reduced(product, inputs.device):
            found = product(inputs)
        torch.testing.assert_close(found.float(), linear(inputs, product.weight, product.bias), atol=0.05, rtol=0)
    assert len(sizes) == 13
    assert {"weight", "forward"}.isdisjoint(vars(product))


def test_a_large_bf16_model_on_a_processor_without_it_is_warned_of(monkeypatch, recwarn):
    large = torch.nn.Linear(2000, 1000).bfloat16()
    for has_instructions, model in [(True, large), (False, torch.nn.Linear(4, 4).bfloat16()), (False, large)]:
        assert not recwarn
        monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda found=has_instructions: found)
        precision.warn_if_emulated(model)
    assert "ten times slower" in str(recwarn.pop().message)


@pytest.mark.skipif(not precision.cpu_has_avx512(), reason="other processors keep torch's usual products")
@pytest.mark.parametrize("bias", [None, torch.arange(300.0), torch.arange(600.0)[::2]])
def test_full_precision_products_give_the_same_through_onednn(bias):
    product, inputs = torch.nn.Linear(400, 300), torch.randn(3, 7, 400)
    product.bias = bias if bias is None else torch.nn.Parameter(bias)
    with torch.no_grad(), searching_in("float32"), torch.profiler.profile() as seen, reduced(product, inputs.device):
        found = product(inputs)
        assert product(inputs[:0]).shape == (0, 7, 300)
    assert "mkldnn::_linear_pointwise" in {event.name for event in seen.events()}
    torch.testing.assert_close(found, product(inputs))
    with searching_in("float32"), reduced(product, inputs.device):
        assert product(inputs.requires_grad_()).requires_grad
