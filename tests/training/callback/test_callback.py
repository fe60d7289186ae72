import copy
import json
from functools import partial

import pytest
import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    EarlyStoppingCallback,
    TrainerCallback,
)

from hf_vlaug import AdversarialCallback, GreyBoxAttack, VLAttack, prepare
from tests import tiny
from tests.training.scripts import THESAURUS, refreshes, same_weights, tiny_attack, tokenised, watch


def rows_of(batch, tokenizer):
    """Return each row's ids without padding or blanks."""
    blank = tokenizer.get_added_vocab().get("[BLK]")
    rows = (ids[mask.bool()].tolist() for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True))
    return [[token for token in row if token != blank] for row in rows]


@pytest.mark.parametrize(
    ("family", "pairs", "streamed"),
    [("wordpiece", True, True), ("bpe", True, False), ("sentencepiece", False, False)],
)
def test_the_pool_joins_the_second_pass_after_the_warm_up(
    make_trainer, make_callback, make_victim, family, pairs, streamed
):
    model, tokenizer = make_victim(family)
    dataset = tokenised(tokenizer, pairs=pairs)
    given = dataset.remove_columns("text").to_iterable_dataset() if streamed else dataset
    trainer = make_trainer([make_callback(family, kinds=[])], (model, tokenizer), dataset=given)
    seen = watch(trainer)
    trainer.train()
    labels = dict(zip(map(tuple, dataset["input_ids"]), dataset["label"], strict=True))
    adversarial = []
    assert [step for step, _ in seen] == [0, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    for number, (step, batch) in enumerate(seen):
        rows = list(zip(map(tuple, rows_of(batch, tokenizer)), batch["labels"].tolist(), strict=True))
        assert all(labels.get(ids, label) == label for ids, label in rows)
        new = [(ids, label) for ids, label in rows if ids not in labels]
        assert len(rows) == 8
        assert len(new) == 0 if step < 2 or number % 2 == 0 else 0 < len(new) <= 4
        adversarial += new
    original = make_victim(family)[0]  # Six small steps leave the model much as it was.
    wrong = [original(torch.tensor([ids]).to(model.device)).logits.argmax() != label for ids, label in adversarial]
    assert sum(wrong) > len(wrong) / 2
    assert [entry["step"] for entry in refreshes(trainer)] == [2, 4]


def test_the_log_reaches_reporters_and_adds_up(make_trainer, make_callback):
    logs = []

    class Reporter(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            note(logs)

    note = logs.append
    make_trainer([Reporter(), make_callback(refresh_rows=10)], max_steps=3).train()
    (entry,) = [entry for entry in logs if "adv/seconds" in entry]
    assert (entry["adv/rows"], entry["adv/unreadable_rows"]) == (10, 0)
    assert entry["adv/pool_size"] == round(10 * entry["adv/success_rate"]) > 0
    assert 0.1 <= entry["adv/edit_rate"] <= 0.3
    assert entry["adv/seconds"] > 0


def test_by_default_it_refreshes_each_epoch_after_the_first(make_trainer, make_callback):
    callback = make_callback(warmup_steps=None, refresh_steps=None, adversarial_ratio=0.25)
    trainer = make_trainer([callback], max_steps=-1, num_train_epochs=3, gradient_accumulation_steps=2)
    trainer.train()
    assert [(entry["step"], entry["adv/rows"]) for entry in refreshes(trainer)] == [(3, 12), (6, 12)]


def test_blanks_alone_load_no_model_and_never_reach_evaluation(make_trainer):
    def fail(*_):
        raise AssertionError("an attack was made")

    trainer = make_trainer([AdversarialCallback(adversarial_ratio=0, blank_probability=0.3, attack=fail)])
    blank, counts = trainer.processing_class.convert_tokens_to_ids("[BLK]"), {True: 0, False: 0}

    def count(module, inputs):
        counts[module.training] += (inputs[0] == blank).sum().item()

    trainer.model.get_input_embeddings().register_forward_pre_hook(count)
    trainer.train()
    trainer.evaluate()
    words = sum(len(ids) - 2 for ids in trainer.train_dataset["input_ids"])
    assert counts[True] / words == pytest.approx(0.3, abs=0.07)
    assert counts[False] == 0
    assert "training_step" not in vars(trainer)


@pytest.mark.full_precision
def test_attacking_does_not_disturb_training(make_trainer, make_callback, encoder):
    plain = make_trainer([AdversarialCallback(blank_probability=0, warmup_steps=2, thesaurus=THESAURUS)])
    plain.train()
    fruitless = tiny_attack(encoder, guards=[lambda originals, _: [False] * len(originals)])
    attacked = make_trainer([make_callback(blank_probability=0, attack=fruitless)])
    attacked.train()
    assert [entry["adv/pool_size"] for entry in refreshes(attacked)] == [0, 0]
    assert same_weights(plain.model, attacked.model)


def test_a_checkpoint_loads_with_plain_transformers_and_its_blank_is_used(make_trainer, make_attack, tmp_path):
    trainer = make_trainer(save_strategy="steps", save_steps=6, learning_rate=1e-3)
    trainer.train()
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "checkpoint-6")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "checkpoint-6")
    blank, mask = model.get_input_embeddings().weight[tokenizer.convert_tokens_to_ids(["[BLK]", "[MASK]"])]
    assert not torch.equal(blank, mask)
    assert torch.equal(make_attack(victim=(model, tokenizer)).recipe.search.ranker.blank, blank.float())
    assert "hf_vlaug" not in trainer.state.stateful_callbacks


