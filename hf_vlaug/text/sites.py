"""The places in a text where an edit may go: its plain words, and the gaps between words."""

from collections.abc import Collection, Iterable, Sequence
from itertools import starmap
from typing import Any, Literal, NamedTuple

import regex

from hf_vlaug.text.edits import Edit
from hf_vlaug.text.words import APOSTROPHES, find_words

Case = Literal["lower", "title", "upper", "exact"]  # An exact site takes its new text as it is, spaces and all.
_CLOSERS = "\"'”’)]*"
_SENTENCE_BREAK = regex.compile(r"[.!?…\n>]")
_CAPITALISED = regex.compile(r"[^\w]{0,4}(?!I\b)[\p{Lu}\p{Lt}]")
_OPENERS = "\"'“‘([*"
_FENCE = regex.compile(r"^(?:```++|~~~++)", regex.MULTILINE)


class _Word(NamedTuple):
    start: int
    end: int
    is_plain: bool


class FixedCaseWord(str):
    """A word that keeps its capitals wherever it is put, as "iPhone" does."""


class Site(NamedTuple):
    """A word of the original text, or a gap (`start == end`). A word put in a gap is written as `template` says.

    An aside, such as "to be honest", only adds words that say nothing.
    """

    side: int
    start: int
    end: int
    case: Case
    template: str = "{}"
    is_aside: bool = False

    @property
    def is_gap(self) -> bool:
        return self.start == self.end

    def spell(self, word: str) -> str:
        """Write `word` in the letter case of this place."""
        if self.case == "exact" or isinstance(word, FixedCaseWord):
            return word
        if self.case == "upper":
            return word.upper()
        return word.capitalize() if self.case == "title" else word.lower()

    def edit(self, original: str, word: str) -> Edit:
        """Return the edit that puts `word` here. The empty word deletes."""
        if word:
            kind: Literal["insert", "replace"] = "insert" if self.is_gap else "replace"
            return Edit(kind, self.start, self.end, self.template.format(self.spell(word)), self.side)
        if self.case == "exact":
            return Edit("delete", self.start, self.end, "", self.side)
        # A deleted word takes one space with it.
        before, after = original[self.start - 1 : self.start], original[self.end : self.end + 1]
        if after == " " and (before.isspace() or before in _OPENERS):
            return Edit("delete", self.start, self.end + 1, "", self.side)
        return Edit("delete", self.start - (before == " "), self.end, "", self.side)


def claimed(site: Any, end: int, text: str) -> range:
    """Return the offsets that an edit of a site's word keeps from others, if it writes `text` up to `end`."""
    return range(site.start, max(site.end, end) + (text == ""))


def find_sites(
    text: str, side: int = 0, protected: Iterable[tuple[int, int]] = (), reserved: Collection[str] = ()
) -> list[Site]:
    """List the sites of `text` in order. None touches a `protected` span or cuts a `reserved` string."""
    words = list(starmap(_Word, find_words(text, reserved)))
    sites = []
    for index, word in enumerate(words):
        gap_case = _case_of_gap(text, words, index)
        if gap_case == "upper" or not _opens_with_a_capital(text, words, index):
            sites.append(Site(side, word.start, word.start, gap_case, "{} "))
        if word.is_plain:
            sites.append(Site(side, word.start, word.end, _case_of_word(text[word.start : word.end], gap_case)))
        # Where only spaces follow, the next word's own gap is the same place.
        if index + 1 == len(words) or not text[word.end : words[index + 1].start].isspace():
            sites.append(Site(side, word.end, word.end, "upper" if gap_case == "upper" else "lower", " {}"))
    # Offsets are doubled, so that even a one-letter phrase has one strictly inside it.
    inside = {offset for start, end in protected for offset in range(2 * start + 1, 2 * end)}
    # A word on the line of a code fence would undo the fence.
    inside.update(2 * edge for fence in _FENCE.finditer(text) for edge in fence.span())
    return [
        site
        for site in sites
        if inside.isdisjoint(range(2 * site.start, 2 * site.end + 1)) and not _joins_a_word(text, site)
    ]


def _joins_a_word(text: str, site: Site) -> bool:
    """Tell whether a word put in this gap would touch the letters beside it."""
    if not site.is_gap:
        return False
    if site.template == "{} ":
        return text[site.start - 1 : site.start].isalnum() or text[site.start] in APOSTROPHES
    return text[site.end : site.end + 1].isalnum()


def _case_of_word(word: str, gap_case: Case) -> Case:
    if len(word) == 1 and word.isupper():  # "I" and "A" say nothing about their place.
        return gap_case
    if word.isupper():
        return "upper"
    return "title" if word[0].isupper() else "lower"


def _case_of_gap(text: str, words: Sequence[_Word], index: int) -> Case:
    """Return the case of a word put before `words[index]`."""
    word = words[index]
    nearby = [text[other.start : other.end] for other in words[max(index - 1, 0) : index + 2]]
    cased = [other for other in nearby if other.lower() != other.upper()]
    if any(len(other) > 1 for other in cased) and all(other.isupper() for other in cased):
        return "upper"
    return "title" if text[word.start].isupper() and _starts_sentence(text, words, index) else "lower"


def _starts_sentence(text: str, words: Sequence[_Word], index: int) -> bool:
    if index == 0:
        return True
    previous, start = words[index - 1], words[index].start
    ending = text[previous.start : previous.end].rstrip(_CLOSERS)[-1:]  # A link takes its full stop with it.
    return _SENTENCE_BREAK.search(ending + text[previous.end : start]) is not None


def _opens_with_a_capital(text: str, words: Sequence[_Word], index: int) -> bool:
    """Tell whether a word put before `words[index]` would leave its capital in mid-sentence. "I" keeps its own."""
    start, end, _ = words[index]
    if _CAPITALISED.match(text, start, end) is None:
        return False
    # Any mark but a comma may open a sentence: a colon, a quotation mark, a bullet, an emoji.
    return index == 0 or not words[index - 1].is_plain or text[words[index - 1].end : start].strip(" ,") != ""
