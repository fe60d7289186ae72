"""The paper's search: each step draws an edit kind, and applies the edit that the gradient ranks first."""

import math
from collections.abc import Set

from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.word_ranking import WordRanking
from hf_vlaug.attacks.searches.word_scores import SiteGradient
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.victims.blank import TOKENS_PER_BLANK

_MOST_GAPS = 32  # In one step.
_BEST_A_PLACE = 16  # A step takes only the first that is allowed.


class PaperSearch(Search):
    takes_gradients = True

    def __init__(self, ranker: WordRanking) -> None:
        super().__init__(ranker)
        self.ranker = ranker

    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        draft, tried = row.original, set(spent)
        pieces = sum(
            bool(span and (row.rules.config.pair_as_one or span.side in row.sides)) for span in row.tokens.spans
        )
        for _ in range(row.budget_for(pieces)):  # A step may edit a word again, so there are more steps than edits.
            kind = row.rng.choice(list(self.ranker.config.edit_kinds))
            ranked = yield from _rank(self.ranker, row, draft, kind)
            change = next((c for c in ranked if c not in tried and row.is_within_limits(draft.changed(*c))), None)
            if change is None:
                continue
            edited = draft.changed(*change)
            tried.add(change)
            before, after = yield from row.margins([draft, edited])
            # The draw may ask for a deletion or an insertion where none would hurt the victim.
            if (kind != "replace" and after <= before) or not (yield from row.passes_guards(edited)):
                continue
            draft = edited
            if (yield from row.is_success(draft)):
                return draft
        return None


def _rank(ranker: WordRanking, row: AttackedRow, draft: Draft, kind: str) -> Steps[list[Change]]:
    if kind == "insert":
        slopes = yield from _blanked_gaps(ranker, row, draft)
    else:
        gradient = yield from row.gradient(draft)
        slopes = ranker.words(row, draft, gradient) if gradient else []
        if kind == "delete":
            return [(site, "") for site in ranker.deletions(row, slopes)]
        slopes = slopes[: ranker.proposer.most_sites]
    offers = yield from ranker.candidates(row, draft, slopes)
    scored = [
        (float(offer.gains[best]), (slope.site, offer.words[best]))
        for slope, offer in zip(slopes, offers, strict=True)
        for best in (-offer.gains).argsort(kind="stable")[:_BEST_A_PLACE]
    ]
    return [change for _, change in sorted(scored, reverse=True)]


def _blanked_gaps(ranker: WordRanking, row: AttackedRow, draft: Draft) -> Steps[list[SiteGradient]]:
    """Take the gradient at a blank in each gap. Gaps share a pass, as densely as the blank was fitted for."""
    gaps = row.open_gaps(draft)
    if len(gaps) > _MOST_GAPS:  # The most sensitive, as for replacement.
        gradient = yield from row.gradient(draft)
        gaps = ranker.gaps(row, draft, gradient)[:_MOST_GAPS] if gradient else []
    gaps = sorted(gaps)
    passes = min(math.ceil(len(gaps) * TOKENS_PER_BLANK / len(row.tokens.ids)), len(gaps))
    slopes = []
    for first in range(passes):
        slopes += yield from ranker.blanks(row, draft, gaps[first::passes])
    return slopes
