"""The search of every preset for a victim that has no gradients. Each query may cost money, so it makes few.

Words are ranked by leaving each out. Their edits are then tried a few at a time, and each that helps is kept. A victim
that gives only a class shows no step as helping, so there the whole budget is spent on random edits at once.
"""

import math
from collections.abc import Set

import torch

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.blind_edits import BlindEdits
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.grammar import is_function_word
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows.
_PROBED_AT_ONCE = 4
_SWEEPS = ((3, 6), (8, 12), (16, 24))  # How many tries a place gets, and how many places, in each sweep.
_LEAST_STEP = 0.01  # As a share of the margin.
_SCATTERS, _LIKELIEST = 60, 40


class BlindSearch(Search):
    def __init__(self, edits: BlindEdits, row_class: type[Row] = Row) -> None:
        self._edits, self.row_class = edits, row_class

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        success = yield from _Groping(self._edits, row, spent).run()
        return success and (yield from row.pruned(success))

    def reset(self, device: torch.device) -> None:
        self._edits.reset(device)

    def digests(self) -> tuple[object, ...]:
        return self._edits.digests()


class _Groping:
    def __init__(self, edits: BlindEdits, row: Row, spent: Set[Change]) -> None:
        self._edits, self._row, self._tried = edits, row, set(spent)
        self._spent = spent
        self._taken: dict[Site, tuple[Change, float]] = {}  # Each place's edit, and what it added to the margin.
        self._gains: dict[str, float] = {}  # What each word added, as a share of the original margin.
        self._start = self._margin = 0.0

    def run(self) -> Steps[Draft | None]:
        row = self._row
        ((output, self._start),) = filter(None, (yield from row.responses([row.original])))
        self._margin = self._start
        ranked = yield from self._ranked_words()
        if isinstance(ranked, Draft):
            return ranked
        places = self._edits.places(row, ranked)
        for tries, count in _SWEEPS if row.calls.victim.tells_confidence(output) else ():
            for place in places[: max(count, 2 * row.max_edits)]:
                if success := (yield from self._try_place(place, tries)):
                    return success
        return None if self._taken else (yield from self._scatter(places))

    def _ranked_words(self) -> Steps[list[Site] | Draft]:
        """Return the words, the most missed first, or a success if a deletion is one. Half the queries are kept."""
        row, original, words = self._row, self._row.original, self._edits.words(self._row)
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
                if self._edits.deletes_freely and (site, "") not in self._spent and (yield from row.is_success(draft)):
                    return draft
        return sorted(words, key=lambda site: -losses.get(site, -_LEAST_STEP))

    def _try_place(self, place: Site, tries: int) -> Steps[Draft | None]:
        row = self._row
        if row.queries_left < 1:
            return None
        offered = yield from self._edits.changes(row, self._draft(self._others(place)), place)
        changes, before = [change for change in offered if change not in self._tried], self._margin
        while changes and tries and row.queries_left >= 1:
            change, others = changes.pop(self._edits.guess(changes, self._gains)), self._others(place)
            draft = self._draft(others).changed(*change)
            if not row.is_within_limits(draft):
                continue
            self._tried.add(change)
            tries -= 1
            if (yield from row.is_success(draft)):
                return draft
            (margin,) = yield from row.margins([draft])
            if change[1]:
                self._gains[change[1].lower()] = self._share(margin, before)
            if self._margin * (1 - _LEAST_STEP) < margin <= 0 and (yield from row.passes_guards(draft)):
                worth = margin - self._start - sum(own for _, own in others.values())
                self._taken, self._margin = others | {place: (change, worth)}, margin
        return None

    def _others(self, place: Site) -> dict[Site, tuple[Change, float]]:
        """A place's own edit gives way to a new one or, once the budget is spent, the one that did least."""
        others = sorted((other for other in self._taken if other != place), key=lambda other: -self._taken[other][1])
        return {other: self._taken[other] for other in others[: self._row.max_edits - 1]}

    def _draft(self, taken: dict[Site, tuple[Change, float]]) -> Draft:
        return Draft(self._row.original.originals, dict(change for change, _ in taken.values()))

    def _share(self, margin: float, before: float) -> float:
        return min(max((margin - before) / (abs(self._start) or 1), -1), 1) if math.isfinite(margin) else 0

    def _scatter(self, places: list[Site]) -> Steps[Draft | None]:
        row, offers = self._row, dict[Site, list[Change]]()
        for _ in range(_SCATTERS):
            draft = row.original
            # The least of these waiting times is a draw in which the earlier places are likelier.
            waits = {place: row.rng.expovariate(1 / math.sqrt(rank)) for rank, place in enumerate(places, start=1)}
            for place in sorted(places, key=waits.__getitem__):
                if len(draft.changes) >= row.max_edits or row.queries_left < 1:
                    break
                if place not in offers:
                    found = yield from self._edits.changes(row, row.original, place)
                    offers[place] = [change for change in found if change not in self._spent][:_LIKELIEST]
                if offers[place] and row.is_within_limits(draft.changed(*(change := row.rng.choice(offers[place])))):
                    draft = draft.changed(*change)
            if (yield from row.is_success(draft)):
                return draft
        return None
