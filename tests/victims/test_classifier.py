import pytest
import torch
from transformers import AutoModelForSequenceClassification, BertTokenizerLegacy

from hf_vlaug.attacks.searches.word_scores import SiteGradient, WordScorer
from hf_vlaug.victims.calibration import Calibration
from hf_vlaug.victims.classifier import ClassifierVictim
from hf_vlaug.victims.goals import WrongClass
from hf_vlaug.victims.tokens import Span
from tests import tiny

SEQ2SEQ = {"decoder_layers": 1, "decoder_attention_heads": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
ARCHITECTURES = {
    "bert": ("wordpiece", {}),
    "distilbert": ("wordpiece", {"hidden_dim": 32, "initializer_range": 0.3}),
    "electra": ("wordpiece", {"embedding_size": 16}),
    "roberta": ("bpe", {}),
    "xlm-roberta": ("sentencepiece", {}),
    "camembert": ("sentencepiece", {}),
    "albert": ("wordpiece", {"embedding_size": 16}),
    "deberta-v2": ("sentencepiece", {"pooler_hidden_size": 32}),
    "modernbert": ("bpe", {"classifier_pooling": "mean"}),
    "gpt2": ("decoder", {}),
    "llama": ("decoder", {}),
    "gemma": ("decoder", {"num_key_value_heads": 2, "head_dim": 16}),  # Scaled embeddings.
    "xlnet": ("sentencepiece", {}),  # Sequence-first, and padded on the left.
    "bart": ("bpe", {**SEQ2SEQ, "scale_embedding": True, "init_std": 0.1}),  # Embeds each token twice.
    "longformer": ("bpe", {"attention_window": 8}),  # Pads by itself.
    "fnet": ("sentencepiece", {}),  # Has no attention mask, so it cannot be padded.
}
ROWS = [("The soup was very cold in this room today.",), ("A great film",), ("It was fine",)]


@pytest.fixture(params=ARCHITECTURES)
def victim(request):
    family, settings = ARCHITECTURES[request.param]
    victim = ClassifierVictim(*tiny.untrained_victim(request.param, family, num_labels=3, **settings))
    with victim.borrowed():
        yield victim


@pytest.fixture
def short_fit(monkeypatch, tmp_path):
    """A few steps show that the blank can be fitted. No other test may find that fit in the cache."""
    monkeypatch.setattr("hf_vlaug.victims.blank._STEPS", 2)
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))


def plain_logits(victim, ids):
    return victim.model(input_ids=torch.tensor([ids])).logits


def test_batched_logits_equal_the_models_own(victim, monkeypatch):
    monkeypatch.setattr("hf_vlaug.runtime.batching.tolerated_padding", lambda _: 9.0)
    rows = victim.tokenize(ROWS)
    for row, logits in zip(rows, victim.logits(rows), strict=True):
        assert logits == pytest.approx(plain_logits(victim, row.ids)[0].tolist(), abs=1e-4)
    assert len(list(victim.batches(rows))) == 1 or victim.model.config.model_type == "fnet"


def test_scores_match_finite_differences(victim, monkeypatch):
    """Move one row of the embedding table a little way towards another, and watch the untouched model's margin."""
    monkeypatch.setattr("hf_vlaug.runtime.batching.tolerated_padding", lambda _: 9.0)
    rows = victim.tokenize(ROWS)
    row = rows[1]
    (index,) = row.covering(Span(0, 2, 7))
    old, new = row.ids[index], rows[2].ids[rows[2].covering(Span(0, 7, 11))[0]]
    blank = victim.embed([rows[0].ids[3]])[0]
    gradient = victim.gradients(rows, WrongClass.margin, [0, 1, 2], blank)[1]
    table = victim.model.get_input_embeddings().weight

    def slope_towards(target):
        start, step, ends = table[old].clone(), 0.01, []
        for sign in (1, -1):
            table[old] = start + sign * step * (table[target] - start)
            ends.append(WrongClass.margin(plain_logits(victim, row.ids), [1]).item())
        table[old] = start
        return pytest.approx((ends[0] - ends[1]) / (2 * step), rel=0.02, abs=5e-5)

    scorer = WordScorer(victim)
    words = scorer.readable([ROWS[2][0][7:11]])
    assert [scorer.pieces(word) for word in words] == [[new]]
    (replacement,) = scorer.scores(
        Calibration(blank, blank[None]), [(SiteGradient(None, gradient, [index]), {0: 1}, words)]
    )[0].gains
    assert abs(replacement) > 5e-4
    assert replacement == slope_towards(new)
    assert gradient.deletion_gains[index] == slope_towards(rows[0].ids[3])


