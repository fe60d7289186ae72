import copy
import math

import pytest
import torch

from hf_vlaug import GreyBoxAttack
from hf_vlaug.models.generators.base import Rewrite
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.text.edits import apply_edits
from tests import tiny


def unchecked(generator=None, **options):
    return GreyBoxAttack(generator=generator or tiny.masked_lm_generator(), verify=False, **options)


def save(folder, generator, **recorded):
    generator[0].config.update(recorded)
    for part in generator:
        part.save_pretrained(folder)
    return folder


def test_unchecked_rows_are_never_called_successes():
    texts = ["The soup was cold.", "?!", "", "A great film"]
    results = unchecked()(texts, [0, 0, 0, None])
    assert [result.status for result in results] == ["unchecked", "failed", "skipped", "skipped"]
    first = results[0]
    assert (first.prediction, first.queries, math.isnan(first.similarity)) == (None, 0, True)
    assert apply_edits(texts[0], first.edits) == first.text != texts[0]


def test_unchecked_a_given_classifier_is_not_asked(make_victim):
    model, tokenizer = make_victim()
    attack = GreyBoxAttack(model, tokenizer, generator=tiny.masked_lm_generator(), verify=False, num_examples=3)
    model.register_forward_pre_hook(lambda *_: pytest.fail("the victim was run"))
    (result,) = attack(["The soup was cold."], ["negative"])
    assert [example.status for example in result.alternatives] == ["unchecked"] * 2
    assert len({result.text, *(example.text for example in result.alternatives)}) == 3


def test_unchecked_only_the_guards_asked_for_run(encoder):
    def never(originals, candidates):
        return [False] * len(candidates)

    assert unchecked(guards=[never])(["The soup was cold."], [0])[0].refusals == {"never": 1}
    (result,) = unchecked(min_similarity=0, similarity_model=encoder)(["The soup was cold."], [0])
    assert 0 <= result.similarity < 1


def test_the_generator_runs_once_a_row(make_attack):
    attack = make_attack(attack_class=GreyBoxAttack, num_examples=3)
    seen = []
    attack.generator.register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    results = attack(*tiny.reviews(12))
    assert sum(seen) == sum(result.status != "skipped" for result in results)


@pytest.mark.parametrize("make", [tiny.masked_lm_generator, tiny.lstm_generator])
def test_the_copy_mask_keeps_rare_words_negations_and_all_but_the_freed(make):
    texts = [f"Zyzzyva,  the soup was not {word} for 3 in a cinéma 🍜!" for word in tiny.GOOD]
    results = unchecked(make(free_words=2), max_edit_ratio=1.0)(texts, [1] * len(texts))
    assert 1 <= max(len(result.edits) for result in results) <= 2
    for text, result in zip(texts, results, strict=True):
        assert {text[edit.start : edit.end] for edit in result.edits} <= set(tiny.WORDS)
        assert all(edit.kind == "replace" and edit.text in tiny.WORDS for edit in result.edits)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("the [UNK] soup was fine .", "The Zyzzyva  soup was FINE."),
        ("the [UNK] soup was very cold .", "The Zyzzyva  soup was very COLD."),
        ("the [UNK] was cold .", "The Zyzzyva  was COLD."),
        ("a film soup was [UNK] today", "A Zyzzyva  soup was COLD."),
        ("the [UNK] soup was cold .", "The Zyzzyva  soup was COLD."),
    ],
)
def test_a_free_rewrite_is_diffed_into_word_edits(written, expected):
    generator, tokenizer = tiny.lstm_generator(free_words=None)
    ids = torch.tensor([[token, tokenizer.pad_token_id] for token in tokenizer(written)["input_ids"]])[None]
    generator.rewrite = lambda **_: Rewrite(ids, torch.tensor([0.0, -1.0]).expand(ids.shape))
    (result,) = unchecked((generator, tokenizer))(["The Zyzzyva  soup was COLD."], [0])
    assert result.text == expected
    assert (result.status == "unchecked") == bool(result.edits)


@pytest.mark.parametrize("free_words", [None, 3])
def test_the_lstms_result_does_not_depend_on_its_batch(free_words):
    attack = unchecked(tiny.lstm_generator(free_words=free_words), batch_tokens=4096)
    texts, labels = tiny.reviews(12, length=30)
    alone = [attack([text], [label])[0].text for text, label in zip(texts, labels, strict=True)]
    assert [result.text for result in attack(texts, labels)] == alone != texts


def test_classes_are_matched_by_name(make_attack):
    generator = tiny.masked_lm_generator(id2label={0: "positive", 1: "negative"})
    seen = []
    generator[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[3].item()))
    make_attack(attack_class=GreyBoxAttack, generator=generator)(["The soup was cold."], [0])
    assert seen == [1]
    with pytest.raises(ValueError, match="trained on the classes"):
        make_attack(attack_class=GreyBoxAttack, generator=tiny.masked_lm_generator(id2label={0: "positive", 1: "x"}))


@pytest.mark.parametrize("make", [tiny.masked_lm_generator, tiny.lstm_generator])
def test_a_saved_generator_writes_the_same_with_its_victim_gone(make, tmp_path):
    generator = make()
    folder = save(tmp_path, generator, victim=str(tmp_path / "gone"))
    texts, labels = tiny.reviews(6)
    loaded = GreyBoxAttack.from_pretrained(folder, verify=False, device="cpu")
    assert [r.edits for r in loaded(texts, labels)] == [r.edits for r in unchecked(generator)(texts, labels)]
    with pytest.raises(ValueError, match=r"which is gone. Name the classifier with victim="):
        GreyBoxAttack.from_pretrained(folder)


def test_a_changed_victim_gives_a_warning(model_folders, tmp_path):
    folder = save(tmp_path, tiny.masked_lm_generator(), victim=model_folders["model"], victim_digest="other")
    with pytest.warns(UserWarning, match="has other weights"):
        GreyBoxAttack.from_pretrained(folder, "strong", similarity_model=model_folders["similarity_model"])


def test_a_wrong_set_up_is_named(model_folders):
    with pytest.raises(ValueError, match="a bert model, not a grey-box generator"):
        GreyBoxAttack.from_pretrained(model_folders["model"])
    with pytest.raises(TypeError, match="or pass verify=False"):
        GreyBoxAttack(generator=tiny.masked_lm_generator())
    with pytest.raises(ValueError, match="num_candidates must be"):
        unchecked(num_candidates=0)


def test_the_fingerprint_follows_the_generators_weights():
    first = tiny.masked_lm_generator()
    second = copy.deepcopy(first)
    assert unchecked(first).info.fingerprint() == unchecked(second).info.fingerprint()
    second[0].query.bias.data += 1
    assert digest_weights(first[0]) != digest_weights(second[0])
    assert unchecked(first).info.fingerprint() != unchecked(second).info.fingerprint()
