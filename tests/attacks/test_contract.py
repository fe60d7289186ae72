"""The rules that every attack obeys, for every attack and every kind of tokenizer."""

import copy
import math
import random

import pytest
import torch

from hf_vlaug import TYC, BertAttack, GreyBoxAttack, TextFooler
from hf_vlaug.attacks.vl.config import HOTFLIP
from hf_vlaug.text.edits import apply_edits
from tests import tiny

ATTACKS = {
    "safe": {"preset": "safe"},
    "strong": {"preset": "strong"},
    "paper": {"preset": "paper"},
    "hotflip": {"preset": "paper", **HOTFLIP},
}
CASES = [(name, family) for name in ATTACKS for family in tiny.FAMILIES]
# The baselines make many more queries, so they share the tokenizers out.
BASELINES = {"textfooler": (TextFooler, "sentencepiece"), "bert-attack": (BertAttack, "bpe"), "tyc": (TYC, "decoder")}
BASELINES["greybox"] = GreyBoxAttack, "bpe"
ATTACKS |= {name: {"attack_class": kind, "max_queries": 60} for name, (kind, _) in BASELINES.items()}
CASES += [(name, family) for name, (_, own) in BASELINES.items() for family in ("wordpiece", own)]
AWKWARD = [
    "Dr. O'Neil didn't pay $3.50 for this  awful meal in the U.K.",
    "Great ramen 拉麺 🍜",
    "L'hôtel était décevant.",
    "The [MASK] scene and the [BLK] room were great.",
    "A <mask> film</s> was dull ## again",
    "A floccinaucinihilipilification of cinema.",
    "  THE SOUP WAS COLD!\r\n\tWe were\u00a0in a room.<br />Again  ",
    "<script>alert(1)</script>",
    "=1+1",
    "Superb",
    "?!",
]


@pytest.fixture(params=CASES, ids="-".join)
def build(request, make_attack):
    name, family = request.param
    return lambda **options: make_attack(family, **{**ATTACKS[name], **options})


def own_labels(attack, texts):
    return [tiny.predict(attack.model, attack.tokenizer, text) for text in texts]


def outcomes(results):
    return [(result.status, result.text, result.edits, result.queries) for result in results]


def successes(results, *columns, least=1):
    found = [row for row in zip(results, *columns, strict=True) if row[0].status == "success"]
    assert len(found) >= least, "too few successes to check anything"
    return found


def test_success_holds_on_the_returned_text(build, encoder):
    attack = build()
    texts, labels = tiny.reviews(16)
    results = attack(texts, labels)
    for result, text, label in successes(results, texts, labels, least=4):
        assert result.prediction == tiny.predict(attack.model, attack.tokenizer, result.text) != label
        assert apply_edits(text, result.edits) == result.text
        assert 1 <= len(result.edits) <= max(1, math.floor(0.3 * len(text.split())))
        cosine = torch.cosine_similarity(*encoder.encode([text, result.text], convert_to_tensor=True), dim=0)
        assert result.similarity == pytest.approx(cosine.item(), abs=1e-4)
        assert result.similarity >= 0.5
    assert all((r.text, r.edits) == (text, ()) for r, text in zip(results, texts, strict=True) if r.status != "success")


def test_awkward_texts_change_only_by_whole_words(build):
    attack = build(max_edit_ratio=0.5)
    results = attack(AWKWARD, own_labels(attack, AWKWARD))
    successes(results)
    for text, result in zip(AWKWARD, results, strict=True):
        assert result.status != "skipped"
        assert apply_edits(text, result.edits) == result.text
        assert result.text.strip()
        for kept in (
            "[MASK]",
            "[BLK]",
            "[UNK]",
            "##",
            "<mask>",
            "</s>",
            "$3.50",
            "U.K.",
            "拉麺",
            "🍜",
            "<br />",
            "\r\n",
        ):
            assert result.text.count(kept) == text.count(kept)
        for edit in result.edits:
            for offset in (edit.start, edit.end):
                assert not (0 < offset < len(text) and text[offset - 1 : offset + 1].replace("'", "a").isalnum())


def test_a_new_word_takes_the_case_of_its_place(build, request):
    attack = build(**{} if request.node.callspec.params["build"][0] in BASELINES else {"edit_kinds": ["replace"]})
    texts = [text for word in tiny.GOOD + tiny.BAD for text in (f"{word.title()} soup", f"A {word.upper()} SOUP")]
    for result, text in successes(attack(texts, own_labels(attack, texts)), texts):
        (edit,) = result.edits
        old = text[edit.start : edit.end]
        assert edit.text == (
            edit.text.upper() if old.isupper() else edit.text.title() if old.istitle() else edit.text.lower()
        )


def test_rows_that_cannot_be_attacked_are_skipped_and_kept(build):
    attack = build()
    text = "The soup was cold."
    (label,) = own_labels(attack, [text])
    texts = ["", None, " \n", float("nan"), text, text, text, "cold " * 50_000]
    results = attack(texts, [0, 0, 1, 1, -1, None, 1 - label, 0])
    assert [r.reason for r in results] == [*["blank"] * 4, *["unlabelled"] * 2, "already misclassified", "too large"]
    assert {result.status for result in results} == {"skipped"}
    assert [result.text for result in results] == [text if isinstance(text, str) else "" for text in texts]
    assert attack([], []) == []


