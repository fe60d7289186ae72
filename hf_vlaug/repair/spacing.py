"""The rules for a word that is spelt out ("f r e e"), split ("ref und") or joined to the next ("cancelmy")."""

from collections.abc import Collection, Iterator
from itertools import chain, islice

from hf_vlaug.repair.lexicon import Lexicon
from hf_vlaug.repair.patterns import CLOSE, DISGUISED, UNKNOWN, WORD_END, Rule, any_of, either_case

_GAP = r"[ ._*-]"
_LONE_LETTER = r"\p{L}(?![\p{L}\p{N}'’])"
_FUNCTION_WORDS = 80  # A language's commonest.
_WRITES_COMPOUNDS = ("de", "nl")
_SHORTEST = 4
_MOST_JOINED = 700  # Rarer words more often make a name, as in "wintersmith".


def spelt_out_rules(lexicon: Lexicon, start: str) -> Iterator[Rule]:
    """All of a run of lone letters must make one word or two, but for an "a", "I" or "u" at its ends."""
    words = {word for word in lexicon.targets if len(word) > 2}
    spelt = any_of([word[0], *(f"{_GAP}{letter}" for letter in word[1:])] for word in words | _function_words(lexicon))
    is_first = rf"(?=\p{{L}}{_GAP}\p{{L}}{_GAP}{_LONE_LETTER})(?:(?<!(?:^|[^\w'’])\p{{L}}{_GAP})|(?<=\b[aiuAI] ))"
    is_no_acronym = r"(?!(?:\p{Lu}\.)+(?!\w))"
    run = rf"{is_first}{is_no_acronym}(?i:(?:{spelt}(?: (?=\p{{L}}{_GAP}))?){{1,2}})(?<! )"
    yield rf"{start}{run}{WORD_END}(?!(?: [aiuAI])?+ {_LONE_LETTER})\K", CLOSE
    yield rf"{start}\K(?=(?:\p{{L}}{_GAP}){{2,40}}\p{{L}}{CLOSE})(?={run}{CLOSE})", DISGUISED
    yield rf"{_GAP}(?=(?:{DISGUISED}?\p{{L}}{_GAP}?){{1,40}}{CLOSE})(?<={DISGUISED}[^{CLOSE}]{{2,90}})", ""
    yield f"[{DISGUISED}{CLOSE}]", ""


def split_rules(lexicon: Lexicon, start: str) -> Iterator[Rule]:
    """Two words that people use are not joined. The shorter a piece, the more of the list's entries are noise."""

    def stands_alone(piece: str) -> bool:
        return len(piece) == 1 or lexicon.is_usual(piece, 1e-4 if len(piece) == 2 else 3e-6 / 10 ** (len(piece) - 3))

    options = []
    for word in lexicon.targets:
        for at in range(1, len(word)) if len(word) >= _SHORTEST and lexicon.listed else ():
            first, rest = word[:at], word[at:]
            if not (stands_alone(first) and stands_alone(rest)):
                options.append([either_case(word[0]), *first[1:], rf"\K[ .-](?={rest}\b)"])
    yield rf"{start}(?=\p{{L}}+[ .-]\p{{L}}+{WORD_END}){any_of(options)}", ""


def joined_rules(lexicon: Lexicon, misspellings: Collection[str]) -> Iterator[Rule]:
    """They part a marked word in two."""
    if not lexicon.listed:
        return
    words = {word for word in lexicon.targets[:_MOST_JOINED] if len(word) >= _SHORTEST}
    small = _function_words(lexicon)
    seconds = (small - {"in"}) | (set() if lexicon.language in _WRITES_COMPOUNDS else words)

    firsts = words | small

    def is_joined(word: str) -> bool:
        for at in range(2, len(word) - 1):
            if (first := word[:at]) in firsts and word[at:] in (seconds if first in words else words):
                return True
        return False

    def first_of(own: set[str]) -> str:
        return any_of([either_case(word[0]), *word[1:]] for word in own)

    whole = any_of(word for word in chain(lexicon.known, misspellings) if is_joined(word))
    either = rf"{first_of(words)}\K(?={any_of(seconds)}\b)|{first_of(small)}\K(?={any_of(words)}\b)"
    yield rf"{UNKNOWN}(?!(?i:{whole})\b)(?:{either})", " "


def _function_words(lexicon: Lexicon) -> set[str]:
    return set(islice(lexicon.listed, _FUNCTION_WORDS))
