"""The sites of a text's words, each with the text around it, as a kind of edit needs them."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from hf_vlaug.text.edits import Edit
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.sites import Site
from hf_vlaug.text.tagged import Tagged
from hf_vlaug.text.words import find_unspaced_letters, find_words

_TRAIL = re.compile(r"[,.!?]*+ ?")
_SPLIT_NEGATION = re.compile(r" n['’]t\b", re.IGNORECASE)  # Tokenised text writes "ca n't".
_LONGEST_WORD = 40


@dataclass(slots=True, eq=False)
class WordSite:
    """The site of a word, or of one letter of a script without spaces.

    An edit here may reach up to `limit`: over the next word if that may be edited, or else over the marks after it.
    """

    text: str
    side: int
    start: int
    end: int
    word: str
    is_unspaced: bool
    _sites: "WordSites"
    _number: int

    @property
    def plain(self) -> Site:
        return Site(self.side, self.start, self.end, "lower")

    @property
    def is_tokenised(self) -> bool:
        return self._sites.is_tokenised

    @property
    def limit(self) -> int:
        return self.end if self.is_unspaced else self._sites.limit(self._number)

    @property
    def after(self) -> str:
        return self.text[self.end : self.limit]

    @property
    def previous(self) -> str:
        """The word before, in lower case and with its marks."""
        return "".join(self.text[max(self.start - _LONGEST_WORD, 0) : self.start].split()[-1:]).lower()

    def edit(self, start: int, end: int, text: str) -> Edit:
        return Edit("insert" if start == end else "replace" if text else "delete", start, end, text, self.side)

    def respelt(self, edit: Edit, end: int) -> str:
        """Return the text from here to `end` or the edit's end, with the edit made."""
        return (self.text[self.start : edit.start] + edit.text + self.text[edit.end : end]).strip()


class WordSites:
    """A text's sites by number, in order: no negation, number or what is `protected`. Some numbers have none.

    Noise reads few of them, so each is looked at only when it is asked for.
    """

    def __init__(
        self,
        text: str,
        side: int = 0,
        language: str | None = "en",
        protected: Sequence[tuple[int, int]] = (),
        reserved: Collection[str] = (),
        tagged: Tagged | None = None,
    ) -> None:
        self.text, self.side, self._language = text, side, language
        self.is_tokenised = tagged is not None and tagged.running is None
        protected = [*protected, *tagged.closed(to_slips=True)] if tagged else protected
        self._closed = {offset for start, end in protected for offset in range(start, end)}
        self._words: Sequence[tuple[int, int, bool | None]] = find_words(text, reserved)
        if not text.isascii() and (letters := list(find_unspaced_letters(text, reserved))):
            plain = (word for word in self._words if word[2])
            self._words = sorted([*plain, *((start, end, None) for start, end in letters)])

    def __len__(self) -> int:
        return len(self._words)

    def __iter__(self) -> Iterator[WordSite]:
        return filter(None, map(self.get, range(len(self))))

    @property
    def lowered(self) -> str:
        """The text in lower case, with the same offsets."""
        return self.text.replace("İ", "i").lower()

    def number_at(self, offset: int) -> int:
        return bisect_right(self._words, (offset, len(self.text) + 1)) - 1

    def get(self, number: int) -> WordSite | None:
        if not self._is_open(number):
            return None
        start, end, is_plain = self._words[number]
        return WordSite(self.text, self.side, start, end, self.text[start:end], is_plain is None, self, number)

    def limit(self, number: int) -> int:
        end = self._words[number][1]
        limit = _TRAIL.match(self.text, end).end()  # type: ignore[union-attr]
        if self._closed and not self._closed.isdisjoint(range(end, limit)):
            return end
        is_next = (
            self.text[end:limit] == " " and self._is_open(number + 1) and self._words[number + 1][::2] == (limit, True)
        )
        return self._words[number + 1][1] if is_next else limit

    def _is_open(self, number: int) -> bool:
        if not 0 <= number < len(self._words):
            return False
        start, end, is_plain = self._words[number]
        return not (
            is_plain is False
            or end - start > _LONGEST_WORD
            or is_fixed(self.text[start:end], self._language)
            or _SPLIT_NEGATION.match(self.text, end)
            or (self._closed and not self._closed.isdisjoint(range(start, end)))
        )
