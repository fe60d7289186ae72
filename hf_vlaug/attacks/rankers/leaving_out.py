"""Rank edits for a victim that has no gradients. Each query may cost money, so it makes few.

Words are ranked by leaving each out, and their edits are then tried a few at a time. A victim that gives only a class
shows no step as helping, so there the whole budget is spent on random edits at once.
"""

import math

from hf_vlaug.attacks.searches.climb import LEAST_STEP, Climb, Ranker
from hf_vlaug.edits.chance import by_weight
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.grammar import is_function_word
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows.
_PROBED_AT_ONCE = 4
_SWEEPS = ((3, 6), (8, 12), (16, 24))  # How many tries a site gets, and how many sites, in each sweep.
_SCATTERS, _LIKELIEST = 60, 40


class LeaveOutRanker(Ranker):
    def lead(self, climb: Climb) -> Steps[Draft | None]:
        row, sweeps = climb.row, _Sweeps(climb)
        ((output, _),) = filter(None, (yield from row.responses([row.original])))
        sites = yield from sweeps.ranked_sites()
        for tries, count in _SWEEPS if row.calls.victim.tells_confidence(output) else ():
            for site in sites[: max(count, 2 * row.max_edits)]:
                if not climb.success and row.queries_left >= 1:
                    yield from sweeps.try_edits(site, tries)
        return climb.success or (None if climb.taken else (yield from sweeps.scatter(sites)))


class _Sweeps:
    """What one climb has learnt so far."""

    def __init__(self, climb: Climb) -> None:
        self._climb, self._row, self._start, self._tried = climb, climb.row, climb.margin, set(climb.spent)
        self._gains: dict[str, float] = {}  # What each word added, as a share of the original margin.

    def ranked_sites(self) -> Steps[list[Site]]:
        """Return the words, the most missed first, each followed by the gap before it. Half the queries are kept."""
        climb, row, original = self._climb, self._row, self._row.original
        sites = climb.proposer.sites(row)
        words, gaps = [site for site in sites if not site.is_gap], {site[:2]: site for site in sites if site.is_gap}
        probed = [site for site in words if not is_function_word(original.original_word(site))]
        probed = probed[: int(min(len(probed) * (len(words) > 1), row.queries_left / 2))]
        losses: dict[Site, float] = {}
        for first in range(0, len(probed), _PROBED_AT_ONCE):
            drafts = {site: original.changed(site, "") for site in probed[first : first + _PROBED_AT_ONCE]}
            drafts = {site: draft for site, draft in drafts.items() if all(map(str.strip, draft.texts))}
            responses = yield from row.responses(list(drafts.values()), are_probes=True)
            for (site, draft), response in zip(drafts.items(), responses, strict=True):
                losses[site] = self._share(response.margin if response else self._start, self._start)
                self._gains[original.original_word(site).lower()] = -losses[site]
                is_an_edit = climb.proposer.deletes_any_word and (site, "") not in climb.spent
                if is_an_edit and (yield from row.is_success(draft)):
                    climb.success = draft
                    return []
        words.sort(key=lambda site: -losses.get(site, -LEAST_STEP))
        paired = [site for word in words for site in (word, gaps.pop(word[:2], None)) if site]
        return [*paired, *gaps.values()]

    def try_edits(self, site: Site, tries: int) -> Steps[None]:
        climb, before = self._climb, self._climb.margin
        changes = [c for c in (yield from self._changes(climb.draft_without(site), site)) if c not in self._tried]
        while changes and tries and self._row.queries_left >= 1 and not climb.success:
            change = changes.pop(climb.proposer.next_try(changes, self._gains))
            if (margin := (yield from climb.attempt(site, change))) is not None:
                self._tried.add(change)
                self._gains |= {change[1].lower(): self._share(margin, before)} if change[1] else {}
                tries -= 1

    def scatter(self, sites: list[Site]) -> Steps[Draft | None]:
        row, offers = self._row, dict[Site, list[Change]]()
        weights = {site: 1 / math.sqrt(rank) for rank, site in enumerate(sites, start=1)}
        for _ in range(_SCATTERS):
            draft = row.original
            for site in by_weight(sites, weights.__getitem__, row.rng):
                if len(draft.changes) >= row.max_edits or row.queries_left < 1:
                    break
                if site not in offers:
                    found = yield from self._changes(row.original, site)
                    offers[site] = [change for change in found if change not in self._climb.spent][:_LIKELIEST]
                if offers[site] and row.is_within_limits(draft.changed(*(change := row.rng.choice(offers[site])))):
                    draft = draft.changed(*change)
            if (yield from row.is_success(draft)):
                return (yield from row.pruned(draft))
        return None

    def _changes(self, draft: Draft, site: Site) -> Steps[list[Change]]:
        proposer = self._climb.proposer
        if draft.changed(site, "x").has_clash:
            return []
        (offer,) = yield from proposer.offers(self._row, draft, [site])
        return offer if proposer.prefers_first else self._row.rng.sample(offer, len(offer))

    def _share(self, margin: float, before: float) -> float:
        return min(max((margin - before) / (abs(self._start) or 1), -1), 1) if math.isfinite(margin) else 0
