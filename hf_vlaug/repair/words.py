"""All the rules that repair words, in their order."""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

from tokenizers import Regex

from hf_vlaug.repair.lexicon import Lexicon
from hf_vlaug.repair.patterns import CLEAR_MARKS, CLOSE, SHIELD, UNKNOWN, UNSHIELD, WORD_END, WORD_START, Rule, any_of
from hf_vlaug.repair.respelling import respelling_rules
from hf_vlaug.repair.slips import MASK, Misspelling, sure_misspellings
from hf_vlaug.repair.spacing import joined_rules, spelt_out_rules, split_rules
from hf_vlaug.repair.unmasking import unmasking_rules
from hf_vlaug.text.protection import Protected

_MOST_BYTES, _LEAST_ROOM, _BYTES_A_MISSPELLING = 2_850_000, 500_000, 8
_UNMASKED_MISSPELLINGS = 10_000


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
        either = "|".join(map(_pattern_of, protected))
        yield rf"(?:{either})\K", UNSHIELD
        yield f"(?=(?:{either}){UNSHIELD})", SHIELD
        start += f"(?<!{SHIELD}[^{UNSHIELD}]{{0,200}})"
    yield from spelt_out_rules(lexicon, start)
    yield from split_rules(lexicon, start)
    usual = (typed for typed, own in misspellings.items() if own.nearer == own.word and MASK not in typed)
    yield from unmasking_rules(lexicon, list(islice(usual, _UNMASKED_MISSPELLINGS)), start)
    # A capital marks a name, but for a sentence's first word. A tagger's words come one by one, with no space.
    first = r"[\p{Ll}\p{Lo}]" if lexicon.language != "de" else r"\p{L}"
    first += r"|(?:(?<![\s\S])|(?<=[.!?]\s|\n))\p{Lu}(?=\p{L}{5}\S* )"
    is_word = rf"(?=(?:{first})[\p{{Ll}}\p{{Lo}}*]+[\p{{Ll}}\p{{Lo}}]{WORD_END})"
    yield rf"{start}\K{is_word}(?!(?i:{any_of(lexicon.common)})\b(?!\*+\w))", UNKNOWN
    yield rf"{UNKNOWN}[\p{{L}}*]*\p{{L}}\K", CLOSE
    yield from joined_rules(lexicon, misspellings)


def _pattern_of(protected: Protected) -> str:
    if isinstance(protected, str):
        return r"(?<!\w)(?i:{})(?!\w)".format(r"\s+".join(map(re.escape, protected.split())))
    pattern = f"(?{'i' * bool(protected.flags & re.IGNORECASE)}:{protected.pattern})"
    try:
        Regex(f"(?={pattern})")
    except Exception as error:  # The library raises no narrower class.
        raise ValueError(f"a tokenizer cannot store the protected pattern {protected.pattern!r}: {error}") from None
    return pattern
