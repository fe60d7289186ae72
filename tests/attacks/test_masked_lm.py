import pytest
import torch

from hf_vlaug.attacks.masked_lm import Cloze, MaskedLM
from tests import tiny


@pytest.mark.parametrize("family", ["wordpiece", "bpe", "sentencepiece"])
def test_suggestions_match_a_plain_forward_pass(family):
    model, tokenizer = tiny.masked_lm(family)
    clozes = [Cloze("the soup was ", " today", 5), Cloze("a ", " film in the cinema again", 5)]
    with torch.no_grad():
        for cloze, suggestion in zip(clozes, MaskedLM(model, tokenizer).suggest(clozes, 512), strict=True):
            inputs = tokenizer(cloze.before.rstrip() + tokenizer.mask_token + cloze.after, return_tensors="pt")
            logits = model(**inputs.to(model.device)).logits[inputs["input_ids"] == tokenizer.mask_token_id][0]
            ids = [tokenizer.encode(f"a {word}", add_special_tokens=False)[-1] for word in suggestion.words]
            assert suggestion.log_probabilities == pytest.approx(logits.log_softmax(0)[ids].tolist(), abs=0.05)
            assert list(suggestion.log_probabilities) == sorted(suggestion.log_probabilities, reverse=True)


def test_the_users_own_mask_is_read_as_text():
    masked_lm = MaskedLM(*tiny.masked_lm("wordpiece"))
    with torch.no_grad():
        typed, spaced = (masked_lm.suggest([Cloze(f"the {word} was ", ".", 5)], 512) for word in ("[MASK]", "[ mask ]"))
    assert (typed[0].words, list(typed[0].log_probabilities)) == (spaced[0].words, list(spaced[0].log_probabilities))
