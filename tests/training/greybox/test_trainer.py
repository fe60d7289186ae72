import copy
import warnings

import pytest
import torch
from datasets import ClassLabel, Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, TrainingArguments

from hf_vlaug import GreyBoxAttack, GreyBoxTrainer
from hf_vlaug.runtime.digests import digest_weights
from tests import tiny

GENERATORS = {"masked_lm": tiny.masked_lm_generator, "lstm": tiny.lstm_generator}
NO_SIMILARITY = {"min_similarity": -1, "similarity_model": None}


def test_the_masked_lm_generator_learns_to_fool_both_classes(make_trainer):
    trainer = make_trainer(max_steps=30, logging_steps=30, learning_rate=1e-2)
    frozen = digest_weights(trainer.generator.lm)
    before = trainer.evaluate()
    trainer.train()
    after = trainer.evaluate()
    assert after["eval_clean_accuracy"] == before["eval_clean_accuracy"] > 0.9
    assert max(after[f"eval_victim_accuracy_{name}"] for name in ("NEGATIVE", "POSITIVE")) < 0.3
    assert after["eval_victim_accuracy"] < before["eval_victim_accuracy"] - 0.2
    assert digest_weights(trainer.generator.lm) == frozen
    assert {"reward", "success_rate", "drift", "selection_loss"} <= set(trainer.state.log_history[0])


def test_a_text_that_a_guard_refuses_is_no_success(make_trainer):
    guards = [lambda originals, candidates: [False] * len(candidates)]
    rates = []
    for options in (NO_SIMILARITY, {"guards": guards, **NO_SIMILARITY}):
        trainer = make_trainer(logging_steps=4, options={"attack_options": options})
        trainer.train()
        rates.append(trainer.state.log_history[0]["success_rate"])
    assert rates[0] > rates[1] == 0


@pytest.mark.parametrize("has_attention", [True, False])
def test_the_selector_learns_where_the_victim_looks(make_trainer, make_victim, has_attention):
    victim, noticed = make_victim(), tiny.THINGS if has_attention else tiny.GOOD + tiny.BAD
    if has_attention:
        things = torch.tensor(victim[1].convert_tokens_to_ids(tiny.THINGS))
        victim[0].pooling_weights = lambda ids, _: torch.isin(ids.cpu(), things).float()
    trainer = make_trainer(tiny.masked_lm_generator(free_words=1), victim, max_steps=40, learning_rate=1e-2)
    trainer.train()
    texts, labels = tiny.reviews(30, seed=2)
    results = GreyBoxAttack(generator=(trainer.generator, trainer.processing_class), verify=False)(texts, labels)
    edits = [(text, edit) for text, result in zip(texts, results, strict=True) for edit in result.edits]
    assert len(edits) == 30
    assert sum(text[edit.start : edit.end].lower() in noticed for text, edit in edits) >= 20


@pytest.mark.parametrize("free_words", [None, 2])
def test_the_lstm_learns_to_copy_and_then_to_attack(make_trainer, free_words):
    generator = tiny.lstm_generator(free_words=free_words)
    shared = {"victim": copy.deepcopy(tiny.trained_word_classifier("lstm")), "max_edit_ratio": 1.0}
    texts, labels = tiny.reviews(2000, length=4)
    rows = Dataset.from_dict({"text": texts, "label": labels})
    shared |= {"train": rows.skip(40), "validation": rows.take(40), "per_device_train_batch_size": 16}
    copier = make_trainer(generator, pretrain=True, max_steps=200, learning_rate=2e-2, **shared)
    assert copier.evaluate()["eval_edits"] > 1
    copier.train()
    copied = copier.evaluate()
    assert copied["eval_edits"] < 0.3
    attacker = make_trainer(generator, max_steps=60, copy_weight=0.01, target_smoothing=0, learning_rate=5e-3, **shared)
    attacker.train()
    assert attacker.evaluate()["eval_victim_accuracy"] < copied["eval_victim_accuracy"] - 0.1


