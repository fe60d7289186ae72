import random
from collections import Counter
from itertools import groupby

import pytest
import torch
from datasets import Dataset
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

from hf_vlaug import AdversarialCallback, MaskPredictCollator, VLAttack, average_checkpoints
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.registry import make_kinds
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.training.callback.token_rows import TokenRow
from hf_vlaug.training.callback.translator_edits import TranslatorEditor
from tests import tiny
from tests import tiny_translation as translation
from tests.training.scripts import text_and_closed_words

UNGUARDED = {"min_similarity": -1, "similarity_model": None}


@pytest.fixture
def make_trainer(tmp_path, pytestconfig):
    def make(*callbacks, kind="mask_predict", **settings):
        model, tokenizer = translation.trained(kind)
        defaults = {"max_steps": 4, "save_strategy": "no", "disable_tqdm": True, "logging_steps": 4}
        defaults |= {"use_cpu": pytestconfig.getoption("device") == "cpu"}
        arguments = Seq2SeqTrainingArguments(tmp_path, **defaults | settings)
        collate = DataCollatorForSeq2Seq(tokenizer, model) if kind == "t5" else MaskPredictCollator(tokenizer)
        rows = Dataset.from_list(translation.rows(tokenizer, 32))
        return Seq2SeqTrainer(model, arguments, collate, rows, rows, tokenizer, callbacks=list(callbacks))

    return make


def editor_of(tokenizer, protected=(), prefixes=()):
    kinds = make_kinds(["typos"], KindSettings("de"))
    return TranslatorEditor(*text_and_closed_words(tokenizer, "de", protected), kinds, prefixes, 0)


def batches_seen(trainer):
    seen = []
    trainer.model.register_forward_hook(
        lambda model, _, batch, __: seen.append(batch) if model.training else None, with_kwargs=True
    )
    trainer.train()
    return seen


def test_predict_decodes_with_as_many_lengths_as_generation_num_beams(make_trainer):
    trainer = make_trainer(predict_with_generate=True, generation_num_beams=4, per_device_eval_batch_size=32)
    sizes = set()
    trainer.model.decoder.register_forward_hook(lambda _, __, states: sizes.add(len(states)))
    found = trainer.predict(trainer.eval_dataset)
    lines = trainer.processing_class.batch_decode(found.predictions.clip(min=0), skip_special_tokens=True)
    assert sizes == {4 * 32, 32}  # The second is the loss's pass.
    assert sum(map(str.__eq__, lines, translation.pairs(32)[1])) >= 24


def test_evaluation_reports_its_loss(make_trainer):
    assert make_trainer().evaluate()["eval_loss"] > 0


def test_trainers_own_label_smoothing_is_refused(make_trainer):
    with pytest.raises(ValueError, match="would drop the length loss"):
        make_trainer(label_smoothing_factor=0.1).train()


@pytest.mark.parametrize("kind", ["mask_predict", "t5"])
def test_by_default_sources_get_typos_stray_words_and_blanks_from_the_first_step(make_trainer, kind):
    trainer = make_trainer(AdversarialCallback(language="de", blank_probability=0.1), kind=kind, max_steps=8)
    tokenizer, seen = trainer.processing_class, batches_seen(trainer)
    clean = batches_seen(make_trainer(kind=kind, max_steps=8))
    known = {word for source in translation.pairs(32)[0] for word in source.split()}
    changed, misspelt, longer = [], 0, 0
    first_passes, seen = seen[::2], seen[1::2]
    for first, batch, plain in zip(first_passes, seen, clean, strict=True):
        assert torch.equal(first["input_ids"], plain["input_ids"])
        assert torch.equal(batch["labels"], plain["labels"])
        new, old = (tokenizer.batch_decode(b["input_ids"], skip_special_tokens=True) for b in (batch, plain))
        changed.append(sum(map(str.__ne__, new, old)))
        misspelt += sum(not set(text.split()) <= known for text in new)
        longer += sum(len(text.split()) > len(before.split()) for text, before in zip(new, old, strict=True))
    assert min(changed) >= 6
    assert min(misspelt, longer) > 4
    blank = tokenizer.convert_tokens_to_ids("[BLK]")
    assert any(blank in batch["input_ids"] for batch in seen)
    assert next(entry for entry in trainer.state.log_history if "adv/rows" in entry)["adv/rows"] == 32
    assert all(("source_targets" in batch) == (kind == "mask_predict") for batch in seen)
    for first, batch in zip(first_passes, seen, strict=True):  # Mask-predict is masked afresh.
        assert torch.equal(first["decoder_input_ids"], batch["decoder_input_ids"]) == (kind == "t5")


