"""Asides, such as "to be honest", that may open or close a sentence and leave what it says alone."""

import re
from functools import lru_cache
from typing import NamedTuple

import regex

from hf_vlaug.edits.kind import Kind, Variant
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.grammar import is_stop_word, opens_a_question
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.names import OBJECT_FOLLOWS, is_acronym, may_be_name
from hf_vlaug.text.word_sites import WordSite


class _Phrases(NamedTuple):
    openers: list[str]
    closers: list[str]


def _listed(openers: str, closers: str) -> _Phrases:
    return _Phrases(openers.split("|"), closers.split("|"))


_FOR_STATEMENTS = _listed(
    "honestly|frankly|overall|basically|anyway|well|really|in short|in truth|in fact|simply put|to be fair"
    "|to be honest|in my opinion|if you ask me|for what it's worth|in the end|as it happens|at any rate|to my mind",
    "honestly|frankly|really|actually|in truth|to be honest|to be fair|by the way|for what it's worth",
)
_FOR_ANY = _listed(
    "honestly|frankly|anyway|well|really|to be honest", "honestly|frankly|really|to be honest|by the way"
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
_SUBJECT = re.compile(r"(?:i|we|he|she|it|they|there|the|an?|this|that|these|those|my|our|his|her|their)(?:['’]\w+)?")
_COPULAS = frozenset(["is", "are", "was", "were", "has", "'s"])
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
_NO_ORDER = re.compile(r"\w+(?:ed|ing|ly|[^s]s)")
_TEXTS_REMEMBERED = 256


class Asides(Kind):
    shares = {"openers": 0.6, "closers": 0.4}
    english_styles = ("openers",)
    makes_asides = True

    def variants(self, site: WordSite, style: str) -> list[Variant]:
        openers, closers = _asides_by_offset(site.text, self.language)
        asides = openers.get(site.start, []) if style == "openers" else closers.get(site.end, [])
        comma = " ," if asides and (site.is_tokenised or _IS_TOKENISED.search(site.text)) else ","
        if style == "closers":
            return [site.edit(site.end, site.end, f"{comma} {aside}") for aside in asides]
        return _opened(site, [f"{aside}{comma} " for aside in asides]) if asides else []

    def respells(self, site: WordSite, edit: Edit) -> bool:
        return False


@lru_cache(_TEXTS_REMEMBERED)
def _asides_by_offset(text: str, language: str | None) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """Return the openers that suit each sentence or clause by its start, and the closers by its end."""
    openers: dict[int, list[str]] = {}
    closers: dict[int, list[str]] = {}
    for sentence in _SENTENCE.finditer(_ABBREVIATION.sub("_", text)) if language and not text.isupper() else ():
        words, (start, end) = sentence[1].lower().split(), sentence.span(1)
        if len(words) >= _FEWEST_WORDS and language != "en":
            closers[end] = _ELSEWHERE[str(language)].split("|")
        elif len(words) >= _FEWEST_WORDS and (suiting := _suiting(words, text[end:].lstrip()[:1])):
            starts = [start] * (words[0] not in _JOINS and "," not in "".join(words[:2]))
            starts += [clause.end() for clause in _NEW_CLAUSE.finditer(text, start, end) if suiting is _FOR_STATEMENTS]
            openers |= {at: [aside for aside in suiting.openers if aside not in words] for at in starts}
            if "," not in "".join(words[-3:]):
                closers[end] = [aside for aside in suiting.closers if aside not in words]
    return openers, closers


def _suiting(words: list[str], mark: str) -> _Phrases | None:
    is_question = opens_a_question(words[0]) and words[1] not in ("a", "an") and mark != "!"
    # Its mark may belie its first word, as in "What it lacks is charm."
    if mark == ("." if is_question else "?") or not any(map(is_stop_word, words)):
        return None
    may_be_verb = not (is_stop_word(words[0]) or _NO_ORDER.fullmatch(words[0]))
    is_command = words[0] == "please" or (may_be_verb and OBJECT_FOLLOWS.match(f" {words[1]}"))
    if is_question or is_command:
        return _FOR_QUESTIONS if is_question else _FOR_COMMANDS
    return _FOR_STATEMENTS if _SUBJECT.fullmatch(words[0]) or _COPULAS.intersection(words) else _FOR_ANY


def _opened(site: WordSite, openers: list[str]) -> list[Variant]:
    word, start = site.word, site.start
    if word.islower():
        return [site.edit(start, start, opener) for opener in openers]
    if re.fullmatch(r"I(?:['’]\w+)?", word) or not is_real_word(word.replace("’", "'"), "en"):
        return [site.edit(start, start, opener.capitalize()) for opener in openers]
    if is_stop_word(word) and not (is_acronym(word) or may_be_name(word)):  # A name must keep its capital.
        return [site.edit(start, site.end, opener.capitalize() + word.lower()) for opener in openers]
    return []