def test_a_blank_acts_as_a_token_with_that_embedding(victim):
    without, full = victim.tokenize([("It was fine",), ("It was very fine",)])
    (index,) = full.covering(Span(0, 7, 11))
    blanked = without.with_blanks([without.index_of_gap(0, 7)], victim.placeholder, victim.window)
    expected, found = victim.gradients([full, blanked], WrongClass.margin, [0, 0], victim.embed([full.ids[index]])[0])
    assert blanked.blanks == (index,)
    assert found.output == pytest.approx(expected.output, abs=1e-5)
    torch.testing.assert_close(found.values, expected.values)


def test_only_stock_first_token_heads_skip_last_layer_work():
    model, tokenizer = tiny.untrained_victim("bert", "wordpiece")
    assert not ClassifierVictim(model, tokenizer).is_always_exact

    class MeanPooled(type(model)):
        pass

    assert ClassifierVictim(MeanPooled(model.config), tokenizer).is_always_exact


@pytest.mark.parametrize(("model_type", "family"), [("bert", "wordpiece"), ("roberta", "bpe"), ("gpt2", "decoder")])
def test_blanks_fit_a_full_window_that_the_tokenizer_does_not_state(model_type, family):
    model, tokenizer = tiny.untrained_victim(model_type, family)
    tokenizer.model_max_length = int(1e30)
    victim = ClassifierVictim(model, tokenizer)
    with victim.borrowed():
        (row,) = victim.tokenize([("the soup " * 400,)])
        blanked = row.with_blanks([9, 3, len(row.ids) - 1], victim.placeholder, victim.window)
        (gradient,) = victim.gradients([blanked], WrongClass.margin, [0], torch.zeros(32))
    assert len(row.ids) == len(gradient.values) == tiny.WINDOW
    assert blanked.blanks[:2] == (10, 3)


def test_a_tokenizer_without_offsets_gives_the_same_results(make_attack, model_folders, tmp_path):
    model = AutoModelForSequenceClassification.from_pretrained(model_folders["model"])
    fast = tiny.make_tokenizer("wordpiece")
    (tmp_path / "vocab.txt").write_text("\n".join(fast.convert_ids_to_tokens(list(range(len(fast))))))
    slow = BertTokenizerLegacy(str(tmp_path / "vocab.txt"), model_max_length=tiny.WINDOW)
    assert not slow.is_fast
    results = [make_attack(victim=(model, tokenizer))(*tiny.reviews(4)) for tokenizer in (fast, slow)]
    assert results[0] == results[1]


def test_every_architecture_is_attacked_end_to_end(victim, make_attack, short_fit):
    model, tokenizer = victim.model, victim.tokenizer
    texts = ["The soup was <s>cold</s> today again", *tiny.reviews(2)[0]]
    labels = [tiny.predict(model, tokenizer, text) for text in texts]
    for result, label in zip(
        make_attack(victim=(model, tokenizer), max_queries=20)(texts, labels), labels, strict=True
    ):
        assert result.prediction == tiny.predict(model, tokenizer, result.text)
        assert result.status == ("failed" if result.prediction == label else "success")


def test_bigbird_keeps_its_sparse_attention(make_attack, short_fit):
    model, tokenizer = tiny.untrained_victim("big_bird", "bpe", block_size=4, num_random_blocks=1)
    make_attack(victim=(model, tokenizer), max_queries=4)(["A film"], [0])
    assert model.base_model.attention_type == "block_sparse"
