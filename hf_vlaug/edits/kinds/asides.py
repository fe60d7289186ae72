"""Asides, such as "to be honest", that may open or close a sentence and leave what it says alone."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex

from hf_vlaug.text.draft import Change
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.names import is_acronym, may_be_name
from hf_vlaug.text.sites import Site
from hf_vlaug.text.spelling import is_real_word
from hf_vlaug.text.word_sites import Spot


class _Asides(NamedTuple):
    openers: list[str]
    closers: list[str]


def _listed(openers: str, closers: str) -> _Asides:
    return _Asides(openers.split("|"), closers.split("|"))


_FOR_STATEMENTS = _listed(
    "honestly|frankly|overall|basically|admittedly|anyway|well|really|in short|in truth|in fact|simply put|to be fair"
    "|to be honest|in my opinion|if you ask me|for what it's worth|in the end|as it happens|at any rate|to my mind",
    "honestly|frankly|really|actually|in truth|I suppose|to be honest|to be fair|by the way|for what it's worth",
)
_OPEN_A_REQUEST = "hey|hi|hello|ok|so|well|also|now|by the way|excuse me"
_FOR_QUESTIONS = _listed(f"{_OPEN_A_REQUEST}|quick question|just wondering", "please|by the way")
_FOR_COMMANDS = _listed(f"{_OPEN_A_REQUEST}|if possible", "please|thanks|thank you|if possible|if you can")
# Outside English there is only "by the way", which can close a sentence of any sort.
_ELSEWHERE = {
    "ar": "بالمناسبة", "de": "übrigens|nebenbei gesagt", "es": "por cierto|a propósito", "eu": "bide batez",
    "fa": "راستی", "fr": "au fait|d'ailleurs", "it": "a proposito|tra l'altro", "lv": "starp citu",
    "nl": "trouwens|overigens", "pt": "aliás|a propósito", "ru": "кстати|между прочим",
}  # fmt: skip
_ASKS = re.compile(r"(?:wh(?:at|ere|en|y|o|ich)|how)(?:['’]?s)?|is|are|am|do|does|did|can|could|would|will|should|may")
_JOINS = frozenset(["and", "but", "or", "so", "yet", "then", "also", "well", "hey", "hi", "hello", "ok", "okay"])
_SENTENCE = re.compile(
    r"(?:^\s*|(?<=\w\w[.!?] )|(?<=\w [.!?] ))"
    r"(\w(?:[^.!?\n]|\.(?=\w))*\w)"
    r"(?= ?[.!?]+(?:\s+[^\s'\"’”.]|\s*$)|\s*$)"  # It ends neither in a quotation nor in spaced dots.
)
_ABBREVIATION = regex.compile(  # Its full stop ends no sentence.
    r"(?<=\b(?i:mrs?|ms|dr|prof|st|mt|jr|sr|vs|etc|approx|inc|ltd|co|no|vol|\p{L}) ?)\."
    r"|(?<=\p{Lu}[^.]{0,80})\.(?= \p{Ll})"
)
_NEW_CLAUSE = re.compile(r"(?:, but|;) (?=(?:it|the|this|that|there|he|she|they|we|you|his|her|its)\b)")
_IS_TOKENISED = re.compile(r" (?:[,.]|'s|n't)(?: |$)")
_FEWEST_WORDS = 3


def asides(spots: list[Spot], is_verb: Callable[[str], bool], is_tokenised: bool = False) -> Iterator[Change]:
    """Yield the asides that suit each sentence of one text, whose `spots` are given."""
    if not spots or (text := spots[0].text).isupper():
        return
    starts, ends = {spot.start: spot for spot in spots}, {spot.end: spot for spot in spots}
    comma = " ," if is_tokenised or _IS_TOKENISED.search(text) else ","
    for sentence in _SENTENCE.finditer(_ABBREVIATION.sub("_", text)):
        words = sentence[1].lower().split()
        if len(words) < _FEWEST_WORDS or not any(is_stop_word(word) for word in words):
            continue
        is_question, mark = _ASKS.fullmatch(words[0]), text[sentence.end() :].lstrip()[:1]
        if mark == ("." if is_question else "?"):  # As in "What it lacks is charm."
            continue
        is_command = words[0] == "please" or is_verb(words[0])
        openers, closers = _FOR_QUESTIONS if is_question else _FOR_COMMANDS if is_command else _FOR_STATEMENTS
        if (first := starts.get(sentence.start(1))) and words[0] not in _JOINS and "," not in "".join(words[:2]):
            yield from _opened(first, [f"{aside}{comma} " for aside in openers if aside not in words])
        for clause in _NEW_CLAUSE.finditer(text, *sentence.span(1)) if not (is_question or is_command) else ():
            if first := starts.get(clause.end()):
                yield from _opened(first, [f"{aside}{comma} " for aside in openers if aside not in words])
        if (last := ends.get(sentence.end(1))) and "," not in "".join(words[-3:]):
            site = Site(last.side, last.end, last.end, "exact")
            spelt = (aside.lower() if text.islower() else aside for aside in closers if aside not in words)
            yield from ((site, f"{comma} {aside}") for aside in spelt)


def closing_asides(spots: list[Spot], language: str, is_tokenised: bool = False) -> Iterator[Change]:
    """Yield the asides for each sentence of a text that is not in English."""
    if not spots or (text := spots[0].text).isupper():
        return
    ends, comma = {spot.end: spot for spot in spots}, " ," if is_tokenised else ","
    for sentence in _SENTENCE.finditer(_ABBREVIATION.sub("_", text)):
        if len(sentence[1].split()) >= _FEWEST_WORDS and (last := ends.get(sentence.end(1))):
            site = Site(last.side, last.end, last.end, "exact")
            yield from ((site, f"{comma} {aside}") for aside in _ELSEWHERE[language].split("|"))


def _opened(spot: Spot, openers: list[str]) -> list[Change]:
    word, gap = spot.word, Site(spot.side, spot.start, spot.start, "exact")
    if word.islower():
        return [(gap, opener) for opener in openers]
    if re.fullmatch(r"I(?:['’]\w+)?", word) or not is_real_word(word.replace("’", "'"), "en"):
        return [(gap, opener.capitalize()) for opener in openers]
    if is_stop_word(word) and not (is_acronym(word) or may_be_name(word)):  # A name must keep its capital.
        return [(gap._replace(end=spot.end), opener.capitalize() + word.lower()) for opener in openers]
    return []
