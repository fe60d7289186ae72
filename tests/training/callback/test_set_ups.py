"""The callback does the same however the model is wrapped, or says that it cannot."""

import copy
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from datasets import Dataset
from torch import nn
from transformers import DataCollatorForTokenClassification, set_seed
from transformers.hyperparameter_search import OptunaBackend

from hf_vlaug import AdversarialCallback, prepare
from tests import tiny
from tests.training.scripts import THESAURUS, make_trainer, tiny_attack

pytestmark = [pytest.mark.cpu, pytest.mark.full_precision]


class ThreeDevices(nn.DataParallel):
    """Shares out the rows as on GPUs. The replicas run in threads, and the last ends first."""

    def forward(self, **batch):
        shares = [{name: values.chunk(3)[number] for name, values in batch.items()} for number in range(3)]
        with ThreadPoolExecutor(1) as threads:
            outputs = list(threads.map(lambda share: self.module(**share), shares[::-1]))[::-1]
        loss = sum(output.loss * len(output.logits) for output in outputs) / len(batch["labels"])
        return type(outputs[0])(loss=loss, logits=torch.cat([output.logits for output in outputs]))


def victim_and_rows(task):
    if task == "tags":
        model, tokenizer = copy.deepcopy(tiny.trained_tagger())
        words, tags = tiny.tagged_reviews(24)
        tags[::2] = [["B-view"] * len(own) for own in tags[::2]]  # These are not learnt, and so must stay clean.
        return (model, tokenizer), dict(tiny.encode_tagged(tokenizer, words, tags))
    (model, tokenizer), (texts, labels) = copy.deepcopy(tiny.trained_victim("wordpiece")), tiny.reviews(24)
    if task == "classes":
        model.config.problem_type, labels = "multi_label_classification", [[1.0 - n, float(n)] for n in labels]
    return (model, tokenizer), {**tokenizer(texts), "labels": labels}


def train(folder, task, wrap=None, **arguments):
    """Return the batches of every pass, and the callback's log."""
    victim, rows = victim_and_rows(task)
    for part in victim[0].modules():
        part.p = 0  # No dropout.
    options = {"data_collator": DataCollatorForTokenClassification(victim[1])} if task == "tags" else {}
    callbacks = [AdversarialCallback(thesaurus=THESAURUS, warmup_steps=2)]
    set_seed(0)
    arguments |= {"max_steps": 4, "learning_rate": 0}
    trainer = make_trainer(victim, folder, callbacks, Dataset.from_dict(rows), options, **arguments)
    trainer.model_accepts_loss_kwargs = False
    if wrap:
        trainer.model_wrapped = wrap(trainer.model)
    seen, step = [], trainer.training_step
    trainer.training_step = lambda model, batch, *args: seen.append(dict(batch)) or step(model, batch, *args)
    trainer.train()
    return seen, next(entry for entry in reversed(trainer.state.log_history) if "adv/loss" in entry)


@pytest.mark.parametrize("task", ["class", "classes", "tags"])
def test_data_parallel_changes_no_edit_and_no_label(tmp_path, task):
    (plain, plain_log), (shared, log) = train(tmp_path, task), train(tmp_path, task, ThreeDevices)
    torch.testing.assert_close(shared, plain)
    assert log.get("adv/success_rate") == plain_log.get("adv/success_rate")


def test_compiling_changes_no_edit(tmp_path, monkeypatch):
    graphs_run, compile_model = [], torch.compile

    def backend(graph, _):
        return lambda *inputs: graphs_run.append(graph) or graph(*inputs)

    monkeypatch.setattr(os, "environ", os.environ.copy())  # The arguments leave their backend there.
    plain, plain_log = train(tmp_path, "class")
    monkeypatch.setattr(torch, "compile", lambda model, **_: compile_model(model, backend=backend, dynamic=True))
    compiled, log = train(tmp_path, "class", torch_compile=True)
    torch.testing.assert_close(compiled, plain)
    assert log["adv/success_rate"] == plain_log["adv/success_rate"]
    assert len(graphs_run) >= 3  # In the warm-up, and in the edited passes.


