"""What `AdversarialCallback()` does in each step."""

import random
from contextlib import nullcontext

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from torch.nn.functional import cross_entropy
from transformers import ByT5Tokenizer, Trainer

from hf_vlaug import AdversarialCallback, harden_tokenizer
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.registry import make_kinds
from hf_vlaug.training.callback.classifier_edits import ClassifierEditor
from hf_vlaug.training.callback.token_rows import TokenRow
from hf_vlaug.training.callback.token_text import TokenText
from tests import tiny
from tests.training.scripts import THESAURUS, logged, refreshes, same_weights, text_and_closed_words, watch


def callback(**options):
    return AdversarialCallback(**{"thesaurus": THESAURUS, "warmup_steps": 0} | options)


def editor_of(tokenizer, *kinds, **settings):
    return ClassifierEditor(
        *text_and_closed_words(tokenizer, "en", ["meal", "Crème"]),
        make_kinds(kinds, KindSettings(**settings)),
        None,
        {},
        True,
    )


def test_the_first_pass_is_plain_trainings_and_the_second_is_edited(make_trainer):
    plain, ours = make_trainer([]), make_trainer([callback(blank_probability=0.2)])
    expected, seen = watch(plain), watch(ours)
    for trainer in (plain, ours):
        trainer.train()
    blank = ours.processing_class.convert_tokens_to_ids("[BLK]")
    for (_, own), (_, first), (_, second) in zip(expected, seen[::2], seen[1::2], strict=True):
        assert all(torch.equal(own[name], first[name]) for name in ("input_ids", "attention_mask", "labels"))
        assert torch.equal(second["labels"], first["labels"])
        assert blank in second["input_ids"]
    (entry,) = logged(ours, "adv/rows")
    figures = {name.removeprefix("adv/") for name in entry} - {"step", "epoch"}
    assert figures == {"rows", "edit_rate", "success_rate", "loss", "seconds"}
    assert 36 <= entry["adv/rows"] <= 48  # Those that it gets right.
    assert entry["adv/edit_rate"] == pytest.approx(0.25, abs=0.07)
    assert 0 < entry["adv/success_rate"] < 1
    assert entry["adv/loss"] > ours.state.log_history[-1]["train_loss"]


@pytest.mark.full_precision
@pytest.mark.parametrize("accumulation", [1, 3])
def test_with_nothing_to_edit_the_gradient_and_the_loss_are_plain_trainings(make_trainer, make_victim, accumulation):
    """SGD without clipping shows a gradient's scale, which Adam would hide."""
    options = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "gradient_accumulation_steps": accumulation}
    trainers, losses = [], []
    for callbacks in ([], [callback(kinds="synonyms.words", thesaurus={"x": ["y"]}, blank_probability=0)]):
        model, tokenizer = tiny.untrained_victim(
            "bert", "wordpiece", hidden_dropout_prob=0, attention_probs_dropout_prob=0
        )
        trainers.append(make_trainer(callbacks, (model, tokenizer), max_steps=3, **options))
        losses.append(trainers[-1].train().training_loss)
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    torch.testing.assert_close(*(trainer.model.state_dict() for trainer in trainers), atol=1e-5, rtol=0)


@pytest.mark.parametrize("setup", ["plain", "lora", "frozen", "checkpointed", "bf16", "xlnet", "neftune"])
def test_the_edits_get_the_steps_own_gradient(make_trainer, make_victim, monkeypatch, setup):
    model, tokenizer = tiny.untrained_victim("xlnet", "sentencepiece") if setup == "xlnet" else make_victim()
    if setup == "lora":
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS"))
    model.get_input_embeddings().requires_grad_(setup not in ("frozen", "lora"))
    given, edit = [], ClassifierEditor.edit
    monkeypatch.setattr(ClassifierEditor, "edit", lambda self, *args: given.append(args) or edit(self, *args))
    options = {"gradient_checkpointing": setup == "checkpointed", "bf16": setup == "bf16"}
    options |= {"neftune_noise_alpha": 5} if setup == "neftune" else {}
    make_trainer(
        [callback(blank_probability=0.05 * (setup != "frozen"))], (model, tokenizer), max_steps=1, **options
    ).train()
    ((rows, gradients, *_),) = given
    assert len(gradients) == sum(len(row.ids) for row in rows)
    assert gradients.norm(dim=1).all()