@pytest.mark.full_precision
@pytest.mark.parametrize(("streamed", "stop"), [(False, 4), (True, 1), (True, 3)])
def test_resuming_gives_the_same_weights(make_trainer, make_callback, make_victim, tmp_path, streamed, stop):
    dataset = tokenised(make_victim()[1], 96).remove_columns("text")
    options = {"dataset": dataset.to_iterable_dataset() if streamed else dataset, "gradient_accumulation_steps": 2}
    options |= {"max_steps": 5, "restore_callback_states_from_checkpoint": True}
    whole = make_trainer([make_callback(refresh_rows=12)], save_strategy="steps", save_steps=stop, **options)
    whole.train()
    moved = (tmp_path / f"checkpoint-{stop}").rename(tmp_path / "moved")
    resumed = make_trainer([make_callback(refresh_rows=12)], **options)
    resumed.train(str(moved))
    assert same_weights(whole.model, resumed.model)
    assert len(refreshes(resumed)) == 2


def test_a_checkpoint_of_a_newer_format_is_refused(make_trainer, tmp_path):
    make_trainer(save_strategy="steps", save_steps=1, max_steps=3).train()
    path = tmp_path / "checkpoint-1" / "trainer_state.json"
    state = json.loads(path.read_text())
    state["stateful_callbacks"]["hf_vlaug"]["format_version"] += 1
    path.write_text(json.dumps(state))
    with pytest.raises(ValueError, match="newer hf-vlaug"):
        make_trainer().train(str(path.parent))