def test_a_model_that_hides_its_gradient_is_refused_before_the_warm_up(make_trainer, make_victim):
    model, tokenizer = make_victim()
    model.bert.forward = torch.no_grad()(model.bert.forward)
    trainer = make_trainer([AdversarialCallback(kinds="typos", warmup_steps=4)], (model, tokenizer))
    with pytest.raises(RuntimeError, match=r"no gradient came back.*Noise"):
        trainer.train()
    assert trainer.state.global_step == 0


@pytest.mark.parametrize("pairs", [False, True])
def test_a_row_that_fills_the_window_keeps_its_end(make_trainer, make_victim, pairs):
    model, tokenizer = make_victim()
    sides = [["the soup was cold today 7"] * 8, ["a film 8"] * 8][: 1 + pairs]
    rows = Dataset.from_dict({**tokenizer(*sides), "label": [0] * 8})
    clean = rows[0]["input_ids"]
    tokenizer.model_max_length = len(clean)
    callback = AdversarialCallback(
        thesaurus=THESAURUS, blank_probability=0.5, attack="typos", warmup_steps=0, refresh_steps=6, refresh_rows=2
    )
    trainer, seen = make_trainer([callback], (model, tokenizer), dataset=rows), []
    model.bert.embeddings.word_embeddings.register_forward_pre_hook(
        lambda layer, inputs: seen.extend(inputs[0].tolist() * layer.training)
    )
    trainer.train()
    assert sum(ids != clean for ids in seen) > 10
    assert all(len(ids) == len(clean) and ids[-2:] == clean[-2:] for ids in seen)
    assert all(tokenizer.convert_tokens_to_ids("7") in ids for ids in seen)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_a_search_with_the_default_objective_finds_the_better_model(
    make_trainer, make_victim, encoder, monkeypatch, direction
):
    tokenizer, signs = make_victim()[1], [1]

    def model_init():
        model = make_victim()[0]
        model.classifier.weight.data *= signs[-1]
        prepare(model, tokenizer)
        return model

    def search(_, trainer, *__, **___):
        objectives = {}
        for sign in (-1, 1):
            signs.append(sign)
            trainer.train()
            objectives[sign] = trainer.compute_objective(trainer.evaluate())
        return (min if direction == "minimize" else max)(objectives, key=objectives.get)

    monkeypatch.setattr(OptunaBackend, "ensure_available", lambda _: None)
    monkeypatch.setattr(OptunaBackend, "run", search)
    attack = tiny_attack(encoder, max_edits=1, edit_kinds=["insert"])
    callback = AdversarialCallback(thesaurus=THESAURUS, attack=attack, adversarial_ratio=0, robust_eval_rows=2)
    options = {"trainer_options": {"model_init": model_init}, "max_steps": 1}
    trainer = make_trainer([callback], (model_init(), tokenizer), **options)
    assert trainer.hyperparameter_search(backend="optuna", direction=direction) == 1


@pytest.mark.parametrize(
    ("version", "device", "accumulation", "is_refused"),
    [
        ("0.18.9", "cpu", 1, True),
        ("0.19.0", "cpu", 1, False),
        ("0.18.9", "none", 1, False),
        ("0.18.9", "cpu", 2, False),
    ],
)
def test_a_deepspeed_that_drops_the_clean_pass_is_refused(
    make_trainer, monkeypatch, tmp_path, version, device, accumulation, is_refused
):
    """DeepSpeed is not run. Only its version and its config stand in."""
    (tmp_path / "deepspeed.dist-info").mkdir()
    (tmp_path / "deepspeed.dist-info" / "METADATA").write_text(f"Name: deepspeed\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    trainer = make_trainer([], gradient_accumulation_steps=accumulation, max_steps=1)
    config = {"zero_optimization": {"stage": 2, "offload_optimizer": {"device": device}}}
    plugin = SimpleNamespace(deepspeed_config=config, enable_msamp=False)
    monkeypatch.setattr(type(trainer.accelerator.state), "deepspeed_plugin", plugin)
    trainer.add_callback(AdversarialCallback(kinds="typos", blank_probability=0))
    with pytest.raises(ValueError, match=r"deepspeed>=0\.19") if is_refused else nullcontext():
        trainer.train()
