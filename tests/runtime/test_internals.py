"""Each fails if its library moves or changes a private part that we use."""

import inspect

import pytest
import torch
from accelerate import Accelerator, cpu_offload
from accelerate.state import AcceleratorState
from transformers import Trainer

from hf_vlaug.runtime.internals import (
    cpu_has_bfloat16,
    drop_autocast_forward,
    has_autocast_forward,
    has_gradient_hooks,
    is_dispatched,
    keep_weights,
    uncompiled,
    uses_sdpa,
    wrap_trainable_tokens,
)
from hf_vlaug.runtime.trainer_internals import CheckpointingTrainer, SavingHooks
from tests import tiny


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("_save", ["output_dir", "state_dict"]),
        ("_push_from_checkpoint", ["checkpoint_folder"]),
        ("_load_from_checkpoint", ["resume_from_checkpoint", "model"]),
        ("_load_best_model", []),
        ("_evaluate", ["trial", "ignore_keys_for_eval"]),
        ("save_model", ["output_dir", "_internal_call"]),
    ],
)
def test_trainer_still_calls_the_methods_that_we_replace(name, parameters):
    assert list(inspect.signature(getattr(Trainer, name)).parameters)[1:][: len(parameters)] == parameters
    assert f"self.{name}(" in inspect.getsource(inspect.getmodule(Trainer))


def test_we_replace_no_other_private_method():
    replaced = {name for kind in (SavingHooks, CheckpointingTrainer) for name in vars(kind) if name[:2] != "__"}
    assert {name for name in replaced if name[0] == "_"} == {
        "_save",
        "_push_from_checkpoint",
        "_load_from_checkpoint",
        "_load_best_model",
        "_evaluate",
    }


@pytest.mark.parametrize("is_kept", [True, False])
def test_kept_weights_are_not_drawn_afresh(is_kept):
    model, _ = tiny.untrained_victim("bert", "wordpiece")
    model.classifier = torch.nn.Linear(32, 2)
    model._is_hf_initialized, before = False, model.classifier.weight.clone()
    if is_kept:
        keep_weights(model.classifier)
    model.post_init()
    assert torch.equal(model.classifier.weight, before) == is_kept


def test_accelerates_autocast_is_seen():
    AcceleratorState._reset_state(True)
    try:
        model = torch.nn.Linear(2, 2)
        assert not has_autocast_forward(model)
        assert has_autocast_forward(Accelerator(cpu=True, mixed_precision="bf16").prepare(model))
        drop_autocast_forward(model)
        assert (has_autocast_forward(model), model(torch.ones(2)).dtype) == (False, torch.float32)
        assert "forward" not in vars(model)
    finally:
        AcceleratorState._reset_state(True)


def test_peft_makes_a_token_trainable():
    peft = pytest.importorskip("peft")
    model = peft.get_peft_model(tiny.untrained_victim("bert", "wordpiece")[0], peft.LoraConfig())
    model.peft_config["default"].trainable_token_indices = [5]
    wrap_trainable_tokens(model, model.peft_config["default"], "default")
    assert [weight.numel() for weight in model.get_input_embeddings().parameters() if weight.requires_grad] == [32]


def test_torch_says_what_the_processor_has_and_what_it_compiled():
    assert cpu_has_bfloat16() in (True, False)
    model = torch.nn.Linear(2, 2)
    assert uncompiled(torch.compile(model, backend="eager")) is uncompiled(model) is model


def test_a_dispatched_module_is_seen():
    model = torch.nn.Linear(2, 2)
    assert not is_dispatched(model)
    assert is_dispatched(cpu_offload(model, "cpu"))


@pytest.mark.parametrize("kind", ["sdpa", "eager"])
def test_the_kind_of_attention_is_seen(kind):
    model, _ = tiny.untrained_victim("bert", "wordpiece")
    model.set_attn_implementation(kind)
    assert uses_sdpa(model) == (kind == "sdpa")


def test_a_hook_on_a_weights_gradient_is_seen():
    weight = torch.nn.Parameter(torch.ones(1))
    assert not has_gradient_hooks(weight)
    weight.register_hook(lambda gradient: gradient)
    assert has_gradient_hooks(weight)
