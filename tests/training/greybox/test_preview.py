import pytest
import torch

from hf_vlaug.training.greybox.preview import TokenSwap, attention_products, preview
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.goals import WrongClass
from hf_vlaug.victims.tokens import Span
from tests import tiny

pytestmark = pytest.mark.full_precision
MODELS = [("bert", "wordpiece"), ("distilbert", "wordpiece"), ("electra", "wordpiece"), ("roberta", "bpe")]


def margin(victim, texts):
    return WrongClass.margin(torch.tensor(victim.outputs([texts])), [0]).item()


def estimates(victim, rows, edits):
    """Each edit is the span to remove and the word to put there."""
    tokens = victim.tokenize(rows)
    swaps = [
        [TokenSwap.at(row, span, victim.tokenizer.encode(word, add_special_tokens=False)) for span, word in own]
        for row, own in zip(tokens, edits, strict=True)
    ]
    return [found.gains for found in preview(victim, tokens, WrongClass.margin, [0] * len(rows), swaps)]


@pytest.mark.parametrize("lead", [(), ("We were in a room.",)], ids=["single", "pair"])
@pytest.mark.parametrize(("model_type", "family"), MODELS)
def test_the_estimate_is_exact_for_a_near_twin_of_the_old_word(model_type, family, lead):
    model, tokenizer = tiny.untrained_victim(model_type, family, num_hidden_layers=3, initializer_range=0.2)
    old, new = (tokenizer.encode(word, add_special_tokens=False)[0] for word in (" soup", " ramen"))
    table = model.get_input_embeddings().weight.data
    table[new] = table[old] + 0.0003 * torch.randn_like(table[old])
    victim = ClassifierVictim(model, tokenizer)
    texts = ["the soup was cold", "the soup and the film were very fine", "the soup and the film were very fine today"]
    with victim.borrowed():
        found = estimates(victim, [(*lead, text) for text in texts], [[(Span(len(lead), 4, 8), " ramen")]] * 3)
        true = [margin(victim, (*lead, t.replace("soup", "ramen"))) - margin(victim, (*lead, t)) for t in texts]
    assert [gain for (gain,) in found] == pytest.approx(true, abs=0.05 * max(map(abs, true)))


def test_all_three_kinds_of_edit_are_ranked_as_the_victim_ranks_them(make_victim):
    victim = ClassifierVictim(*make_victim())
    text = "the soup was cold today"
    spans = [(13, 17, "great"), (13, 17, "poor"), (13, 17, ""), (18, 23, ""), (4, 4, "superb"), (4, 4, "rude")]
    with victim.borrowed():
        (found,) = estimates(victim, [(text,)], [[(Span(0, start, end), word) for start, end, word in spans]])
        true = [margin(victim, (f"{text[:start]} {word} {text[end:]}",)) for start, end, word in spans]
    for larger, smaller in ((0, 1), (2, 3), (4, 5)):
        assert true[larger] > true[smaller]
        assert found[larger] > found[smaller]


def test_other_architectures_have_no_preview():
    assert attention_products(tiny.trained_victim("decoder")[0]) == []