@pytest.mark.parametrize("labels", ["classes", "chances", "several"])
def test_only_rows_that_the_model_has_learnt_are_edited(make_trainer, make_victim, labels):
    (model, tokenizer), (texts, _) = make_victim(), tiny.reviews(8)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data.copy_(torch.tensor([1.0, -1.0]))
    forms = {"classes": [0, 1], "chances": [[0.8, 0.2], [0.3, 0.7]], "several": [[1.0, 1.0], [0.0, 1.0]]}
    model.config.problem_type = "multi_label_classification" if labels == "several" else "single_label_classification"
    trainer = make_trainer(
        [callback(kinds="typos", thesaurus=None, blank_probability=0)], (model, tokenizer), max_steps=1
    )
    trainer.train_dataset = Dataset.from_dict({**tokenizer(texts), "labels": forms[labels] * 4})
    if labels == "chances":
        trainer.compute_loss_func = lambda outputs, labels, **_: cross_entropy(outputs.logits, labels)
    given = []
    trainer.compute_loss = lambda model, inputs, own=trainer.compute_loss, **options: (
        given.append(dict(inputs)) or own(model, inputs, **options)
    )
    trainer.train()
    clean, edited = (tokenizer.batch_decode(batch["input_ids"], skip_special_tokens=True) for batch in given)
    are_learnt = [torch.allclose(label, torch.tensor(forms[labels][0])) for label in given[0]["labels"].cpu()]
    assert [old != new for old, new in zip(clean, edited, strict=True)] == are_learnt


@pytest.mark.full_precision
def test_a_run_that_learns_no_row_is_plain_training_and_says_so(make_trainer, make_victim):
    trainers = []
    for callbacks in ([], [callback(blank_probability=0)]):
        (model, tokenizer), (texts, _) = make_victim(), tiny.reviews(16)
        model.classifier.bias.data.copy_(torch.tensor([50.0, 0.0]))
        trainers.append(make_trainer(callbacks, (model, tokenizer), max_steps=2))
        trainers[-1].train_dataset = Dataset.from_dict({**tokenizer(texts), "labels": [1] * 16})
        with pytest.warns(UserWarning, match="edited no row") if callbacks else nullcontext():
            trainers[-1].train()
    assert same_weights(*(trainer.model for trainer in trainers))


def test_the_edited_pass_has_no_dropout_and_leaves_the_model_as_it_was(make_trainer):
    trainer, seen = make_trainer([callback()], max_steps=1), []
    trainer.model.dropout.p = 0.25
    trainer.model.dropout.register_forward_pre_hook(lambda module, _: seen.append(module.p))
    trainer.train()
    assert (seen, trainer.model.dropout.p, trainer.model.get_input_embeddings().sparse) == ([0.25, 0], 0.25, False)


def test_a_hook_may_still_write_into_the_embeddings_gradient(make_trainer):
    trainer = make_trainer([callback(blank_probability=0)], max_steps=2, weight_decay=0)
    weight = trainer.model.get_input_embeddings().weight
    weight.register_hook(lambda gradient: gradient.index_fill(0, torch.arange(len(weight), device=weight.device), 0))
    before = weight.detach().clone()
    trainer.train()
    assert torch.equal(weight, before)


def test_through_a_hardened_tokenizer_most_rows_still_get_an_edit_that_it_lets_through():
    tokenizer = harden_tokenizer(tiny.make_tokenizer("wordpiece"), texts=["cinema"] * 3)
    row = TokenRow(tuple(tokenizer("cinema")["input_ids"]), (), 0)
    assert tokenizer("cinmea")["input_ids"] == list(row.ids)
    found = editor_of(tokenizer, "typos").edit([row] * 100, None, None, random.Random(0), width=40)
    assert sum(own.row != row for own in found) >= 85  # One draw of four would leave half of them.


def test_the_gradient_chooses_the_word_and_the_synonym():
    tokenizer = tiny.make_tokenizer("wordpiece")
    row = TokenRow(tuple(tokenizer("the soup was cold in room")["input_ids"]), (), 0)
    embed = torch.nn.Embedding.from_pretrained(torch.eye(len(tokenizer)))
    gradients = torch.full((len(row.ids), len(tokenizer)), 1e-4)
    gradients[4, tokenizer.convert_tokens_to_ids("stale")] = 1
    editor = editor_of(tokenizer, "synonyms.words", thesaurus={"cold": ["dull", "stale"], "soup": ["ramen"]})
    found = editor.edit([row] * 50, gradients.repeat(50, 1), embed, random.Random(0))
    texts = [tokenizer.decode(edited.row.ids) for edited in found]
    assert sum("stale" in text for text in texts) > 42
    assert not any("cold" in text for text in texts)


@pytest.mark.parametrize("family", [*tiny.FAMILIES, "bytes"])
def test_an_edit_leaves_all_other_ids_with_any_tokenizer(family):
    tokenizer = ByT5Tokenizer() if family == "bytes" else tiny.make_tokenizer(family)
    sides = "soup isn't at www.soup.com/soup or {soup}, a meal é 拉 <br />", "Room was cold"
    encode = lambda *texts: TokenRow(*(tuple(tokenizer(*texts).get(n, ())) for n in ("input_ids", "token_type_ids")), 0)  # noqa: E731
    editor = editor_of(
        tokenizer, "synonyms.words", thesaurus={"soup": ["film"], "cold": ["very dull"], "meal": ["ramen"]}
    )
    found = {edited.row for edited in editor.edit([encode(*sides)] * 30, None, None, random.Random(0))}
    firsts, seconds = (sides[0], sides[0].replace("soup", "film", 1)), (sides[1], "Room was very dull")
    possible = {encode(first, second) for first in firsts for second in seconds}
    assert found <= possible - {encode(*sides)}
    assert encode(firsts[1], seconds[1]) in found


