"""What cannot work is refused before the first step, with the way out."""

from dataclasses import fields

import pytest
import torch
from transformers import AutoModelForMaskedLM, DataCollatorForTokenClassification, default_data_collator

from hf_vlaug import AdversarialCallback, Thesaurus, prepare
from tests import tiny
from tests.training.scripts import tokenised


def assert_refused(trainer, message):
    with pytest.raises(ValueError, match=message):
        trainer.train()
    assert trainer.state.global_step == 0


@pytest.mark.parametrize("ratio", [0, 0.5])
def test_a_language_models_labels(make_trainer, make_callback, ratio):
    tokenizer = tiny.make_tokenizer("wordpiece")
    model = AutoModelForMaskedLM.from_config(tiny.make_config("bert", tokenizer))
    dataset = tokenised(tokenizer).map(lambda row: {"labels": [0] * len(row["input_ids"])}, remove_columns="label")
    collator = {"data_collator": DataCollatorForTokenClassification(tokenizer)}
    callbacks = [make_callback(adversarial_ratio=ratio)]
    assert_refused(
        make_trainer(callbacks, (model, tokenizer), dataset=dataset, trainer_options=collator), "token-level"
    )


def test_regression_can_have_edits_but_no_attack(make_trainer, make_callback):
    victim = tiny.untrained_victim("bert", "wordpiece", num_labels=1)
    dataset = tokenised(victim[1]).map(lambda row: {"labels": row["label"] / 2}, remove_columns="label")
    assert_refused(make_trainer(victim=victim, dataset=dataset), "leave out attack")
    assert make_trainer([AdversarialCallback(kinds="typos")], victim, dataset=dataset).train().global_step == 6


def test_another_column_for_each_token(make_trainer, make_victim):
    victim = make_victim()
    dataset = tokenised(victim[1], padding="max_length", max_length=16).map(lambda _: {"position_ids": [*range(16)]})
    assert_refused(make_trainer(victim=victim, dataset=dataset), '"position_ids" for each token')


def test_an_attack_on_another_model(make_trainer, make_callback, attack):
    assert_refused(make_trainer([make_callback(attack=attack)]), "not the model in training")


def test_sharded_weights(make_trainer, monkeypatch):
    monkeypatch.setattr("hf_vlaug.training.callback.trainer_access.is_deepspeed_zero3_enabled", lambda: True)
    with pytest.raises(ValueError, match=r"sharded weights.*DDP"):
        make_trainer()
    with pytest.raises(ValueError, match=r"sharded weights.*Thesaurus"):
        make_trainer([AdversarialCallback(thesaurus=Thesaurus(meaning_model="another"))])
    with pytest.raises(ValueError, match="blank_probability=0"):
        make_trainer([AdversarialCallback()])


def test_no_tokenizer(make_trainer):
    with pytest.raises(ValueError, match="processing_class=tokenizer"):
        make_trainer(trainer_options={"processing_class": None, "data_collator": default_data_collator})


def test_a_warm_up_that_outlasts_training_warns(make_trainer, make_callback):
    with pytest.warns(UserWarning, match="Lower its warmup_steps"):
        make_trainer([make_callback(warmup_steps=1)], max_steps=1).train()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("blank_probability", 1.5),
        ("adversarial_ratio", float("nan")),
        ("refresh_steps", 0),
        ("refresh_steps", "epoch"),
        ("warmup_steps", -1),
        ("warmup_steps", 2.5),
        ("refresh_rows", 0),
        ("robust_eval_rows", None),
        ("attack", "weak"),
        ("attack", 3),
        ("kinds", ["spelling"]),
        ("language", "English"),
    ],
)
def test_a_bad_argument_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        AdversarialCallback(**{name: value})


def test_robust_accuracy_that_cannot_be_measured(make_trainer, make_callback):
    victim = tiny.untrained_victim("bert", "wordpiece", num_labels=1, problem_type="regression")
    trainer = make_trainer([make_callback(adversarial_ratio=0, robust_eval_rows=4)], victim)
    with pytest.raises(ValueError, match="regression head"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_a_model_that_is_not_from_transformers(make_trainer, make_victim):
    model, tokenizer = make_victim()
    wrapper = torch.nn.Sequential(model)
    wrapper.device = model.device
    with pytest.raises(TypeError, match="Sequential is not one"):
        make_trainer(victim=(wrapper, tokenizer))


def test_embeddings_that_cannot_grow_or_show_their_gradient(make_trainer):
    model, tokenizer = victim = tiny.untrained_victim("ibert", "bpe")
    with pytest.raises(ValueError, match=r"QuantEmbedding.*Noise"):
        prepare(model, tokenizer)
    assert "[BLK]" not in tokenizer.get_vocab()
    with pytest.raises(RuntimeError, match=r"no gradient came back.*Noise"):
        make_trainer([AdversarialCallback(blank_probability=0)], victim).train()


def test_the_docstring_names_every_argument_and_no_other_is_taken():
    assert [
        own.name for own in fields(AdversarialCallback().settings) if own.name not in AdversarialCallback.__doc__
    ] == []
    with pytest.raises(TypeError, match='unknown option "ratio"'):
        AdversarialCallback(ratio=0.5)
