"""Turn gradients into ranked edits: where to edit, and which word to put there."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.lexicon.fixed_words import is_negation, is_number
from hf_vlaug.lexicon.vocabulary import encode_words
from hf_vlaug.proposers.language_model import Cloze, MaskedLM, Suggestions
from hf_vlaug.rows.row import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.calibration import Calibration
from hf_vlaug.searches.gains import deletion_gain, substitution_gain
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.classifier import Gradient, Victim
from hf_vlaug.victims.shortcuts.preview import Preview, attention_products
from hf_vlaug.victims.tokens import Span

_CONTEXT_WORDS = 12

Change = tuple[Site, str]  # The empty word deletes.


class Place(NamedTuple):
    """A site, and the tokens of one gradient pass that stand for it: a word's own, or a blank."""

    site: Site
    gradient: Gradient
    indices: list[int]


class Candidates(NamedTuple):
    """Words for one place. Each has its first-order gain, and its lead along the escape direction."""

    words: list[str]
    gains: Tensor
    leads: Tensor


class Proposer:
    """`source` is a masked LM, or the victim's own whole words by id."""

    def __init__(
        self, victim: Victim, calibration: Calibration, source: MaskedLM | dict[int, str], config: VLAttackConfig
    ) -> None:
        self.config = config
        self._victim = victim
        self._blank, self._escapes = calibration
        self._source = source
        self._can_preview = bool(attention_products(victim.model))
        self._protected = config._unwritable_words()
        self._pieces: dict[str, list[int]] = {}
        if isinstance(source, dict):
            self._vocabulary = list(source.values())
            self._vocabulary_embeddings = victim.embed(list(source))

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
        if self.config.deletion == "random" or not places:
            return [place.site for place in row.rng.sample(places, len(places))]
        tokens, values, _ = places[0].gradient
        gains = deletion_gain(self._victim.embed(tokens.ids), values, self._blank).tolist()
        return [place.site for place in sorted(places, key=lambda place: -sum(gains[i] for i in place.indices))]

    def candidates(self, row: Row, draft: Draft, places: Sequence[Place]) -> Steps[list[Candidates]]:
        if isinstance(self._source, dict):
            offered = self._best_of_vocabulary(places)
        else:
            offered = [found.words for found in (yield from self.suggestions(row, draft, [p.site for p in places]))]
        return [
            self.score(row, place, self.usable(draft, place.site, words))
            for place, words in zip(places, offered, strict=True)
        ]

    def suggestions(self, row: Row, draft: Draft, sites: Sequence[Site]) -> Steps[list[Suggestions]]:
        return (yield from row.ask_once(self._suggest, [self._cloze(draft, site) for site in sites]))

    def usable(self, draft: Draft, site: Site, offered: Iterable[str]) -> list[str]:
        """Spell words for `site`, and keep those that are new there, allowed, and readable to the victim."""
        present = {draft.original_word(site).lower(), draft.changes.get(site, "").lower()}
        spelt = dict.fromkeys(site.spell(word) for word in offered if self._may_change(word))
        return self._readable([w for w in spelt if w.lower() not in present and w.lower() not in self._protected])

    def score(self, row: Row, place: Place, words: list[str]) -> Candidates:
        """Score `usable` words."""
        if not words:
            return Candidates([], *torch.zeros(2, 0))
        _, (tokens, values, _), indices = place
        embeddings = self._victim.embed_words([self._pieces[word] for word in words])
        is_blank = indices[0] in tokens.blanks
        current = self._blank[None] if is_blank else self._victim.embed([tokens.ids[index] for index in indices])
        gains = substitution_gain(embeddings, current, values[indices], self._blank)
        return Candidates(words, *torch.stack([gains, embeddings @ self._escapes[row.label]]).cpu())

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
        deletions = deletion_gain(self._victim.embed(gradient.tokens.ids), gradient.values, self._blank).tolist()
        for place in places:
            offer = self.score(row, place, [word for site, word in changes if word and site == place.site])
            gains.update(zip([(place.site, word) for word in offer.words], offer.gains.tolist(), strict=True))
            if not place.site.is_gap:
                gains[place.site, ""] = sum(deletions[index] for index in place.indices)
        return Preview(gradient, [gains.get(change, 0.0) for change in changes])

    def _suggest(self, clozes: list[Cloze]) -> list[Suggestions]:
        assert isinstance(self._source, MaskedLM)
        return self._source.suggest(clozes, self._victim.batch_tokens)

    def _may_change(self, word: str) -> bool:
        """Spare the victim the edits that the meaning guard is sure to refuse."""
        return self.config.min_entailment is None or not (is_negation(word) or is_number(word))

    def _cloze(self, draft: Draft, site: Site) -> Cloze:
        # A stand-in word brings the spaces that a new word would have.
        before, after = draft.changed(site, "x").surroundings(site, _CONTEXT_WORDS)
        return Cloze(before, after, self.config.top_k, draft.original_word(site))

    def _best_of_vocabulary(self, places: Sequence[Place]) -> list[list[str]]:
        if not places:
            return []
        gradients = torch.stack([place.gradient.values[place.indices].mean(dim=0) for place in places])
        best = (gradients @ self._vocabulary_embeddings.T).topk(min(self.config.top_k, len(self._vocabulary)))
        return [[self._vocabulary[index] for index in indices] for indices in best.indices.tolist()]

    def _readable(self, words: list[str]) -> list[str]:
        """Keep the words that the victim can read. They reach it as words, so no vocabulary need be shared."""
        tokenizer = self._victim.tokenizer
        if fresh := [word for word in words if word not in self._pieces]:
            special = set(tokenizer.all_special_ids)
            for word, pieces in zip(fresh, encode_words(tokenizer, fresh), strict=True):
                self._pieces[word] = pieces if special.isdisjoint(pieces) else []
        return [word for word in words if self._pieces[word]]