def test_a_row_with_unknown_tokens_can_still_be_attacked():
    tokenizer = tiny.make_tokenizer("sentencepiece")
    row = TokenRow(tuple(tokenizer("The soup 拉 was coldé today")["input_ids"]), (), 0)
    assert "The soup" in TokenText(tokenizer).texts(row)[0]


def test_a_subclasss_own_loss_trains_both_passes(make_trainer):
    losses = []

    class Weighted(Trainer):
        def compute_loss(self, model, inputs, **_):
            labels = inputs.pop("labels")
            losses.append(torch.nn.functional.cross_entropy(model(**inputs).logits, labels) + 100)
            return losses[-1]

    trainer = make_trainer([callback()], max_steps=2)
    trainer.__class__ = Weighted
    assert trainer.train().training_loss == pytest.approx((losses[0] + losses[2]).item() / 2)
    assert len(losses) == 4


@pytest.mark.full_precision
def test_resuming_gives_the_same_weights(make_trainer, tmp_path):
    options = {"gradient_accumulation_steps": 2, "max_steps": 5}
    whole = make_trainer([callback(warmup_steps=None)], save_strategy="steps", save_steps=3, **options)
    whole.train()
    resumed = make_trainer([callback(warmup_steps=None)], **options)
    resumed.train(str(tmp_path / "checkpoint-3"))
    assert same_weights(whole.model, resumed.model)


def test_an_attack_opens_no_bar_inside_the_trainers(make_trainer, make_callback, capsys):
    make_trainer([make_callback()], max_steps=3, disable_tqdm=False).train()
    shown = capsys.readouterr().err
    assert "attacked 4/4" in shown
    assert "\x1b[A" not in shown


@pytest.mark.parametrize("text", ["it won't.", "we haven`t, no", "a soup.com, no", "crème!"])
def test_wordpiece_does_not_hide_negations_links_or_protected_words(text):
    tokenizer = tiny.make_tokenizer("wordpiece")
    row = TokenRow(tuple(tokenizer(text)["input_ids"]), (), 0)
    assert {found.row for found in editor_of(tokenizer, "typos").edit([row] * 5, None, None, random.Random(0))} == {row}


def test_protected_words_reach_the_pools_attack(make_trainer):
    pools = []
    for protected in ([], tiny.WORDS):
        trainer = make_trainer([AdversarialCallback(kinds=[], attack="typos", protected_words=protected)], max_steps=3)
        trainer.train()
        pools.append(refreshes(trainer)[0]["adv/pool_size"])
    assert pools[0] > pools[1] == 0


def test_a_second_pass_that_does_less_than_it_should_warns(make_trainer):
    class ByHand(Trainer):
        def training_step(self, model, inputs, *_):
            inputs = self._prepare_inputs(inputs)
            with torch.no_grad():
                model(**inputs)
            (loss := model(**inputs).loss).backward()
            return loss.detach()

    trainer = make_trainer([callback(protected_words=tiny.WORDS)], max_steps=9)
    trainer.__class__ = ByHand
    with pytest.warns(UserWarning, match="AdversarialCallback") as caught:
        trainer.train()
    told = [str(warning.message).split()[1:3] for warning in caught if "AdversarialCallback" in str(warning.message)]
    assert told == [["cannot", "weigh"], ["found", "no"]]


@pytest.mark.parametrize(("words", "edits"), [(4, 1), (8, 2), (12, 4), (20, 8), (30, 12)])
def test_a_long_row_has_more_of_its_words_edited(words, edits):
    tokenizer = tiny.make_tokenizer("wordpiece")
    row, wide = (TokenRow(tuple(tokenizer("cinema " * count)["input_ids"]), (), 0) for count in (words, 400))
    assert editor_of(tokenizer, "typos").edit([row, wide], None, None, random.Random(0))[0].edits == edits


def test_a_thesaurus_that_models_make_learns_each_batchs_words(make_trainer):
    class FoundOffset:
        learnt = frozenset()

        def table(self, _):
            return self

        def learn(self, words):
            self.learnt |= words

        def synonyms(self, word, *_):
            return ["ramen"] if word in self.learnt else []

    trainer = make_trainer([callback(kinds="synonyms.words", thesaurus=FoundOffset())], max_steps=1)
    seen = watch(trainer)
    trainer.train()
    clean, edited = (" ".join(trainer.processing_class.batch_decode(batch["input_ids"])) for _, batch in seen)
    assert edited.count("ramen") > clean.count("ramen") + 4
