"""The rules that every attack obeys, for every attack and every kind of tokenizer."""

import copy
import math
import random
import re

import pytest
import torch

from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.text.edits import apply_edits
from tests import tiny
from tests.attacks.cases import ATTACKS, Function, Translation, Unchecked
from tests.text.samples import NOT_PROSE

CASES = [(name, family) for name, (_, _, families) in ATTACKS.items() for family in families]
# These have the search and the proposer of another case.
ALIKE = ("synonyms", "evasion", "function", "bart")
# These have another case's search, with other edits.
SAME_SEARCH = ("typos", "hotflip", "bert-attack", "tagger")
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
def case(request, make_attack, make_victim):
    name, family = request.param
    kind, options, _ = ATTACKS[name]
    victim = make_victim(family)
    if kind is Translation:
        model, tokenizer = tiny.untrained_translator(name, family)
        victim = model.to(victim[0].device, victim[0].dtype), tokenizer
    return kind(make_attack, victim, family, options)


def each_search(*without):
    """For a rule that hangs on the search, whatever the tokenizer."""
    cases = [
        (name, next(iter(families))) for name, (_, _, families) in ATTACKS.items() if name not in (*ALIKE, *without)
    ]
    return pytest.mark.parametrize("case", cases, ids="-".join, indirect=True)


def outcomes(results):
    return [(result.status, result.text, result.edits, result.queries) for result in results]


def successes(results, *columns, least=1):
    found = [row for row in zip(results, *columns, strict=True) if row[0].status in ("success", "unchecked")]
    assert len(found) >= least, "too few successes to check anything"
    return found


def test_every_method_is_here():
    assert set(METHODS) - set(ATTACKS) == {"vl"}


def test_success_holds_on_the_returned_text(case, encoder):
    attack = case.attack()
    texts, labels = case.reviews(12)
    results = attack(texts, labels)
    for result, text, label in successes(results, texts, labels, least=4):
        assert result.status == case.found
        assert case.meets_goal(result, text, label)
        assert apply_edits(text, result.edits) == result.text
        assert 1 <= len(result.edits) <= max(1, math.floor(0.3 * len(text.split())))
        cosine = torch.cosine_similarity(*encoder.encode([text, result.text], convert_to_tensor=True), dim=0)
        assert result.similarity == pytest.approx(cosine.item(), abs=1e-4)
        assert result.similarity >= 0.5
    assert all(
        (r.text, r.edits) == (text, ()) for r, text in zip(results, texts, strict=True) if r.status != case.found
    )


def test_awkward_texts_change_only_by_whole_words(case):
    attack = case.attack(max_edit_ratio=0.5)
    results = attack(AWKWARD, case.labels(AWKWARD))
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
            assert result.text.count(kept) == text.count(kept) or (kept, attack.info.preset) == ("拉麺", "evasion")
        for edit in result.edits:
            for offset in (edit.start, edit.end):
                assert not (0 < offset < len(text) and text[offset - 1 : offset + 1].replace("'", "a").isalnum())


@each_search()
def test_what_is_not_prose_stays(case):
    rng = random.Random(0)
    kept = rng.sample(NOT_PROSE, 12)
    texts = [f"The soup was {rng.choice(tiny.GOOD + tiny.BAD)} for {sample} today." for sample in kept]
    attack = case.attack(max_edit_ratio=1.0, min_similarity=-1, max_queries=30)
    for result, sample in successes(attack(texts, case.labels(texts)), kept):
        assert sample in result.text


def test_a_new_word_takes_the_case_of_its_place(case):
    attack = case.attack(**{} if "attack_class" in case.options else {"edit_kinds": ["replace"]})
    words = tiny.GOOD[::2] + tiny.BAD[::2]
    texts = [text for w in words for text in (f"{w.title()} soup", f"A {w.upper()} SOUP", f"the {w} SOUP")]
    for result, text in successes(attack(texts, case.labels(texts)), texts):
        (edit,) = result.edits
        old = text[edit.start : edit.end]
        assert edit.text == (
            edit.text.upper() if old.isupper() else edit.text.title() if old.istitle() else edit.text.lower()
        )


