"""Outcomes are those of the user's own model, as it is."""

import pytest
import torch

from hf_vlaug.victims.classifier import ClassifierVictim
from tests import tiny


def pool_by_mean(model, share=1.0):
    class Head(torch.nn.Module):
        def __init__(self, head):
            super().__init__()
            self.head = head

        def forward(self, states):
            return self.head(torch.lerp(states[:, :1], states.mean(dim=1, keepdim=True), share))

    model.classifier = Head(model.classifier)


@pytest.mark.full_precision
@pytest.mark.parametrize("share", [1.0, 1e-4])
def test_a_head_that_reads_other_positions_gets_no_shortcut(make_victim, share):
    model, tokenizer = make_victim("bpe")
    assert not ClassifierVictim(model, tokenizer).is_always_exact
    pool_by_mean(model, share)
    assert ClassifierVictim(model, tokenizer).is_always_exact


def test_a_head_that_is_changed_later_still_decides(make_attack):
    attack = make_attack("bpe")
    pool_by_mean(attack.model, 0.5)
    texts, labels = tiny.reviews(24)
    results = attack(texts, labels)
    assert any(result.edits for result in results)
    assert [r.prediction for r in results] == [tiny.predict(attack.model, attack.tokenizer, r.text) for r in results]


@pytest.mark.cpu
@pytest.mark.full_precision
@pytest.mark.parametrize("family", ["wordpiece", "decoder"])
def test_a_flip_that_only_half_precision_makes_is_no_success(make_attack, family):
    attack, (texts, labels) = make_attack(family, precision="bfloat16"), tiny.reviews(8)

    def err_in_half_precision(_, inputs, logits):
        return logits.flip(-1) if logits.dtype == torch.bfloat16 else logits

    (getattr(attack.model, "classifier", None) or attack.model.score).register_forward_hook(err_in_half_precision)
    results = attack(texts, labels)
    assert "skipped" not in {result.status for result in results}
    assert [r.prediction for r in results] == [tiny.predict(attack.model, attack.tokenizer, r.text) for r in results]
