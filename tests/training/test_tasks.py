"""The callback beside single labels."""

import copy
import random
from types import SimpleNamespace

import pytest
import torch
from datasets import ClassLabel, Dataset, Features, List
from transformers import DataCollatorForTokenClassification

from hf_vlaug import AdversarialCallback
from hf_vlaug.proposers.choosing import make_kinds
from hf_vlaug.proposers.kind import Writing
from hf_vlaug.training.callback.batches import TokenRow
from hf_vlaug.training.callback.step_edits import StepEditor
from hf_vlaug.training.callback.token_tags import tag_names
from tests import tiny
from tests.training.scripts import make_trainer


@pytest.mark.parametrize("family", ["wordpiece", "sentencepiece"])
@pytest.mark.parametrize("misspells", [True, False])
def test_a_step_keeps_each_tokens_tag_in_line(family, misspells):
    tokenizer, (rows, tags) = tiny.make_tokenizer(family), tiny.tagged_reviews(60)
    batch = tiny.encode_tagged(tokenizer, rows, tags)
    clean = [TokenRow(tuple(ids), (), -1, tuple(own)) for ids, own in zip(batch.input_ids, batch.labels, strict=True)]
    kinds = make_kinds(["typos", "formatting", "synonyms"], Writing(thesaurus=tiny.ANY_FOR_ANY))
    editor = StepEditor(tokenizer, kinds, "en", (), dict(enumerate(tiny.TAGS)), misspells)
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
    row = TokenRow(tuple(batch.input_ids[0]), (), -1, tuple(batch.labels[0]))
    kinds = make_kinds(["typos", "synonyms.words"], Writing(thesaurus={"cinema": ["film"]}))
    editor = StepEditor(tokenizer, kinds, "en", (), dict(enumerate(tiny.TAGS)))
    wide = row._replace(ids=row.ids * 9, tags=row.tags * 9)  # It gives the others room to grow.
    assert {found.edits for found in editor.edit([wide, *[row] * 20], None, None, random.Random(0))[1:]} == {3}


def evaluating(make_attack, monkeypatch):
    def slips(_, model, tokenizer):
        return make_attack(victim=(model, tokenizer), preset="typos")

    monkeypatch.setattr(AdversarialCallback, "_safe_attack", slips)
    return AdversarialCallback(thesaurus=tiny.ANY_FOR_ANY, robust_eval_rows=6)


def test_a_tagger_trains_on_edited_rows_and_is_attacked_at_evaluation(make_attack, tmp_path, monkeypatch):
    model, tokenizer = copy.deepcopy(tiny.trained_tagger())
    rows = Dataset.from_dict(dict(tiny.encode_tagged(tokenizer, *tiny.tagged_reviews(24))))
    options = {"data_collator": DataCollatorForTokenClassification(tokenizer), "eval_dataset": rows}
    seen = []
    model.register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True)
    trainer = make_trainer((model, tokenizer), tmp_path, [evaluating(make_attack, monkeypatch)], rows, options)
    trainer.train()
    blanks = [batch["labels"][batch["input_ids"] == len(tokenizer) - 1] for batch in seen if "labels" in batch]
    assert {tag for found in blanks for tag in found.tolist()} == {-100}
    assert sum(entry.get("adv/pool_size", 0) for entry in trainer.state.log_history)
    scores = trainer.evaluate()
    assert scores["eval_robust_accuracy_typos"] < scores["eval_robust_accuracy_synonyms"]


def test_several_labels_are_attacked_at_evaluation(make_victim, make_attack, tmp_path, monkeypatch):
    (model, tokenizer), (texts, labels) = make_victim(), tiny.reviews(16)
    model.config.problem_type = "multi_label_classification"
    rows = Dataset.from_dict({**tokenizer(texts), "labels": [[1.0 - label, float(label)] for label in labels]})
    trainer = make_trainer(
        (model, tokenizer), tmp_path, [evaluating(make_attack, monkeypatch)], rows, {"eval_dataset": rows}
    )
    trainer.train()
    assert trainer.evaluate()["eval_robust_accuracy_synonyms"] < 0.5


def test_a_row_with_several_labels_is_edited_only_once_the_model_finds_one_of_them(make_victim, tmp_path):
    texts, _ = tiny.reviews(16)

    def rows_edited(flags):
        model, tokenizer = make_victim()
        model.config.problem_type = "multi_label_classification"
        model.classifier.weight.data.zero_()
        model.classifier.bias.data.copy_(torch.tensor([1.0, -1.0]))  # It finds the first label alone.
        rows = Dataset.from_dict({**tokenizer(texts), "labels": [flags] * 16})
        callbacks = [AdversarialCallback(kinds=["typos"])]
        trainer = make_trainer((model, tokenizer), tmp_path, callbacks, rows, learning_rate=0)
        trainer.train()
        return sum(entry.get("adv/pool_size", 0) for entry in trainer.state.log_history)

    assert rows_edited([0.0, 1.0]) == 0
    assert min(rows_edited([1.0, 1.0]), rows_edited([0.0, 0.0])) > 0


def test_tags_are_looked_for_without_tripping_on_a_classifiers_data():
    model = SimpleNamespace(config=SimpleNamespace(id2label={0: 0, 1: 1}))
    assert tag_names(model, SimpleNamespace(features=[[1, 2]])) == {}
    rows = Dataset.from_dict({"tags": [[0]]}, Features(tags=List(ClassLabel(names=["O", "B-x"]))))
    assert tag_names(model, rows) == {0: "O", 1: "B-x"}
