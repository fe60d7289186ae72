import json

import pytest
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from hf_vlaug import MaskPredictCollator, MaskPredictConfig, train_joint_tokenizer
from hf_vlaug.models.mask_predict.decoding import mask_predict, random_masks
from tests import tiny_translation as tiny

SOURCES, TARGETS = tiny.pairs(20, seed=7)


@pytest.fixture
def translator(pytestconfig):
    model, tokenizer = tiny.trained()
    return model.to(pytestconfig.getoption("device")), tokenizer


def test_it_learns_to_translate_and_reloads_through_the_auto_classes(translator, tmp_path):
    lines = tiny.translate(*translator, SOURCES)
    assert sum(map(str.__eq__, lines, TARGETS)) >= 15
    for part in translator:
        part.save_pretrained(tmp_path)
    model, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    assert tiny.translate(model, tokenizer, SOURCES) == lines
    assert model.lm_head.weight is model.shared.weight
    assert (model.generation_config.num_beams, model.generation_config.num_iterations) == (5, 10)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_translation_does_not_depend_on_its_batch(side):
    model, tokenizer = tiny.untrained()
    tokenizer.padding_side = side
    alone = [tiny.translate(model, tokenizer, [source])[0] for source in SOURCES[:6]]
    assert tiny.translate(model, tokenizer, SOURCES[:6]) == alone
    assert len(set(alone)) > 1


def test_all_lengths_share_each_pass(translator):
    model, tokenizer = translator
    batches = []
    model.decoder.register_forward_hook(lambda _, __, states: batches.append(len(states)))
    lines = tiny.translate(model, tokenizer, SOURCES[:2], num_beams=4, num_iterations=3, num_return_sequences=4)
    assert batches == [8, 8, 8]
    assert len(lines) == 8


def test_each_pass_masks_the_least_confident_tokens_again():
    masks = []

    def predict(tokens, is_masked):
        masks.append(is_masked.int().tolist())
        confidence = torch.tensor([[-1.0, -4, -2, -3]] * 2)[is_masked]
        return torch.full((len(confidence), 9), -9.0).scatter(
            1, torch.full((len(confidence), 1), 5), confidence[:, None]
        )

    tokens, scores = mask_predict(predict, torch.tensor([4, 2]), 2, mask=3, pad=0)
    assert masks == [[[1, 1, 1, 1], [1, 1, 0, 0]], [[0, 1, 0, 1], [0, 1, 0, 0]]]
    assert (tokens.tolist(), scores.tolist()) == ([[5, 5, 5, 5], [5, 5, 0, 0]], [-2.5, -2.5])


def test_training_masks_from_one_token_to_all_equally_often():
    torch.manual_seed(0)
    masks = random_masks(torch.tensor([[True] * 4 + [False]] * 2000))
    assert not masks[:, 4].any()
    assert masks.sum(dim=1).bincount().tolist() == pytest.approx([0, 500, 500, 500, 500], rel=0.15)


def test_the_loss_counts_masked_labels_and_the_length_alone():
    model, tokenizer = tiny.trained()
    torch.manual_seed(0)
    batch = MaskPredictCollator(tokenizer)(tiny.rows(tokenizer, 8))
    is_masked = batch["decoder_input_ids"] == tokenizer.mask_token_id

    def loss(**changes):
        return model(**batch | changes).loss.item()

    assert loss(labels=batch["labels"].where(is_masked, 9)) == loss()
    assert loss(labels=batch["labels"].masked_fill(is_masked, 9)) > loss()
    assert loss(target_lengths=batch["target_lengths"] + 3) > loss()


def test_generate_never_looks_at_labels_and_keeps_empty_sources_empty(translator):
    lines = tiny.translate(*translator, ["", SOURCES[0], "  "], labels=torch.tensor([[5]] * 3))
    assert lines == ["", *tiny.translate(*translator, SOURCES[:1]), ""]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("hund " * 60, {}, "a source has 61 tokens, and this model takes at most 48"),
        ("hund", {"do_sample": True}, "has no do_sample"),
        ("hund", {"generation_config": GenerationConfig(do_sample=True), "temperature": 1.0}, "has no do_sample"),
        ("hund", {"num_iterations": 0}, "num_iterations must be a whole number"),
        ("hund", {"num_beams": 2, "num_return_sequences": 3}, "cannot be above num_beams"),
    ],
)
def test_what_generate_cannot_do_is_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        tiny.translate(*tiny.untrained(), [source], **options)


def test_the_presets_have_the_papers_sizes():
    names = ("encoder_layers", "decoder_layers", "d_model", "decoder_ffn_dim", "encoder_attention_heads")
    sizes = [[getattr(MaskPredictConfig.from_preset(preset), name) for name in names] for preset in ("small", "base")]
    assert sizes == [[5, 5, 256, 512, 4], [6, 6, 512, 2048, 8]]


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "vlaug_mask_predict", "format_version": 2}))
    with pytest.raises(ValueError, match="Upgrade hf-vlaug"):
        MaskPredictConfig.from_pretrained(tmp_path)


def test_the_vocabulary_keeps_text_and_takes_no_text_for_a_special_token(tmp_path):
    text = "Größe: ein <mask> und </s> für 3 €."
    train_joint_tokenizer([text, "< / >", None, "", *SOURCES], 200).save_pretrained(tmp_path)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    *ids, end = tokenizer(text)["input_ids"]
    assert (tokenizer.decode(ids), end) == (text, tokenizer.eos_token_id)
    assert not set(ids) & set(tokenizer.all_special_ids)
    with pytest.raises(ValueError, match="there is no text"):
        train_joint_tokenizer([])
