import io
import json
import sys
from pathlib import Path

import pytest

from hf_vlaug.cli.main import main
from tests import tiny_translation as tiny

SOURCES = tiny.pairs(2, seed=7)[0]
TEXT = "{}\r\n\r\n  \r\n{}".format(*SOURCES)


def expected():
    return "{}\n\n\n{}\n".format(*tiny.translate(*tiny.trained(), SOURCES))


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for part in tiny.trained():
        part.save_pretrained("model")

    def run(*arguments):
        capfd.readouterr()
        return main(["translate", "--model=model", *arguments]), *capfd.readouterr()

    return run


def test_each_line_of_standard_input_gives_one_line(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-8-sig"))))
    assert run() == (0, expected(), "")


def test_a_file_in_another_encoding_needs_its_name(run):
    Path("in.txt").write_bytes(TEXT.encode("utf-16"))
    assert "Name its encoding" in run("in.txt", "--output=out.txt")[2]
    assert not Path("out.txt").exists()
    assert run("in.txt", "--output=out.txt", "--encoding=utf-16")[0] == 0
    assert Path("out.txt").read_text() == expected()


def test_a_line_past_the_models_length_is_named_and_never_cut(run):
    Path("in.txt").write_text(f"hund\n\n{'hund ' * 60}\n")
    code, out, err = run("in.txt")
    assert (code, out) == (1, "")
    assert "line 3 has 61 tokens, and the model takes at most 48" in err


def test_a_wrong_model_or_output_is_refused(run, model_folders):
    Path("in.txt").write_text("hund")
    assert "not a translation model" in run("in.txt", f"--model={model_folders['model']}")[2]
    assert "would change the input" in run("in.txt", "--output=in.txt")[2]


@pytest.mark.parametrize("is_nested", [False, True])
def test_attack_and_augment_take_a_translation_model(run, model_folders, capfd, is_nested):
    pairs = [{"de": f"rot {source}", "en": target} for source, target in zip(*tiny.pairs(4), strict=True)]
    Path("rows.jsonl").write_text("".join(json.dumps({"translation": p} if is_nested else p) + "\n" for p in pairs))
    flags = ["--model=model", "--data=rows.jsonl", "--text-column=de", "--preset=strong", "--prefix=rot "]
    flags += ["--output=out.jsonl", f"--similarity-model={model_folders['similarity_model']}", "--min-similarity=-1"]

    def written():
        return [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]

    assert main(["attack", *flags, "--label-column=en", "--report=page.html"]) == 0
    edited = [row["adv_text"] for row in written() if row["adv_status"] == "success"]
    assert edited
    assert all(text.startswith("rot ") for text in edited)
    assert "no edit raised the loss" in capfd.readouterr().out
    assert main(["augment", *flags, "--label-column=en"]) == 0
    assert [row.get("translation", row)["de"] for row in written() if row["is_adversarial"]] == edited
    assert main(["attack", *flags]) == 1
    assert "--label-column" in capfd.readouterr().err
