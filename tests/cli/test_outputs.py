import io
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import openpyxl
import psutil
import pytest
import yaml
from huggingface_hub import ModelCard

from hf_vlaug import audit
from hf_vlaug.cli.main import main

AUDIT = ["audit", "--model=mine:predict", "--class-names", "bad", "好", "--tests=noise", "--data=dev.csv"]
NOISE = ["augment", "--method=noise", "--data=dev.csv"]
ROWS = {"text": ["The soup was cold", "A lovely quiet room"], "label": ["bad", "好"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    Path("dev.csv").write_text("text,label\nThe soup was cold,bad\nA lovely quiet room,好\n", "utf-8")
    Path("mine.py").write_text("def predict(texts):\n    return [[0.1, 0.9]] * len(texts)\n")


@pytest.fixture(scope="module")
def result():
    return audit(lambda texts: ["bad"] * len(texts), ROWS, class_names=["bad", "好"], tests=["noise"], progress=False)


@pytest.mark.parametrize(
    "command",
    [
        ["attack", "--model=model", "--data=dev.csv", "--output=model/config.json"],
        ["augment", "--model=model", "--data=dev.csv", "--output=link.jsonl"],
        ["augment", "--model=model", "--data=dev.csv", "--output=hard.jsonl"],
        ["translate", "--model=model", "dev.csv", "--output=model/model.safetensors"],
        [*AUDIT, "--output=model/tokenizer.json"],  # The function may load it.
        [*AUDIT, "--output=model/adapter_config.json"],  # It would be loaded from then on.
        ["attack", "--model=model", "--data=dev.csv", "--masked-lm=helper", "--output=helper/pooling/config.json"],
        [*AUDIT, "--summary=mine.py"],
        [*NOISE, "--thesaurus=words.csv", "--output=words.csv"],
        [*NOISE, "--output=kept.csv"],
        [*AUDIT, "--summary=kept.csv"],
    ],
    ids=lambda command: command[-1],
)
def test_no_output_changes_an_input_or_a_read_only_file(command, model_folders, capsys):
    shutil.copytree(model_folders["model"], "model")
    Path("helper/pooling").mkdir(parents=True)
    for name in ("helper/pooling/config.json", "words.csv", "kept.csv"):
        Path(name).write_text("cold,chilly")
    Path("kept.csv").chmod(0o444)
    Path("link.jsonl").symlink_to("model/config.json")
    Path("hard.jsonl").hardlink_to("model/config.json")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert main(command) == 1
    assert ("is read-only" if "kept" in command[-1] else "would change the input") in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_models_folder_takes_an_audit_and_a_card_again_and_again(model_folders):
    shutil.copytree(model_folders["model"], "model")
    for _ in range(2):
        assert main([*AUDIT, "--output=model/audit.json", "--model-card=model/README.md"]) == 0
    assert [result.metric_value for result in ModelCard.load("model/README.md").data.eval_results] == [0.5, 0.5]
    with pytest.raises(ValueError, match="would change the input"):
        audit("model", ROWS, output="model/config.json")


def test_a_summary_is_added_to_a_file_or_a_pipe():
    Path("steps").write_text("An earlier step")
    assert main([*AUDIT, "--summary=steps"]) == 0
    assert Path("steps").read_text("utf-8").startswith("An earlier step\n\n### Robustness audit")
    reading, writing = os.pipe()
    assert main([*AUDIT, f"--summary=/dev/fd/{writing}", f"--output=/dev/fd/{writing}"]) == 0
    os.close(writing)
    with os.fdopen(reading, encoding="utf-8") as pipe:
        stored, summary = pipe.read().split("###")
    assert json.loads(stored)["rows"] == 2
    assert summary.startswith(" Robustness audit")


THEIRS = "- task: {type: t}\n  dataset: {type: d, name: D}  # Ours.\n  metrics:\n  - type: f1\n    value: 0.90\n"


@pytest.mark.parametrize(
    "header",
    [
        "",
        "license: mit  # Ours.\n",
        "model-index:\n# In step\n- name: m\n  results:\n  " + THEIRS.replace("\n ", "\n   ") + "# End\ntags:\n- a\n",
        "'model-index':\r\n    -   name: m\r\n        results: []  # None yet.\r\nversion: 1.10\r\n",
        "model-index:\n- name: |\n    m\n- name: second\n",
        "model-index:\ntags: [a]\n",
    ],
)
def test_a_card_keeps_every_line(result, header):
    card = f"---\n{header}---\n\n# Mine\n\n---\n\n## Results\n\nNone were measured.\n\n## Limits\n"
    Path("README.md").write_bytes(card.encode())
    for _ in range(2):
        result.save_to_card("README.md")
    written = Path("README.md").read_bytes().decode()
    lines = iter(written.splitlines())
    assert all(line.replace(" []", "") in lines for line in ["---", *header.splitlines(), "---", "# Mine", "## Limits"])
    assert "None were measured" not in written
    results = yaml.safe_load(written.split("---")[1])["model-index"][0]["results"]
    assert [found["metrics"][0]["value"] for found in results] == [0.9] * ("f1" in header) + [0.5]


def test_a_workbook_holds_texts_as_texts_and_loses_nothing():
    texts = ["=1+1", "+31 20", "-a", "@b", "#N/A", "007", " a\r\nb\x00\x0b 🍜", "_x0041_"]
    rows = [{"text": text, "id": 2**53 + 1, "score": 0.1 + 0.2, "more": [1], "ok": True} for text in texts]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    unedited = ["augment", "--method=noise", "--kinds=synonyms", "--thesaurus=words.txt", "--mode=replace"]
    Path("words.txt").write_text("cold,chilly")
    assert main([*unedited, "--data=a.jsonl", "--output=a.xlsx"]) == 0
    cells = openpyxl.load_workbook("a.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells[1:7]] == [(text, "s") for text in texts[:6]]
    assert main([*unedited, "--data=a.xlsx", "--output=b.jsonl"]) == 0
    same = {"id": str(2**53 + 1), "more": "[1]", "is_adversarial": False}
    assert list(map(json.loads, Path("b.jsonl").read_text("utf-8").splitlines())) == [row | same for row in rows]


@pytest.mark.parametrize(
    ("text", "flags"), [("🍜" * 16_384, []), ("a", ["--num-examples=2000000"])], ids=["cell", "rows"]
)
def test_what_a_workbook_cannot_hold_is_refused_before_the_work(text, flags, capsys):
    Path("dev.csv").write_text(f"text\n{text}", "utf-8")
    assert main([*NOISE, "--output=a.xlsx", *flags]) == 1
    assert capsys.readouterr().err.startswith("hf-vlaug: error:")
    assert not list(Path().glob("*xlsx*"))


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl.gz", "out.parquet", "out.xlsx"])
def test_a_full_disk_names_the_file(name, capsys):
    if not Path("/dev/full").exists():
        pytest.skip("only Linux has a device that is always full")
    Path(name).symlink_to("/dev/full")
    assert main([*NOISE, f"--output={name}"]) == 1
    assert f'cannot write "{name}": No space left' in capsys.readouterr().err


def test_a_file_that_outgrows_its_limit_is_named_and_not_left(result):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match=r'cannot write "audit\.json": File too large'):
            result.save("audit.json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path().glob("*audit*"))


def test_a_killed_command_leaves_nothing_in_the_temporary_folder(tmp_path):
    Path("temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary"), "PYTHONPATH": str(Path(__file__).parents[2])}
    script = (  # It waits where the work would begin.
        "import hf_vlaug_command, hf_vlaug.cli.augment as command\n"
        "command.read_checked = lambda _, process: [(process.scratch / 'shard').touch(), print(flush=True), input()]\n"
        "hf_vlaug_command.main()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script, *NOISE, "--output=a.csv"], env=environment, start_new_session=True, **pipes
    ) as process:
        process.stdout.readline()
        assert list(Path("temporary").glob("*/shard"))
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGKILL)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                psutil.wait_procs([child], timeout=0.05)
    assert not list(Path("temporary").iterdir())


def test_a_console_that_lacks_a_character_gets_its_code(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(AUDIT) == 0
    assert b"\\u597d" in console.buffer.getvalue()
