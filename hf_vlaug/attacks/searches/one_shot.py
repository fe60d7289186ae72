"""The search of the callback's own attack: estimate a row's mild edits once, then make several of them together.

Training needs many rows more than it needs each to succeed. So there is no search after a failure, and a draft that
only moves the victim towards a wrong class is kept too, as a near miss.
"""

from collections.abc import Set

from hf_vlaug.attacks.proposers.base import Proposer
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.mild_edits import is_editable, is_worth_opening, mild_edits, promise
from hf_vlaug.attacks.searches.ranked import RankedSearch
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site

# Tuned on spare rows of MR's training set.
_WORDS, _GAPS = 5, 1
_PHRASE_WORDS = 2  # The guard reads each edit with so many words each side.
_MOST_PHRASES = 7


class OneShotSearch(RankedSearch):
    def near_misses(self, found: list[Draft]) -> list[Draft]:
        return found

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        (margin,) = yield from row.margins([row.original])
        weights = yield from self._offers(row)
        estimate = (yield from self.ranker.estimate(row, row.original, list(weights))) if weights else None
        if estimate is None:
            return None
        gains = {c: gain for c, gain in zip(weights, estimate.gains, strict=True) if c not in spent and gain > 0}
        ranked = sorted(gains, key=lambda change: -weights[change] * promise(gains[change], margin, row.unit))
        drafts = yield from _ever_more_edited(row, self.ranker.proposer, ranked)
        return (yield from _best_of(row, drafts, gains))

    def _offers(self, row: Row) -> Steps[dict[Change, float]]:
        ranker, draft = self.ranker, row.original
        gradient = yield from row.gradient(draft)
        assert gradient  # The first one is always at hand.
        words = [
            place.site for place in ranker.words(row, draft, gradient) if is_worth_opening(ranker, draft, place.site)
        ]
        gaps = [site for site in ranker.gaps(row, draft, gradient) if is_worth_opening(ranker, draft, site)]
        return (yield from mild_edits(ranker, row, draft, words[:_WORDS] + gaps[:_GAPS]))


def _ever_more_edited(row: Row, proposer: Proposer, ranked: list[Change]) -> Steps[list[Draft]]:
    """Return drafts that each add one edit to the last. An opposite shows in a phrase, which is cheap to judge."""
    drafts, asked = [row.original], 0
    for site, word in ranked:
        last = drafts[-1]
        if site in last.changes or not is_editable(last, site) or not row.is_within_limits(last.changed(site, word)):
            continue
        old, new = (d.excerpt(site, _PHRASE_WORDS)[site.side] for d in (row.original, row.original.changed(site, word)))
        phrase = Draft((old,), {Site(0, 0, len(old), "exact"): new})
        if not (yield from row.refusing_guard(phrase)):
            drafts.append(last.changed(site, word))
        if (asked := asked + 1) == _MOST_PHRASES:
            break
    return drafts[1:]


def _best_of(row: Row, drafts: list[Draft], gains: dict[Change, float]) -> Steps[Draft | None]:
    """Return the first draft that fools the victim, or else the last. If it is refused, undo its strongest edit."""
    if not drafts:
        return None
    best = drafts[-1]
    if (yield from row.margins([best]))[0] > 0:
        for best in drafts:
            if (yield from row.margins([best]))[0] > 0:
                break
        while (yield from row.margins([best]))[0] > 0 and not (yield from row.passes_guards(best)):
            best = best.reverted(max(best.changes.items(), key=gains.__getitem__)[0])
    before, after = yield from row.margins([row.original, best])
    return best if after > before else None
