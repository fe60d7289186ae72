"""What each drawn text is worth. All are estimated, and only a row's most promising few meet the guards."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.runtime.scheduler import Steps, run_all
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.text.draft import Draft
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.preview import attention_products
from hf_vlaug.victims.tokens import Span

_CHECKED_A_ROW = 3
_LEAST_CHECKED = 0.05  # A text worth less is not worth the guards' time.
_NEAR_MISS = 0.5  # The worth of reaching the boundary without crossing it.
_CHANCE_OF_PASSING = 0.2  # Stands for the guards' verdict on a text that they did not see.


class Verdict(NamedTuple):
    """A success earns 1. `gradient` is the original's, if it was taken."""

    rewards: list[float]
    gradient: Gradient | None = None


class Judge:
    def __init__(self, victim: ClassifierVictim, words: Iterable[str]) -> None:
        words = list(words)
        self._pieces = dict(zip(words, encode_words(victim.tokenizer, words), strict=True))
        self._can_preview = bool(attention_products(victim.model))

    def __call__(self, rows: Sequence[Row], drafts: Sequence[list[Draft]]) -> list[Verdict]:
        return run_all(self._verdict(row, own) for row, own in zip(rows, drafts, strict=True))

    def _verdict(self, row: Row, drafts: list[Draft]) -> Steps[Verdict]:
        usable = list({draft.texts: draft for draft in drafts if row.is_within_limits(draft)}.values())
        start, margins, gradient = yield from self._estimate(row, usable)
        if start >= 0:  # The victim errs already.
            return Verdict([0.0] * len(drafts), gradient)
        worth = {draft.texts: _worth(row, draft, start, margin) for draft, margin in zip(usable, margins, strict=True)}
        rewards = {texts: _CHANCE_OF_PASSING * value for texts, value in worth.items()}
        best = sorted(usable, key=lambda draft: -worth[draft.texts])[:_CHECKED_A_ROW]
        best = [draft for draft in best if worth[draft.texts] >= _LEAST_CHECKED]
        for draft, margin in zip(best, (yield from row.margins(best)), strict=True):
            value = _worth(row, draft, start, margin)
            if value < _LEAST_CHECKED:
                rewards[draft.texts] = _CHANCE_OF_PASSING * value
            else:
                rewards[draft.texts] = value * (yield from row.passes_guards(draft))
        return Verdict([rewards.get(draft.texts, 0.0) for draft in drafts], gradient)

    def _estimate(self, row: Row, drafts: list[Draft]) -> Steps[tuple[float, list[float], Gradient | None]]:
        """Return the original's margin and each draft's: exact ones, unless the victim has a cheaper estimate."""
        if not self._can_preview:
            start, *margins = yield from row.margins([row.original, *drafts])
            return start, margins, None
        changes = list(dict.fromkeys(change for draft in drafts for change in draft.changes.items()))
        edits = [(Span(site.side, site.start, site.end), self._pieces[word]) for site, word in changes]
        found = yield from row.preview(row.original, edits)
        assert found  # Training has no cap on queries.
        ((_, start),) = row.goal.responses([found.gradient.output], [row.target])
        gains = dict(zip(changes, found.gains, strict=True))
        return start, [start + sum(map(gains.__getitem__, d.changes.items())) for d in drafts], found.gradient


def _worth(row: Row, draft: Draft, start: float, margin: float) -> float:
    return float(not row.is_too_sure(draft, margin)) if margin > 0 else _NEAR_MISS * max(1 - margin / start, 0) ** 2
