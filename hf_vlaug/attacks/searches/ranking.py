"""Turn gradients into ranked edits: where to edit, and which word to put there."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from hf_vlaug.attacks.proposers.base import Proposer
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.calibration import Calibration, Calibrations
from hf_vlaug.attacks.searches.word_scores import Asked, Place, Scored, WordScorer
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.fixed_words import is_negation, is_number
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.blank import mask_as_blank
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.shortcuts.preview import Preview, attention_products
from hf_vlaug.victims.tokens import Span

_MOST_REMEMBERED = 200_000


class RankingSettings(NamedTuple):
    edit_kinds: Collection[str]
    deletes_at_random: bool
    uses_mask_as_blank: bool
    spares_fixed_words: bool  # The meaning guard is sure to refuse an edit to a negation or a number.


class Ranker:
    def __init__(
        self, victim: ClassifierVictim, proposer: Proposer, settings: RankingSettings, saved: Calibration | None
    ) -> None:
        self.victim, self.proposer, self.settings = victim, proposer, settings
        self.calibrations = Calibrations(saved)
        self._vocabulary_size = 0

    def reset(self) -> None:
        """Get ready for one call of an attack, with the victim as it is now."""
        mask = mask_as_blank(self.victim) if self.settings.uses_mask_as_blank else None
        calibration = self.calibrations.get(self.victim)
        self.blank = calibration.blank if mask is None else mask
        self._calibration = calibration._replace(blank=self.blank)
        self._can_preview = self.victim.pools_one_token and bool(attention_products(self.victim.model))
        if self._vocabulary_size != len(self.victim.tokenizer) or len(self._spellings["lower"]) > _MOST_REMEMBERED:
            self._scorer, self._vocabulary_size = WordScorer(self.victim), len(self.victim.tokenizer)
            self._spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)  # By letter case. "" is unusable.

    def candidates(self, row: Row, draft: Draft, places: Sequence[Place]) -> Steps[list[Scored]]:
        gradients = (place.gradient.values[place.indices] for place in places)
        offers = yield from self.proposer.propose(row, draft, [place.site for place in places], gradients)
        words = [self.usable(draft, place.site, offer) for place, offer in zip(places, offers, strict=True)]
        return (yield from self._scored(row, places, words))

    def usable(self, draft: Draft, site: Site, offered: Collection[str]) -> list[str]:
        """Spell words for `site`, and keep those that are new there and readable to the victim."""
        known = self._spellings[site.case]
        if fresh := {word: site.spell(word) for word in filterfalse(known.__contains__, offered)}:
            readable = set(self._scorer.readable(spelt for word, spelt in fresh.items() if self._may_change(word)))
            known.update({word: spelt if spelt in readable else "" for word, spelt in fresh.items()})
        words = dict.fromkeys(map(known.__getitem__, offered))
        for present in ("", draft.original_word(site), draft.changes.get(site, "")):
            words.pop(site.spell(present), None)
        return list(words)

    def _scored(self, row: Row, places: Sequence[Place], offers: Sequence[list[str]]) -> Steps[list[Scored]]:
        asked = [
            (place, row.goal.leaning(row.target), words) for place, words in zip(places, offers, strict=True) if words
        ]
        found = iter((yield from ask(self._scores, asked)))
        return [next(found) if words else Scored([], np.zeros(0), np.zeros(0)) for words in offers]

    def _scores(self, asked: list[Asked]) -> list[Scored]:
        return self._scorer.scores(self._calibration, asked)

    def words(self, row: Row, draft: Draft, gradient: Gradient) -> list[Place]:
        """Return the words that may still change, the most sensitive first. Inserted words count."""
        has_budget = len(draft.changes) < row.max_edits
        sites = [site for site in row.sites if site in draft.changes or (has_budget and not site.is_gap)]
        places = [
            Place(site, gradient, gradient.tokens.covering(Span(site.side, *draft.locate(site))))
            for site in sites
            if draft.changes.get(site) != "" and self._may_change(draft.original_word(site))
        ]
        norms = gradient.norms
        places = [place for place in places if place.indices]
        return sorted(places, key=lambda place: -sum(norms[index] for index in place.indices))

    def gaps(self, row: Row, draft: Draft, gradient: Gradient) -> list[Site]:
        """Return the open gaps, those before the most sensitive tokens first."""
        spans = gradient.tokens.spans
        norms = [norm if span else 0 for norm, span in zip(gradient.norms, spans, strict=True)]
        norms.append(0)
        gaps = row.open_gaps(draft)
        return sorted(gaps, key=lambda gap: -norms[gradient.tokens.index_of_gap(gap.side, draft.locate(gap)[0])])

    def blanks(self, row: Row, draft: Draft, gaps: Sequence[Site]) -> Steps[list[Place]]:
        """Put a blank in each gap, and take the gradient there, in one pass."""
        gradient = (yield from row.gradient(draft, gaps)) if gaps else None
        if gradient is None:
            return []
        return [Place(gap, gradient, [index]) for gap, index in zip(gaps, gradient.tokens.blanks, strict=True)]

    def deletions(self, row: Row, places: Sequence[Place]) -> list[Site]:
        """Rank the original words among `places`, which share one gradient, for deletion."""
        places = [place for place in places if not place.site.is_gap]
        if self.settings.deletes_at_random or not places:
            return [place.site for place in row.rng.sample(places, len(places))]
        return [place.site for place in sorted(places, key=lambda place: -place.deletion_gain)]

    def estimate(self, row: Row, draft: Draft, changes: Sequence[Change]) -> Steps[Preview | None]:
        """Return the draft's gradient and what each change would add to its margin, or None if queries run out."""
        if self._can_preview:
            edits = [(Span(site.side, *draft.locate(site)), self._scorer.pieces(w) if w else []) for site, w in changes]
            return (yield from row.preview(draft, edits))
        gradient = yield from row.gradient(draft)
        if gradient is None:
            return None
        gaps = sorted({site for site, _ in changes if site.is_gap and site not in draft.changes})
        places = [*self.words(row, draft, gradient), *(yield from self.blanks(row, draft, gaps))]
        gains: dict[Change, float] = {}
        words = [[word for site, word in changes if word and site == place.site] for place in places]
        for place, offer in zip(places, (yield from self._scored(row, places, words)), strict=True):
            gains.update(zip([(place.site, word) for word in offer.words], offer.gains.tolist(), strict=True))
            if not place.site.is_gap:
                gains[place.site, ""] = place.deletion_gain
        return Preview(gradient, [gains.get(change, 0.0) for change in changes])

    def _may_change(self, word: str) -> bool:
        return not (self.settings.spares_fixed_words and (is_negation(word) or is_number(word)))
