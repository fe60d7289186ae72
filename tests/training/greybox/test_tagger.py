import json
from pathlib import Path

import pytest
from datasets import Dataset

from hf_vlaug import GreyBoxAttack, GreyBoxTrainer, GreyBoxTrainingArguments, TaggerGenerator
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.training.greybox.tagger_lessons import LessonMaker
from tests import tiny
from tests.training.greybox.conftest import rows

TEXTS, LABELS = tiny.reviews(40, seed=1)


@pytest.fixture
def make_tagger(make_victim, tmp_path, pytestconfig):
    def make(train=None, options=(), model=None, **arguments):
        defaults = {"output_dir": tmp_path / "run", "max_steps": 4, "save_strategy": "no", "disable_tqdm": True}
        defaults |= {"use_cpu": pytestconfig.getoption("device") == "cpu"}
        return GreyBoxTrainer(
            model,
            GreyBoxTrainingArguments(**defaults | arguments),
            rows(16) if train is None else train,
            rows(40, seed=1),
            victim=make_victim(),
            attack_options={"thesaurus": {}, **dict(options)},
        )

    return make


def test_it_is_the_default_learns_from_one_search_a_row_and_then_needs_no_other_model(make_tagger, monkeypatch):
    asked, lessons = [], LessonMaker.lessons
    monkeypatch.setattr(LessonMaker, "lessons", lambda self, some: asked.extend(some) or lessons(self, some))
    trainer = make_tagger(rows(32), {"max_edits": 1}, max_steps=40, learning_rate=5e-3)
    before, weights = trainer.evaluate()["eval_victim_accuracy"], digest_weights(trainer._victim.model)
    trainer.train()
    assert trainer.evaluate()["eval_victim_accuracy"] < before - 0.15
    assert len(asked) == len(set(asked)) > 16
    assert digest_weights(trainer._victim.model) == weights
    trainer.save_model()
    attack = GreyBoxAttack.from_pretrained(trainer.args.output_dir, verify=False, max_edits=1)
    assert isinstance(attack.generator, TaggerGenerator)
    assert not any(attack.info.model_names.get(name) for name in ("victim", "similarity_model", "masked_lm"))
    results = attack(TEXTS, LABELS)
    assert {(result.status, len(result.edits)) for result in results} == {("unchecked", 1)}
    assert attack(TEXTS[3:4], LABELS[3:4])[0].text == results[3].text


def test_it_makes_only_the_kinds_asked_for_and_spares_negations_numbers_and_protected_words(make_tagger):
    trainer = make_tagger(options={"kinds": ["typos", "lookalikes"], "thesaurus": None})
    made = {"generator": (trainer.generator, trainer.processing_class), "verify": False}
    attack = GreyBoxAttack(**made, kinds=["typos"], protected_words=["staff"], max_edit_ratio=1, num_examples=3)
    text = "the staff were never friendly for twelve hours"
    (result,) = attack([text], [0])
    assert len({found.text for found in (result, *result.alternatives)}) == 3
    for found in (result, *result.alternatives):
        changed = {old: new for old, new in zip(text.split(), found.text.split(), strict=True) if old != new}
        assert changed.keys().isdisjoint({"staff", "never", "twelve"})
        assert changed
        assert not any(is_real_word(word, "en") for word in changed.values())
    assert [r.status for r in attack(["", "12 ..."], [0, 0])] == ["skipped", "failed"]
    with pytest.raises(ValueError, match='and not "synonyms"'):
        GreyBoxAttack(**made, kinds=["synonyms"])
    with pytest.raises(ValueError, match="kinds is for the tagger"):
        GreyBoxAttack(generator=tiny.masked_lm_generator(), verify=False, kinds=["typos"])