@pytest.mark.parametrize("kind", GENERATORS)
def test_defence_changes_a_copy_and_never_the_victim(make_trainer, make_victim, kind, tmp_path):
    model, tokenizer = make_victim()
    before = digest_weights(model)
    trainer = make_trainer(GENERATORS[kind](), (model, tokenizer), defend=True, max_steps=1, logging_steps=1)
    trainer.train()
    assert digest_weights(trainer.defended) == before  # The first step attacks.
    trainer = make_trainer(GENERATORS[kind](), (model, tokenizer), defend=True, logging_steps=1)
    trainer.train()
    trainer.save_model()
    assert ["defence_loss" in entry for entry in trainer.state.log_history[:4]] == [False, True] * 2
    assert [group["initial_lr"] for group in trainer.optimizer.param_groups] == [2e-3, 2e-3, 5e-5, 5e-5]
    assert digest_weights(model) == before
    assert not model.training
    assert all(weight.grad is None and weight.requires_grad for weight in model.parameters())
    saved = AutoModelForSequenceClassification.from_pretrained(tmp_path / "run/defended")
    assert digest_weights(saved) == digest_weights(trainer.defended) != before
    assert tiny.predict(saved, AutoTokenizer.from_pretrained(tmp_path / "run/defended"), "A great film.") == 1
    assert "eval_defended_accuracy" in trainer.evaluate()


@pytest.mark.parametrize("kind", GENERATORS)
def test_a_generator_that_does_not_learn_leaves_every_step_to_the_defence(make_trainer, kind):
    trainer = make_trainer(GENERATORS[kind](), defend=True, learning_rate=0, max_steps=2, logging_steps=1)
    generator, defended = map(digest_weights, (trainer.generator, trainer.defended))
    trainer.train()
    assert all("defence_loss" in entry for entry in trainer.state.log_history[:2])
    assert digest_weights(trainer.generator) == generator
    assert digest_weights(trainer.defended) != defended


@pytest.mark.full_precision
@pytest.mark.parametrize("kind", GENERATORS)
def test_a_resumed_run_ends_with_the_same_weights(make_trainer, kind, tmp_path):
    options = {"defend": True, "max_steps": 6, "save_strategy": "steps", "save_steps": 3}
    options |= {"gradient_accumulation_steps": 2, "per_device_train_batch_size": 4}
    whole = make_trainer(GENERATORS[kind](), **options)
    whole.train()
    resumed = make_trainer(GENERATORS[kind](), **options)
    resumed.train(str(tmp_path / "run/checkpoint-3"))
    assert digest_weights(resumed.model) == digest_weights(whole.model)
    with pytest.raises(ValueError, match="saved with defend=True"):
        make_trainer(GENERATORS[kind]()).train(str(tmp_path / "run/checkpoint-3"))


def test_each_band_keeps_its_most_central_generator_and_the_target_stops(make_trainer, tmp_path):
    accuracies = iter([0.95, 0.89, 0.84, 0.81, 0.65, 0.55, 0.1])
    digests = []

    def scripted(_):
        digests.append(digest_weights(trainer.generator))
        return {"victim_accuracy": next(accuracies)}

    options = {"eval_strategy": "steps", "eval_steps": 1, "max_steps": 20, "target_accuracy": 0.6}
    trainer = make_trainer(options={"compute_metrics": scripted}, **options)
    trainer.train()
    assert trainer.state.global_step == len(set(digests)) == 6
    kept = {path.name: GreyBoxAttack(generator=path, verify=False) for path in tmp_path.glob("run/accuracy-*")}
    assert {name: digest_weights(attack.generator) for name, attack in kept.items()} == {
        "accuracy-80-90": digests[2],
        "accuracy-60-70": digests[4],
    }


@pytest.mark.parametrize("kind", GENERATORS)
def test_three_named_classes_and_pairs(make_trainer, kind):
    names = {0: "entailment", 1: "neutral", 2: "contradiction"}
    victim = tiny.untrained_victim("bert", "wordpiece", id2label=names)
    texts, _ = tiny.reviews(24)
    rows = Dataset.from_dict({"Premise": texts, "second": texts[::-1], "label": [0, 1, 2] * 8})
    rows = rows.cast_column("label", ClassLabel(names=["Contradiction", "Entailment", "Neutral"]))
    columns = {"text_column": "premise", "pair_column": "second"}
    trainer = make_trainer(GENERATORS[kind](num_labels=3), victim, rows, rows, columns)
    before = digest_weights(trainer.generator)
    trainer.train()
    assert digest_weights(trainer.generator) != before
    assert {f"eval_victim_accuracy_{name}" for name in names.values()} <= set(trainer.evaluate())
    assert trainer.predict(rows).label_ids[:3].tolist() == [2, 0, 1]


