"""The search of TextFooler and BERT-Attack: rank the words by deleting each, then swap them one at a time."""

import math
from collections.abc import Sequence, Set

import torch

from hf_vlaug.attacks.proposers.base import Proposer
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site


class GreedySearch(Search):
    """It needs no gradients."""

    def __init__(self, proposer: Proposer, top_k: int) -> None:
        self.proposer, self._top_k = proposer, top_k

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        draft = row.original
        for site in (yield from _by_importance(row)):
            if len(draft.changes) >= row.max_edits or row.queries_left < 1:
                break
            (offer,) = yield from self.proposer.propose(row, draft, [site])
            drafts = (draft.changed(site, word) for word in list(offer)[: self._top_k] if (site, word) not in spent)
            candidates = list(filter(row.is_within_limits, drafts))
            if success := (yield from row.first_success(candidates)):
                return success
            draft = yield from _most_damaging(row, draft, candidates)
        return None

    def reset(self, device: torch.device) -> None:
        self.proposer.reset(device)

    def digests(self) -> tuple[object, ...]:
        return (self.proposer.digest(),)


def _damages(row: Row, drafts: Sequence[Draft], are_probes: bool = False) -> Steps[list[float]]:
    responses = yield from row.responses(drafts, are_probes)
    return [row.goal.damage(found, row.target, row.unit) if found else -math.inf for found in responses]


def _by_importance(row: Row) -> Steps[list[Site]]:
    """Half of the queries are kept for the swaps."""
    sites = row.content_words
    if len(sites) < 2:
        return sites
    count = math.floor(min(len(sites), (row.queries + row.queries_left) / 2))
    damages = yield from _damages(row, [row.original.changed(site, "") for site in sites[:count]], True)
    return [site for _, site in sorted(zip(damages, sites, strict=False), key=lambda pair: -pair[0])] + sites[count:]


def _most_damaging(row: Row, draft: Draft, candidates: list[Draft]) -> Steps[Draft]:
    """Return the candidate that does most damage and passes the guards, or else `draft`."""
    now, *damages = yield from _damages(row, [draft, *candidates])
    for after, candidate in sorted(zip(damages, candidates, strict=True), key=lambda pair: -pair[0]):
        if after > now and (yield from row.passes_guards(candidate)):
            return candidate
    return draft
