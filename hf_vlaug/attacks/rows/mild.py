"""A row of `safe`, whose asides need no guard that reads for meaning or fluency."""

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.guards.base import Guard
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.grammar import is_stop_word


class MildRow(Row):
    """An aside has an exact site. Users' guards and limits, `label_model` and the similarity floor still see it."""

    def is_within_limits(self, draft: Draft) -> bool:
        """Each word of an aside counts against the budget. No two may be alike, as "honest" and "honestly"."""
        added = [
            new.replace(",", " ").lower().split()[: None if site.is_gap else -1] for site, new in draft.changes.items()
        ]
        stems = [
            word[:4]
            for site, words in zip(draft.changes, added, strict=True)
            for word in words
            if site.is_gap or site.case == "exact"
            if not is_stop_word(word)
        ]
        is_within_budget = sum(max(len(words), 1) for words in added) <= self.max_edits
        return is_within_budget and len(set(stems)) == len(stems) and self.is_sound(draft)

    def is_too_sure(self, draft: Draft, margin: float) -> bool:
        """Optional words cannot have changed the text for real. A user's own limit holds all the same."""
        swaps = any(new and not site.is_gap and site.case != "exact" for site, new in draft.changes.items())
        return (swaps or not self.rules.relative_confidence) and super().is_too_sure(draft, margin)

    def shown_to(self, guard: Guard, draft: Draft) -> Texts:
        if not guard.is_usual:
            return draft.texts
        return Draft(draft.originals, {site: new for site, new in draft.changes.items() if site.case != "exact"}).texts
