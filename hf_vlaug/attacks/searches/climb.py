"""Hill-climbing: try edits, keep each that helps, and stop at a success.

A proposer says which edits there are, and a ranker which of them to try next.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.proposers.base import Proposer
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site, claimed

LEAST_STEP = 0.01  # The share of the margin that an edit must gain to be kept.
_FIRST_TRIES = 2


class KeptEdit(NamedTuple):
    """An edit of the draft, and what it added to the margin."""

    change: Change
    worth: float


class Climb:
    """One row's way up. A site has one edit at most."""

    def __init__(self, row: AttackedRow, proposer: Proposer, spent: Set[Change], margin: float) -> None:
        self.row, self.proposer, self.spent = row, proposer, spent
        self.draft, self.margin = row.original, margin
        self.taken: dict[Site, KeptEdit] = {}
        self.success: Draft | None = None

    def attempt(self, site: Site, change: Change) -> Steps[float | None]:
        """Run one more edit, and keep it if it helps. Return its margin, or None if it may not be made."""
        row, kept = self.row, self._making_room(site)
        claim = set(claimed(site, change[0].end, change[1]))
        for other, ((edited, text), _) in kept.items():
            if other.side == site.side and not claim.isdisjoint(claimed(other, edited.end, text)):
                return None
        draft = (rest := self._draft_of(kept)).changed(*change)
        if not row.is_within_limits(draft) or (yield from row.reads_alike(draft, rest)):
            return None
        is_success = yield from row.is_success(draft)
        (margin,) = yield from row.margins([draft])
        if is_success:
            self.success = yield from row.pruned(draft)
        elif self.margin * (1 - LEAST_STEP) < margin <= 0 and (yield from row.passes_guards(draft)):
            worth = margin - self.margin + sum(own.worth for at, own in self.taken.items() if at not in kept)
            self.draft, self.margin, self.taken = draft, margin, kept | {site: KeptEdit(change, worth)}
        return margin

    def draft_without(self, site: Site) -> Draft:
        """Return the draft to which a new edit at `site` would be added."""
        return self._draft_of(self._making_room(site))

    def _draft_of(self, taken: dict[Site, KeptEdit]) -> Draft:
        return Draft(self.draft.originals, dict(own.change for own in taken.values()))

    def _making_room(self, site: Site) -> dict[Site, KeptEdit]:
        """A site's own edit gives way to a new one or, once the budget is spent, the one that did least."""
        if site not in self.taken and len(self.taken) >= self.row.max_edits:
            site = min(self.taken, key=lambda other: self.taken[other].worth)
        return {other: own for other, own in self.taken.items() if other != site}


class Ranker(SearchPart, ABC):
    takes_gradients = False

    @abstractmethod
    def lead(self, climb: Climb) -> Steps[Draft | None]:
        """Choose the edits to try, until there is a success or no hope of one."""


class HillClimb(Search):
    """With several proposers, each has a climb of its own, so the search is as strong as the best of them alone.

    Args:
        finalists: After a few tries with each proposer, only so many of the most harmful go on.
    """

    def __init__(self, ranker: Ranker, *proposers: Proposer, finalists: int | None = None) -> None:
        super().__init__(ranker, *proposers)
        self.ranker, self.proposers, self.takes_gradients = ranker, proposers, ranker.takes_gradients
        self._finalists = finalists

    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        return next(iter((yield from self.find_each(row, spent, wants_all=False)).values()), None)

    def find_each(self, row: AttackedRow, spent: Set[Change], wants_all: bool) -> Steps[dict[Proposer, Draft]]:
        """The climbs share the row's queries. One that runs out goes on with what the others leave."""
        (margin,) = yield from row.margins([row.original])
        found, start = dict[Proposer, Draft](), row.rng.getstate()

        def run_each(proposers: Sequence[Proposer], queries: Callable[[int], float]) -> Steps[list[Proposer]]:
            """Return those that ran out, the most harmful first. `queries` is told how many are still to run."""
            cut_short = []
            for number, proposer in enumerate(proposers):
                if (wants_all or not found) and row.queries_left >= 1:
                    row.rng.setstate(start)  # It then meets the same drafts again, whose answers cost nothing.
                    climb = Climb(row, proposer, spent, margin)
                    with row.spending_at_most(queries(len(proposers) - number)):
                        if draft := (yield from self.ranker.lead(climb)):
                            found[proposer] = draft
                        elif row.queries_left < 1:
                            cut_short.append(climb)
            return [climb.proposer for climb in sorted(cut_short, key=lambda climb: -climb.margin)]

        proposers: Sequence[Proposer] = self.proposers
        if self._finalists and len(proposers) > 1 and not wants_all:
            proposers = (yield from run_each(proposers, lambda _: _FIRST_TRIES))[: self._finalists]
        yield from run_each((yield from run_each(proposers, lambda left: row.queries_left / left)), lambda _: math.inf)
        return found
