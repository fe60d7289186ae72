import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from datasets import ClassLabel, Dataset
from transformers import AutoConfig, AutoTokenizer

from hf_vlaug import VLAttack
from tests import tiny

SCRIPT = str(Path(__file__).parents[3] / "examples/train_classifier.py")


@pytest.fixture
def run_example(model_folders, tmp_path, monkeypatch):
    texts, labels = tiny.reviews(24)
    names = [("negative", "positive")[label] for label in labels]
    Dataset.from_dict({"review": texts, "stars": names}).to_csv(tmp_path / "rows.csv")
    flags = [f"--{split}_file={tmp_path / 'rows.csv'}" for split in ("train", "validation", "test")]
    flags += [f"--model_name_or_path={model_folders['model']}", f"--output_dir={tmp_path / 'out'}"]
    flags += [f"--cache_dir={tmp_path / 'cache'}", "--text_column_names=review", "--label_column_name=stars"]

    def run(*more):
        monkeypatch.setattr(sys, "argv", ["", *flags, "--do_train", "--do_eval", "--use_cpu", *more])
        runpy.run_path(SCRIPT, run_name="__main__")
        return tmp_path / "out"

    return run


def test_with_the_callback(run_example, small_safe):
    output = run_example("--do_predict", "--refresh_rows=4", "--adversarial_warmup_steps=6")
    log = json.loads((output / "trainer_state.json").read_text())["log_history"]
    assert [(entry["step"], entry["adv/rows"]) for entry in log if "adv/rows" in entry] == [(6, 4)]
    assert json.loads((output / "eval_results.json").read_text())["eval_accuracy"] > 0.9
    assert (output / "predict_results.txt").read_text().splitlines()[1:3] == ["0\tNEGATIVE", "1\tPOSITIVE"]
    assert "[BLK]" in AutoTokenizer.from_pretrained(output).get_vocab()


def test_the_offline_recipe(run_example, make_attack, model_folders, monkeypatch):
    monkeypatch.setattr(VLAttack, "from_pretrained", lambda *_, **__: make_attack())
    flags = ["--offline_rows=8", "--per_device_train_batch_size=1", "--num_train_epochs=1"]
    output = run_example(f"--offline_victim={model_folders['model']}", *flags)
    assert json.loads((output / "trainer_state.json").read_text())["global_step"] == 24 + 8
    assert "[BLK]" not in AutoTokenizer.from_pretrained(output).get_vocab()


@pytest.fixture
def train_on(run_example, tmp_path):
    """Train without learning, and return the saved classes, the steps taken (one a row) and the accuracy."""

    def train(content, *flags, name="Rows [v2].CSV", encoding="utf-8"):
        (tmp_path / name).write_text(content, encoding)
        files = [f"--{split}_file={tmp_path / name}" for split in ("train", "validation")]
        idle = ["--adversarial_ratio=0", "--learning_rate=0", "--num_train_epochs=1", "--per_device_train_batch_size=1"]
        output = run_example(*files, *idle, "--save_strategy=no", *flags)
        config, state, scores = (
            json.loads((output / f"{name}.json").read_text()) for name in ("config", "trainer_state", "eval_results")
        )
        return list(config["id2label"].values()), state["global_step"], scores["eval_accuracy"]

    return train


def table(*labels, separator=","):
    texts = ["the soup was awful", "the soup was great"] * len(labels)
    return "".join(f"{a}{separator}{b}\n" for a, b in [("review", "stars"), *zip(texts, labels, strict=False)])


@pytest.mark.parametrize(
    ("content", "classes", "rows"),
    [
        (table(-1, 1), ["-1", "1"], 2),
        (table(2, 10, "", "10.0") + ",\n", ["2", "10"], 3),
        (table("None", "Severe", "none ", "SEVERE"), ["none", "severe"], 4),
        ("My reviews\n" + table(0, 1, separator=";") + "cold, awful soup;0\n", ["0", "1"], 3),
        (table(0, 1, separator="\t") + '"awful soup\t0\n"great soup\t1\n', ["0", "1"], 4),
    ],
)
def test_files_as_people_save_them(train_on, content, classes, rows):
    assert train_on(content)[:2] == (classes, rows)


def test_a_trained_head_keeps_its_order(train_on, model_folders, tmp_path):
    shutil.copytree(model_folders["model"], tmp_path / "named")
    config = AutoConfig.from_pretrained(tmp_path / "named", id2label={0: "Negative", 1: "Good"})
    config.save_pretrained(tmp_path / "named")
    flags = [f"--model_name_or_path={tmp_path / 'named'}"]
    assert train_on(table("negative", "good"), *flags) == (["Negative", "Good"], 2, 1.0)
    assert train_on(table("NEG", "good"), *flags, "--do_train=false")[2] == 1.0


def test_a_class_label_keeps_its_order(run_example, tmp_path):
    texts, labels = tiny.reviews(8)
    rows = Dataset.from_dict({"review": texts, "stars": [*labels[:-1], -1]})
    rows.cast_column("stars", ClassLabel(names=["Worse", "Better"])).to_parquet(tmp_path / "rows.parquet")
    files = [f"--{split}_file={tmp_path / 'rows.parquet'}" for split in ("train", "validation")]
    output = run_example(*files, "--adversarial_ratio=0", "--metric_name=f1")
    assert AutoConfig.from_pretrained(output).id2label == {0: "worse", 1: "better"}
    assert json.loads((output / "eval_results.json").read_text())["eval_f1"] == 1.0


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (table(0, 1), ["--text_column_names=title,review"], 'no column "title".* Pass --text_column_names review'),
        (table(0, 1), ["--remove_columns=id"], "not used.*--remove_columns"),
        (table(0.25, 1), [], "0.25 is not a class"),
        (table(1, 1), [], "two classes or more"),
        (table(), [], "no rows"),
        (table("é", "à"), [], "--encoding"),
    ],
)
def test_bad_input_is_named(train_on, content, flags, message):
    with pytest.raises(SystemExit, match=message):
        train_on(content, *flags, encoding="cp1252")