@pytest.mark.parametrize(
    "options",
    [
        {"label_smoothing_factor": 0.1, "gradient_accumulation_steps": 2},
        {"bf16": True},
        {"gradient_checkpointing": True},
        pytest.param({"dataloader_num_workers": 1, "dataloader_persistent_workers": True}, marks=pytest.mark.cpu),
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_trainers_options_work(make_trainer, options):
    trainer = make_trainer(max_steps=3, **options)
    seen, tokenizer = watch(trainer), trainer.processing_class
    assert trainer.train().training_loss < 5
    clean = list(trainer.train_dataset["input_ids"])
    assert any(row not in clean for row in rows_of(seen[-1][1], tokenizer))


def test_an_optimizer_made_earlier_trains_the_blank(make_trainer, make_victim):
    model, tokenizer = make_victim()
    optimizers = torch.optim.AdamW(model.parameters(), 1e-2, weight_decay=0), None
    callback = AdversarialCallback(adversarial_ratio=0, blank_probability=0.5)
    make_trainer([callback], (model, tokenizer), trainer_options={"optimizers": optimizers}, max_steps=1).train()
    assert not torch.equal(*model.get_input_embeddings().weight[tokenizer.convert_tokens_to_ids(["[BLK]", "[MASK]"])])


def test_a_left_padded_decoder(make_trainer, make_callback, make_victim):
    model, tokenizer = make_victim("decoder")
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    model.config.pad_token_id = tokenizer.pad_token_id
    collator = {"data_collator": DataCollatorWithPadding(tokenizer, pad_to_multiple_of=8), "processing_class": None}
    callback = make_callback("decoder", blank_probability=0.5)
    trainer = make_trainer([callback], (model, tokenizer), trainer_options=collator, max_steps=3)
    seen = watch(trainer)
    trainer.train()
    assert refreshes(trainer)[0]["adv/pool_size"] > 0
    for _, batch in seen:
        assert batch["input_ids"].shape[1] % 8 == 0
        assert set(tokenizer.batch_decode(batch["input_ids"][:, -1:])) == {"."}


def test_robust_accuracy_picks_the_best_model(make_trainer, make_callback, encoder):
    attack = tiny_attack(encoder, max_edits=1, edit_kinds=["delete"])
    trainer = make_trainer(
        [EarlyStoppingCallback(5), make_callback(attack=attack, robust_eval_rows=100)],
        **{"eval_strategy": "steps", "eval_steps": 3, "save_strategy": "steps", "save_steps": 3},
        **{"metric_for_best_model": "robust_accuracy", "load_best_model_at_end": True},
    )

    class Saboteur(TrainerCallback):
        @torch.no_grad()
        def on_step_end(self, args, state, control, model, **_):
            if state.global_step == 6:
                model.classifier.weight.neg_()

    trainer.add_callback(Saboteur)
    trainer.train()
    scores = [entry["eval_robust_accuracy"] for entry in trainer.state.log_history if "eval_robust_accuracy" in entry]
    assert len(scores) == 2
    assert scores[0] > scores[1]
    assert trainer.state.best_model_checkpoint.endswith("checkpoint-3")
    assert trainer.state.best_metric == max(scores)
    results = attack(trainer.model, trainer.processing_class)(*tiny.reviews(12))
    expected = sum(result.status == "failed" for result in results) / 12
    assert 0 < expected < 1
    metrics = trainer.evaluate(metric_key_prefix="test")
    assert metrics["test_robust_accuracy"] == expected == max(scores)
    options = {"max_edits": 2, "max_edit_ratio": 1.0}
    for preset, own in {"typos": {}, "synonyms": {"thesaurus": THESAURUS}}.items():
        texts, labels = tiny.reviews(12)
        results = VLAttack(trainer.model, trainer.processing_class, preset, **options, **own)(
            map(str.lower, texts), labels
        )
        assert metrics[f"test_robust_accuracy_{preset}"] == sum(result.status == "failed" for result in results) / 12


def test_an_attack_made_before_the_trainer_follows_the_model(make_trainer, make_callback, make_attack, make_victim):
    victim = make_victim()
    attack = make_attack(victim=victim)
    with torch.no_grad():
        victim[0].classifier.bias[1] += 100  # A copy made earlier could still be fooled.
    trainer = make_trainer([make_callback(attack=attack)], victim, max_steps=3)
    trainer.train()
    assert (refreshes(trainer)[0]["adv/rows"], refreshes(trainer)[0]["adv/pool_size"]) == (4, 0)


def test_rows_that_do_not_survive_decoding_are_counted(make_trainer, make_callback, make_victim):
    victim = make_victim()
    dataset = tokenised(victim[1], add_special_tokens=False)
    trainer = make_trainer([make_callback(refresh_rows=5)], victim, dataset=dataset, max_steps=3)
    with pytest.warns(UserWarning, match="5 of 5 rows could not be attacked"):
        trainer.train()
    assert refreshes(trainer)[0]["adv/unreadable_rows"] == 5


def test_training_again_after_an_interruption(make_trainer, make_callback):
    class Interrupt(TrainerCallback):
        def on_step_end(self, *_, **__):
            raise KeyboardInterrupt

    trainer = make_trainer([make_callback(), Interrupt()], max_steps=3)
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    trainer.remove_callback(Interrupt)
    trainer.train()
    assert len(refreshes(trainer)) == 1
    assert "training_step" not in vars(trainer)


@pytest.mark.parametrize("how", ["add_callback", "model_init"])
def test_a_late_callback_needs_prepare(make_victim, make_trainer, make_callback, how):
    model, tokenizer = make_victim()

    def start(prepared):
        def model_init():
            fresh = make_victim()[0]
            if prepared:
                prepare(fresh, tokenizer)
            return fresh

        if how == "model_init":
            options = {"trainer_options": {"model_init": model_init}}
            return make_trainer([make_callback()], (model, tokenizer), max_steps=3, **options)
        trainer = make_trainer([], (model_init(), tokenizer), max_steps=3)
        trainer.add_callback(make_callback())
        return trainer

    with pytest.raises(ValueError, match=r"hf_vlaug\.prepare"):
        start(prepared=False).train()
    trainer = start(prepared=True)
    trainer.train()
    assert refreshes(trainer)[0]["adv/pool_size"] > 0


@pytest.mark.parametrize("bf16", [False, True])
def test_helper_models_follow_the_trainers_precision(make_trainer, make_callback, encoder, bf16):
    model, tokenizer = copy.deepcopy(tiny.masked_lm("wordpiece"))
    dtypes = []
    # The first two passes check the shortcut.
    model.register_forward_hook(lambda _, __, output: dtypes.append(output.logits.dtype))
    attack = partial(tiny_attack(encoder), masked_lm=(model, tokenizer))
    trainer = make_trainer([make_callback(attack=attack)], max_steps=3, bf16=bf16)
    trainer.train()
    assert set(dtypes[2:]) == {torch.bfloat16 if bf16 or trainer.args.device.type == "cuda" else torch.float32}


def test_a_callback_removed_after_an_interruption_does_nothing(make_trainer, make_callback):
    class Interrupt(TrainerCallback):
        def on_step_end(self, *_, **__):
            raise KeyboardInterrupt

    trainer = make_trainer([make_callback(blank_probability=0.5), Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    trainer.remove_callback(AdversarialCallback)
    trainer.remove_callback(Interrupt)
    seen = watch(trainer)
    trainer.train()
    blank = trainer.processing_class.convert_tokens_to_ids("[BLK]")
    assert len(seen) == 6
    assert not refreshes(trainer)
    assert not any(blank in batch["input_ids"] for _, batch in seen)


@pytest.mark.parametrize("verify", [True, False])
def test_a_generator_fills_the_pool_of_a_small_classifier(make_trainer, make_callback, encoder, verify):
    options = {"preset": "strong", "generator": tiny.masked_lm_generator(), "similarity_model": encoder}
    attack = partial(GreyBoxAttack, **options) if verify else GreyBoxAttack(**options, verify=False)
    victim = copy.deepcopy(tiny.trained_word_classifier("lstm" if verify else "cnn"))
    trainer = make_trainer([make_callback(attack=attack)], victim)
    trainer.train()
    assert all(entry["adv/pool_size"] and ("adv/success_rate" in entry) == verify for entry in refreshes(trainer))
    assert len(refreshes(trainer)) == 2
    assert len(victim[0].get_input_embeddings().weight) == len(tiny.word_tokenizer()) + 1
