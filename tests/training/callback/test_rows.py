"""The parts that work on token ids alone."""

import random

import pytest
import torch

from hf_vlaug import prepare
from hf_vlaug.training.callback.blank_token import with_blanks
from hf_vlaug.training.callback.pool import Pool, key_of
from hf_vlaug.training.callback.settings import CallbackSettings, Schedule
from hf_vlaug.training.callback.token_rows import TokenRow, join_batch, split_batch
from hf_vlaug.training.callback.token_text import TokenText
from tests import tiny


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_comes_apart_and_together(side):
    tokenizer = tiny.make_tokenizer("wordpiece")
    batch = tokenizer(["a soup", "a"], ["was cold", "film"], padding=True, padding_side=side, return_tensors="pt")
    rows = split_batch(batch, "labels", 0)
    assert [list(row.ids) for row in rows] == tokenizer(["a soup", "a"], ["was cold", "film"])["input_ids"]
    joined = join_batch(batch, rows, 0, pads_left=side != "left", multiple=8)
    assert {name: values.tolist() for name, values in joined.items()} == {n: v.tolist() for n, v in batch.items()}


def test_a_negative_class_is_no_label():
    batch = {"input_ids": torch.ones(3, 2, dtype=torch.long), "labels": torch.tensor([0, -1, -100])}
    assert [row.label for row in split_batch(batch, "labels", 0)] == [0, None, None]


def test_blanks_keep_to_the_text_its_side_and_the_window():
    row = TokenRow((2, 10, 11, 3, 12, 3), (0, 0, 0, 0, 1, 1), 1)
    blanked = with_blanks(row, 99, 1.0, {2, 3}, None, random.Random(0))
    assert blanked == TokenRow((2, 99, 10, 99, 11, 3, 99, 12, 3), (0, 0, 0, 0, 0, 0, 1, 1, 1), 1)
    for window, length in ((5, 6), (6, 6), (7, 7)):
        assert len(with_blanks(row, 99, 1.0, {2, 3}, window, random.Random(0)).ids) == length


@pytest.mark.parametrize("texts", [("the soup [SEP] cold",), ("a [SEP] the soup [SEP] cold",), ("the soup", "cold")])
def test_a_separator_inside_a_text_does_not_make_a_pair(texts):
    tokenizer = tiny.make_tokenizer("wordpiece")
    encoded = tokenizer(*texts)
    row = TokenRow(tuple(encoded["input_ids"]), tuple(encoded["token_type_ids"]), 0)
    assert TokenText(tokenizer).texts(row) == texts


@pytest.mark.parametrize("family", ["wordpiece", "bpe", "sentencepiece"])
@pytest.mark.parametrize("texts", [("we don't",), ("the soup", "it wasn't cold")])
def test_ids_decode_to_their_texts(family, texts):
    tokenizer = tiny.make_tokenizer(family)
    assert TokenText(tokenizer).texts(TokenRow(tuple(tokenizer(*texts)["input_ids"]), (), 0)) == texts


def test_a_row_is_replaced_by_its_own_version_first_and_never_by_another_label():
    rows = [TokenRow((number,), (), number % 2) for number in range(8)]
    own = TokenRow((100,), (), 0)
    pool = Pool([(key_of(rows[4]), own)])
    assert pool.examples_for(rows, 1 / 8, 1, random.Random(0)) == {4: own}
    assert pool.examples_for(rows, 1.0, 1, random.Random(0)) == dict.fromkeys((0, 2, 4, 6), own)


def test_the_few_examples_of_one_label_are_not_used_over_and_over():
    pool = Pool((key, TokenRow((-key,), (), int(key <= 5))) for key in range(1, 306))
    rows, rng = [TokenRow((number,), (), number % 2) for number in range(32)], random.Random(0)
    used = [row.label for _ in range(100) for row in pool.examples_for(rows, 0.5, 3200, rng).values()]
    assert used.count(0) == pytest.approx(600, abs=20)
    assert 3 <= used.count(1) <= 20


def test_the_schedule():
    def schedule(total, epoch, refresh=None, warmup=None):
        return Schedule(CallbackSettings(refresh_steps=refresh, warmup_steps=warmup), total, epoch, 10, False)

    assert schedule(90, 90).first_attacked == 30  # One epoch must not pass without an attack.
    assert schedule(90, 90).rows_to_attack(30) == 300
    assert (schedule(9000, None).first_attacked, schedule(9000, None).period) == (500, 500)
    assert (schedule(200, 50, 0.1, 0.25).first_attacked, schedule(200, 50, 0.1, 0.25).period) == (50, 20)
    assert schedule(900_000, 300_000).rows_to_attack(300_000) == 10_000
    assert [schedule(250, 100).rows_until_next(step) for step in (100, 200)] == [1000, 500]


@pytest.mark.parametrize(
    ("ratio", "warmup", "translates", "weights"),
    [
        (None, None, True, [0.5, 0.5, 0.9, 0.9]),
        (0.5, None, True, [0.5, 0.5, 0.5, 0.5]),
        (None, 80, True, [0, 0, 0, 0.9]),
        (None, None, False, [0, 0.5, 0.5, 0.5]),
    ],
)
def test_only_translations_default_weight_rises_for_the_last_steps(ratio, warmup, translates, weights):
    settings = CallbackSettings(adversarial_ratio=ratio, warmup_steps=warmup)
    schedule = Schedule(settings, 100, 10, 10, translates)
    assert [schedule.weight(step) for step in (0, 69, 70, 99)] == weights


@pytest.mark.parametrize("family", list(tiny.FAMILIES))
def test_prepare_adds_one_token_once_and_changes_nothing_else(make_victim, family):
    model, tokenizer = make_victim(family)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<mine>"]})
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    before, random_state = model.get_input_embeddings().weight.clone(), torch.get_rng_state()
    prepare(model, tokenizer)
    model.get_input_embeddings().weight.data[-1] = 7
    prepare(model, tokenizer)
    after = model.get_input_embeddings().weight
    assert torch.equal(after[:-1], before)
    assert (after[-1] == 7).all()
    assert torch.equal(random_state, torch.get_rng_state())
    assert {"<mine>", "[BLK]"} <= set(tokenizer.all_special_tokens)
    ids = tokenizer("the [BLK] soup")["input_ids"]
    ids.remove(len(before))
    assert ids == tokenizer("the soup")["input_ids"]


def test_prepare_never_shrinks_a_padded_matrix():
    model, tokenizer = tiny.untrained_victim("bert", "wordpiece", vocab_size=256)
    prepare(model, tokenizer)
    weight = model.get_input_embeddings().weight
    assert len(weight) == 256
    assert torch.equal(*weight[tokenizer.convert_tokens_to_ids(["[BLK]", "[MASK]"])])


def test_every_row_gets_its_share_of_blanks_and_no_more():
    row, rng = TokenRow(tuple(range(10, 40)), (), 0), random.Random(0)
    counts = [with_blanks(row, 0, 0.05, set(), None, rng).ids.count(0) for _ in range(1000)]
    assert set(counts) == {1, 2}
    assert sum(counts) == pytest.approx(1500, abs=50)