@pytest.mark.parametrize("kind", GENERATORS)
def test_rows_with_nothing_to_edit_do_no_harm(make_trainer, kind):
    rows = Dataset.from_dict({"text": ["?!", "拉麺 🍜", "", None, "A film"], "label": [0, 1, 0, 1, None]})
    with pytest.warns(UserWarning, match="3 of 5 rows are blank, unlabelled"):
        trainer = make_trainer(GENERATORS[kind](), train=rows, defend=True)
    trainer.train()
    assert all(weight.isfinite().all() for weight in trainer.model.parameters())


def test_names_are_enough_and_the_generator_finds_its_victim(model_folders, tmp_path, make_trainer):
    trainer = make_trainer((model_folders["masked_lm"], None), model_folders["model"])
    trainer.train()
    trainer.save_model()
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        attack = GreyBoxAttack.from_pretrained(tmp_path / "run", "strong", **NO_SIMILARITY)
    assert digest_weights(attack.generator) == digest_weights(trainer.generator)
    assert digest_weights(attack.generator.lm) == digest_weights(tiny.masked_lm("wordpiece")[0])
    assert "success" in {result.status for result in attack(*tiny.reviews(12))}
    again = make_trainer((tmp_path / "run", None), model_folders["model"])
    assert digest_weights(again.generator) == digest_weights(trainer.generator)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pretrain": True}, "only LSTMGenerator"),
        ({"target_accuracy": 0.7}, "needs an eval_dataset"),
        ({"target_accuracy": 70}, r"target_accuracy must be in \[0, 1\]"),
        ({"neftune_noise_alpha": 5}, "cannot work with neftune_noise_alpha=5"),
        ({"options": {"attack_options": {"verify": False}}}, "takes no verify"),
        ({"samples": 1}, "samples must be above 1"),
        ({"preset": "mild"}, "preset must be one of"),
        ({"label_smoothing_factor": 0.1}, "is target_smoothing"),
        ({"train": Dataset.from_dict({"sentence": ["a"], "label": [0]})}, 'Pass text_column="sentence"'),
        ({"train": Dataset.from_dict({"text": ["a"], "label": [7]})}, "unknown label"),
        ({"train": Dataset.from_dict({"text": [3], "label": [0]})}, "must hold text"),
        ({"train": Dataset.from_dict({"text": [""], "label": [0]})}, "none of the 1 rows"),
        ({"train": [{"text": "a", "label": 0}]}, "needs a datasets.Dataset"),
        ({"generator": tiny.untrained_victim("bert", "wordpiece")}, "The classifier goes in victim="),
        ({"victim": tiny.untrained_victim("bert", "wordpiece", num_labels=3)}, "num_labels=2, but the victim has 3"),
    ],
)
def test_a_wrong_set_up_is_named(make_trainer, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_trainer(**options)


def test_plain_training_arguments_are_refused(make_victim, tmp_path):
    with pytest.raises(TypeError, match="must be GreyBoxTrainingArguments"):
        GreyBoxTrainer(args=TrainingArguments(tmp_path), victim=make_victim())


def test_batches_of_one_class_train(make_trainer):
    trainer = make_trainer(tiny.lstm_generator(), per_device_train_batch_size=1)
    assert torch.tensor(trainer.train().training_loss).isfinite()


@pytest.mark.parametrize("role", ["model", "masked_lm"])
def test_the_folders_of_the_victim_and_the_masked_lm_are_never_written(make_trainer, model_folders, role):
    names = (model_folders["masked_lm"], None), model_folders["model"]
    with pytest.raises(ValueError, match="would overwrite"):
        make_trainer(*names, output_dir=model_folders[role])
    with pytest.raises(ValueError, match="would overwrite"):
        make_trainer(*names).save_model(model_folders[role])


@pytest.mark.parametrize("form", ["frozen", "bfloat16", "lora"])
def test_any_victim_gives_a_copy_that_trains_and_resumes(make_trainer, make_victim, form, tmp_path):
    model, tokenizer = make_victim()
    if form == "lora":
        peft = pytest.importorskip("peft")
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS"))
    victim = model.bfloat16() if form == "bfloat16" else model.requires_grad_(False), tokenizer
    options = {"defend": True, "save_strategy": "steps", "save_steps": 2}
    make_trainer(victim=victim, **options).train()
    trainer = make_trainer(victim=victim, **options)
    weight = trainer.defended.bert.encoder.layer[0].output.dense.weight
    before = weight.clone()
    trainer.train(str(tmp_path / "run/checkpoint-2"))
    assert (weight != before).float().mean() > 0.99


def test_the_best_generator_is_the_one_that_leaves_the_lowest_accuracy(make_trainer):
    assert make_trainer(metric_for_best_model="victim_accuracy").args.greater_is_better is False
