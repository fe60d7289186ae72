"""The search of the `safe` and `strong` presets: gradients propose, and real forward passes decide.

It is best-first over drafts. A visit to a draft tries a few waves of edits, and stops at the first success. The
best edit becomes a new draft. The old one stays queued, at a lower priority, with the places that it has not tried,
so an easy row costs a handful of queries and a hard row gets a wide search.
"""

import heapq
from collections.abc import Set
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

from hf_vlaug.attacks.plans import GOOD_CARRIED_STEP, Wave, choose_plan
from hf_vlaug.attacks.proposals import Candidates, Change, Place, Proposer
from hf_vlaug.attacks.row import Row
from hf_vlaug.attacks.scheduler import Item, Steps
from hf_vlaug.attacks.scores import standardised
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site


class Trial(NamedTuple):
    margin: float
    change: Change


_LONG_FROM_TOKENS = 64
_EXCERPT_WORDS = 8
_REVISIT_PENALTY = 0.15  # As a share of the original margin, so that it suits any scale of logits.


@dataclass
class _Node:
    """A draft, and the places that it has yet to try, best first."""

    draft: Draft
    margin: float
    visits: int = 0
    words: list[Place] = field(default_factory=list)
    deletions: list[Site] = field(default_factory=list)
    gaps: list[Site] = field(default_factory=list)
    carried: list[Change] = field(default_factory=list)
    proposed: set[Change] = field(default_factory=set)


