"""As TextFooler and BERT-Attack do: rank the words by deleting each, then swap them one at a time, and undo nothing."""

import math

from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.climb import Climb, Ranker
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site


class GreedyRanker(Ranker):
    def __init__(self, top_k: int) -> None:
        self._top_k = top_k

    def lead(self, climb: Climb) -> Steps[Draft | None]:
        row, draft = climb.row, climb.draft
        for site in (yield from _by_importance(row)):
            if len(draft.changes) >= row.max_edits or row.queries_left < 1:
                break
            (offer,) = yield from climb.proposer.offers(row, draft, [site])
            drafts = (draft.changed(*change) for change in offer[: self._top_k] if change not in climb.spent)
            options = list(filter(row.is_within_limits, drafts))
            if success := (yield from row.first_success(options)):
                return success
            draft = yield from row.best_of(draft, options, by_damage=True)
        return None


def _by_importance(row: AttackedRow) -> Steps[list[Site]]:
    """Half of the queries are kept for the swaps."""
    sites = row.content_words
    if len(sites) < 2:
        return sites
    count = math.floor(min(len(sites), (row.queries + row.queries_left) / 2))
    damages = yield from row.damages([row.original.changed(site, "") for site in sites[:count]], are_probes=True)
    return [site for _, site in sorted(zip(damages, sites, strict=False), key=lambda pair: -pair[0])] + sites[count:]
