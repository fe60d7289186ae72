"""Cheap English checks for the faults that a language model's perplexity lets through."""

from functools import lru_cache

import regex

from hf_vlaug.text.fixed_words import is_negation
from hf_vlaug.text.words import APOSTROPHES, standard_marks

_FUNCTION_WORD = regex.compile(
    r"an?|the|this|that|these|those|an[dy]|or|but|if|as|than|so|of|to|in|on|at|by|for|from|with|into|about|up|out"
    r"|i|me|my|we|us|our|your?|he|hi[ms]|she|her|its?|the[ym]|their|there|who[m]?|whose|which|what|when|where|how"
    r"|am|is|are|was|were|be|been|being|do|does|did|has|have|had|will|would|can|could|shall|should|may|might|must",
    regex.IGNORECASE,
)
_OTHER_STOP_WORD = regex.compile(
    r"all|both|each|few|more|most|other|some|such|same|own|only|just|too|very|then|once|again|here|why|while|until"
    r"|because|after|before|above|below|between|through|during|against|over|under|down|off|now|having|doing"
    r"|(?:my|your|him|her|it)self|(?:our|your|them)selves|(?:our|your|her|their)s|\w*'(?:s|d|m|re|ve|ll)",
    regex.IGNORECASE,
)
_ASKS = regex.compile(
    r"(?:wh(?:at|ere|en|y|o|ich)|how)(?:['’]?s)?|is|are|am|do|does|did|can|could|would|will|should|may"
)
_REMEMBERED = 32_768
_ARTICLE = regex.compile(r"\b(an?)\s+(?=(\p{L}+))", regex.IGNORECASE)
_ENDING = regex.compile(r"(?<=\w{3})(?:ies|ied|ily|ing|est|ed|er|es|ly|e|s|y)$")
_TAKES_AN = regex.compile(r"(?!uni[^nm]|us[eu]|eu|once?\b|one\b)[aeiou]|hour|hono|honest|heir", regex.IGNORECASE)
_CLITIC = regex.compile(rf"\s?n[{APOSTROPHES}]t\b|\s?[{APOSTROPHES}](?:s|d|m|t|re|ve|ll)\b", regex.IGNORECASE)


@lru_cache(_REMEMBERED)
def is_function_word(word: str) -> bool:
    return _FUNCTION_WORD.fullmatch(word) is not None


def is_stop_word(word: str) -> bool:
    return is_function_word(word) or is_negation(word) or _OTHER_STOP_WORD.fullmatch(standard_marks(word)) is not None


def opens_a_question(word: str) -> bool:
    return _ASKS.fullmatch(word) is not None


def are_forms_of_one_word(first: str, second: str) -> bool:
    """Tell whether two words differ in their ending alone, as "boils" and "boil" do."""
    return not _forms(first).isdisjoint(_forms(second))


@lru_cache(_REMEMBERED)
def _forms(word: str) -> frozenset[str]:
    return frozenset([word.lower(), _ENDING.sub("", word.lower())])


def is_contracted(text: str, start: int, end: int) -> bool:
    """Tell whether a span is, or cuts, a contraction or a possessive. Tokenised text writes "ca n't" and "it 's"."""
    return "'" in standard_marks(text[start:end]) or _CLITIC.match(text, end) is not None


def wrong_articles(text: str) -> int:
    """Count where "a" stands for "an", or the other way round."""
    pairs = _ARTICLE.findall(text)
    return sum((len(article) == 2) != bool(_TAKES_AN.match(word)) for article, word in pairs)
