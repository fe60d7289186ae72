import json
import runpy
import sys
from pathlib import Path

import pytest
from datasets import Dataset
from transformers import AutoTokenizer

from hf_vlaug import VLAttack
from hf_vlaug.training import callback
from tests import tiny
from tests.training.scripts import tiny_attack

SCRIPT = str(Path(__file__).parents[2] / "examples/train_classifier.py")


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


def test_with_the_callback(run_example, encoder, monkeypatch):
    monkeypatch.setattr(callback, "QuickAttack", tiny_attack(encoder))
    output = run_example("--do_predict", "--refresh_rows=4", "--adversarial_warmup_steps=6")
    log = json.loads((output / "trainer_state.json").read_text())["log_history"]
    assert [(entry["step"], entry["adv/rows"]) for entry in log if "adv/rows" in entry] == [(6, 4)]
    assert json.loads((output / "eval_results.json").read_text())["eval_accuracy"] > 0.9
    assert (output / "predict_results.txt").read_text().splitlines()[1:3] == ["0\tnegative", "1\tpositive"]
    assert "[BLK]" in AutoTokenizer.from_pretrained(output).get_vocab()


def test_the_offline_recipe(run_example, make_attack, model_folders, monkeypatch):
    monkeypatch.setattr(VLAttack, "from_pretrained", lambda *_, **__: make_attack())
    flags = ["--offline_rows=8", "--per_device_train_batch_size=1", "--num_train_epochs=1"]
    output = run_example(f"--offline_victim={model_folders['model']}", *flags)
    assert json.loads((output / "trainer_state.json").read_text())["global_step"] == 24 + 8
    assert "[BLK]" not in AutoTokenizer.from_pretrained(output).get_vocab()


def test_a_missing_column_is_named(run_example):
    with pytest.raises(SystemExit, match=r'no column "title"\. The columns are review, stars'):
        run_example("--text_column_names=title,review")
