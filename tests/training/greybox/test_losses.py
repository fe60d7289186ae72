import copy
import math

import pytest
import torch

from hf_vlaug.training.greybox.lstm_objective import SoftWordClassifier, Swaps, adversarial_loss
from tests import tiny


def test_balancing_takes_the_worst_class_that_the_batch_has():
    logits = torch.tensor([[2.0, 0, 0], [4.0, 0, 0], [0, 0, 1.0]])
    labels = torch.tensor([0, 0, 2])
    each = [math.log(math.exp(lead) + 2) for lead in (2, 4, 1)]
    assert adversarial_loss(logits, labels, 0, False).item() == pytest.approx(sum(each) / 3)
    assert adversarial_loss(logits, labels, 0, True).item() == pytest.approx(sum(each[:2]) / 2)


def test_smoothing_aims_just_across_the_boundary():
    logits = torch.tensor([[0.4, 0.6]]).log().requires_grad_()
    adversarial_loss(logits, torch.tensor([0]), 0.8, False).backward()
    assert logits.grad.abs().max() < 1e-6


@pytest.mark.full_precision
@pytest.mark.parametrize("family", ["wordpiece", "bpe", "decoder", "xlnet", "lstm"])
def test_the_link_gives_what_the_victim_says_of_the_swapped_text(make_trainer, make_victim, family):
    others = {
        "xlnet": lambda: tiny.untrained_victim("xlnet", "sentencepiece"),
        "lstm": lambda: copy.deepcopy(tiny.trained_word_classifier("lstm")),
    }
    trainer = make_trainer(tiny.lstm_generator(), others.get(family, lambda: make_victim(family))())
    writer, victim = trainer._objective.writer, trainer._victim
    rows = [("A great film.",), ("We were in a room, and the soup was great.",)]
    with victim.borrowed():
        readings = writer.read([trainer._attack.recipe.row_maker()(texts, 1) for texts in rows])
        great, stale = trainer.processing_class.convert_tokens_to_ids(["great", "stale"])
        free = writer.inputs(readings)["input_ids"] == great
        swaps = Swaps(*(torch.tensor(part, device=victim.device) for part in ([[stale], [stale]], [[0.0], [1.0]])))
        linked = SoftWordClassifier(writer.words, victim).logits(readings, free, swaps)
        expected = victim.outputs([rows[0], ("We were in a room, and the soup was stale.",)])
    torch.testing.assert_close(linked.cpu(), torch.tensor(expected), atol=1e-4, rtol=0)
