import json
import runpy
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForSequenceClassification

from hf_vlaug import GreyBoxAttack
from tests import tiny

SCRIPT = str(Path(__file__).parents[3] / "examples/train_greybox.py")


@pytest.fixture
def run_example(model_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"{text};{('Negative', 'POSITIVE')[label]}" for text, label in zip(*tiny.reviews(24), strict=True)]
    Path("rows.csv").write_text("\n".join(["Reviews of May", "", "Text;Label", *lines, ";"]))
    flags = [f"--{name}={folder}" for name, folder in model_folders.items()]
    flags += ["--train_file=rows.csv", "--validation_file=rows.csv", "--output_dir=out", "--use_cpu"]

    def run(*more):
        monkeypatch.setattr(sys, "argv", ["", *flags, *more])
        runpy.run_path(SCRIPT, run_name="__main__")

    return run


@pytest.mark.parametrize(
    ("kind", "name"), [("tagger", "TaggerGenerator"), (None, "MaskedLMGenerator"), ("lstm", "LSTMGenerator")]
)
def test_it_saves_a_generator_and_a_hardened_classifier(run_example, model_folders, kind, name):
    chosen = [f"--generator_type={kind}"] if kind else []  # --masked_lm is given, which then decides.
    chosen += [] if kind == "tagger" else ["--eval_strategy=no", "--save_strategy=no", "--samples=4"]
    run_example(*chosen, "--defend", "--pretrain_epochs=2", "--num_train_epochs=1", "--kinds", "typos")
    attack = GreyBoxAttack.from_pretrained("out", verify=False)
    assert (type(attack.generator).__name__, attack.generator.config.victim) == (name, model_folders["model"])
    assert AutoModelForSequenceClassification.from_pretrained("out/defended").config.id2label[1] == "POSITIVE"
    assert json.loads(Path("out/eval_results.json").read_text())["eval_defended_clean_accuracy"] > 0.9


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--text_column=review", "Pass --text_column Text"), ("--model=./absent", "cannot load the model")],
)
def test_a_mistake_gives_one_line(run_example, flag, message):
    with pytest.raises(SystemExit, match=message):
        run_example(flag)