class VerifiedSearch:
    def __init__(self, proposer: Proposer, row: Row, spent: Set[Change]) -> None:
        self._proposer = proposer
        self._row = row
        self._spent = spent
        self._is_guarded = proposer.config.min_entailment is not None
        editable = sum(span is not None and span.side in row.sides for span in row.tokens.spans)
        self._is_long = editable >= max(_LONG_FROM_TOKENS, len(row.tokens.ids) / 2)
        self._plan = choose_plan(self._is_long, self._is_guarded)

    def run(self) -> Steps[Draft | None]:
        """Return a draft that fools the victim and makes none of the `spent` changes, or None."""
        row = self._row
        (start,) = yield from row.margins([row.original])
        order = count()
        queue = [(-start, next(order), _Node(row.original, start))]
        for _ in range(row.max_edits + self._plan.spare_visits):
            if not queue or row.queries_left <= 0:
                break
            node = heapq.heappop(queue)[-1]
            successor = yield from self._visit(node)
            if successor and successor.margin > 0:
                return (yield from self._prune(successor.draft))
            if not node.visits or node.words or node.deletions or node.gaps:
                heapq.heappush(queue, (-node.margin - _REVISIT_PENALTY * node.visits * start, next(order), node))
            if successor:
                heapq.heappush(queue, (-successor.margin, next(order), successor))
        return None

    def _visit(self, node: _Node) -> Steps[_Node | None]:
        """Return a success or, failing that, the best step towards one."""
        trials: list[Trial] = []
        carried, node.carried = [c for c in node.carried if self._row.is_within_limits(node.draft.changed(*c))], []
        node.proposed.update(carried)
        if found := (yield from self._try(node, carried, trials, GOOD_CARRIED_STEP)):
            return found
        if not node.visits:
            yield from self._rank_places(node)
        node.visits += 1
        for wave in self._plan.waves:
            changes = yield from self._propose(node, wave)
            if wave.verified is not None:
                changes = yield from self._screen(node.draft, changes, wave.verified)
            if found := (yield from self._try(node, changes, trials, self._plan.good_step)):
                return found
        return (yield from self._best_step(node, trials, self._plan.least_step))

    def _try(self, node: _Node, changes: list[Change], trials: list[Trial], good_step: float) -> Steps[_Node | None]:
        """Add `changes` to `trials`. Return a success, or a step that closes the share `good_step` of the margin."""
        # A long text fills a batch alone, so nothing is gained by trying its edits together.
        for group in [[change] for change in changes] if self._is_long else [changes]:
            margins = yield from self._row.margins([node.draft.changed(*change) for change in group])
            trials += map(Trial, margins, group)
            for margin, change in sorted(zip(margins, group, strict=True), reverse=True):
                if (yield from self._row.is_success(node.draft.changed(*change))):
                    return _Node(node.draft.changed(*change), margin)
        return (yield from self._best_step(node, trials, good_step))

    def _best_step(self, node: _Node, trials: list[Trial], least: float) -> Steps[_Node | None]:
        steps = sorted((trial for trial in trials if node.margin < trial.margin <= 0), reverse=True)
        for rank, (margin, change) in enumerate(steps):
            draft = node.draft.changed(*change)
            if margin > node.margin * (1 - least) and (yield from self._row.passes_guards(draft)):
                others = [other.change for other in steps[rank + 1 :] if other.change[0] != change[0]]
                return _Node(draft, margin, carried=others[: self._plan.carried])
        return None

    def _rank_places(self, node: _Node) -> Steps[None]:
        row, proposer, kinds = self._row, self._proposer, self._proposer.config.edit_kinds
        gradient = yield from row.gradient(node.draft)
        if gradient is None:
            return
        words = proposer.words(row, node.draft, gradient)
        node.words = [place for place in words if place.site.is_gap or "replace" in kinds]
        if "delete" in kinds:
            node.deletions = proposer.deletions(row, words)
        if "insert" in kinds:
            node.gaps = proposer.gaps(row, node.draft, gradient)

    def _propose(self, node: _Node, wave: Wave) -> Steps[list[Change]]:
        row, draft = self._row, node.draft
        places = _take(node.words, wave.replacements)
        places += yield from self._proposer.blanks(row, draft, _take(node.gaps, wave.insertions))
        offers = yield from self._proposer.candidates(row, draft, places)
        changes = [(site, "") for site in _take(node.deletions, wave.deletions)]
        for place, offer in zip(places, offers, strict=True):
            offered = ((place.site, word) for word in _order(offer, place, self._is_guarded))
            fresh = [change for change in offered if change not in self._spent and change not in node.proposed]
            changes += fresh[: wave.words]
            # A place with words left goes to the back of its queue.
            if fresh[wave.words :] and place.gradient.tokens.blanks:
                node.gaps.append(place.site)
            elif fresh[wave.words :]:
                node.words.append(place)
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
        kept: list[Change] = []
        for change in changes:
            # The meaning guard reads one passage, so here it costs less than the victim.
            if len(kept) < keep and (
                not self._is_guarded or (yield from self._row.passes_guards(draft.changed(*change)))
            ):
                kept.append(change)
        return kept

    def _prune(self, draft: Draft) -> Steps[Draft]:
        """Drop edits until each one that is left is needed."""
        for site in draft.changes:
            if (yield from self._row.is_success(draft.reverted(site))):
                return (yield from self._prune(draft.reverted(site)))
        return draft


def _order(offer: Candidates, place: Place, is_guarded: bool) -> list[str]:
    """Alternate between the two rankings, as each finds words that the other misses."""
    # What to insert hangs on the neighbours ("not"), so the local gradient leads there.
    scores = [offer.gains, offer.leads] if place.site.is_gap else [offer.leads, offer.gains]
    if is_guarded and not place.site.is_gap and offer.words:
        # The extreme of either ranking is usually an opposite. A blend, and likeness, find more that the guards accept.
        harm = standardised(offer.gains) + standardised(offer.leads)
        scores = [harm + standardised(offer.likeness), harm]
    rankings = (score.argsort(descending=True, stable=True).tolist() for score in scores)
    return [offer.words[index] for index in dict.fromkeys(chain.from_iterable(zip(*rankings, strict=True)))]


def _take(queue: list[Item], size: int) -> list[Item]:
    taken, queue[:] = queue[:size], queue[size:]
    return taken
