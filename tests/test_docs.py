"""The documentation's code, and the examples, run as written."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from datasets import Dataset, load_from_disk
from transformers import set_seed

import hf_vlaug
from hf_vlaug.cli.main import main

pytestmark = pytest.mark.hub
ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_seed(0)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        exec(block, names)
    if page.name == "training.md":
        assert any(entry.get("adv/pool_size") for entry in names["trainer"].state.log_history)
    elif "trainer" in names:
        assert any(entry.get("adv/rows") for entry in names["trainer"].state.log_history)
    if "lines" in names:
        assert names["lines"] == names["english"]
    if page.name == "audit.md":
        assert names["found"].to_dict()["rows"] == 2
    elif "scores" in names:
        assert 0 < names["scores"]["bleu"] < 100
    elif page.name not in ("training.md", "tokenizer.md"):
        assert any(names["train"]["is_adversarial"]) if "train" in names else names["result"].status == "success"


def test_the_readmes_commands_run(tmp_path, monkeypatch):
    """`make test` is what runs this, and the demo has a test of its own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    making, commands = re.findall(r"```bash\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    for line, effect in zip(making.splitlines(), ("hf-vlaug demo", "pytest"), strict=True):
        assert effect in subprocess.check_output([*shlex.split(line, comments=True), "--dry-run"], cwd=ROOT, text=True)
    assignment, *lines = commands.splitlines()
    for line in lines:
        program, *arguments = shlex.split(line.replace("$MODEL", assignment.removeprefix("MODEL=")))
        assert (program, main([*arguments, "--limit=2"])) == ("hf-vlaug", 0)
        assert Path(arguments[-1]).stat().st_size


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("model_cards/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in hf_vlaug.__all__ if f"`{name}`" not in reference] == []


def test_the_example_augments_the_training_split_alone(tmp_path, monkeypatch):
    rows = Dataset.from_dict(
        {
            "text": ["The book would have made a decent magazine article.", "The soup was cold."],
            "label": [0, 0],
        }
    )
    for split in ("train", "test"):
        rows.to_parquet(tmp_path / "data" / f"{split}.parquet")
    monkeypatch.setattr(sys, "argv", ["", f"--dataset={tmp_path / 'data'}", f"--output_dir={tmp_path / 'out'}"])
    runpy.run_path(str(ROOT / "examples/augment_dataset.py"), run_name="__main__")
    saved = load_from_disk(tmp_path / "out")
    assert any(saved["train"]["is_adversarial"])
    assert saved["test"].to_list() == rows.to_list()


def test_the_source_files_that_the_docs_name_exist():
    named = {
        path for page in ROOT.glob("docs/*.md") for path in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text("utf-8"))
    }
    assert named
    assert [path for path in named if not ((ROOT / path).exists() or (ROOT / "hf_vlaug" / path).exists())] == []
