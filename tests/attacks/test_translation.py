import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from hf_vlaug import MaskPredictConfig, VLAttack, train_joint_tokenizer
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.runtime.digests import digest_model
from hf_vlaug.victims.translator import Translator
from tests import tiny, tiny_translation

SOURCES, TARGETS = tiny_translation.pairs(8, seed=3)
UNGUARDED = {"min_similarity": -1, "similarity_model": None}


def attack_on(kind, preset="strong", **options):
    helpers = {"masked_lm": tiny.masked_lm("wordpiece")} if kind == "t5" else {}
    return VLAttack(*tiny_translation.trained(kind), preset, **UNGUARDED | helpers | options)


def loss(attack, source, target):
    with torch.no_grad():
        return attack.model(**attack.tokenizer(source, text_target=target, return_tensors="pt")).loss.item()


@pytest.mark.parametrize("kind", ["mask_predict", "t5"])
@pytest.mark.parametrize("options", [{}, {"preset": "paper"}, HOTFLIP], ids=["strong", "paper", "hotflip"])
def test_a_success_raises_the_loss_within_the_budget_and_leaves_the_victim(kind, options):
    attack = attack_on(kind, max_edits=2, max_edit_ratio=1, **options)
    attack.model.config.label_smoothing = 0.0
    before = digest_model(attack.model, attack.tokenizer)
    results = attack(SOURCES, TARGETS)
    assert sum(result.status == "success" for result in results) >= 6
    for source, target, result in zip(SOURCES, TARGETS, results, strict=True):
        text = source
        for edit in reversed(result.edits):
            text = text[: edit.start] + edit.text + text[edit.end :]
        assert (text, result.pair, len(result.edits) <= 2) == (result.text, None, True)
        assert (loss(attack, text, target) > loss(attack, source, target)) == (result.status == "success")
    assert digest_model(attack.model, attack.tokenizer) == before
    assert all(weight.grad is None for weight in attack.model.parameters())
    assert attack(SOURCES[2:3], TARGETS[2:3])[0].text == results[2].text


@pytest.mark.parametrize("kind", ["replace", "insert", "delete"])
def test_each_kind_of_edit_works_alone(kind):
    results = attack_on("mask_predict", edit_kinds=[kind])(SOURCES, TARGETS)
    assert {edit.kind for result in results for edit in result.edits} == {kind}


@pytest.mark.parametrize("kind", ["mask_predict", "t5"])
def test_typos_raise_the_loss_one_to_a_word_and_spare_the_prefix(kind, tmp_path):
    options = {"max_edits": 2, "max_edit_ratio": 1, "max_queries": 20, "language": "de", "prefix": "wasser "}
    attack = VLAttack(*tiny_translation.trained(kind), "typos", **options)
    attack.model.config.label_smoothing = 0.0
    sources = [f"wasser {source}" for source in SOURCES]
    results = attack(sources, TARGETS)
    assert max(len(result.edits) for result in results) == 2
    for source, target, result in zip(sources, TARGETS, results, strict=True):
        changed = [old != new for old, new in zip(source.split(), result.text.split(), strict=True)]
        assert (changed[0], sum(changed), result.queries <= 20) == (False, len(result.edits), True)
        assert (loss(attack, result.text, target) > loss(attack, source, target)) == (result.status == "success")
    attack.save_pretrained(tmp_path)
    again = VLAttack.from_pretrained(tmp_path, victim=(attack.model, attack.tokenizer))
    assert again(sources[2:3], TARGETS[2:3])[0].text == results[2].text


def test_rows_that_cannot_be_attacked_are_skipped_and_never_cut():
    sources = ["", "hund und katze", "hund " * 60, None]
    results = attack_on("mask_predict")(sources, ["dog", None, "dog", "cat"])
    assert [result.reason for result in results] == ["blank", "unlabelled", "too large", "blank"]
    assert results[2].text == sources[2]


def test_a_guard_that_refuses_everything_leaves_the_original():
    (result,) = attack_on("mask_predict", guards=[lambda old, new: [False] * len(new)])(SOURCES[:1], TARGETS[:1])
    assert (result.status, result.text) == ("failed", SOURCES[0])


@pytest.mark.parametrize(("kind", "half"), [("mask_predict", "source"), ("mask_predict", "decoder"), ("t5", "source")])
def test_gradients_match_finite_differences(kind, half):
    victim = Translator(*tiny_translation.untrained(kind))
    with victim.borrowed():
        (pair,) = victim.pairs([(SOURCES[0], TARGETS[0])])
        blank = victim.embed([9])[0]
        gradient = victim.gradients([pair], half, [[1]], blank)[0][1]
        offsets = torch.zeros(1, len(getattr(pair, half)), len(blank))
        step = 0.01 * gradient / gradient.norm()
        up, down = (victim._losses([pair], True, (half, [[1]], blank + way, offsets)).item() for way in (step, -step))
    assert up - down == pytest.approx(0.02 * gradient.norm().item(), rel=0.05)


def test_a_vocabulary_of_letters_leaves_deletion():
    tokenizer = train_joint_tokenizer(["Ein Hund läuft.", "The dog runs."], 100)
    model = AutoModelForSeq2SeqLM.from_config(MaskPredictConfig.from_preset("tiny", tokenizer))
    with pytest.warns(UserWarning, match="can only delete"):
        attack = VLAttack(model, tokenizer, "strong", **UNGUARDED)
    (result,) = attack(["Ein Hund läuft."], ["The dog runs."])
    assert {edit.kind for edit in result.edits} <= {"delete"}


@pytest.mark.parametrize("is_the_models_own", [False, True])
def test_a_task_prefix_is_never_edited_or_counted(is_the_models_own):
    prefix = "sieht haus und baum und hund: "
    attack = attack_on("t5", max_edit_ratio=0.3, **({} if is_the_models_own else {"prefix": prefix}))
    attack.model.config.task_specific_params = {"task": {"prefix": prefix}} if is_the_models_own else None
    for source, result in zip(SOURCES, attack([prefix + source for source in SOURCES], TARGETS), strict=True):
        assert result.text.startswith(prefix)
        assert 0 < len(result.edits) <= max(int(0.3 * len(source.split())), 1)


def test_by_default_a_source_keeps_its_words_so_that_its_target_stays_true():
    attack = VLAttack(*tiny_translation.trained("mask_predict"), language="de")
    edits = [edit for result in attack(SOURCES, TARGETS) for edit in result.edits]
    assert (attack.info.preset, {edit.kind for edit in edits}) == ("typos", {"replace"})
