"""The worst label-keeping edits of a source, such as typos."""

from collections.abc import Set
from itertools import islice

import torch

from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.translation.row import SourceRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, exact_site

_TRIED_A_STEP = 30


class SourceSlipSearch(Search):
    """Each step tries edits spread evenly over the words, and keeps the one that raises the loss most."""

    row_class = SourceRow

    def __init__(self, proposer: KindProposer) -> None:
        self._proposer = proposer

    def reset(self, device: torch.device) -> None:
        self._proposer.reset(device)

    def digests(self) -> tuple[object, ...]:
        return self._proposer.digests()

    def first_pass(self, row: Row) -> Steps[object]:
        assert isinstance(row, SourceRow)
        return row.measure_original()

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        offers = yield from self._proposer.propose(row, row.spots)
        untried = {
            spot: [(exact_site(edit), edit.text) for edit in edits]
            for spot, edits in zip(row.spots, offers, strict=True)
        }
        draft = row.original
        for left in range(row.max_edits, 0, -1):
            turns = [
                (turn + row.rng.random(), spot, change)
                for spot, changes in untried.items()
                for turn, change in enumerate(row.rng.sample(changes, len(changes)))
                if change not in spent
            ]
            drafts = ((spot, draft.changed(*change)) for _, spot, change in sorted(turns, key=lambda entry: entry[0]))
            count = int(max(min(_TRIED_A_STEP, (row.queries_left - 2) // left), 0))  # The last check needs two.
            tried = list(islice((entry for entry in drafts if row.is_within_limits(entry[1])), count))
            if count and not tried:
                break
            now, *margins = yield from row.margins([draft, *(option for _, option in tried)])
            for margin, (spot, option) in sorted(zip(margins, tried, strict=True), key=lambda entry: -entry[0]):
                if margin > now and (yield from row.passes_guards(option)):
                    draft = option
                    del untried[spot]
                    break
        return draft if draft.changes else None
