"""Run by test_pushes.py, which starts the mock."""

import json
import re
import runpy
import socket
import sys
from pathlib import Path

import pytest
from datasets import ClassLabel, Dataset, config, load_dataset
from huggingface_hub import DatasetCard, ModelCard, constants, hf_hub_download, list_repo_files, upload_file
from peft import LoraConfig, get_peft_model
from transformers import (
    CONFIG_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

from hf_vlaug import (
    AdversarialCallback,
    GreyBoxAttack,
    TrainerHubMixin,
    VLAttack,
)
from hf_vlaug.cli.main import main
from hf_vlaug.runtime.digests import digest_weights
from tests import tiny, tiny_translation

assert constants.ENDPOINT == config.HF_ENDPOINT
assert constants.ENDPOINT.startswith("http://127.0.0.1:")
EXAMPLES = Path(__file__).parents[2] / "examples"
HEADINGS = ["Intended use", "Results", "Settings", "Limits", "Citations"]


@pytest.fixture(autouse=True)
def only_the_mock(monkeypatch):
    """Some releases of the libraries have the Hub's address written in."""
    resolve = socket.getaddrinfo

    def checked(host, *others, **options):
        assert host == "127.0.0.1"
        return resolve(host, *others, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "USE_PARQUET_EXPORT", False)  # It would ask another host.
    rows = Dataset.from_dict(dict(zip(("text", "label"), tiny.reviews(6), strict=True)))
    rows.cast_column("label", ClassLabel(names=["negative", "positive"])).to_parquet("data/train.parquet")


@pytest.fixture
def run_example(monkeypatch):
    def run(name, *flags):
        monkeypatch.setattr(sys, "argv", ["", *flags])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def card_of(repo_id, kind=ModelCard):
    card = kind.load(repo_id)
    assert re.findall(r"^## (.*)", card.text, re.MULTILINE) == HEADINGS
    assert "hf-vlaug" in card.data.tags
    assert str(Path.cwd().parent) not in card.content
    assert f'"{repo_id}"' in card.text
    return card


def word_classifier(kind):
    config = AutoConfig.for_model(f"vlaug_{kind}_classifier", vocab_size=50, hidden_size=4)
    return AutoModelForSequenceClassification.from_config(config), tiny.word_tokenizer()


@pytest.mark.parametrize(
    ("name", "make", "auto_class"),
    [
        ("c-lstm", lambda: word_classifier("lstm"), AutoModelForSequenceClassification),
        ("c-cnn", lambda: word_classifier("cnn"), AutoModelForSequenceClassification),
        ("g-lstm", tiny.lstm_generator, AutoModel),
        ("g-masked", tiny.masked_lm_generator, AutoModel),
        ("de-en", tiny_translation.untrained, AutoModelForSeq2SeqLM),
    ],
)
def test_each_model(name, make, auto_class):
    model, tokenizer = make()
    tokenizer.push_to_hub(name)
    model.push_to_hub(name)
    model.push_to_hub(name, tags="mine")
    assert digest_weights(auto_class.from_pretrained(f"user/{name}")) == digest_weights(model)
    assert AutoTokenizer.from_pretrained(f"user/{name}")("hund soup") == tokenizer("hund soup")
    assert "mine" in card_of(f"user/{name}").data.tags


def assert_no_path_in(repo_id, folder, repo_type="model"):
    files = [
        hf_hub_download(repo_id, name, repo_type=repo_type) for name in list_repo_files(repo_id, repo_type=repo_type)
    ]
    assert files
    assert [file for file in files if str(Path(folder).parent).encode() in Path(file).read_bytes()] == []


def test_an_attack_and_a_dataset(model_folders, capsys):
    for part in tiny.trained_victim("wordpiece"):
        part.push_to_hub("victim")
    helpers = {name: model_folders[name] for name in ("masked_lm", "similarity_model")}
    attack = VLAttack.from_pretrained("user/victim", "strong", max_edits=1, protected_words=["<b>"], **helpers)
    attack.push_to_hub("attack", private=True)
    assert_no_path_in("user/attack", model_folders["masked_lm"])
    with pytest.raises(ValueError, match=r'does not record .*"masked_lm"'):
        VLAttack.from_pretrained("user/attack")
    assert VLAttack.from_pretrained("user/attack", **helpers)(*tiny.reviews(4)) == attack(*tiny.reviews(4))
    assert "| max_edits | 1 |" in card_of("user/attack").text

    command = ["augment", "--model=user/attack", "--data=data/train.parquet", "--push-to-hub=rows", "--private"]
    command += [f"--{name.replace('_', '-')}={folder}" for name, folder in helpers.items()]
    assert main([*command, "--output=out.parquet"]) == main(command) == 0
    pushed, written = load_dataset("user/rows", split="train"), Dataset.from_parquet("out.parquet")
    assert (pushed.to_list(), pushed.features) == (written.to_list(), written.features)
    assert_no_path_in("user/rows", model_folders["masked_lm"], "dataset")
    text = card_of("user/rows", DatasetCard).text
    accuracy = re.search(r"Accuracy under attack +(\S+)", capsys.readouterr().out)[1]
    for line in (
        f"| Accuracy under attack | {accuracy} |",
        "| victim | user/victim |",
        "| protected_words | 1 |",
        "Guo",
    ):
        assert line in text

    assert main([*command, "--mode=replace"]) == 0
    assert load_dataset("user/rows", split="train").column_names == ["text", "label", "is_adversarial"]
    assert main([*command, "--data=user/rows"]) == 1
    assert "would change the input" in capsys.readouterr().err
    with pytest.raises(ValueError, match="would replace another model"):
        GreyBoxAttack(generator=tiny.masked_lm_generator(), verify=False).push_to_hub("victim")


def test_a_hardened_model(model_folders):
    Path("texts.txt").write_text("\n".join(["text", *tiny.reviews(40)[0]]))
    command = ["harden", f"--model={model_folders['model']}", "--data=texts.txt", "--language=other"]
    assert main([*command, "--output=out", "--epochs=0", "--push-to-hub=hardened"]) == 0
    assert AutoTokenizer.from_pretrained("user/hardened").tokenize("thhhe") == ["the"]
    assert "held-out rows, as they are" in ModelCard.load("user/hardened").text
    assert_no_path_in("user/hardened", model_folders["model"])


def test_a_trainers_push_keeps_edits_made_on_the_hub_and_takes_an_adapter(model_folders):
    model = AutoModelForSequenceClassification.from_pretrained(model_folders["model"])
    tokenizer = AutoTokenizer.from_pretrained(model_folders["model"])
    arguments = TrainingArguments("adapter", max_steps=1, push_to_hub=True, use_cpu=True)
    rows = [{**tokenizer("A fine film."), "label": 1}]
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS"))
    callbacks = [AdversarialCallback(blank_probability=0, adversarial_ratio=0)]
    trainer = type("Mine", (TrainerHubMixin, Trainer), {})(
        model, arguments, None, rows, None, tokenizer, callbacks=callbacks
    )
    trainer.train()
    trainer.push_to_hub()
    card = card_of("user/adapter")
    card.data.license, card.text = "mit", f"{card.text}\nMy own words."
    upload_file(path_or_fileobj=str(card).encode(), path_in_repo="README.md", repo_id="user/adapter")
    trainer.push_to_hub()
    card = card_of("user/adapter")
    assert (card.data.license, card.data.pipeline_tag, "My own words." in card.text) == (
        "mit",
        "text-classification",
        True,
    )


def test_a_wrong_token_is_found_before_the_work(model_folders, monkeypatch, capsys):
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert main(["augment", f"--model={model_folders['model']}", "--data=data/train.parquet", "--push-to-hub=no"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert 'cannot push to "no"' in line


def test_the_examples_for_classifiers(run_example, model_folders, monkeypatch):
    files = ["--train_file=data/train.parquet", "--validation_file=data/train.parquet", "--use_cpu", "--push-to-hub"]
    flags = [f"--{name}={folder}" for name, folder in model_folders.items()]
    run_example("train_greybox.py", *files, *flags, "--output_dir=generator", "--defend", "--max_steps=1")
    accuracy = json.loads(Path("generator/eval_results.json").read_text())["eval_victim_accuracy"]
    assert f"| victim accuracy | {accuracy:.4g} |" in card_of("user/generator").text
    assert_no_path_in("user/generator", model_folders["model"])
    attack = GreyBoxAttack.from_pretrained("user/generator", verify=False)
    AutoModelForSequenceClassification.from_pretrained("user/generator", subfolder="defended")
    attack.generator.from_pretrained("generator").push_to_hub("again")
    assert "| victim accuracy |" in card_of("user/again").text
    assert_no_path_in("user/again", model_folders["model"])

    helpers = {name: folder for name, folder in model_folders.items() if name != "model"}
    quick = VLAttack.from_pretrained(model_folders["model"], "strong", **helpers)
    for part in (quick.model, quick.tokenizer):
        part.push_to_hub("base-model")
    quick.save_pretrained("attack")
    run_example(
        "augment_dataset.py", "--model=attack", "--dataset=data", "--output_dir=more", "--push-to-hub=user/more"
    )
    count = sum(load_dataset("user/more", split="train")["is_adversarial"])
    assert f"of which {count} are adversarial" in card_of("user/more", DatasetCard).text

    def callback(**settings):
        return AdversarialCallback(**settings, attack=lambda *victim: VLAttack(*victim, "strong", **helpers))

    monkeypatch.setattr("hf_vlaug.AdversarialCallback", callback)
    flags = ["--model_name_or_path=user/base-model", "--do_train", "--do_eval", "--max_steps=2", "--save_steps=1"]
    run_example("train_classifier.py", *files, *flags, "--output_dir=robust")
    card, found = card_of("user/robust"), json.loads(Path("robust/eval_results.json").read_text())
    assert card.data.base_model == "user/base-model"
    for name in ("accuracy", "robust accuracy"):
        assert f"| {name} | {found['eval_' + name.replace(' ', '_')]:.4g} |" in card.text
    assert_no_path_in("user/more", model_folders["model"], "dataset")
    assert_no_path_in("user/robust", model_folders["model"])
    assert "[BLK]" in AutoTokenizer.from_pretrained("user/robust").get_vocab()


def test_the_example_for_translation(run_example):
    Dataset.from_dict(dict(zip(("de", "en"), tiny_translation.pairs(4), strict=True))).to_json("pairs.jsonl")
    flags = ["--train_file=pairs.jsonl", "--validation_file=pairs.jsonl", "--source_lang=de", "--target_lang=en"]
    flags += ["--num_beams=1", "--num_iterations=1"]
    run_example("train_mask_predict.py", *flags, "--output_dir=mt", "--max_steps=1", "--use_cpu", "--push_to_hub")
    card = card_of("user/mt")
    assert (card.data.language, card.data.pipeline_tag, "| bleu |" in card.text) == (["de", "en"], "translation", True)
    assert AutoModelForSeq2SeqLM.from_pretrained("user/mt").config.d_model == 128


def test_mask_predict_loads_where_this_package_is_absent(monkeypatch):
    model, tokenizer = tiny_translation.untrained()
    for part in (model, tokenizer):
        part.push_to_hub("own-code")
    monkeypatch.delitem(CONFIG_MAPPING._extra_content, model.config.model_type)
    monkeypatch.delitem(AutoModelForSeq2SeqLM._model_mapping._extra_content, type(model.config))
    for name in [name for name in sys.modules if name.partition(".")[0] == "hf_vlaug"]:
        monkeypatch.setitem(sys.modules, name, None)
    loaded = [
        kind.from_pretrained("user/own-code", trust_remote_code=True) for kind in (AutoModelForSeq2SeqLM, AutoTokenizer)
    ]
    assert type(loaded[0]).__module__.startswith("transformers_modules.")
    sources = tiny_translation.pairs(2)[0]
    assert tiny_translation.translate(*loaded, sources) == tiny_translation.translate(model, tokenizer, sources)
