import pytest
from datasets import Dataset, Features, Translation

from hf_vlaug import Augmenter, Distiller, VLAttack
from tests import tiny_translation as tiny

SOURCES, TARGETS = tiny.pairs(4, seed=3)


def nested(sources, targets):
    rows = [{"de": source, "en": target} for source, target in zip(sources, targets, strict=True)]
    return Dataset.from_dict({"translation": rows}, Features(translation=Translation(["de", "en"])))


@pytest.mark.parametrize("streams", [False, True])
def test_the_augmenter_edits_the_source_and_repeats_the_target(streams):
    attack = VLAttack(*tiny.trained(), "strong", min_similarity=-1, similarity_model=None)
    rows, augmenter = nested(SOURCES, TARGETS), Augmenter(attack, text_column="de", label_column="en")
    found = (rows.to_iterable_dataset() if streams else rows).map(augmenter, batched=True)
    flat = Dataset.from_dict({"de": SOURCES, "en": TARGETS}).map(augmenter, batched=True)
    assert [row["translation"] for row in found] == flat.select_columns(["de", "en"]).to_list()
    assert (flat["de"][::2], flat["en"][1::2]) == (SOURCES, TARGETS)
    assert not set(flat["de"][1::2]) & set(SOURCES)
    assert streams or found.features["translation"] == rows.features["translation"]


@pytest.mark.parametrize("kind", ["t5", "mask_predict"])
def test_distillation_replaces_targets_by_the_teachers_output(kind):
    teacher = tiny.trained(kind)
    distil = Distiller(*teacher, "de", "en", max_new_tokens=9)
    expected = [*(tiny.translate(*teacher, [source], max_new_tokens=9)[0] for source in SOURCES), ""]
    found = nested([*SOURCES, ""], ["old"] * 5).map(distil, batched=True)
    assert found.to_list() == nested([*SOURCES, ""], expected).to_list()
    assert Dataset.from_dict({"de": [*SOURCES, None], "en": [""] * 5}).map(distil, batched=True)["en"][:] == expected


def test_distillation_is_done_again_when_the_teacher_changes():
    (model, tokenizer), rows = tiny.trained(), nested(SOURCES, TARGETS)
    first, second = (rows.map(Distiller(model, tokenizer, "de", "en"), batched=True)._fingerprint for _ in range(2))
    model.shared.weight.data += 0.01
    assert first == second != rows.map(Distiller(model, tokenizer, "de", "en"), batched=True)._fingerprint


def test_a_missing_pair_stays_missing_and_a_missing_target_is_added():
    translator = tiny.trained()
    attack = VLAttack(*translator, "strong", min_similarity=-1, similarity_model=None)
    rows = Dataset.from_dict({"translation": [None, {"de": SOURCES[0], "en": TARGETS[0]}]})
    found = rows.map(Augmenter(attack, text_column="de", label_column="en"), batched=True, batch_size=1)
    assert (found["translation"][:2], len(found)) == (rows["translation"][:], 3)
    distilled = Dataset.from_dict({"de": SOURCES}).map(Distiller(*translator, "de", "en"), batched=True)
    assert distilled["en"][:] == tiny.translate(*translator, SOURCES)
