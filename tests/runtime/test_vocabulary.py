import pytest

from hf_vlaug.runtime.vocabulary import whole_words
from tests import tiny


@pytest.mark.parametrize("family", ["wordpiece", "sentencepiece"])
def test_pieces_symbols_and_special_tokens_are_not_words(family):
    assert {word.lower() for word in whole_words(tiny.make_tokenizer(family)).values()} == set(tiny.WORDS)


def test_byte_level_words_are_those_that_follow_a_space():
    tokenizer = tiny.make_tokenizer("bpe")
    words = whole_words(tokenizer)
    assert set(tiny.WORDS) <= set(words.values())
    assert all(tokenizer.convert_ids_to_tokens(token) == f"Ġ{word}" for token, word in words.items())
