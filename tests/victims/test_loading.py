import json
import shutil

import pytest
import torch
import transformers
from accelerate import dispatch_model
from safetensors.torch import load_file, save_file
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from hf_vlaug import VLAttack
from hf_vlaug.runtime.digests import digest_weights
from hf_vlaug.victims.loading import load_classifier
from tests import tiny


@pytest.fixture
def folder(model_folders, tmp_path):
    return shutil.copytree(model_folders["model"], tmp_path / "model")


@pytest.mark.parametrize(
    ("head", "task"),
    [
        ("QuestionAnswering", "question-answering"),
        ("MultipleChoice", "multiple-choice"),
    ],
)
def test_a_checkpoint_of_another_task_is_refused(folder, make_attack, head, task):
    model = getattr(transformers, f"BertFor{head}")(transformers.AutoConfig.from_pretrained(folder))
    model.save_pretrained(folder)
    with pytest.raises(ValueError, match=f"it is a {task}"):
        VLAttack.from_pretrained(folder)
    with pytest.raises(ValueError, match="AutoModelForSequenceClassification"):
        make_attack(victim=(model, tiny.make_tokenizer("wordpiece")))


def test_a_masked_lm_is_no_fluency_model(make_attack, model_folders):
    with pytest.raises(ValueError, match="not a trained causal LM: it is a masked LM"):
        make_attack(preset="safe", fluency_model=model_folders["masked_lm"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_hidden_layers": 1}, "no place for, such as bert.encoder.layer.1"),
        ({"num_hidden_layers": 3}, "no weights for bert.encoder.layer.2"),
        ({"id2label": {"0": "a", "1": "b", "2": "c"}}, "gives classifier.bias another size"),
    ],
)
def test_a_config_that_does_not_fit_its_weights_is_refused(folder, change, message):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(ValueError, match=message):
        load_classifier(folder)


def test_what_pre_training_left_is_harmless_and_a_further_head_is_not(folder):
    weights = load_file(folder / "model.safetensors") | {"cls.seq_relationship.bias": torch.zeros(2)}
    save_file(weights, folder / "model.safetensors")
    assert digest_weights(load_classifier(folder)[0]) == digest_weights(tiny.trained_victim("wordpiece")[0])
    save_file(weights | {"own_head.weight": torch.zeros(2)}, folder / "model.safetensors")
    with pytest.warns(UserWarning, match="own_head"):
        load_classifier(folder)
    save_file(weights | {"classifier.dense.weight": torch.zeros(2)}, folder / "model.safetensors")
    with pytest.raises(ValueError, match=r"classifier\.dense"):
        load_classifier(folder)


def test_a_stale_architecture_does_not_hide_a_whole_classifier(folder):
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["BertForMaskedLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    assert digest_weights(load_classifier(folder)[0]) == digest_weights(tiny.trained_victim("wordpiece")[0])


@pytest.mark.cpu
@pytest.mark.full_precision
def test_a_checkpoint_with_only_a_sentencepiece_file_loads(tmp_path):
    texts, path = tiny.reviews(50)[0], tmp_path / "sentencepiece.bpe.model"
    with path.open("wb") as file:
        SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=file, vocab_size=50, minloglevel=2)
    tiny.untrained_victim("xlm-roberta", "sentencepiece")[0].save_pretrained(tmp_path)
    tokenizer = VLAttack.from_pretrained(tmp_path, "typos").tokenizer
    assert tokenizer.tokenize(texts[0]) == SentencePieceProcessor(str(path)).encode(texts[0], out_type=str)


def test_offloaded_weights_are_hashed_and_attacked_or_refused(make_victim, make_attack, tmp_path):
    def offloaded(places, sign=1):
        model, tokenizer = make_victim()
        model.classifier.weight.data *= sign
        digest = digest_weights(model)
        dispatch_model(model, places, main_device="cpu", offload_dir=tmp_path / f"{sign}{len(places)}")
        assert any(weight.is_meta for weight in model.parameters())
        assert digest_weights(model) == digest
        return model, tokenizer

    head = {"bert": "cpu", "classifier": "disk"}
    assert digest_weights(offloaded(head)[0]) != digest_weights(offloaded(head, -1)[0])
    assert make_attack(victim=offloaded(head))(["The soup was cold."], [0])[0].status == "success"
    with pytest.raises(ValueError, match="embeddings are offloaded"):
        make_attack(
            victim=offloaded(
                {"bert.embeddings": "disk", "bert.encoder": "cpu", "bert.pooler": "cpu", "classifier": "cpu"}
            )
        )