@each_search(*SAME_SEARCH)
def test_rows_that_cannot_be_attacked_are_skipped_and_kept(case):
    attack = case.attack()
    text = "The soup was cold."
    (label,) = case.labels([text])
    rows = [(blank, label, "blank") for blank in ("", None, " \n", float("nan"))]
    rows += [(text, None, "unlabelled"), ("cold " * 50_000, label, "too large")]
    rows += [(text, " " if isinstance(case, Translation) else -1, "unlabelled")]
    if not isinstance(case, Translation | Unchecked):
        rows += [(text, 1 - label, "already misclassified")]
    texts, labels, reasons = map(list, zip(*rows, strict=True))
    results = attack(texts, labels)
    assert [result.reason for result in results] == reasons
    assert {result.status for result in results} == {"skipped"}
    assert [result.text for result in results] == [text if isinstance(text, str) else "" for text in texts]
    assert attack([], []) == []


@each_search(*SAME_SEARCH)
def test_a_guard_that_refuses_everything_gives_the_original(case):
    seen = []
    attack = case.attack(guards=[lambda _, candidates: seen.extend(candidates) or [False] * len(candidates)])
    texts, labels = case.reviews(6)
    results = attack(texts, labels)
    assert [(result.status, result.text, result.edits) for result in results] == [
        ("failed", text, ()) for text in texts
    ]
    assert seen


@each_search(*SAME_SEARCH)
def test_budgets_and_the_similarity_floor_hold(case):
    texts = [
        " ".join([word] * count + ["the", "room", "was", "a"] * 4 + ["it"] * (4 - count))
        # A row with one telling word can be fooled within the budget. One with four cannot, and takes long to fail.
        for count, words in ((1, tiny.GOOD + tiny.BAD), (4, [tiny.GOOD[0], tiny.BAD[0]]))
        for word in words
    ]
    attack = case.attack(max_edit_ratio=0.1)
    assert max(len(result.edits) for (result,) in successes(attack(texts, case.labels(texts)))) <= 2
    texts, labels = case.reviews(8)
    assert max(result.queries for result in case.attack(max_queries=4)(texts, labels)) <= 4
    assert "success" not in {result.status for result in case.attack(max_queries=1)(texts, labels)}
    assert case.found not in {result.status for result in case.attack(min_similarity=1.0)(texts[:2], labels[:2])}


@each_search()
def test_protected_words_are_neither_edited_nor_added(case):
    protected = ["GREAT", "cold", "soup", "the film"]
    pattern = re.compile(r"(?i)for a \w+|dull")
    texts = [f"The film and the soup were {word} for a meal today." for word in tiny.GOOD + tiny.BAD]
    attack = case.attack(protected_words=[*protected, pattern])
    for result, text in successes(attack(texts, case.labels(texts)), texts):
        assert pattern.findall(result.text) == pattern.findall(text)
        for phrase in protected:
            assert re.findall(rf"(?i)\b{phrase}\b", result.text) == re.findall(rf"(?i)\b{phrase}\b", text)


def test_the_tail_beyond_the_window_comes_back_whole(case):
    case.tokenizer.model_max_length = 14
    texts = [text + " The room was in a film." * 6 + " Fin,  très 🍜" for text in tiny.reviews(8)[0]]
    labels = case.labels(texts)
    results = case.attack(max_edits=4)(texts, labels)
    if isinstance(case, Translation):  # Its target translates the tail too.
        assert [(result.reason, result.text) for result in results] == [("too large", text) for text in texts]
        return
    for result, text, label in successes(results, texts, labels):
        # With no tokenizer, no window is known.
        assert result.text.endswith("très 🍜" if isinstance(case, Function | Unchecked) else text[-100:])
        assert case.meets_goal(result, text, label)


