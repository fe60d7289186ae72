"""The documentation's code, and the examples, run as written."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from datasets import Dataset, load_from_disk
from transformers import set_seed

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
    if "trainer" in names:
        assert any(entry.get("adv/pool_size") for entry in names["trainer"].state.log_history)
    elif "scores" in names:
        assert 0 < names["scores"]["bleu"] < 100
    else:
        assert any(names["train"]["is_adversarial"]) if "train" in names else names["result"].status == "success"


def test_the_example_augments_the_training_split_alone(tmp_path, monkeypatch):
    rows = Dataset.from_dict(
        {
            "text": ["The director trusts the audience to keep up, and the gamble pays off.", "The soup was cold."],
            "label": [1, 0],
        }
    )
    for split in ("train", "test"):
        rows.to_parquet(tmp_path / "data" / f"{split}.parquet")
    monkeypatch.setattr(sys, "argv", ["", f"--dataset={tmp_path / 'data'}", f"--output_dir={tmp_path / 'out'}"])
    runpy.run_path(str(ROOT / "examples/augment_dataset.py"), run_name="__main__")
    saved = load_from_disk(tmp_path / "out")
    assert any(saved["train"]["is_adversarial"])
    assert saved["test"].to_list() == rows.to_list()
