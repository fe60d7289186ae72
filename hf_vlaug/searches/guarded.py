"""The search of the `safe` preset: creep up on the boundary by mild edits, each of which the guards have passed.

The edit that moves the victim most is usually an opposite, so searching for it wastes the guards' time. Here only
mild edits are offered at all. Each round estimates many of them cheaply, and runs the few that promise most.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import islice

from hf_vlaug.rows.queried import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.mild_edits import is_editable, mild_edits, promise
from hf_vlaug.searches.ranked import RankedSearch
from hf_vlaug.searches.ranking import Ranker
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.classifier import Gradient

# Tuned on SST-2's dev rows. Pairs are for the first round, and for each later one.
_NEW_WORDS = (6, 3)
_NEW_GAPS = (2, 1)
_ESTIMATED_AGAIN = 20
_TRIES_A_ROUND = 5
_TRIES_A_SITE = 2
_STEPS_A_ROUND = 2
_IDLE_ROUNDS = 2
_LEAST_STEP = 0.02  # As a share of the margin. A smaller step is not worth an edit, or the guards' time.


class GuardedSearch(RankedSearch):
    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        return _Climb(self.ranker, row, spent).run()


class _Climb:
    def __init__(self, ranker: Ranker, row: Row, spent: Set[Change]) -> None:
        self._ranker = ranker
        self._row = row
        self._draft = row.original
        self._margin = -math.inf
        self._tried = set(spent)
        self._opened: set[Site] = set()
        self._weights: dict[Change, float] = {}

    def run(self) -> Steps[Draft | None]:
        row = self._row
        (self._margin,) = yield from row.margins([row.original])
        gradient = yield from row.gradient(row.original)
        assert gradient  # The first one is always at hand.
        sites = self._next_sites(gradient)
        ranked: list[Change] = []
        idle = 0
        while idle < _IDLE_ROUNDS:
            sites = [site for site in sites if is_editable(self._draft, site)]
            new = yield from mild_edits(self._ranker, row, self._draft, sites)
            self._weights |= new
            changes = [*self._open(new), *islice(self._open(ranked), _ESTIMATED_AGAIN)]
            estimate = yield from self._ranker.estimate(row, self._draft, changes)
            if estimate is None:
                return None
            sites = self._next_sites(estimate.gradient)
            gains = dict(zip(changes, estimate.gains, strict=True))
            ranked = sorted(
                changes, key=lambda change: -self._weights[change] * promise(gains[change], self._margin, row.unit)
            )
            before = self._margin
            if (yield from self._advance([change for change in ranked if gains[change] > -_LEAST_STEP * before / 2])):
                return (yield from row.pruned(self._draft))
            idle = 0 if self._margin > before else idle + 1
        return None

    def _next_sites(self, gradient: Gradient) -> list[Site]:
        """Take the most sensitive words and gaps that have not been looked at. `gradient` is the current draft's."""
        row, draft, kinds, later = self._row, self._draft, self._ranker.settings.edit_kinds, bool(self._opened)
        words = [place.site for place in self._ranker.words(row, draft, gradient)] if {*kinds} != {"insert"} else []
        gaps = self._ranker.gaps(row, draft, gradient) if "insert" in kinds else []
        sites: list[Site] = []
        for ranking, count in ((words, _NEW_WORDS[later]), (gaps, _NEW_GAPS[later])):
            sites += islice((site for site in ranking if site not in self._opened and is_editable(draft, site)), count)
        self._opened.update(sites)
        return sites

    def _open(self, changes: Iterable[Change]) -> Iterator[Change]:
        """One word stands for all at its site. Each is checked for itself before it is run."""
        verdicts: dict[tuple[Site, bool], bool] = {}
        for change in changes:
            if change not in self._tried:
                if (key := (change[0], bool(change[1]))) not in verdicts:
                    verdicts[key] = self._is_open(change)
                if verdicts[key]:
                    yield change

    def _is_open(self, change: Change) -> bool:
        return (
            change not in self._tried
            and is_editable(self._draft, change[0])
            and self._row.is_within_limits(self._draft.changed(*change))
        )

    def _advance(self, ranked: list[Change]) -> Steps[bool]:
        """Take up to a round's steps, and tell whether the draft is then a success."""
        row, steps = self._row, 0
        tries: Counter[Site] = Counter()
        for change in ranked:
            if tries.total() == _TRIES_A_ROUND or steps == _STEPS_A_ROUND:
                break
            if tries[change[0]] >= _TRIES_A_SITE or not self._is_open(change):
                continue
            tries[change[0]] += 1
            self._tried.add(change)
            draft = self._draft.changed(*change)
            if row.is_long and not (yield from row.passes_guards(draft)):  # There they cost less than the victim.
                continue
            (margin,) = yield from row.margins([draft])
            if (yield from row.is_success(draft)):
                self._draft = draft
                return True
            if self._margin * (1 - _LEAST_STEP) < margin <= 0 and (yield from row.passes_guards(draft)):
                self._draft, self._margin = draft, margin
                tries[change[0]], steps = _TRIES_A_SITE, steps + 1  # Its other estimates are now out of date.
        return False
