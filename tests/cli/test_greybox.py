import json
from pathlib import Path

import pytest

from hf_vlaug.cli.main import main
from tests import tiny


@pytest.fixture
def run(model_folders, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{text},{('negative', 'positive')[label]}" for text, label in zip(*tiny.reviews(6), strict=True)]
    Path("reviews.csv").write_text("\n".join(["text,label", *rows, "?!,negative"]))
    for part in tiny.masked_lm_generator(victim=model_folders["model"], id2label={0: "NEGATIVE", 1: "POSITIVE"}):
        part.save_pretrained("generator")

    def run(command, *arguments):
        capsys.readouterr()
        code = main([command, "--data=reviews.csv", "--method=greybox", "--generator=generator", *arguments])
        return code, " ".join(capsys.readouterr().out.split())

    return run


def column(name):
    return [json.loads(line)[name] for line in Path("out.jsonl").read_text().splitlines()]


def test_the_generator_brings_its_own_victim(run, model_folders):
    similarity = f"--similarity-model={model_folders['similarity_model']}"
    code, out = run("attack", "--preset=strong", similarity, "--output=out.jsonl", "--report=out.html")
    assert code == 0
    assert f"{column('adv_status').count('success')} succeeded" in out
    assert "success" in column("adv_status")
    assert model_folders["model"] in Path("out.html").read_text()


def test_unchecked_rows_are_marked_and_no_accuracy_is_claimed(run, capsys):
    _, out = run("attack", "--no-verify", "--output=out.jsonl")
    assert column("adv_status") == ["unchecked"] * 6 + ["failed"]
    assert set(column("adv_prediction")) == {-1}
    assert "7: 6 edited and unchecked, 1 left as they were" in out
    assert "Accuracy" not in out
    assert "succe" not in out
    assert main(["compare", "out.jsonl"]) == 1
    assert "Attack again with a classifier" in capsys.readouterr().err


@pytest.mark.parametrize(("mode", "marks"), [("append", [False, True] * 6), ("replace", [True] * 6)])
def test_augment_uses_unchecked_rows(run, mode, marks):
    run("augment", "--no-verify", "--output=out.jsonl", f"--mode={mode}")
    assert column("is_adversarial") == [*marks, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "required: --model"),
        ("--generator g", "is for --method greybox"),
        ("--model m --generator g", "is for --method greybox"),
        ("--method greybox", "needs --generator"),
        ("--model m --no-verify", "is for --method greybox"),
        ("--method greybox --generator g --no-verify --model m", "takes no --model"),
        ("--method greybox --generator g --no-verify --report r.html", "takes no --report"),
    ],
)
def test_flags_that_clash_are_named(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["attack", "--data=d", *flags.split()])
    assert message in capsys.readouterr().err
