"""A row's original strings, with the changes that a search has made so far."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

from hf_vlaug.text.edits import Edit, apply_edits
from hf_vlaug.text.sites import Site

Texts = tuple[str, ...]  # One string, or the two of a pair.
Change = tuple[Site, str]  # The empty word deletes.
_WORD_AND_SPACE, _SPACE_AND_WORD = re.compile(r"\S+\s*"), re.compile(r"\s*\S+")
_LONGEST_WORD = 30  # Bounds how much of a long text is searched for a site's neighbours.


def as_change(edit: Edit, is_aside: bool = False) -> Change:
    return Site(edit.side, edit.start, edit.end, "exact", is_aside=is_aside), edit.text


@dataclass(frozen=True)
class Draft:
    """`changes` maps a site to its new word; the empty word deletes. Sites always refer to `originals`."""

    originals: Texts
    changes: Mapping[Site, str] = field(default_factory=dict)

    @classmethod
    def of_edits(cls, originals: Texts, edits: Iterable[Edit]) -> "Draft":
        return cls(originals, dict(map(as_change, edits)))

    def changed(self, site: Site, word: str) -> "Draft":
        """Return a copy with `word` at `site`, in place of any earlier change there."""
        return Draft(self.originals, {**self.changes, site: word})

    def reverted(self, site: Site) -> "Draft":
        return Draft(self.originals, {other: word for other, word in self.changes.items() if other != site})

    def original_word(self, site: Site) -> str:
        return self.originals[site.side][site.start : site.end]

    @cached_property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(site.edit(self.originals[site.side], word) for site, word in sorted(self.changes.items()))

    @cached_property
    def texts(self) -> Texts:
        return tuple(apply_edits(original, self.edits, side) for side, original in enumerate(self.originals))

    @property
    def asides(self) -> list[list[str]]:
        """The words that each aside adds. One that takes over a sentence's capital ends in the old first word."""
        return [
            new.replace(",", " ").lower().split()[: None if site.is_gap else -1]
            for site, new in self.changes.items()
            if site.is_aside
        ]

    def without_asides(self) -> "Draft":
        return Draft(self.originals, {site: new for site, new in self.changes.items() if not site.is_aside})

    @property
    def has_clash(self) -> bool:
        """Tell whether two edits overlap, or a word is inserted where one was deleted."""
        return any(
            first.side == second.side and first.end + ({first.kind, second.kind} == {"insert", "delete"}) > second.start
            for first, second in pairwise(self.edits)
        )

    def locate(self, site: Site) -> tuple[int, int]:
        """Return the span that `site` covers in the current text. It is empty for an unused gap or a deleted word."""
        if not self.changes:
            return site.start, site.end
        sites, growths = self._growths
        place = bisect_left(sites, site)
        shift = growths[place] - growths[bisect_left(sites, (site.side,))]
        if site in self.changes:
            edit = self.edits[place]
            start = edit.start + shift + edit.text.startswith(" ")
            return start, start + len(edit.text.strip())
        return max(site.start + shift, 0), max(site.end + shift, 0)

    @cached_property
    def _growths(self) -> tuple[list[Site], list[int]]:
        """The changed sites in order, and how many characters the edits before each have added."""
        growths = (len(edit.text) - (edit.end - edit.start) for edit in self.edits)
        return sorted(self.changes), list(accumulate(growths, initial=0))

    def surroundings(self, site: Site, words: int) -> tuple[str, str]:
        """Return the current text on each side of `site`, up to `words` words each way."""
        text, (start, end) = self.texts[site.side], self.locate(site)
        reach = words * _LONGEST_WORD
        before, after = text[max(start - reach, 0) : start], text[end : end + reach]
        return "".join(_WORD_AND_SPACE.findall(before)[-words:]), "".join(_SPACE_AND_WORD.findall(after)[:words])

    def excerpt(self, site: Site, words: int) -> Texts:
        """Return the current texts, with the side that holds `site` cut down to the words around it."""
        before, after = self.surroundings(site, words)
        start, end = self.locate(site)
        cut = before + self.texts[site.side][start:end] + after
        return tuple(cut if side == site.side else text for side, text in enumerate(self.texts))
