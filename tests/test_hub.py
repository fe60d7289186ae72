"""Runs with real models from the Hub."""

import pytest
from datasets import Dataset
from transformers import AutoTokenizer

from hf_vlaug import Augmenter, MeaningGuard, VLAttack
from hf_vlaug.attacks.masked_lm import choose_masked_lm
from hf_vlaug.cli.demo import DEMO_MODEL
from hf_vlaug.runtime.vocabulary import reads_other_languages
from tests import tiny

pytestmark = pytest.mark.hub


def test_distilbert_is_fooled_on_every_row(monkeypatch):
    monkeypatch.setattr("hf_vlaug.victims.blank._STEPS", 2)  # The whole fit is tested on tiny models.
    attack = VLAttack.from_pretrained(DEMO_MODEL, "strong")
    texts = [
        "Dr. O'Neil didn't pay $3.50 for this  awful meal in the U.K.",
        "The [MASK] scene and the [BLK] room were great.",
        "We left early. " * 30 + "The play was tedious.",
    ]
    rows = Dataset.from_dict({"text": texts, "label": [0, 1, 0]}).map(Augmenter(attack, "annotate"), batched=True)
    for row in rows:
        assert row["adv_status"] == "success"
        assert tiny.predict(attack.model, attack.tokenizer, row["adv_text"]) != row["label"]
    assert "[MASK]" in rows[1]["adv_text"]
    assert "[BLK]" in rows[1]["adv_text"]


@pytest.mark.parametrize(
    ("victim", "masked_lm"),
    [
        ("google-bert/bert-base-uncased", "distilbert/distilbert-base-uncased"),
        ("google-bert/bert-base-cased", "distilbert/distilbert-base-cased"),
        ("google-bert/bert-base-multilingual-cased", "distilbert/distilbert-base-multilingual-cased"),
        ("facebook/bart-large-mnli", "distilbert/distilroberta-base"),
        ("FacebookAI/xlm-roberta-base", "FacebookAI/xlm-roberta-base"),
        ("distilbert/distilgpt2", "distilbert/distilbert-base-uncased"),
        ("google-t5/t5-small", "distilbert/distilbert-base-uncased"),
    ],
)
def test_the_masked_lm_suits_the_victims_vocabulary(victim, masked_lm):
    tokenizer = AutoTokenizer.from_pretrained(victim)
    assert choose_masked_lm(tokenizer) == masked_lm
    assert reads_other_languages(tokenizer) == any(sign in victim for sign in ("multilingual", "xlm"))


def test_the_meaning_guard_tells_an_opposite_from_a_synonym_anywhere_in_a_text():
    filler = "We arrived at noon and sat by the window. " * 10
    original = "The film is brilliantly acted."
    edits = {"The film is badly acted.": False, "The movie is brilliantly acted.": True, "The film is acted.": False}
    guard = MeaningGuard()
    for frame in ("{}", f"{filler}{{}} {filler}"):
        assert guard([frame.format(original)] * 3, [frame.format(edit) for edit in edits]) == list(edits.values())