@pytest.mark.parametrize("labels_only_masks", [True, False])
def test_a_collator_of_the_users_own_keeps_its_masks_in_the_edited_pass(make_trainer, labels_only_masks):
    trainer = make_trainer(AdversarialCallback(language="de"), max_steps=1)
    usual, mask = trainer.data_collator, trainer.processing_class.mask_token_id

    def collate(rows):
        batch = usual(rows)
        if labels_only_masks:
            return batch | {"labels": batch["labels"].masked_fill(batch["decoder_input_ids"] != mask, -100)}
        return {name: values for name, values in batch.items() if name != "target_lengths"}

    trainer.data_collator = collate
    clean, edited = batches_seen(trainer)
    assert torch.equal(clean["decoder_input_ids"], edited["decoder_input_ids"])


@pytest.mark.full_precision
def test_the_ratio_shares_the_gradient_between_the_passes_and_the_log_has_both_losses(make_trainer):
    settings = {"max_steps": 1, "optim": "sgd", "learning_rate": 1, "max_grad_norm": 0, "logging_steps": 1}
    trainer = make_trainer(
        AdversarialCallback(language="de", adversarial_ratio=0.25, blank_probability=0), kind="t5", **settings
    )
    weight, losses, gradients = trainer.model.encoder.final_layer_norm.weight, [], []

    def record(_, __, output):
        losses.append(output.loss.item())
        gradients.extend(torch.autograd.grad(output.loss, weight, retain_graph=True))

    trainer.model.register_forward_hook(record)
    before = weight.detach().clone()
    trainer.train()
    assert (gradients[0] - gradients[1]).abs().max() > 1e-3
    assert torch.allclose(before - weight, 0.75 * gradients[0] + 0.25 * gradients[1], atol=1e-5)
    logged = {name: value for entry in trainer.state.log_history for name, value in entry.items()}
    assert [logged["loss"], logged["adv/loss"]] == pytest.approx(losses, abs=1e-3)


def test_edits_widen_a_batch_by_at_most_half():
    _, tokenizer = translation.untrained()
    row = TokenRow(tuple(tokenizer(" ".join(translation.pairs(32)[0][:6]))["input_ids"]))
    editor = editor_of(tokenizer)
    widest = max(len(own.row.ids) for own in editor.edit([row] * 100, None, random.Random(0)))
    assert widest == len(row.ids) * 3 // 2


def test_some_sources_get_only_typos_some_only_strays_and_a_stray_may_lose_its_capital():
    _, tokenizer = translation.untrained()
    tokenizer.add_tokens(["Hund"])
    words = ["Hund", *(word for word in translation.pairs(32)[0][0].split() if word != "hund")] * 2
    row = TokenRow(tuple(tokenizer(" ".join(words))["input_ids"]))
    editor = editor_of(tokenizer)
    found = [own.row for own in editor.edit([row] * 100, None, random.Random(0))]
    only_strays = [new for new in found if tuple(t for t, tag in zip(new.ids, new.tags, strict=True) if tag) == row.ids]
    assert 30 < len(only_strays) < 70
    assert 5 < sum(0 not in new.tags for new in found) < 35
    assert any("hund" in tokenizer.decode(new.ids).split() for new in only_strays)


