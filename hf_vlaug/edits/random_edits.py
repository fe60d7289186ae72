"""Draw random edits of some kinds: for a whole row, or at one site."""

import random
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from hf_vlaug.edits.chance import shuffled
from hf_vlaug.edits.kind import Kind
from hf_vlaug.text.edits import Edit, makes_a_formula
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.sites import claimed
from hf_vlaug.text.tagged import Tagged
from hf_vlaug.text.word_sites import WordSite, WordSites


class RandomEdits:
    """A kind is as likely as its weight says, and each of its styles as its share does."""

    def __init__(self, kinds: Sequence[Kind], protection: Protection) -> None:
        self._styles = [(kind, style) for kind in kinds for style in kind.styles]
        self._bounds = list(accumulate(kind.weight * share for kind in kinds for share in kind.styles.values()))
        self._protection = protection

    def edits(
        self, sides: Sequence[WordSites], count: int, rng: random.Random, tagged: Tagged | None = None
    ) -> list[Edit]:
        """Draw up to `count` that do not meet. The style is drawn before the word, so that rare ones get a turn."""
        edits: list[Edit] = []
        taken: tuple[set[int], set[int]] = set(), set()
        untried: dict[int, Iterator[WordSite]] = {}  # Each style meets each site once, however long the text.
        spent: set[int] = set()
        while len(edits) < count and len(spent) < len(self._styles):
            if (number := self._style(rng)) in spent:
                continue
            kind, style = self._styles[number]
            for site in untried.get(number) or untried.setdefault(number, _in_random_order(sides, kind, style, rng)):
                edit = None if site.start in taken[site.side] else self._draw(kind, style, site, rng)
                if not edit or not taken[site.side].isdisjoint(claim := claimed(site, edit.end, edit.text)):
                    continue
                if not tagged or (tagged.allows(edit, kind.respells(site, edit)) and tagged.after([*edits, edit])):
                    taken[site.side].update(claim)
                    edits.append(edit)
                    break
            else:
                spent.add(number)
        return sorted(edits, key=attrgetter("side", "start", "end"))

    def edit_at(self, site: WordSite, rng: random.Random) -> Edit | None:
        spent: set[int] = set()
        while len(spent) < len(self._styles):
            if (number := self._style(rng)) not in spent and (edit := self._draw(*self._styles[number], site, rng)):
                return edit
            spent.add(number)
        return None

    def _style(self, rng: random.Random) -> int:
        return bisect(self._bounds, rng.random() * self._bounds[-1], hi=len(self._bounds) - 1)

    def _draw(self, kind: Kind, style: str, site: WordSite, rng: random.Random) -> Edit | None:
        edit = kind.draw(site, style, rng)
        if not edit or not self._protection.allows_each(edit.text):
            return None
        is_first = edit.start == 0 or site.text[: edit.start].isspace()
        return None if is_first and makes_a_formula(site.text, edit.text + site.text[edit.end :]) else edit


def _in_random_order(sides: Sequence[WordSites], kind: Kind, style: str, rng: random.Random) -> Iterator[WordSite]:
    """Numbers run on from the first text into the second."""
    first, last, cue, size = sides[0], sides[-1], kind.cues.get(style), len(sides[0])
    numbers: Sequence[int] = range(sum(map(len, sides)))
    if cue:
        found = (
            (side, sites.number_at(hit.start()))
            for side, sites in enumerate(sides)
            for hit in cue.finditer(sites.lowered)
        )
        numbers = list(dict.fromkeys(number + side * size for side, number in found if number >= 0))
    for number in shuffled(numbers, rng):
        if site := first.get(number) if number < size else last.get(number - size):
            yield site
