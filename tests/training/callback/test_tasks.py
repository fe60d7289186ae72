"""The callback beside single labels."""

import copy
import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from datasets import ClassLabel, Dataset, Features, List
from transformers import DataCollatorForTokenClassification

from hf_vlaug import AdversarialCallback
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.registry import make_kinds
from hf_vlaug.training.callback.classifier_edits import ClassifierEditor, tag_names
from hf_vlaug.training.callback.token_rows import TokenRow
from tests import tiny
from tests.training.scripts import make_trainer, text_and_closed_words


@pytest.mark.parametrize("family", ["wordpiece", "sentencepiece"])
@pytest.mark.parametrize("misspells", [True, False])
def test_a_step_keeps_each_tokens_tag_in_line(family, misspells):
    tokenizer, (rows, tags) = tiny.make_tokenizer(family), tiny.tagged_reviews(60)
    batch = tiny.encode_tagged(tokenizer, rows, tags)
    clean = [TokenRow(tuple(ids), (), None, tuple(own)) for ids, own in zip(batch.input_ids, batch.labels, strict=True)]
    kinds = make_kinds(["typos", "formatting", "synonyms"], KindSettings(thesaurus=tiny.ANY_FOR_ANY))
    editor = ClassifierEditor(*text_and_closed_words(tokenizer), kinds, None, dict(enumerate(tiny.TAGS)), misspells)
    changed = set()
    for (row, _, _), words, own in zip(editor.edit(clean, None, None, random.Random(0)), rows, tags, strict=True):
        assert len(row.ids) == len(row.tags)
        starts = [at for at, tag in enumerate(row.tags) if tag != -100]
        edited = [tokenizer.decode(row.ids[a:b]).strip() for a, b in zip(starts, [*starts[1:], -1], strict=True)]
        before, after = tiny.entities(words, own), tiny.entities(edited, [tiny.TAGS[row.tags[at]] for at in starts])
        assert [kind for kind, _ in before] == [kind for kind, _ in after]
        changed |= {word.lower() for _, found in after for word in found} - {w for _, found in before for w in found}
    assert bool(changed) == misspells
    assert changed.isdisjoint(tiny.ANY_FOR_ANY)


def test_half_of_a_taggers_words_are_edited_even_if_all_are_entities_with_synonyms():
    tokenizer, words = tiny.make_tokenizer("wordpiece"), ["cinema"] * 6
    batch = tiny.encode_tagged(tokenizer, [words], [["B-thing"] * 6])
    row = TokenRow(tuple(batch.input_ids[0]), (), None, tuple(batch.labels[0]))
    kinds = make_kinds(["typos", "synonyms.words"], KindSettings(thesaurus={"cinema": ["film"]}))
    editor = ClassifierEditor(*text_and_closed_words(tokenizer), kinds, None, dict(enumerate(tiny.TAGS)), True)
    wide = row._replace(ids=row.ids * 9, tags=row.tags * 9)  # It gives the others room to grow.
    assert {found.edits for found in editor.edit([wide, *[row] * 20], None, None, random.Random(0))[1:]} == {3}


def test_a_mark_that_is_added_after_an_entity_is_no_part_of_it():
    tokenizer = tiny.make_tokenizer("wordpiece")
    batch = tiny.encode_tagged(tokenizer, [["the", "cinema"]], [["O", "B-thing"]])
    row = TokenRow(tuple(batch.input_ids[0]), (), None, tuple(batch.labels[0]))
    kinds = make_kinds(["formatting.punctuation"], KindSettings())
    editor = ClassifierEditor(*text_and_closed_words(tokenizer), kinds, None, dict(enumerate(tiny.TAGS)), True)
    ((edited, _, _),) = editor.edit([row], None, None, random.Random(0))
    assert tokenizer.decode(edited.ids, skip_special_tokens=True).replace(" .", ".") == "the cinema."
    assert [tiny.TAGS[tag] for tag in edited.tags if tag != -100] == ["O", "B-thing", "O"]


@pytest.fixture
def evaluating(small_safe):
    return AdversarialCallback(thesaurus=tiny.ANY_FOR_ANY, robust_eval_rows=6)


def test_a_tagger_trains_on_edited_rows_and_is_attacked_at_evaluation(evaluating, tmp_path):
    model, tokenizer = copy.deepcopy(tiny.trained_tagger())
    rows = Dataset.from_dict(dict(tiny.encode_tagged(tokenizer, *tiny.tagged_reviews(24))))
    options = {"data_collator": DataCollatorForTokenClassification(tokenizer), "eval_dataset": rows}
    seen = []
    model.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True)
    trainer = make_trainer((model, tokenizer), tmp_path, [evaluating], rows, options)
    trainer.train()
    blanks = [batch["labels"][batch["input_ids"] == len(tokenizer) - 1] for batch in seen if "labels" in batch]
    assert {tag for found in blanks for tag in found.tolist()} == {-100}
    assert sum(entry.get("adv/edit_rate", 0) for entry in trainer.state.log_history)
    scores = trainer.evaluate()
    assert scores["eval_robust_accuracy_typos"] < scores["eval_robust_accuracy_synonyms"]


