"""What a GPU needs of us, as far as a CPU can show it."""

import copy
from dataclasses import replace

import pytest
import torch

from benchmarks.waits import Waits
from hf_vlaug import VLAttack
from hf_vlaug.runtime import digests
from hf_vlaug.runtime.batching import plan_shapes
from hf_vlaug.runtime.map_workers import fit_for_a_worker
from hf_vlaug.runtime.precision import unplanned_kernels
from hf_vlaug.victims.classifier import ClassifierVictim
from tests import tiny

ROWS = tiny.reviews(40, length=24)


@pytest.mark.full_precision
@pytest.mark.parametrize(("preset", "family"), [("safe", "wordpiece"), ("strong", "bpe"), ("strong", "decoder")])
def test_a_gpus_batches_have_few_shapes_and_give_the_same_results(make_attack, preset, family):
    attack = make_attack(family, preset=preset, batch_tokens=16_384)
    attack(*tiny.reviews(1))
    with Waits() as waits:
        results = attack(*ROWS)
    assert 0 < len(waits.shapes) <= 30
    assert waits.syncs.total() < 6 * len(results)
    expected = make_attack(family, preset=preset)(*(column[::5] for column in ROWS))
    assert [(r.text, r.queries) for r in results[::5]] == [(r.text, r.queries) for r in expected]


def test_padded_shapes_keep_to_the_budget_and_the_window():
    lengths = [*range(1, 201), *[20] * 900]
    batches = list(plan_shapes(lengths, 8192, torch.device("cpu"), window=200))
    assert sorted(index for batch, _ in batches for index in batch) == list(range(len(lengths)))
    for batch, (rows, length) in batches:
        assert len(batch) <= rows <= 8192 // length
        assert max(lengths[index] for index in batch) <= length <= 200


def test_cudnn_attention_is_off_during_our_passes_alone(attack):
    seen = set()
    attack.model.register_forward_pre_hook(lambda *_: seen.add(torch.backends.cuda.cudnn_sdp_enabled()))
    attack(*tiny.reviews(2))
    assert (seen, torch.backends.cuda.cudnn_sdp_enabled()) == ({False}, True)


def test_attacks_that_overlap_leave_the_kernels_as_they_were():
    first, second, graphs = unplanned_kernels(), unplanned_kernels(), []
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(graph) or graph.forward)(torch.ones(1))
    assert (len(graphs), torch.backends.cuda.cudnn_sdp_enabled()) == (1, True)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_compiled_victim_compiles_nothing(make_attack, make_victim, in_place):
    (model, tokenizer), graphs = make_victim(), []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    given = model.compile(backend=backend) or model if in_place else torch.compile(model, backend=backend)
    attack = make_attack(victim=(given, tokenizer))
    assert attack(*tiny.reviews(3))[0].status == "success"
    assert (graphs, attack.model) == ([], given)


def test_a_call_does_not_hash_all_weights_and_still_notices_a_step(attack, monkeypatch):
    hashed, whole = [], digests.digest_weights
    monkeypatch.setattr(digests, "digest_weights", lambda model: hashed.append(model) or whole(model))
    attack(*tiny.reviews(2))
    assert hashed == []
    blank = attack.recipe.search.blank
    inputs = attack.tokenizer("a great film", return_tensors="pt").to(attack.model.device)
    attack.model(**inputs).logits.sum().backward()
    torch.optim.AdamW(attack.model.parameters(), 0.01, fused=True).step()
    attack(*tiny.reviews(2))
    assert not torch.equal(attack.recipe.search.blank, blank)


def test_an_lstm_runs_after_tf32_was_set(make_attack):
    before = torch.backends.fp32_precision if hasattr(torch.backends, "fp32_precision") else pytest.skip("older torch")
    torch.backends.fp32_precision = "ieee"  # As TrainingArguments(tf32=False) does on a GPU.
    try:
        attack = make_attack(victim=copy.deepcopy(tiny.trained_word_classifier("lstm")))
        assert attack(["The soup was cold."], [0])[0].status == "success"
    finally:
        torch.backends.fp32_precision = before


@pytest.mark.cpu
@pytest.mark.full_precision
@pytest.mark.parametrize("is_on", [False, True])
def test_a_classifier_in_training_follows_its_trainers_autocast(make_victim, is_on):
    victim, seen = ClassifierVictim(*make_victim()), []
    victim.model.classifier.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    with torch.autocast("cpu", enabled=is_on):
        victim.differentiable_logits(victim.tokenize([("a film",)]))
    assert seen == [torch.bfloat16 if is_on else torch.float32]


@pytest.mark.cpu
def test_no_gradient_is_taken_before_a_fork_where_an_accelerator_exists(make_attack, monkeypatch):
    victim = tiny.untrained_victim("bert", "wordpiece", num_labels=7)
    with monkeypatch.context() as patch:
        patch.setattr(torch.accelerator, "is_available", lambda: True)
        patch.setattr(torch.autograd, "grad", lambda *_, **__: pytest.fail("a gradient was taken"))
        attack = make_attack(victim=victim)
    assert attack(["a great film"], [tiny.predict(*victim, "a great film")])[0].queries


def test_a_worker_that_may_take_no_gradient_says_what_to_do():
    with pytest.raises(ValueError, match="set_start_method"), fit_for_a_worker():
        raise RuntimeError("Unable to handle autograd's threading in combination with fork-based multiprocessing.")


def test_a_model_on_a_gpu_is_not_sent_to_forked_workers(attack, monkeypatch):
    datasets = pytest.importorskip("datasets")
    from hf_vlaug import Augmenter

    info = replace(attack.info, device="cuda:0")
    monkeypatch.setattr(VLAttack, "info", info)
    rows = datasets.Dataset.from_dict({"text": ["a film"] * 2, "label": [0, 1]})
    with pytest.raises(ValueError, match="on cuda:0, which a forked worker cannot use"):
        rows.map(Augmenter(attack), batched=True, num_proc=2)