def test_checked_it_loads_no_guard_and_each_success_fools_the_victim(make_tagger, make_victim):
    trainer, (model, tokenizer) = make_tagger(), make_victim()
    attack = GreyBoxAttack(model, tokenizer, generator=(trainer.generator, trainer.processing_class))
    assert (attack.recipe.guards, attack.info.preset) == ([], "label-keeping edits")
    successes = [(r.text, label) for r, label in zip(attack(TEXTS, LABELS), LABELS, strict=True) if r.edits]
    assert successes
    for text, label in successes:
        assert model(**tokenizer(text, return_tensors="pt").to(model.device)).logits.argmax() != label


def test_it_keeps_the_synonyms_that_the_search_tried(make_tagger):
    trainer = make_tagger(options={"kinds": ["synonyms.words"], "thesaurus": tiny.ANY_FOR_ANY}, max_steps=2)
    trainer.train()
    trainer.save_model()
    kept = json.loads(Path(trainer.args.output_dir, "config.json").read_text())["synonyms"]
    results = GreyBoxAttack.from_pretrained(trainer.args.output_dir, verify=False)(TEXTS, LABELS)
    swaps = [(text[e.start : e.end], e.text) for text, r in zip(TEXTS, results, strict=True) for e in r.edits]
    assert swaps
    assert all(new.lower() in kept[old.lower()] for old, new in swaps)


@pytest.mark.full_precision
def test_a_resumed_defence_ends_with_the_same_weights(make_tagger, tmp_path):
    options = {"kinds": ["synonyms", "typos.swap"], "thesaurus": tiny.ANY_FOR_ANY}
    whole = make_tagger(options=options, defend=True, save_strategy="steps", save_steps=3)
    whole.train()
    resumed = make_tagger(options=options, defend=True)
    resumed.train(str(tmp_path / "run/checkpoint-3"))
    assert digest_weights(resumed.model) == digest_weights(whole.model)


def test_a_finished_generator_defends_with_no_search_and_every_clean_row(make_tagger, monkeypatch):
    trainer, sizes = make_tagger(defend=True, learning_rate=0, max_steps=20, defence_learning_rate=3e-3), []
    monkeypatch.delattr(LessonMaker, "lessons")
    logits = trainer._defended.differentiable_logits
    monkeypatch.setattr(trainer._defended, "differentiable_logits", lambda own: sizes.append(len(own)) or logits(own))
    weights = digest_weights(trainer.generator)
    trainer.train()
    assert sizes == [8] * 2 + [16] * 18
    assert digest_weights(trainer.generator) == weights
    assert digest_weights(trainer.defended) != digest_weights(trainer._victim.model)
    assert trainer.evaluate()["eval_defended_clean_accuracy"] > 0.9


def test_a_batch_with_nothing_to_learn_from_does_no_harm(make_tagger):
    trainer = make_tagger(Dataset.from_dict({"text": ["12 ...", "7 !"], "label": [0, 1]}), max_steps=2, defend=True)
    trainer.train()
    assert all(weight.isfinite().all() for weight in trainer.model.parameters())


def test_a_swap_that_a_guard_refuses_is_not_learnt(make_tagger):
    def is_praise(text):
        return any(word in text.lower() for word in tiny.GOOD)

    def same_sentiment(originals, candidates):
        return [is_praise(old) == is_praise(new) for old, new in zip(originals, candidates, strict=True)]

    options = {"kinds": ["synonyms.words"], "thesaurus": tiny.ANY_FOR_ANY, "guards": [same_sentiment], "max_edits": 1}
    trainer = make_tagger(options=options, max_steps=2)
    trainer.train()
    table = trainer.generator.config.synonyms
    assert table
    assert not any(other in tiny.GOOD for word in tiny.BAD for other in table.get(word, ()))


def test_a_run_resumes_with_its_own_sort_of_generator(make_trainer):
    make_trainer(save_strategy="steps", save_steps=1, max_steps=1).train()
    with pytest.raises(ValueError, match=r"holds a MaskedLMGenerator.*as model"):
        make_trainer((None, None), learning_rate=0).train(resume_from_checkpoint=True)
