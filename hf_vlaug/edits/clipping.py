"""The short forms of a language's common words that can stand for one word alone, as "pymnt" and "restau" can."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from hf_vlaug.text.languages import common_words, is_real_word

_CLIPPED, _RIVALS = 1e-5, 1e-6  # How often such words are written.
_OVER_RIVALS = 4
_INNER_VOWEL = re.compile(r"(?<=.)[aeiou]")
_SHORTEST, _SHORTEST_CUT = 4, 8


@cache
def clipped_forms(language: str) -> Mapping[str, list[str]]:
    shares, meant = common_words(language, _RIVALS), defaultdict[str, list[str]](list)
    for word in filter(str.isalpha, shares):
        for form in _forms(word):
            meant[form].append(word)
    found = defaultdict[str, list[str]](list)
    for form, words in meant.items():
        word = max(words, key=shares.__getitem__) if len(words) > 1 else words[0]
        if shares[word] >= _CLIPPED and not is_real_word(form, language):
            rivals = sum(shares[other] for other in words if not other.startswith(word))  # Not its own plural.
            found[word] += [form] * (shares[word] >= _OVER_RIVALS * rivals)
    return dict(found)


def _forms(word: str) -> Iterator[str]:
    if len(word) >= _SHORTEST and max(2, len(word) / 2) < len(consonants := _INNER_VOWEL.sub("", word)) < len(word):
        yield consonants
    if len(word) >= _SHORTEST_CUT and "less" not in word:
        yield from (word[:at] for at in range(len(word) // 2, len(word) - 2) if word[at - 1] not in "aeiou")