@pytest.mark.parametrize("side", ["right", "left"])
def test_mask_predict_is_told_what_each_edited_token_stands_for(make_trainer, side):
    runs = make_trainer(AdversarialCallback(language="de", blank_probability=0.2)), make_trainer()
    for trainer in runs:
        trainer.processing_class.padding_side = side
    blank, found = runs[0].processing_class.convert_tokens_to_ids("[BLK]"), Counter()
    for batch, plain in zip(batches_seen(runs[0])[1::2], batches_seen(runs[1]), strict=True):
        ids, labels = batch["input_ids"], batch["source_targets"]
        assert (labels[(ids == 0) | (ids == blank)] == -100).all()
        for tokens, told, clean in zip(ids.tolist(), labels.tolist(), plain["input_ids"].tolist(), strict=True):
            meant = [token if label < 0 else label for token, label in zip(tokens, told, strict=True)]
            rest = iter(clean)  # With its labels followed, an edited row reads as the clean one.
            assert all(token in rest for token, _ in groupby(t for t in meant if t not in (0, blank)))
            pairs = zip(tokens, told, strict=True)
            found.update("stray" if b == 0 else "kept" if a == b else "misspelt" for a, b in pairs if b >= 0)
    assert min(found[name] for name in ("stray", "kept", "misspelt")) > 4


@pytest.mark.parametrize(("ratio", "scales"), [(None, [1, 1, 1, 2]), (0.5, [1, 1, 1, 1])])
def test_the_repair_loss_doubles_in_the_last_steps_unless_a_ratio_is_given(make_trainer, ratio, scales):
    seen = batches_seen(make_trainer(AdversarialCallback(language="de", adversarial_ratio=ratio)))
    assert [batch["repair_scale"] for batch in seen[1::2]] == scales


def test_source_targets_add_a_loss_that_reaches_the_encoder_alone():
    model, tokenizer = translation.untrained()
    batch = MaskPredictCollator(tokenizer)(translation.rows(tokenizer, 4))
    told = batch["input_ids"].masked_fill(batch["input_ids"] == 0, -100)
    plain, unlabelled, labelled = (
        model.eval()(**batch, source_targets=labels).loss for labels in (None, torch.full_like(told, -100), told)
    )
    assert plain == unlabelled < labelled
    doubled = model(**batch, source_targets=told, repair_scale=2).loss
    assert (doubled - plain).item() == pytest.approx(2 * (labelled - plain).item(), rel=1e-3)
    (labelled - plain).backward()
    assert model.encoder.layers[0].fc1.weight.grad.abs().max() > 1e-4 > model.decoder.layers[0].fc1.weight.grad.max()


def test_random_edits_spare_the_prefix_protected_words_and_negations_and_fit_the_window():
    _, tokenizer = translation.trained("mask_predict")
    first, second, *rest = translation.pairs(1)[0][0].split()
    ids = tuple(tokenizer(" ".join([first, second, *rest, "nicht", *rest]))["input_ids"])
    editor = editor_of(tokenizer, [rest[0]], [f"{first} {second} "])
    found = editor.edit([TokenRow(ids)] * 100, len(ids) + 3, random.Random(0))
    before = tokenizer.decode(ids, skip_special_tokens=True)
    assert sum(row.edits for row in found) > 30
    for row, *_ in found:
        text = tokenizer.decode(row.ids, skip_special_tokens=True)
        assert len(row.ids) <= len(ids) + 3
        assert text.startswith(f"{first} {second} ")
        assert all(text.split().count(word) == before.split().count(word) for word in ("nicht", rest[0]))


@pytest.mark.parametrize("prefix", ["hund katze baum: ", ">>hund<< "])
def test_what_names_a_task_gets_no_typo_and_no_blank(make_trainer, prefix):
    trainer = make_trainer(AdversarialCallback(language="de", adversarial_ratio=1, blank_probability=0.3), max_steps=2)
    tokenizer, (sources, targets) = trainer.processing_class, translation.pairs(16)
    tokenizer.add_tokens([":"])
    trainer.model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    trainer.train_dataset = Dataset.from_dict(dict(tokenizer([prefix + s for s in sources], text_target=targets)))
    start = tokenizer(prefix.strip(), add_special_tokens=False)["input_ids"]
    assert all(ids[: len(start)] == start for batch in batches_seen(trainer) for ids in batch["input_ids"].tolist())


