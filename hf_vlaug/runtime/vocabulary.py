"""Move between whole words and a tokenizer's ids, whatever marks its word boundaries."""

from collections.abc import Iterable, Sequence

from transformers import PreTrainedTokenizerBase

from hf_vlaug.text.words import is_plain_word

_TOY_VOCABULARY = 4_000  # Too small to tell its language by whole words.
_COMMON_ENGLISH = ("which", "because", "would", "their", "through", "should", "always", "before")
_COMMON_ELSEWHERE = ("porque", "cuando", "aussi", "depuis", "zwischen", "sempre", "только", "sudah")


def encode_words(tokenizer: PreTrainedTokenizerBase, words: Sequence[str]) -> list[list[int]]:
    """Return the ids that each word has after a space, inside a sentence."""
    texts = [f"a {word}" for word in words]
    lead, *rows = tokenizer(["a", *([] if tokenizer.is_fast else texts)], add_special_tokens=False)["input_ids"]
    if tokenizer.is_fast:  # Several times as fast. The call above has switched off any padding and truncation.
        rows = [row.ids for row in tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    return [row[len(lead) :] for row in rows]


def pieces_by_word(tokenizer: PreTrainedTokenizerBase, words: Iterable[str]) -> dict[str, tuple[int, ...]]:
    distinct = list(dict.fromkeys(words))
    return dict(zip(distinct, map(tuple, encode_words(tokenizer, distinct)), strict=True))


def whole_words(tokenizer: PreTrainedTokenizerBase) -> dict[int, str]:
    """Map the id of each token that is a word by itself to that word."""
    ids = sorted(set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids))
    spellings = (text.strip() for text in tokenizer.batch_decode([[token] for token in ids]))
    words = {
        token: word
        for token, word in zip(ids, spellings, strict=True)
        if word[:1].isalpha() and is_plain_word(word) and (len(word) > 1 or word in "aA")
    }
    encoded = encode_words(tokenizer, list(words.values()))
    return {token: word for (token, word), pieces in zip(words.items(), encoded, strict=True) if pieces == [token]}


def inside_words(tokenizer: PreTrainedTokenizerBase) -> frozenset[int]:
    """Return the ids of the pieces that continue a word."""
    (lead,) = encode_words(tokenizer, ["a"])
    ids = sorted(set(tokenizer.get_vocab().values()) - set(tokenizer.all_special_ids))
    texts = tokenizer.batch_decode([[*lead, token] for token in ids])
    return frozenset(token for token, text in zip(ids, texts, strict=True) if text.strip()[1:2].isalnum())


def reads_english(tokenizer: PreTrainedTokenizerBase) -> bool:
    return len(tokenizer) < _TOY_VOCABULARY or _knows_most_of(tokenizer, _COMMON_ENGLISH)


def reads_other_languages(tokenizer: PreTrainedTokenizerBase) -> bool:
    """Tell whether a vocabulary was made for a language other than English, or for many."""
    return not reads_english(tokenizer) or _knows_most_of(tokenizer, _COMMON_ELSEWHERE)


def _knows_most_of(tokenizer: PreTrainedTokenizerBase, words: Sequence[str]) -> bool:
    known = (len(pieces) == 1 and pieces != [tokenizer.unk_token_id] for pieces in encode_words(tokenizer, words))
    return sum(known) > len(words) / 2
