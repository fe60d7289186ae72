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
from hf_vlaug.reports.terminal import show_edits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.hub
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_blocks_print_what_they_say(page, tmp_path, monkeypatch):
    """A page's blocks run as one program. Each must show an output, as in `print(1 + 1)  # -> 2`."""
    monkeypatch.chdir(tmp_path)
    set_seed(0)
    printed = []
    names = {"print": lambda *values: printed.append(" ".join(map(str, values)))}
    for block in blocks(page, "python"):
        printed.clear()
        exec(block, names)
        assert printed
        assert printed == re.findall(r"  # -> (.*)", block)


@pytest.mark.hub
def test_the_readmes_commands_run(tmp_path, monkeypatch):
    """`make test-install` tries the installing, and the demo has a test of its own."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    setting_up, commands = blocks(ROOT / "README.md", "bash")
    for line, effect in zip(setting_up.splitlines()[1:], ("hf-vlaug demo", "pytest"), strict=True):
        assert effect in subprocess.check_output([*shlex.split(line, comments=True), "--dry-run"], cwd=ROOT, text=True)
    assignment, *lines = commands.splitlines()
    for line in lines:
        program, *arguments = shlex.split(line.replace("$MODEL", assignment.removeprefix("MODEL=")))
        assert (program, main([*arguments, "--limit=2"])) == ("hf-vlaug", 0)
        assert Path(arguments[-1]).stat().st_size


@pytest.mark.hub
def test_the_example_augments_the_training_split_alone(tmp_path, monkeypatch):
    rows = Dataset.from_dict(
        {"text": ["The waiter was friendly, which hardly makes up for the cold fish."], "label": [0]}
    )
    for split in ("train", "test"):
        rows.to_parquet(tmp_path / "data" / f"{split}.parquet")
    monkeypatch.setattr(sys, "argv", ["", f"--dataset={tmp_path / 'data'}", f"--output_dir={tmp_path / 'out'}"])
    runpy.run_path(str(ROOT / "examples/augment_dataset.py"), run_name="__main__")
    saved = load_from_disk(tmp_path / "out")
    assert any(saved["train"]["is_adversarial"])
    assert saved["test"].to_list() == rows.to_list()


def test_the_examples_of_each_kind_are_real():
    (shown,) = blocks(ROOT / "docs/augmenting.md", "text")
    _, *parts = re.split(r"^(\w+)", shown, flags=re.MULTILINE)
    for kind, examples in zip(parts[::2], parts[1::2], strict=True):
        lines = [line.strip() for line in examples.splitlines()]
        texts = [re.sub(r"\[-|-\]|\{\+.*?\+\}", "", line) for line in lines]
        results = hf_vlaug.Noise(kinds=[kind])(texts)
        assert [str(show_edits(text, result.edits)) for text, result in zip(texts, results, strict=True)] == lines


def test_links_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}

    for page in [*PAGES, *ROOT.glob("model_cards/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    assert [name for name in hf_vlaug.__all__ if f"`{name}`" not in reference] == []


def test_the_source_files_that_the_docs_name_exist():
    named = {path for page in PAGES for path in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text("utf-8"))}
    assert named
    assert [path for path in named if not ((ROOT / path).exists() or (ROOT / "hf_vlaug" / path).exists())] == []


def test_the_pages_that_the_source_names_exist():
    files = [file for folder in ("hf_vlaug", "examples", "benchmarks") for file in (ROOT / folder).rglob("*.py")]
    named = {page for file in files for page in re.findall(r"\bdocs/[\w-]+\.md", file.read_text("utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
