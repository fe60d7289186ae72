"""The three new parts that docs/architecture.md shows, run as they stand there."""

import re
import sys
from pathlib import Path

import pytest
import torch

from hf_vlaug.attacks.proposers.base import Proposer
from hf_vlaug.edits.table import PROPOSERS
from hf_vlaug.guards.base import Guard
from hf_vlaug.victims.goals.table import GOALS
from hf_vlaug.victims.goals.wrong_class import WrongClass
from tests import tiny

PARTS = {"Proposer": Proposer, "WrongClass": WrongClass, "Guard": Guard}
for block in re.findall(
    r"```py\n(.*?)```", (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8"), re.DOTALL
):
    exec(block, PARTS)
TEXTS, LABELS = tiny.reviews(20)


@pytest.mark.parametrize("preset", ["strong", "paper"])
def test_a_new_kind_of_edit(make_attack, monkeypatch, preset):
    monkeypatch.setitem(sys.modules, "swapped", PARTS["SwappedLetters"])
    monkeypatch.setitem(PROPOSERS, "swapped", "swapped")
    results = make_attack(preset=preset, candidates="swapped", protected_words=["ocld"], edit_kinds=["replace"])(
        TEXTS, LABELS
    )
    swaps = [
        (text[edit.start : edit.end], edit.text)
        for text, result in zip(TEXTS, results, strict=True)
        for edit in result.edits
    ]
    assert swaps
    assert all(new.lower() == (old[1] + old[0] + old[2:]).lower() != "ocld" for old, new in swaps)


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
