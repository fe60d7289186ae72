"""Draw random edits for one row."""

import random
from collections.abc import Iterator, Sequence

from hf_vlaug.lexicon.spots import Spot
from hf_vlaug.proposers.kind import Kind, shuffled
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.protection import Protection


class Claims:
    """The edits of one copy of a row. No two meet, and none writes a protected word."""

    def __init__(self, protection: Protection) -> None:
        self.edits: list[Edit] = []
        self._protection = protection
        self._claimed: tuple[set[int], set[int]] = set(), set()

    def is_free(self, spot: Spot) -> bool:
        return spot.start not in self._claimed[spot.side]

    def take(self, spot: Spot, edit: Edit | None) -> bool:
        """Add the edit if it may be made."""
        if edit is None or not self._claimed[spot.side].isdisjoint(claim := spot.claim(edit)):
            return False
        if self._protection and not all(map(self._protection.allows, edit.text.split())):
            return False
        self._claimed[spot.side].update(claim)
        self.edits.append(edit)
        return True


def styles_by_chance(kinds: Sequence[Kind], rng: random.Random) -> Iterator[tuple[Kind, str]]:
    """Yield every style in random order. Each kind is as likely to come first, and a style as its share says."""
    styles = [(kind, style) for kind in kinds for style in kind.styles]
    weights = [share for kind in kinds for share in kind.styles.values()]
    while styles:
        (place,) = rng.choices(range(len(styles)), weights)
        del weights[place]
        yield styles.pop(place)


def random_edits(
    spots: Sequence[Spot], kinds: Sequence[Kind], count: int, protection: Protection, rng: random.Random
) -> list[Edit]:
    """The style is drawn before the spot, or else those that suit any word would crowd out the rest."""
    claims = Claims(protection)
    untried: dict[tuple[Kind, str], Iterator[Spot]] = {}  # Each style meets each spot once, however long the text.

    def add_one() -> bool:
        for kind, style in styles_by_chance(kinds, rng):
            for spot in untried.setdefault((kind, style), shuffled(spots, rng)):
                if claims.is_free(spot) and claims.take(spot, kind.draw(spot, style, rng)):
                    return True
        return False

    while len(claims.edits) < count and add_one():
        pass
    return sorted(claims.edits, key=lambda edit: (edit.side, edit.start, edit.end))
