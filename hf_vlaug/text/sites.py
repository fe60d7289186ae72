"""The places in a text where an edit may go: its plain words, and the gaps between words."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from hf_vlaug.text.edits import Edit
from hf_vlaug.text.words import Word, find_words

Case = Literal["lower", "title", "upper"]
_OPENERS = "\"'“‘([*"


class Site(NamedTuple):
    """A word of the original text, or a gap (`start == end`). A word put in a gap is written as `template` says."""

    side: int
    start: int
    end: int
    case: Case
    template: str = "{}"

    @property
    def is_gap(self) -> bool:
        return self.start == self.end

    def spell(self, word: str) -> str:
        """Write `word` in the letter case of this place."""
        if self.case == "upper":
            return word.upper()
        return word.capitalize() if self.case == "title" else word.lower()

    def edit(self, original: str, word: str) -> Edit:
        """Return the edit that puts `word` here. The empty word deletes."""
        if word:
            kind: Literal["insert", "replace"] = "insert" if self.is_gap else "replace"
            return Edit(kind, self.start, self.end, self.template.format(self.spell(word)), self.side)
        # A deleted word takes one space with it.
        before, after = original[self.start - 1 : self.start], original[self.end : self.end + 1]
        if after == " " and (before.isspace() or before in _OPENERS):
            return Edit("delete", self.start, self.end + 1, "", self.side)
        return Edit("delete", self.start - (before == " "), self.end, "", self.side)


def find_sites(
    text: str, side: int = 0, protected: Iterable[tuple[int, int]] = (), reserved: Iterable[str] = ()
) -> list[Site]:
    """List the sites of `text` in order. None touches a `protected` span or cuts a `reserved` string."""
    words = list(find_words(text, reserved))
    sites = []
    for index, word in enumerate(words):
        gap_case = _case_of_gap(text, words, index)
        sites.append(Site(side, word.start, word.start, gap_case, "{} "))
        if word.is_plain:
            sites.append(Site(side, word.start, word.end, _case_of_word(text[word.start : word.end], gap_case)))
        # Where only spaces follow, the next word's own gap is the same place.
        if index + 1 == len(words) or not text[word.end : words[index + 1].start].isspace():
            sites.append(Site(side, word.end, word.end, "upper" if gap_case == "upper" else "lower", " {}"))
    # Offsets are doubled, so that even a one-letter phrase has one strictly inside it.
    inside = {offset for start, end in protected for offset in range(2 * start + 1, 2 * end)}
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
        return text[site.start - 1 : site.start].isalnum() or text[site.start] in "'’"
    return text[site.end : site.end + 1].isalnum()


def _case_of_word(word: str, gap_case: Case) -> Case:
    if len(word) == 1 and word.isupper():  # "I" and "A" say nothing about their place.
        return gap_case
    if word.isupper():
        return "upper"
    return "title" if word[0].isupper() else "lower"


def _case_of_gap(text: str, words: Sequence[Word], index: int) -> Case:
    """Return the case of a word put before `words[index]`."""
    word = words[index]
    nearby = [text[other.start : other.end] for other in words[max(index - 1, 0) : index + 2]]
    cased = [other for other in nearby if other.lower() != other.upper()]
    if any(len(other) > 1 for other in cased) and all(other.isupper() for other in cased):
        return "upper"
    starts_sentence = index == 0 or any(mark in text[words[index - 1].end : word.start] for mark in ".!?\n>")
    return "title" if starts_sentence and text[word.start].isupper() else "lower"
