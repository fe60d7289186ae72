"""The search of the `strong` preset: gradients propose, and real forward passes decide.

It is best-first over drafts. A visit to a draft tries a few waves of edits, and stops at the first success. The
best edit becomes a new draft. The old one stays queued, at a lower priority, with the sites that it has not tried,
so an easy row costs a handful of queries and a hard row gets a wide search.
"""

import heapq
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.word_ranking import WordRanking
from hf_vlaug.attacks.searches.word_scores import Scored, SiteGradient
from hf_vlaug.runtime.scheduler import Item, Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site


class Trial(NamedTuple):
    margin: float
    change: Change


class VisitRound(NamedTuple):
    """How many sites of each kind to take, how many words to try at each, and how many edits to verify in full."""

    replacements: int = 0
    deletions: int = 0
    insertions: int = 0
    words: int = 2
    verified: int | None = None


class VisitPlan(NamedTuple):
    """A step that closes the share `good_step` of the margin ends a visit before its later waves."""

    waves: tuple[VisitRound, ...]
    good_step: float


# Tuned on SST-2's dev rows, IMDB's training rows and SNLI's dev rows.
SHORT_PLAN = VisitPlan(
    (VisitRound(replacements=1), VisitRound(replacements=2), VisitRound(deletions=1, insertions=2)), good_step=1.0
)
LONG_PLAN = VisitPlan(
    (VisitRound(replacements=8, deletions=1, words=3, verified=3), VisitRound(insertions=3, verified=2)), 0.1
)
SPARE_VISITS = 12  # Beyond one for each edit of the budget.
_EXCERPT_WORDS = 8
_TRIED_AT_ONCE = 2
# The search ends once so many visits, or visits of so many tokens, have closed less than this share of the margin.
_IDLE_VISITS, _IDLE_TOKENS, _LEAST_PROGRESS = 15, 15_000, 0.01
_REVISIT_PENALTY = 0.15  # As a share of the original margin, so that it suits any scale of logits.


@dataclass
class _Node:
    """A draft, and the sites that it has yet to try, best first."""

    draft: Draft
    margin: float
    visits: int = 0
    words: list[SiteGradient] = field(default_factory=list)
    deletions: list[Site] = field(default_factory=list)
    gaps: list[Site] = field(default_factory=list)
    proposed: set[Change] = field(default_factory=set)


class BestFirstSearch(Search):
    takes_gradients = True

    def __init__(self, ranker: WordRanking) -> None:
        super().__init__(ranker)
        self.ranker = ranker

    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        return _BestFirst(self.ranker, row, spent).run()


