"""All the rules that repair words, in their order."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

from tokenizers import Regex

from hf_vlaug.repair.lexicon import Lexicon
from hf_vlaug.repair.patterns import CLEAR_MARKS, CLOSE, SHIELD, UNKNOWN, UNSHIELD, WORD_END, WORD_START, Rule, any_of
from hf_vlaug.repair.respelling import respelling_rules
from hf_vlaug.repair.slips import MASK, Misspelling, sure_misspellings
from hf_vlaug.repair.spacing import joined_rules, spelt_out_rules, split_rules
from hf_vlaug.repair.unmasking import skeleton_of, unmasking_rules
from hf_vlaug.text.protection import Protected

_MOST_BYTES, _LEAST_ROOM, _BYTES_A_MISSPELLING = 2_750_000, 500_000, 8
_FLAGS = {re.IGNORECASE: "i", re.DOTALL: "m", re.VERBOSE: "x"}
_UNMASKED = 10_000  # So many of the likeliest misspellings are also read under a disguise, or with a capital.


def word_rules(lexicon: Lexicon, protected: Collection[Protected]) -> list[Rule]:
    """The rarest misspellings give way until the rules are small enough."""
    misspellings = sure_misspellings(lexicon)
    marking = [CLEAR_MARKS, *_marking_rules(lexicon, misspellings, protected)]
    room = max(_MOST_BYTES - _size(marking), _LEAST_ROOM)
    count = room // _BYTES_A_MISSPELLING
    while (size := _size(respelling := list(respelling_rules(dict(islice(misspellings.items(), count)))))) > room:
        count = int(min(count, len(misspellings)) * 0.9 * room / size)
    return [*marking, *respelling, CLEAR_MARKS]


def _size(rules: list[Rule]) -> int:
    """JSON doubles each backslash."""
    return sum(len(pattern.encode()) + pattern.count("\\") for pattern, _ in rules)


def _marking_rules(
    lexicon: Lexicon, misspellings: Mapping[str, Misspelling], protected: Collection[Protected]
) -> Iterator[Rule]:
    start = WORD_START
    if protected:
        either = "|".join(sorted(map(_pattern_of, protected), key=len, reverse=True))
        yield rf"(?:{either})\K", UNSHIELD
        yield f"(?=(?:{either}){UNSHIELD})", SHIELD
        start += f"(?![^{SHIELD}{UNSHIELD}]{{0,1000}}{UNSHIELD})"
    yield from spelt_out_rules(lexicon, start)
    yield from split_rules(lexicon, start)
    plain = {typed: own for typed, own in misspellings.items() if MASK not in typed}
    usual = (typed for typed, own in plain.items() if own.nearer == own.word)
    yield from unmasking_rules(lexicon, list(islice(usual, _UNMASKED)), start)
    # A capital marks a name, unless it opens a sentence or no name is spelt so. A tagger's words come with no space.
    first = r"[\p{Ll}\p{Lo}]" + r"|\p{Lu}(?=\p{L}{6})" * (lexicon.language == "de")  # Its nouns have capitals.
    slips = (typed for typed, own in plain.items() if _is_no_name(typed, own.word, lexicon.moves_much(own.word)))
    no_names = map(str.capitalize, islice(slips, _UNMASKED))
    first += rf"|(?:(?<![\s\S])|(?<=[.!?]\s|\n))\p{{Lu}}(?=\p{{L}}{{5}}\S* )|(?={any_of(no_names)}\b)."
    is_word = rf"(?=(?:{first})[\p{{Ll}}\p{{Lo}}*]+[\p{{Ll}}\p{{Lo}}]{WORD_END})"
    yield rf"{start}\K{is_word}(?!(?i:{any_of(lexicon.common)})\b(?!\*+\w))", UNKNOWN
    yield rf"{UNKNOWN}[\p{{L}}*]*\p{{L}}\K", CLOSE
    yield from joined_rules(lexicon, misspellings)


def _is_no_name(typed: str, word: str, moves_much: bool) -> bool:
    """Names often differ from a word in their last letters, as "Browne" and "Wolff" do."""
    is_stretched, lacks_letters = skeleton_of(typed) == skeleton_of(word), Counter(typed) <= Counter(word)
    if moves_much and len(word) >= 5 and (is_stretched or (lacks_letters and typed[-1] == word[-1])):
        return True
    return len(typed) >= 5 and typed[-2:] == word[-2:] and (is_stretched or (len(typed) > 6 and lacks_letters))


def _pattern_of(protected: Protected) -> str:
    if isinstance(protected, str):
        return r"(?<!\w)(?i:{})(?!\w)".format(r"\s+".join(map(re.escape, protected.split())))
    flags = "".join(letter for flag, letter in _FLAGS.items() if protected.flags & flag)
    pattern = f"(?{flags}:{protected.pattern}{chr(10) * ('x' in flags)})(?<=\\S)"
    if protected.match(""):
        raise ValueError(f"the protected pattern {protected.pattern!r} matches where there is nothing. Use + for *.")
    try:
        Regex(f"(?={pattern})")
    except Exception as error:  # The library raises no narrower class.
        raise ValueError(f"a tokenizer cannot store the protected pattern {protected.pattern!r}: {error}") from None
    return pattern