@pytest.mark.parametrize(("words", "mistakes", "is_due"), [(6, 0, True), (6, 1, False), (40, 1, True), (40, 2, False)])
def test_a_taggers_row_is_edited_once_the_model_has_its_tags_right(tmp_path, words, mistakes, is_due):
    model, tokenizer = copy.deepcopy(tiny.trained_tagger())
    model.classifier.weight.data.zero_()
    model.classifier.bias.data.copy_(torch.tensor([float(tag == "O") for tag in tiny.TAGS]))
    tags = ["B-thing"] * mistakes + ["O"] * (words - mistakes)
    rows = Dataset.from_dict(dict(tiny.encode_tagged(tokenizer, [["film"] * words] * 8, [tags] * 8)))
    options = {
        "data_collator": DataCollatorForTokenClassification(tokenizer, pad_to_multiple_of=16, label_pad_token_id=1)
    }
    callbacks = [AdversarialCallback(kinds=["typos"])]
    trainer = make_trainer((model, tokenizer), tmp_path, callbacks, rows, options, learning_rate=0)
    with nullcontext() if is_due else pytest.warns(UserWarning, match="edited no row"):
        trainer.train()
    assert any(entry.get("adv/edit_rate") for entry in trainer.state.log_history) == is_due


def test_several_labels_are_attacked_at_evaluation(make_victim, evaluating, tmp_path):
    (model, tokenizer), (texts, labels) = make_victim(), tiny.reviews(16)
    model.config.problem_type = "multi_label_classification"
    rows = Dataset.from_dict({**tokenizer(texts), "labels": [[1.0 - label, float(label)] for label in labels]})
    trainer = make_trainer((model, tokenizer), tmp_path, [evaluating], rows, {"eval_dataset": rows})
    trainer.train()
    assert trainer.evaluate()["eval_robust_accuracy_synonyms"] < 0.5


@pytest.mark.parametrize(
    ("flags", "ratio", "own_loss", "wanted"),
    [
        ([0.0, 1.0], 0.5, None, [0.75, 1.0]),
        ([0.0, 0.0], 0.25, None, [0.75, 0.25]),
        ([0.0, 1.0], 0.75, None, [0.5, 1.0]),
        ([0.0, 0.1], 0.5, None, [0.0, 0.1]),
        ([0.0, 1.0], 0.5, "compute_loss", [0.0, 1.0]),
        ([0.0, 1.0], 0.5, "forward", [0.0, 1.0]),
    ],
)
def test_the_edited_pass_aims_an_absent_label_at_its_clean_score(
    make_victim, monkeypatch, tmp_path, flags, ratio, own_loss, wanted
):
    monkeypatch.setattr("hf_vlaug.training.callback.classifier_step.are_learnt", lambda *_: None)
    (model, tokenizer), (texts, _) = make_victim(), tiny.reviews(16)
    model.config.problem_type = "multi_label_classification"
    model.classifier.weight.data.zero_()
    model.classifier.bias.data.copy_(torch.tensor([0.75, 0.25]).logit())
    rows = Dataset.from_dict({**tokenizer(texts), "labels": [flags] * 16})
    callback = AdversarialCallback(kinds=["typos"], adversarial_ratio=ratio)
    trainer = make_trainer((model, tokenizer), tmp_path, [callback], rows, learning_rate=0)

    class Own(type(model)):
        def forward(self, input_ids, attention_mask=None, labels=None, **_):
            return super().forward(input_ids, attention_mask, labels=(labels > 0).float())

    if own_loss == "forward":
        model.__class__ = Own
    elif own_loss:
        trainer.compute_loss = lambda model, inputs, **_: model(**inputs).loss
    seen = []
    model.register_forward_pre_hook(lambda _, __, batch: seen.append(batch["labels"][0].tolist()), with_kwargs=True)
    trainer.train()
    assert seen[-2:] == [pytest.approx(flags), pytest.approx(wanted, abs=0.01)]


def test_tags_are_looked_for_without_tripping_on_a_classifiers_data():
    model = SimpleNamespace(config=SimpleNamespace(id2label={0: 0, 1: 1}))
    assert tag_names(model, SimpleNamespace(features=[[1, 2]])) == {}
    rows = Dataset.from_dict({"tags": [[0]]}, Features(tags=List(ClassLabel(names=["O", "B-x"]))))
    assert tag_names(model, rows) == {0: "O", 1: "B-x"}