@pytest.mark.parametrize("edit", ["first", "second", "both"])
@each_search(*SAME_SEARCH)
def test_pairs_are_edited_on_the_chosen_side(case, edit):
    if isinstance(case, Translation):
        with pytest.raises(ValueError, match="translation"):
            case.attack(edit=edit)(["a film"], ["a film"], ["a film"])
        return
    sides = [["We were in a room."] * 6, tiny.reviews(6)[0]][:: -1 if edit == "first" else 1]
    labels = [tiny.predict(case.model, case.tokenizer, *pair) for pair in zip(*sides, strict=True)]
    options = {"class_names": ["bad", "good"]} if isinstance(case, Function) else {}
    results = case.attack(edit=edit, **options)(sides[0], labels, text_pairs=sides[1])
    for result, first, second, label in successes(results, *sides, labels):
        assert case.meets_goal(result, first, label)
        assert (result.text, result.pair) == (apply_edits(first, result.edits), apply_edits(second, result.edits, 1))
    assert edit != "second" or [result.text for result in results] == sides[0]
    assert edit != "first" or [result.pair for result in results] == sides[1]


@each_search("blind", "unchecked")
def test_the_victim_is_left_as_found(case):
    model, tokenizer = case.model, case.tokenizer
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
    attack = case.attack()
    generators = random.getstate(), torch.get_rng_state().tolist()
    successes(attack(*case.reviews(8)))
    assert state() == before
    assert (random.getstate(), torch.get_rng_state().tolist()) == generators


@pytest.mark.full_precision
@each_search()
def test_a_result_depends_on_its_row_alone(case):
    texts, labels = case.reviews(3)
    together = outcomes(case.attack()(texts, labels))
    assert outcomes(case.attack(batch_tokens=16)(texts[::-1], labels[::-1]))[::-1] == together
    alone = case.attack()
    assert [outcomes(alone([text], [label]))[0] for text, label in zip(texts, labels, strict=True)] == together


@pytest.mark.full_precision
@each_search(*SAME_SEARCH, "mask_predict", "unchecked")
def test_scaling_the_logits_changes_no_result(case):
    rows = case.reviews(8)
    options = {"max_confidence": 0.7, "relative_confidence": True}  # The cap of `safe`, low enough to bite.
    expected = outcomes(case.attack(**options)(*rows))
    (head,) = (layer for layer in case.model.modules() if getattr(layer, "out_features", None) == 2)
    for weight in head.parameters():
        weight.data *= 4  # A power of two changes no rounding.
    assert outcomes(case.attack(**options)(*rows)) == expected


@each_search("mask_predict", "unchecked", "tyc")  # TYC runs no draft within the budget until it succeeds.
def test_hardest_copies_are_valid_and_serve_wrong_rows_too(case):
    texts, labels = case.reviews(4)
    attack = case.attack(guards=[lambda _, candidates: ["soup" not in text.lower() for text in candidates]])
    results = attack(texts, [1 - label for label in labels], keep="hardest")
    assert {result.reason for result in results} == {"already misclassified"}
    copies = [(text, found) for text, result in zip(texts, results, strict=True) for found in result.hardest]
    assert copies
    for text, found in copies:
        assert apply_edits(text, found.edits) == found.text != text
        assert len(found.edits) <= max(1, math.floor(0.3 * len(text.split())))
        assert "soup" not in found.text.lower()
        assert found.prediction == tiny.predict(case.model, case.tokenizer, found.text)


@each_search(*SAME_SEARCH)
def test_batches_stay_within_the_token_budget(case):
    attack = case.attack(batch_tokens=64)
    sizes = []
    model = attack.generator.lm if isinstance(case, Unchecked) else case.model
    layers = (
        layer for layer in model.modules() if getattr(layer, "weight", None) is model.get_input_embeddings().weight
    )
    for layer in layers:
        layer.register_forward_pre_hook(
            lambda _, inputs: (
                sizes.append(inputs[0].shape) if inputs[0].ndim == 2 and not inputs[0].is_floating_point() else None
            )
        )
    attack(*case.reviews(16))
    most = 96 if isinstance(case, Function) else 64  # A function's budget counts words.
    assert max(rows * length for rows, length in sizes if rows > 1) <= most


@each_search(*SAME_SEARCH)
def test_further_examples_are_different_successes(case):
    attack = case.attack(num_examples=3)
    texts, labels = case.reviews(12)
    found = successes(attack(texts, labels), texts, labels)
    assert any(result.alternatives for result, _, _ in found)
    for result, text, label in found:
        examples = [result, *result.alternatives]
        assert len({example.text for example in examples}) == len(examples) <= 3
        for example in examples:
            assert apply_edits(text, example.edits) == example.text
            assert case.meets_goal(example, text, label)