class _BestFirst:
    def __init__(self, ranker: WordRanking, row: AttackedRow, spent: Set[Change]) -> None:
        self._ranker = ranker
        self._row = row
        self._spent = spent
        self._plan = LONG_PLAN if row.is_long else SHORT_PLAN

    def run(self) -> Steps[Draft | None]:
        row = self._row
        (start,) = yield from row.margins([row.original])
        order = count()
        queue = [(-start, next(order), _Node(row.original, start))]
        best = [(start, row.tokens_spent)]  # The highest margin after each visit.
        for _ in range(row.max_edits + SPARE_VISITS):
            if not queue or row.queries_left <= 0 or _is_stuck(best):
                break
            node = heapq.heappop(queue)[-1]
            successor = yield from self._visit(node)
            if successor and successor.margin > 0:
                return (yield from row.pruned(successor.draft))
            best.append((max(best[-1][0], successor.margin if successor else start), row.tokens_spent))
            if not node.visits or node.words or node.deletions or node.gaps:
                heapq.heappush(queue, (-node.margin - _REVISIT_PENALTY * node.visits * start, next(order), node))
            if successor:
                heapq.heappush(queue, (-successor.margin, next(order), successor))
        return None

    def _visit(self, node: _Node) -> Steps[_Node | None]:
        """Return a success or, failing that, the best step towards one."""
        trials: list[Trial] = []
        if not node.visits:
            yield from self._rank_sites(node)
        node.visits += 1
        for wave in self._plan.waves:
            changes = yield from self._propose(node, wave)
            if wave.verified is not None:
                changes = yield from self._screen(node.draft, changes, wave.verified)
            if found := (yield from self._try(node, changes, trials)):
                return found
        return (yield from self._best_step(node, trials, 0))

    def _try(self, node: _Node, changes: list[Change], trials: list[Trial]) -> Steps[_Node | None]:
        """Add `changes` to `trials`. Return a success, or a good step towards one."""
        # The first edits often succeed, which spares the others. A long text fills a batch alone.
        size = 1 if self._row.is_long or not (trials or node.draft.changes or node.visits > 1) else _TRIED_AT_ONCE
        for group in (changes[first : first + size] for first in range(0, len(changes), size)):
            margins = yield from self._row.margins([node.draft.changed(*change) for change in group])
            trials += map(Trial, margins, group)
            for margin, change in sorted(zip(margins, group, strict=True), reverse=True):
                if (yield from self._row.is_success(node.draft.changed(*change))):
                    return _Node(node.draft.changed(*change), margin)
        return (yield from self._best_step(node, trials, self._plan.good_step))

    def _best_step(self, node: _Node, trials: list[Trial], least: float) -> Steps[_Node | None]:
        for margin, change in sorted((trial for trial in trials if trial.margin <= 0), reverse=True):
            draft = node.draft.changed(*change)
            if margin > node.margin * (1 - least) and (yield from self._row.passes_guards(draft)):
                return _Node(draft, margin)
        return None

    def _rank_sites(self, node: _Node) -> Steps[None]:
        row, ranker, kinds = self._row, self._ranker, self._ranker.config.edit_kinds
        gradient = yield from row.gradient(node.draft)
        if gradient is None:
            return
        words = ranker.words(row, node.draft, gradient)
        node.words = [slope for slope in words if slope.site.is_gap or "replace" in kinds]
        if "delete" in kinds:
            node.deletions = ranker.deletions(row, words)
        if "insert" in kinds:
            node.gaps = ranker.gaps(row, node.draft, gradient)

    def _propose(self, node: _Node, wave: VisitRound) -> Steps[list[Change]]:
        row, draft = self._row, node.draft
        slopes = _take(node.words, wave.replacements)
        slopes += yield from self._ranker.blanks(row, draft, _take(node.gaps, wave.insertions))
        offers = yield from self._ranker.candidates(row, draft, slopes)
        changes = [(site, "") for site in _take(node.deletions, wave.deletions)]
        for slope, offer in zip(slopes, offers, strict=True):
            offered = ((slope.site, word) for word in _order(offer, slope))
            fresh = list(
                islice(
                    (change for change in offered if change not in self._spent and change not in node.proposed),
                    wave.words + 1,
                )
            )
            changes += fresh[: wave.words]
            # A site with words left goes to the back of its queue.
            if fresh[wave.words :] and slope.gradient.tokens.blanks:
                node.gaps.append(slope.site)
            elif fresh[wave.words :]:
                node.words.append(slope)
        node.proposed.update(changes)
        return [c for c in changes if c not in self._spent and row.is_within_limits(draft.changed(*c))]

    def _screen(self, draft: Draft, changes: list[Change], keep: int) -> Steps[list[Change]]:
        """Keep the edits that do most to an excerpt around each, which costs a fraction of the whole text."""
        excerpts = [
            Draft(version.excerpt(site, _EXCERPT_WORDS))
            for site, word in changes
            for version in (draft, draft.changed(site, word))
        ]
        if len(excerpts) < self._row.queries_left:  # Otherwise what is left is better spent on whole texts.
            margins = yield from self._row.margins(excerpts)
            gains = [after - before for before, after in zip(margins[::2], margins[1::2], strict=True)]
            changes = [change for _, change in sorted(zip(gains, changes, strict=True), reverse=True)]
        return changes[:keep]


def _is_stuck(best: list[tuple[float, float]]) -> bool:
    (start, _), (now, spent) = best[0], best[-1]
    idle = [tokens for margin, tokens in best if now - margin <= _LEAST_PROGRESS * abs(start)]
    return len(idle) > _IDLE_VISITS or spent - min(idle, default=spent) > _IDLE_TOKENS


def _order(offer: Scored, slope: SiteGradient) -> Iterator[str]:
    """Alternate between the two rankings, as each finds words that the other misses."""
    # What to insert hangs on the neighbours ("not"), so the local gradient leads there.
    scores = [offer.gains, offer.usual_gains] if slope.site.is_gap else [offer.usual_gains, offer.gains]
    seen = set()
    for index in np.argsort(-np.array(scores)).T.flat:
        if index not in seen:
            seen.add(index)
            yield offer.words[index]


def _take(queue: list[Item], size: int) -> list[Item]:
    taken, queue[:] = queue[:size], queue[size:]
    return taken
