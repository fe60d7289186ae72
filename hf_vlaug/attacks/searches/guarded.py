"""The search of the `safe` preset: creep up on the boundary by edits that are mild by construction.

The edit that moves the victim most is usually an opposite, so searching for it wastes the guards' time. Here only
mild edits are offered at all. Each round estimates many of them cheaply, and runs the few that promise most.
"""

import math
from collections import Counter
from collections.abc import Set
from itertools import islice

from hf_vlaug.attacks.rows.mild import MildRow
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.mild_edits import estimated, is_editable, is_worth_opening, mild_edits, phrases, promise
from hf_vlaug.attacks.searches.ranked import RankedSearch
from hf_vlaug.attacks.searches.ranking import Ranker
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.classifier import Gradient

# Tuned on SST-2's dev rows.
_WORDS_A_ROUND, _GAPS_A_ROUND = 3, 1
_ESTIMATED_AGAIN = 20
_TRIES_A_SITE = 2, 5  # Far from the boundary, and near it. A round has twice as many.
_IDLE_ROUNDS = 0, 2
_STEPS_A_ROUND = 3
_SPARE_TRIES = 2
# As shares of the margin: the least gain that is worth a try, an edit, and another round.
_LEAST_PROMISE, _LEAST_STEP, _LEAST_PROGRESS = 0.01, 0.02, 0.08
_NEAR = 1.1  # As a share of the victim's usual margin. Few rows beyond it can be flipped, so they get less time.


class GuardedSearch(RankedSearch):
    row_class = MildRow

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        return _Climb(self.ranker, row, spent).run()


class _Climb:
    def __init__(self, ranker: Ranker, row: Row, spent: Set[Change]) -> None:
        self._ranker = ranker
        self._row = row
        self._draft = row.original
        self._margin = -math.inf
        self._earlier: list[tuple[Draft, float]] = []
        self._tried = set(spent)
        self._opened: set[Site] = set()

    def run(self) -> Steps[Draft | None]:
        row, ranker = self._row, self._ranker
        (self._margin,) = yield from row.margins([row.original])
        gradient = yield from row.gradient(row.original)
        assert gradient  # The first one is always at hand.
        new, weights = phrases(ranker, row, gradient), dict[Change, float]()
        ranked: list[Change] = []
        seen, idle = row.original, 0
        while True:
            sites = self._next_sites(seen, gradient)
            new |= yield from mild_edits(ranker, row, self._draft, sites)
            weights |= new
            changes = [*filter(self._is_open, new), *islice(filter(self._is_open, ranked), _ESTIMATED_AGAIN)]
            if not changes and sites:
                continue
            if not changes or (estimate := (yield from estimated(ranker, row, self._draft, changes))) is None:
                return None
            gradient, new, before, seen = estimate.gradient, {}, self._margin, self._draft
            gains = dict(zip(changes, estimate.gains, strict=True))
            ranked = sorted(changes, key=lambda change: -weights[change] * promise(gains[change], before, row.unit))
            promising = [change for change in ranked if gains[change] > -_LEAST_PROMISE * before]
            spare = ranked[:_SPARE_TRIES] if seen is row.original else []  # So that every row has a hardest copy.
            if (yield from self._advance(promising or spare)):
                return (yield from row.pruned(self._draft))
            if (idle := idle + (self._margin <= before * (1 - _LEAST_PROGRESS))) > _IDLE_ROUNDS[self._is_near]:
                return None

    @property
    def _is_near(self) -> bool:
        return self._margin > -_NEAR * (self._row.rules.usual_margin or math.inf)

    def _next_sites(self, seen: Draft, gradient: Gradient) -> list[Site]:
        """Take the most sensitive words and gaps that have not been looked at. `gradient` is that of `seen`."""
        row, ranker, kinds = self._row, self._ranker, self._ranker.settings.edit_kinds
        words = [place.site for place in ranker.words(row, seen, gradient)] if {*kinds} != {"insert"} else []
        gaps = ranker.gaps(row, seen, gradient) if "insert" in kinds else []
        sites: list[Site] = []
        for ranking, count in ((words, _WORDS_A_ROUND), (gaps, _GAPS_A_ROUND)):
            fresh = (site for site in ranking if site not in self._opened)
            sites += islice((site for site in fresh if is_worth_opening(ranker, self._draft, site)), count)
        self._opened.update(sites)
        return sites

    def _is_open(self, change: Change) -> bool:
        return (
            change not in self._tried
            and is_editable(self._draft, change[0])
            and self._row.is_within_limits(self._draft.changed(*change))
        )

    def _advance(self, ranked: list[Change]) -> Steps[bool]:
        """Take up to a round's steps, and tell whether the draft is then a success."""
        row, steps, most = self._row, 0, _TRIES_A_SITE[self._is_near]
        tries: Counter[Site] = Counter()
        for change in ranked:
            if tries.total() >= 2 * most or steps == _STEPS_A_ROUND:
                break
            if tries[change[0]] >= most or not self._is_open(change):
                continue
            self._tried.add(change)
            draft = self._draft.changed(*change)
            tries[change[0]] += 1
            (margin,) = yield from row.margins([draft])
            if (yield from row.is_success(draft)):
                self._draft = draft
                return True
            if margin > 0:
                yield from self._undo_refused()
            elif margin > self._margin * (1 - _LEAST_STEP):
                steps += change[0] not in self._draft.changes
                self._earlier.append((self._draft, self._margin))
                self._draft, self._margin = draft, margin
        return False

    def _undo_refused(self) -> Steps[None]:
        """The guards seldom refuse a mild edit, so they read the steps only once a flip has been refused."""
        while self._earlier and not (yield from self._row.passes_guards(self._draft)):
            self._draft, self._margin = self._earlier.pop()
