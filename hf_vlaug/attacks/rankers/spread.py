"""For a translation model, where any rise of the loss is a success: spend the whole budget on the worst edits."""

from itertools import islice

from hf_vlaug.attacks.searches.climb import Climb, Ranker
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft

_TRIED_A_STEP = 30


class SpreadRanker(Ranker):
    """Each step tries edits spread evenly over the words, and keeps the one that raises the loss most."""

    def lead(self, climb: Climb) -> Steps[Draft | None]:
        row, draft, sites = climb.row, climb.draft, climb.proposer.sites(climb.row)
        untried = dict(zip(sites, (yield from climb.proposer.offers(row, draft, sites)), strict=True))
        for left in range(row.max_edits, 0, -1):
            turns = [
                (turn + row.rng.random(), change)
                for changes in untried.values()
                for turn, change in enumerate(row.rng.sample(changes, len(changes)))
                if change not in climb.spent
            ]
            drafts = (draft.changed(*change) for _, change in sorted(turns))
            count = int(max(min(_TRIED_A_STEP, (row.queries_left - 2) // left), 0))  # The last check needs two.
            options = list(islice(filter(row.is_within_limits, drafts), count))
            if count and not options:
                break
            draft = yield from row.best_of(draft, options)
            untried = {site: own for site, own in untried.items() if draft.changes.keys().isdisjoint(dict(own))}
        return draft if draft.changes else None
