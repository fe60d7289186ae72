"""Turn gradients into ranked edits: where to edit, and which word to put there."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_vlaug.lexicon.fixed_words import is_negation, is_number
from hf_vlaug.lexicon.vocabulary import encode_words
from hf_vlaug.proposers.base import Proposer
from hf_vlaug.rows.queried import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.calibration import Calibration, Calibrations
from hf_vlaug.searches.gains import deletion_gain, substitution_gain
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.blank import mask_as_blank
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.shortcuts.preview import Preview, attention_products
from hf_vlaug.victims.tokens import Span


class Place(NamedTuple):
    """A site, and the tokens of one gradient pass that stand for it: a word's own, or a blank."""

    site: Site
    gradient: Gradient
    indices: list[int]


class Scored(NamedTuple):
    """Words for one place. Each has its first-order gain by the gradient there, and by its class's usual one."""

    words: list[str]
    gains: Tensor
    usual_gains: Tensor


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

    def reset(self) -> None:
        """Get ready for one call of an attack, with the victim as it is now."""
        mask = mask_as_blank(self.victim) if self.settings.uses_mask_as_blank else None
        blank, self._class_gradients = self.calibrations.get(self.victim)
        self.blank = blank if mask is None else mask
        self._can_preview = bool(attention_products(self.victim.model))
        self._pieces: dict[str, list[int]] = {}

    def candidates(self, row: Row, draft: Draft, places: Sequence[Place]) -> Steps[list[Scored]]:
        gradients = (place.gradient.values[place.indices] for place in places)
        offers = yield from self.proposer.propose(row, draft, [place.site for place in places], gradients)
        return [self.score(row, p, self.usable(draft, p.site, offer)) for p, offer in zip(places, offers, strict=True)]

    def words(self, row: Row, draft: Draft, gradient: Gradient) -> list[Place]:
        """Return the words that may still change, the most sensitive first. Inserted words count."""
        has_budget = len(draft.changes) < row.max_edits
        sites = [site for site in row.sites if site in draft.changes or (has_budget and not site.is_gap)]
        places = [
            Place(site, gradient, gradient.tokens.covering(Span(site.side, *draft.locate(site))))
            for site in sites
            if draft.changes.get(site) != "" and self._may_change(draft.original_word(site))
        ]
        norms = gradient.values.norm(dim=-1).tolist()
        places = [place for place in places if place.indices]
        return sorted(places, key=lambda place: -sum(norms[index] for index in place.indices))

    def gaps(self, row: Row, draft: Draft, gradient: Gradient) -> list[Site]:
        """Return the open gaps, those before the most sensitive tokens first."""
        spans = gradient.tokens.spans
        norms = [norm if span else 0 for norm, span in zip(gradient.values.norm(dim=-1).tolist(), spans, strict=True)]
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
        tokens, values, _ = places[0].gradient
        gains = deletion_gain(self.victim.embed(tokens.ids), values, self.blank).tolist()
        return [place.site for place in sorted(places, key=lambda place: -sum(gains[i] for i in place.indices))]

    def usable(self, draft: Draft, site: Site, offered: Iterable[str]) -> list[str]:
        """Spell words for `site`, and keep those that are new there and readable to the victim."""
        present = {draft.original_word(site).lower(), draft.changes.get(site, "").lower()}
        spelt = dict.fromkeys(site.spell(word) for word in offered if self._may_change(word))
        return self._readable([w for w in spelt if w.lower() not in present])

    def score(self, row: Row, place: Place, words: list[str]) -> Scored:
        """Score `usable` words."""
        if not words:
            return Scored([], *torch.zeros(2, 0))
        _, (tokens, values, _), indices = place
        embeddings = self.victim.embed_words([self._pieces[word] for word in words])
        is_blank = indices[0] in tokens.blanks
        current = self.blank[None] if is_blank else self.victim.embed([tokens.ids[index] for index in indices])
        gains = substitution_gain(embeddings, current, values[indices], self.blank)
        return Scored(words, *torch.stack([gains, embeddings @ self._class_gradients[row.target]]).cpu())

    def estimate(self, row: Row, draft: Draft, changes: Sequence[Change]) -> Steps[Preview | None]:
        """Return the draft's gradient and what each change would add to its margin, or None if queries run out."""
        if self._can_preview:
            edits = [(Span(site.side, *draft.locate(site)), self._pieces[w] if w else []) for site, w in changes]
            return (yield from row.preview(draft, edits))
        gradient = yield from row.gradient(draft)
        if gradient is None:
            return None
        gaps = sorted({site for site, _ in changes if site.is_gap and site not in draft.changes})
        places = [*self.words(row, draft, gradient), *(yield from self.blanks(row, draft, gaps))]
        gains: dict[Change, float] = {}
        deletions = deletion_gain(self.victim.embed(gradient.tokens.ids), gradient.values, self.blank).tolist()
        for place in places:
            offer = self.score(row, place, [word for site, word in changes if word and site == place.site])
            gains.update(zip([(place.site, word) for word in offer.words], offer.gains.tolist(), strict=True))
            if not place.site.is_gap:
                gains[place.site, ""] = sum(deletions[index] for index in place.indices)
        return Preview(gradient, [gains.get(change, 0.0) for change in changes])

    def _may_change(self, word: str) -> bool:
        return not (self.settings.spares_fixed_words and (is_negation(word) or is_number(word)))

    def _readable(self, words: list[str]) -> list[str]:
        """Keep the words that the victim can read. They reach it as words, so no vocabulary need be shared."""
        tokenizer = self.victim.tokenizer
        if fresh := [word for word in words if word not in self._pieces]:
            special = set(tokenizer.all_special_ids)
            for word, pieces in zip(fresh, encode_words(tokenizer, fresh), strict=True):
                self._pieces[word] = pieces if special.isdisjoint(pieces) else []
        return [word for word in words if self._pieces[word]]