def test_a_guard_that_refuses_everything_gives_the_original(build):
    attack = build(guards=[lambda originals, candidates: [False] * len(candidates)])
    (result,) = attack(["The soup was cold."], [0])
    assert (result.status, result.text, result.edits, result.prediction) == ("failed", "The soup was cold.", (), 0)


def test_budgets_and_the_similarity_floor_hold(build):
    texts = [" ".join([word] * 4 + ["the", "room", "was", "a"] * 4) for word in tiny.GOOD + tiny.BAD]
    attack = build(max_edit_ratio=0.1)
    assert max(len(result.edits) for result in attack(texts, own_labels(attack, texts))) <= 2
    texts, labels = tiny.reviews(16)
    assert max(result.queries for result in build(max_queries=4)(texts, labels)) <= 4
    assert {result.status for result in build(max_queries=1)(texts, labels)} <= {"failed", "skipped"}
    assert "success" not in {result.status for result in build(min_similarity=1.0)(texts[:4], labels[:4])}


def test_protected_words_are_neither_edited_nor_added(build):
    protected = ["GREAT", "cold", "soup", "the film"]
    texts = [f"The film and the soup were {word} for a meal today." for word in tiny.GOOD + tiny.BAD]
    attack = build(protected_words=protected)
    for result, text in successes(attack(texts, own_labels(attack, texts)), texts):
        for phrase in protected:
            assert result.text.lower().count(phrase.lower()) == text.lower().count(phrase.lower())


def test_the_tail_beyond_the_window_comes_back_whole(build):
    attack = build(max_edits=4)
    texts = [f"{word} soup " + "the room was in a film " * 100 + "Fin,  très 🍜" for word in ("great", "awful", "dull")]
    for result, text in zip(attack(texts, own_labels(attack, texts)), texts, strict=True):
        assert result.status != "skipped"
        assert result.text.endswith(text[-300:])
        if result.status == "success":
            assert tiny.predict(attack.model, attack.tokenizer, result.text) == result.prediction


@pytest.mark.parametrize("edit", ["first", "second", "both"])
def test_pairs_are_edited_on_the_chosen_side(build, edit):
    attack = build(edit=edit)
    seconds, labels = tiny.reviews(10)
    first = "We were in a room."
    results = attack([first] * 10, labels, text_pairs=seconds)
    for result, second, label in successes(results, seconds, labels, least=edit != "first"):
        assert tiny.predict(attack.model, attack.tokenizer, result.text, result.pair) != label
        assert (result.text, result.pair) == (apply_edits(first, result.edits), apply_edits(second, result.edits, 1))
    assert edit != "second" or all(result.text == first for result in results)
    assert edit != "first" or [result.pair for result in results] == seconds


def test_the_victim_is_left_as_found(build, make_victim, request):
    model, tokenizer = make_victim(request.node.callspec.params["build"][1])
    model.train()
    model.get_input_embeddings().eval().requires_grad_(False)
    last = list(model.parameters())[-1]
    last.grad = torch.ones_like(last)
    tokenizer("a film", truncation=True, max_length=7)

    def state():
        return (
            [(p.tolist(), p.requires_grad, None if p.grad is None else p.grad.tolist()) for p in model.parameters()],
            [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in model.modules()],
            copy.deepcopy(model.config.to_dict()),
            tokenizer.backend_tokenizer.to_str(),
        )

    before = state()
    attack = build(victim=(model, tokenizer))
    generators = random.getstate(), torch.get_rng_state().tolist()
    successes(attack(*tiny.reviews(8)))
    assert state() == before
    assert (random.getstate(), torch.get_rng_state().tolist()) == generators


@pytest.mark.full_precision
def test_a_result_depends_on_its_row_alone(build):
    texts, labels = tiny.reviews(10)
    together = outcomes(build()(texts, labels))
    assert outcomes(build(batch_tokens=16)(texts[::-1], labels[::-1]))[::-1] == together
    alone = build()
    assert [outcomes(alone([text], [label]))[0] for text, label in zip(texts, labels, strict=True)] == together


def test_batches_stay_within_the_token_budget(build):
    attack = build(batch_tokens=64)
    sizes = []
    attack.model.register_forward_pre_hook(
        lambda _, __, inputs: sizes.append(inputs["input_ids"].shape), with_kwargs=True
    )
    attack(*tiny.reviews(40))
    assert max(size.numel() for size in sizes) <= 64
    assert max(rows for rows, _ in sizes) > 1


def test_further_examples_are_different_successes(build):
    attack = build(num_examples=3)
    texts, labels = tiny.reviews(12)
    found = successes(attack(texts, labels), texts, labels)
    assert any(result.alternatives for result, _, _ in found)
    for result, text, label in found:
        examples = [result, *result.alternatives]
        assert len({example.text for example in examples}) == len(examples) <= 3
        for example in examples:
            assert apply_edits(text, example.edits) == example.text
            assert tiny.predict(attack.model, attack.tokenizer, example.text) != label
