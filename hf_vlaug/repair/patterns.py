"""Pieces of the patterns that repair words, in the syntax of Oniguruma.

A `Replace` step writes one fixed string. So a word is first marked, and each later step writes one letter, at the
place that `\\K` points to. A pattern that starts with a mark costs next to nothing where there is none.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

Rule = tuple[str, str]  # A pattern, and what takes its place.

# Unicode keeps these for a program's own use.
UNKNOWN, DISGUISED, CLOSE, KEEP, SHIELD, UNSHIELD = map(chr, range(0xFDD0, 0xFDD6))
CLEAR_MARKS: Rule = (f"[{UNKNOWN}-{UNSHIELD}]", "")

# No word is repaired in a run of text that is a link, a path, an address, a handle or a hashtag.
_LINK = r"\S{0,200}?(?://|[#=\\]|(?<!\p{L})@|(?<![^\w\s.~])/\w|\w\.(?:com|net|org|edu|gov|info|app|\p{L}\p{L})\b)"
# It matches from the start of such a run, or from the last word that was found in it, up to where a word may begin.
WORD_START = (
    rf"(?:(?<!\S)(?=\S)(?!{_LINK})|\G(?!\A)(?<=\S))\S{{0,60}}?"
    r"(?<![\p{L}\p{N}\p{M}$€£¢@&%\ufdd0-\ufdd5])(?<![\p{L}\p{N}][._:*!¡|]|\d-)"
)
WORD_END = r"(?![\p{L}\p{N}\p{M}$€£¢%\ufdd0-\ufdd5]|(?:[._:]|[*!¡|@]+)[\p{L}\p{N}]|-\d|['’](?![stST]\b)\p{L})"


def any_of(options: Iterable[Sequence[str]]) -> str:
    """Return a pattern for any of the options, each a word or a sequence of patterns, with shared beginnings merged."""
    ordered = sorted(set(map(tuple, options)))
    return _branches(ordered, 0) if ordered else "(?!)"


def _branches(options: list[tuple[str, ...]], depth: int) -> str:
    if len(options) == 1:
        return "".join(options[0][depth:])
    may_end = len(options[0]) == depth
    heads: dict[str, list[str]] = {}
    for head, own in groupby(options[may_end:], itemgetter(depth)):
        heads.setdefault(_branches(list(own), depth + 1), []).append(head)
    found = []
    for tail, own_heads in heads.items():
        are_letters = all(len(head) == 1 for head in own_heads)
        found += [one_of(own_heads) + tail] if are_letters else [head + tail for head in own_heads]
    either = "|".join(found)
    if may_end:
        return f"{either}?" if len(either) == 1 else f"(?:{either})?"
    return either if len(found) == 1 else f"(?:{either})"


def one_of(characters: Iterable[str]) -> str:
    """Return a class of characters that mean nothing special inside one."""
    ordered = sorted(set(characters))
    if len(ordered) == 1 and ordered[0].isalnum():
        return ordered[0]
    runs = ([own for _, own in run] for _, run in groupby(enumerate(ordered), lambda own: ord(own[1]) - own[0]))
    return "[{}]".format("".join(f"{run[0]}-{run[-1]}" if len(run) > 3 else "".join(run) for run in runs))


def either_case(letter: str) -> str:
    return one_of(letter + capital_of(letter))


def capital_of(letter: str) -> str:
    return capital if len(capital := letter.upper()) == 1 else ""
