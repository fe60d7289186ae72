"""The search of `typos`, `synonyms` and `evasion`: gradients choose the words and edits, and real passes decide.

Each round ranks the edits of the most sensitive words by the gradient, runs the best few, and takes what helped.
"""

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import normalize

from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.searches.calibration import average_gradients, usual_gradients
from hf_vlaug.attacks.searches.word_scores import Place, mean_gradients
from hf_vlaug.runtime.digests import sample_weights
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.runtime.vocabulary import encode_words
from hf_vlaug.text.draft import Change, Draft, exact_site
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.sites import Site
from hf_vlaug.text.word_sites import Spot
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.piece_gains import Pieces, piece_gains
from hf_vlaug.victims.tokens import Span

# Tuned on SST-2's dev rows.
_SPOTS_A_ROUND = 8
_EDITS_A_SPOT = 96
_TRIES_A_ROUND = 5
_IDLE_ROUNDS = 2
_SPARE_ROUNDS = 3  # Beyond one for each edit of the budget.
# As shares of the margin: the least that is worth an edit, and the least that a round must gain not to be idle.
_LEAST_STEP, _LEAST_PROGRESS = 0.01, 0.05


@dataclass(eq=False)
class _Untried:
    """A spot's edits that have not been run, each with its pieces. No two look the same to the victim."""

    spot: Spot
    edits: dict[Edit, Pieces]
    original: Pieces
    gains: dict[Edit, float] = field(default_factory=dict)


class _Taken(NamedTuple):
    """An edit of the draft, and what it added to the margin."""

    edit: Edit
    pieces: Pieces
    worth: float


class ClassGradients:
    """Each class's usual gradient, at unit length. It is found again when the weights have changed."""

    def __init__(self, victim: ClassifierVictim) -> None:
        self._victim, self._weights = victim, b""

    def refresh(self) -> None:
        if self._weights != (weights := sample_weights(self._victim.model)):
            with searching_in("float32"):
                self.values, self._weights = normalize(average_gradients(self._victim)).cpu(), weights


class LabelKeepingSearch(Search):
    def __init__(self, victim: ClassifierVictim, proposer: KindProposer, shared: ClassGradients | None = None) -> None:
        self.victim, self.proposer, self._class_gradients = victim, proposer, shared or ClassGradients(victim)

    def first_pass(self, row: Row) -> Steps[object]:
        return row.gradient(row.original)

    def find(self, row: Row, spent: Set[Change]) -> Steps[Draft | None]:
        return _Rounds(self, row, spent).run()

    def reset(self, device: torch.device) -> None:
        self._class_gradients.refresh()
        self.proposer.reset(device)

    def digests(self) -> tuple[object, ...]:
        return self.proposer.digests()

    def pieces(self, words: list[str]) -> list[list[int]]:
        return encode_words(self.victim.tokenizer, words)

    def gains(self, asked: list[tuple[Place, Mapping[int, float], list[Pieces]]]) -> list[np.ndarray]:
        """A word's own gradient holds for a tiny step. Its class's usual one, at the same length, holds further."""
        places, leanings, spellings = zip(*asked, strict=True)
        own = mean_gradients(places)
        usual = usual_gradients(self._class_gradients.values, leanings).to(own.device, non_blocking=own.is_cuda)
        return piece_gains(self.victim.embed, own + usual * own.norm(dim=1, keepdim=True), spellings)


