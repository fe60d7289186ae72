"""Rank edits by a classifier's gradient.

Each round ranks the edits of the most sensitive words by the pieces that they leave, and runs the best few.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from torch.nn.functional import normalize

from hf_vlaug.attacks.searches.climb import Climb, Ranker
from hf_vlaug.attacks.searches.word_scores import SiteGradient, mean_gradients
from hf_vlaug.runtime.digests import PerWeights
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.runtime.vocabulary import pieces_by_word
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.calibration import average_gradients, usual_gradients
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.embeddings import PieceIds, piece_gains
from hf_vlaug.victims.tokens import Span

# Tuned on SST-2's dev rows.
_SITES_A_ROUND = 8
_EDITS_A_SITE = 96
_TRIES_A_ROUND = 5
_IDLE_ROUNDS = 2
_SPARE_ROUNDS = 3  # Beyond one for each edit of the budget.
_LEAST_PROGRESS = 0.05  # The share of the margin that a round must gain not to be idle.
_FREE_TRIES, _LEAST_PACE = 2, 0.04  # With no patience, each further try must gain this share of the margin on average.


class GradientRanker(Ranker):
    takes_gradients = True

    def __init__(self, victim: ClassifierVictim, is_patient: bool = True) -> None:
        self._victim, self._is_patient, self._kept = victim, is_patient, PerWeights[torch.Tensor](victim.model)

    def reset(self, device: torch.device) -> None:
        with searching_in("float32"):
            self._class_gradients = self._kept.get(lambda: normalize(average_gradients(self._victim)).cpu())

    def lead(self, climb: Climb) -> Steps[Draft | None]:
        row, rounds, idle, gradient = climb.row, _Rounds(self, climb), 0, None
        start, tries = climb.margin, 0
        for _ in range(row.max_edits + _SPARE_ROUNDS):
            gradient = gradient or (yield from row.gradient(climb.draft))
            if gradient is None or not (sites := (yield from rounds.best_sites(gradient))):
                break
            before = climb.margin
            for site in sites:
                tries += (yield from rounds.try_best_edit(site)) is not None
                is_slow = tries > _FREE_TRIES and climb.margin < start * (1 - _LEAST_PACE * (tries - _FREE_TRIES))
                if climb.success or (is_slow and not self._is_patient):
                    return climb.success
            gradient = None if climb.margin > before else gradient
            idle = 0 if climb.margin > before * (1 - _LEAST_PROGRESS) else idle + 1
            if idle == _IDLE_ROUNDS or row.queries_left < 1:
                break
        return None

    def pieces(self, words: list[str]) -> list[PieceIds]:
        """Rows share many of their words."""
        found = pieces_by_word(self._victim.tokenizer, words)
        return [found[word] for word in words]

    def gains(self, asked: list[tuple[SiteGradient, Mapping[int, float], list[PieceIds]]]) -> list[np.ndarray]:
        """A word's own gradient holds for a tiny step. Its class's usual one, at the same length, holds further."""
        slopes, leanings, spellings = zip(*asked, strict=True)
        own = mean_gradients(slopes)
        usual = usual_gradients(self._class_gradients, leanings).to(own.device, non_blocking=own.is_cuda)
        return piece_gains(self._victim.embed, own + usual * own.norm(dim=1, keepdim=True), spellings)


@dataclass
class _Untried:
    """A site's edits that have not been run, each with its pieces. No two look the same to the victim."""

    edits: dict[Change, PieceIds]
    original: PieceIds
    gains: dict[Change, float] = field(default_factory=dict)


class _Rounds:
    """What one climb has learnt so far."""

    def __init__(self, ranker: GradientRanker, climb: Climb) -> None:
        self._ranker, self._climb, self._row = ranker, climb, climb.row
        self._untried: dict[Site, _Untried] = {}
        self._pieces: dict[Change, PieceIds] = {}  # Of the edits that were run.

    def best_sites(self, gradient: Gradient) -> Steps[list[Site]]:
        """Return the sites whose edits promise most. Where there are few, one comes several times."""
        slopes, leaning = (yield from self._steepest(gradient)), self._row.goal.leaning(self._row.target)
        asked = [(s, leaning, [self._present(s.site), *self._untried[s.site].edits.values()]) for s in slopes]
        scored = []
        for slope, gains in zip(slopes, (yield from ask(self._ranker.gains, asked)), strict=True):
            untried = self._untried[slope.site]
            untried.gains = dict(zip(untried.edits, gains[1:].tolist(), strict=True))
            best = np.argsort(-gains[1:], kind="stable")[: math.ceil(_TRIES_A_ROUND / len(slopes))]
            scored += [(gains[at + 1] - gains[0], slope.site) for at in best]
        return [site for _, site in sorted(scored, key=lambda entry: -entry[0])[:_TRIES_A_ROUND]]

    def try_best_edit(self, site: Site) -> Steps[float | None]:
        untried = self._untried[site]
        change = max(untried.edits, key=untried.gains.__getitem__)
        self._pieces[change] = untried.edits.pop(change)
        return (yield from self._climb.attempt(site, change))

    def _present(self, site: Site) -> PieceIds:
        taken = self._climb.taken.get(site)
        return self._pieces[taken.change] if taken else self._untried[site].original

    def _steepest(self, gradient: Gradient) -> Steps[list[SiteGradient]]:
        """Return the most sensitive sites that have edits left. An edited one may take a better edit."""
        climb, slopes = self._climb, []
        for site in climb.proposer.sites(self._row):
            start, end = climb.draft.locate(climb.taken[site].change[0] if site in climb.taken else site)
            if indices := gradient.tokens.covering(Span(site.side, start, max(end, start + 1))):
                slopes.append(SiteGradient(site, gradient, indices))
        waiting = iter(sorted(slopes, key=lambda slope: -sum(gradient.norms[index] for index in slope.indices)))
        found: list[SiteGradient] = []
        while some := list(islice(waiting, _SITES_A_ROUND - len(found))):
            yield from self._open([slope.site for slope in some if slope.site not in self._untried])
            found += [slope for slope in some if self._untried[slope.site].edits]
        return found

    def _open(self, sites: Sequence[Site]) -> Steps[None]:
        row, offers = self._row, []
        for offer in (yield from self._climb.proposer.offers(row, row.original, sites)):
            changes = [change for change in offer if change not in self._climb.spent]
            offers.append(row.rng.sample(changes, _EDITS_A_SITE) if len(changes) > _EDITS_A_SITE else changes)
        spellings = [
            spelling
            for site, changes in zip(sites, offers, strict=True)
            for spelling in _spellings(row.original.texts[site.side], site, changes)
        ]
        pieces = iter((yield from ask(self._ranker.pieces, spellings)))
        for site, changes in zip(sites, offers, strict=True):
            original, distinct = next(pieces), {next(pieces): change for change in changes}
            distinct.pop(original, None)
            self._untried[site] = _Untried({change: own for own, change in distinct.items()}, original)


def _spellings(text: str, site: Site, changes: Sequence[Change]) -> list[str]:
    """Return a site's text as it is, and after each change. All reach as far, so that they compare."""
    end = max([site.end, *(at.end for at, _ in changes)])
    edited = (text[site.start : at.start] + new + text[at.end : end] for at, new in changes)
    return [spelling.strip() for spelling in (text[site.start : end], *edited)]