def test_an_attack_edits_both_halves_and_each_mask_keeps_its_label(make_trainer):
    options = {"warmup_steps": 0, "adversarial_ratio": 1, "blank_probability": 0.1}
    trainer = make_trainer(AdversarialCallback(attack="paper", **options))
    tokenizer, seen = trainer.processing_class, batches_seen(trainer)
    blank, mask = tokenizer.convert_tokens_to_ids("[BLK]"), tokenizer.mask_token_id
    targets = [row["labels"][:-1] for row in trainer.train_dataset]
    sources = [row["input_ids"] for row in trainer.train_dataset]
    edited_sources = edited_targets = 0
    for batch in seen:
        for ids, decoder, labels, length in zip(
            *(batch[name].tolist() for name in ("input_ids", "decoder_input_ids", "labels", "target_lengths")),
            strict=True,
        ):
            assert all(label >= 0 for token, label in zip(decoder, labels, strict=True) if token == mask)
            assert all(token in (mask, label) for token, label in zip(decoder, labels, strict=True) if label >= 0)
            remaining = [label for label in labels if label >= 0]
            assert any(len(row) == length and [t for t in row if t in remaining] == remaining for row in targets)
            edited_sources += [token for token in ids if token not in (0, blank)] not in sources
            edited_targets += len(remaining) < length
    assert edited_sources > 24
    assert edited_targets > 4
    assert all(any(blank in batch[name] for batch in seen) for name in ("input_ids", "decoder_input_ids"))
    assert next(entry for entry in trainer.state.log_history if "adv/rows" in entry)["adv/rows"] == 32


def test_the_callback_edits_an_autoregressive_models_source_alone(make_trainer):
    def attack(model, tokenizer):
        return VLAttack(model, tokenizer, "paper", masked_lm=tiny.masked_lm("wordpiece"), **UNGUARDED)

    callback = AdversarialCallback(warmup_steps=0, adversarial_ratio=1, blank_probability=0, attack=attack)
    for clean, attacked in zip(*(batches_seen(make_trainer(*c, kind="t5")) for c in ([], [callback])), strict=True):
        assert torch.equal(clean["labels"], attacked["labels"])
        assert clean["input_ids"].tolist() != attacked["input_ids"].tolist()


@pytest.mark.full_precision
def test_resuming_gives_the_same_weights(make_trainer, tmp_path):
    whole = make_trainer(AdversarialCallback(language="de", warmup_steps=1), save_strategy="steps", save_steps=2)
    # MaskPredictCollator draws a batch ahead of the saved random state. Without it, the step itself masks.
    whole.data_collator = DataCollatorForSeq2Seq(whole.processing_class)
    whole.train()
    resumed = make_trainer(AdversarialCallback(language="de", warmup_steps=1))
    resumed.data_collator = whole.data_collator
    resumed.train(str(tmp_path / "checkpoint-2"))
    assert digest_weights(resumed.model) == digest_weights(whole.model)


def test_a_classifiers_settings_are_refused(make_trainer):
    with pytest.raises(ValueError, match="robust_eval_rows is for classifiers"):
        make_trainer(AdversarialCallback(robust_eval_rows=5))
    with pytest.raises(ValueError, match="attack takes the place of kinds"):
        make_trainer(AdversarialCallback(attack="paper", kinds=["typos"]))
    trainer = make_trainer(AdversarialCallback(language="de", attack="typos", warmup_steps=3))
    with pytest.raises(TypeError, match="For typos, pass kinds"):
        trainer.train()
    assert trainer.state.global_step == 0


def test_averaging_takes_the_last_checkpoints_by_step(tmp_path):
    model, _ = translation.untrained()
    for step in (9, 10, 20, 100):
        for weight in model.parameters():
            weight.data.fill_(step)
        model.save_pretrained(tmp_path / f"checkpoint-{step}")
    for weight in average_checkpoints(tmp_path, last=3).parameters():
        assert torch.allclose(weight, torch.tensor(130 / 3))
    translation.untrained(d_model=16)[0].save_pretrained(tmp_path / "checkpoint-200")
    with pytest.raises(ValueError, match="different shapes"):
        average_checkpoints(tmp_path)
    with pytest.raises(ValueError, match="no checkpoint"):
        average_checkpoints(tmp_path / "checkpoint-9")