class _Rounds:
    def __init__(self, search: LabelKeepingSearch, row: Row, spent: Set[Change]) -> None:
        self._search, self._row, self._spent = search, row, spent
        self._draft, self._margin = row.original, 0.0
        self._choices: dict[tuple[int, int], _Untried] = {}
        self._taken: dict[_Untried, _Taken] = {}
        self._groups: dict[Edit, str] = {}
        self._results: dict[str, list[float]] = {}  # What each group's edits added to the margin.

    def run(self) -> Steps[Draft | None]:
        row, idle = self._row, 0
        (self._margin,) = yield from row.margins([row.original])
        gradient = None
        for _ in range(row.max_edits + _SPARE_ROUNDS):
            gradient = gradient or (yield from row.gradient(self._draft))
            if gradient is None or not (tries := (yield from self._best_spots(gradient))):
                break
            before = self._margin
            if success := (yield from self._advance(tries)):
                return (yield from row.pruned(success))
            gradient = None if self._margin > before else gradient
            idle = 0 if self._margin > before * (1 - _LEAST_PROGRESS) else idle + 1
            if idle == _IDLE_ROUNDS or row.queries_left < 1:
                break
        return None

    def _best_spots(self, gradient: Gradient) -> Steps[list[_Untried]]:
        """Return the spots whose edits promise most. Where there are few, one comes several times."""
        places = yield from self._sensitive_places(gradient)
        leaning = self._row.goal.leaning(self._row.target)
        asked = [(place, leaning, [self._present(c), *c.edits.values()]) for c, place in places]
        scored = []
        for (choices, _), gains in zip(places, (yield from ask(self._search.gains, asked)), strict=True):
            edits = list(choices.edits)
            choices.gains = dict(zip(edits, gains[1:].tolist(), strict=True))
            best = np.argsort(-gains[1:], kind="stable")[: math.ceil(_TRIES_A_ROUND / len(places))]
            scored += [(gains[at + 1] - gains[0], choices) for at in best]
        scored.sort(key=lambda entry: -entry[0])
        return [choices for _, choices in scored[:_TRIES_A_ROUND]]

    def _present(self, choices: _Untried) -> Pieces:
        return self._taken[choices].pieces if choices in self._taken else choices.original

    def _sensitive_places(self, gradient: Gradient) -> Steps[list[tuple[_Untried, Place]]]:
        """Return the most sensitive spots that have edits left. An edited one may take a better edit."""
        row, draft, places = self._row, self._draft, []
        for spot in row.spots:
            known = self._choices.get((spot.side, spot.start))
            taken = known and self._taken.get(known)
            site = Site(spot.side, spot.start, spot.end, "exact")
            start, end = draft.locate(exact_site(taken.edit) if taken else site)
            if indices := gradient.tokens.covering(Span(spot.side, start, max(end, start + 1))):
                places.append((spot, Place(site, gradient, indices)))
        waiting = iter(sorted(places, key=lambda entry: -sum(gradient.norms[index] for index in entry[1].indices)))
        found: list[tuple[_Untried, Place]] = []
        while some := list(islice(waiting, _SPOTS_A_ROUND - len(found))):
            yield from self._open([spot for spot, _ in some if (spot.side, spot.start) not in self._choices])
            opened = ((self._choices[spot.side, spot.start], place) for spot, place in some)
            found += [(choices, place) for choices, place in opened if choices.edits]
        return found

    def _open(self, spots: Sequence[Spot]) -> Steps[None]:
        offers = []
        for groups in (yield from self._search.proposer.propose(self._row, spots)):
            self._groups |= groups
            edits = [edit for edit in groups if (exact_site(edit), edit.text) not in self._spent]
            offers.append(self._row.rng.sample(edits, _EDITS_A_SPOT) if len(edits) > _EDITS_A_SPOT else edits)
        # Each spelling covers the spot's whole reach, so that edits of different widths compare.
        ends = [max([spot.end, *(edit.end for edit in edits)]) for spot, edits in zip(spots, offers, strict=True)]
        spellings = [
            spelling
            for spot, edits, end in zip(spots, offers, ends, strict=True)
            for spelling in (spot.text[spot.start : end].strip(), *(spot.respelt(edit, end) for edit in edits))
        ]
        pieces = map(tuple, (yield from ask(self._search.pieces, spellings)))
        for spot, edits in zip(spots, offers, strict=True):
            original, distinct = next(pieces), {next(pieces): edit for edit in edits}
            distinct.pop(original, None)
            self._choices[spot.side, spot.start] = _Untried(spot, {e: p for p, e in distinct.items()}, original)

    def _advance(self, tries: list[_Untried]) -> Steps[Draft | None]:
        """Run the edits one after another, and keep each that helps. Return a success, if one is met."""
        row = self._row
        for choices in tries:
            edit = self._best_edit(choices)
            pieces, dropped = choices.edits.pop(edit), self._giving_way_to(choices)
            if (draft := self._with(choices.spot, edit, dropped)) is None:
                continue
            if (yield from row.is_success(draft)):
                return draft
            (margin,) = yield from row.margins([draft])
            self._results.setdefault(self._groups[edit], []).append(margin - self._margin)
            if self._margin * (1 - _LEAST_STEP) < margin <= 0 and (yield from row.passes_guards(draft)):
                worth = margin - self._margin + (self._taken.pop(dropped).worth if dropped else 0)
                self._draft, self._margin, self._taken[choices] = draft, margin, _Taken(edit, pieces, worth)
        return None

    def _best_edit(self, choices: _Untried) -> Edit:
        """Try each group once, and then the one that has done most. Within it, the gradient decides."""
        promise = {group: fmean(results) for group, results in self._results.items()}
        return max(choices.edits, key=lambda edit: (promise.get(self._groups[edit], math.inf), choices.gains[edit]))

    def _giving_way_to(self, choices: _Untried) -> _Untried | None:
        """A spot's own edit gives way or, once the budget is spent, the one that did least."""
        if choices in self._taken:
            return choices
        is_full = len(self._taken) >= self._row.max_edits
        return min(self._taken, key=lambda other: self._taken[other].worth) if is_full else None

    def _with(self, spot: Spot, edit: Edit, dropped: _Untried | None) -> Draft | None:
        """Return the draft with `edit`, if it may be made."""
        kept = [(other.spot, taken.edit) for other, taken in self._taken.items() if other is not dropped]
        claim = set(spot.claim(edit))
        if any(other.side == spot.side and not claim.isdisjoint(other.claim(own)) for other, own in kept):
            return None
        draft = Draft.of_edits(self._draft.originals, [*(own for _, own in kept), edit])
        return draft if self._row.is_within_limits(draft) else None
