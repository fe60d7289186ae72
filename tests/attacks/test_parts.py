"""The three new parts that docs/architecture.md shows, run as they stand there."""

import re
from pathlib import Path

import pytest
import torch

from hf_vlaug import Noise
from hf_vlaug.edits import kinds
from hf_vlaug.guards.base import Guard
from hf_vlaug.victims.goals import GOALS, WrongClass
from tests import tiny

BLOCKS = re.findall(
    r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8"), re.DOTALL
)
PARTS = {"WrongClass": WrongClass, "Guard": Guard}
for block in BLOCKS[1:]:
    exec(block, PARTS)
TEXTS, LABELS = tiny.reviews(20)


def test_a_new_kind_of_edit_is_one_file(make_attack, monkeypatch, tmp_path):
    (tmp_path / "stutter.py").write_text(BLOCKS[0])
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    (noisy,) = Noise(["stutter"], protected_words=["the", "was"])(["The soup was"])
    assert noisy.text in ("The s-soup was", "The s-s-soup was")
    results = make_attack(preset=None, kinds=["stutter"])(TEXTS, LABELS, keep="hardest")
    edits = [edit.text for result in results for copy in (result, *result.hardest) for edit in copy.edits]
    assert edits
    assert all(re.match(r"(.)-\1", text) for text in edits)


@pytest.mark.full_precision
def test_a_new_goal(make_attack, monkeypatch):
    def margins(attack):
        found = [
            (result.text, label) for result, label in zip(attack(TEXTS, LABELS), LABELS, strict=True) if result.edits
        ]
        with torch.no_grad():
            logits = [attack.model(**attack.tokenizer(text, return_tensors="pt")).logits[0] for text, _ in found]
        return [row[1 - label] - row[label] for row, (_, label) in zip(logits, found, strict=True)]

    def confident_attack():
        attack = make_attack(max_edit_ratio=0.5, preset="paper")
        attack.model.classifier.weight.data *= 6
        return attack

    usual = margins(confident_attack())
    monkeypatch.setitem(GOALS, "class", PARTS["FarWrong"])
    assert min(usual) < 2 < min(margins(confident_attack()))


def test_a_new_guard(make_attack):
    results = make_attack(guards=[PARTS["NoLonger"]()])(TEXTS, LABELS)
    assert any(result.edits and result.refusals.get("length") for result in results)
    assert all(len(result.text) <= len(text) for result, text in zip(results, TEXTS, strict=True))
