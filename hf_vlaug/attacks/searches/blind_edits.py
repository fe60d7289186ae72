"""The edits that a search without gradients chooses from, and its guesses at which word to try next."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import torch

from hf_vlaug.attacks.language_model import MaskedLM
from hf_vlaug.attacks.proposers.base import Proposer
from hf_vlaug.attacks.proposers.kinds import KindProposer
from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.mild_edits import is_editable, keeps_articles
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, exact_site
from hf_vlaug.text.fixed_words import is_negation
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows. Gains are shares of the original margin.
_NOISE, _BOLDNESS = 0.3, 0.3
_RANK_PENALTY, _NEGATION_BONUS = 0.02, 0.3


class BlindEdits(ABC):
    """A place is a word of the text, or a gap. It takes one edit."""

    deletes_freely = False  # Leaving a word out is then an edit too.

    @abstractmethod
    def words(self, row: Row) -> list[Site]: ...

    @abstractmethod
    def changes(self, row: Row, draft: Draft, place: Site) -> Steps[list[Change]]: ...

    @abstractmethod
    def reset(self, device: torch.device) -> None: ...

    @abstractmethod
    def digests(self) -> tuple[object, ...]: ...

    def places(self, row: Row, words: list[Site]) -> list[Site]:
        """Return all places, given the words by importance."""
        return words

    def guess(self, changes: Sequence[Change], gains: dict[str, float]) -> int:
        """Choose the change to try next, given what the words tried so far have gained."""
        return 0


class SlipEdits(BlindEdits):
    """Those of `typos`, `synonyms` and `evasion`."""

    def __init__(self, proposer: KindProposer) -> None:
        self._proposer = proposer

    def words(self, row: Row) -> list[Site]:
        return [Site(spot.side, spot.start, spot.end, "lower") for spot in row.spots]

    def changes(self, row: Row, draft: Draft, place: Site) -> Steps[list[Change]]:
        spots = [spot for spot in row.spots if (spot.side, spot.start) == place[:2]]
        (edits,) = yield from self._proposer.propose(row, spots)
        return [(exact_site(e), e.text) for e in row.rng.sample(list(edits), len(edits))]

    def reset(self, device: torch.device) -> None:
        self._proposer.reset(device)

    def digests(self) -> tuple[object, ...]:
        return self._proposer.digests()


class WordEdits(BlindEdits):
    """A masked LM's words or, for `safe`, the mild ones."""

    def __init__(self, proposer: Proposer, masked_lm: MaskedLM | None, kinds: Collection[str], is_mild: bool) -> None:
        self._proposer, self._masked_lm, self._kinds, self._is_mild = proposer, masked_lm, kinds, is_mild
        self.deletes_freely = "delete" in kinds and not is_mild

    def words(self, row: Row) -> list[Site]:
        return [site for site in row.sites if not site.is_gap and self._is_open(row.original, site)]

    def places(self, row: Row, words: list[Site]) -> list[Site]:
        """The gap before a word comes after it. Asides, which need no ranking, come first."""
        gaps = {site[:2]: site for site in row.sites if site.is_gap and self._is_open(row.original, site)}
        if "insert" not in self._kinds:
            return words
        asides = [site for site, _ in self._proposer.phrases(row) if site.is_gap or "replace" in self._kinds]
        paired = [place for word in words for place in (word, gaps.pop(word[:2], None)) if place]
        return [*dict.fromkeys(asides), *paired, *gaps.values()]

    def changes(self, row: Row, draft: Draft, place: Site) -> Steps[list[Change]]:
        if place.case == "exact":
            asides = [change for change in self._proposer.phrases(row) if change[0] == place]
            return row.rng.sample(asides, len(asides))
        if draft.changed(place, "x").has_clash:
            return []
        deletion = [""] * (self.deletes_freely and not place.is_gap)
        if not self._is_open(draft, place) or not (self._masked_lm or self._is_mild):
            return [(place, word) for word in deletion]
        (offer,) = yield from self._proposer.propose(row, draft, [place])
        words = dict.fromkeys([*deletion, *map(place.spell, offer)])
        kinds = {word: "insert" if place.is_gap else "replace" if word else "delete" for word in words}
        changes = [(place, word) for word, kind in kinds.items() if kind in self._kinds]
        return [change for change in changes if not self._is_mild or keeps_articles(draft, change)]

    def guess(self, changes: Sequence[Change], gains: dict[str, float]) -> int:
        """Words that are near in the masked LM's embeddings act alike. Take the best upper bound on that view."""
        if self._is_mild or not self._masked_lm or not changes[0][1]:
            return 0
        words = [word.lower() for _, word in changes]
        hopes = _NEGATION_BONUS * np.array(list(map(is_negation, words))) - _RANK_PENALTY * np.log1p(range(len(words)))
        if gains:
            tried = self._vectors(list(gains))
            likeness = self._vectors(words) @ tried.T
            weights = np.linalg.solve(tried @ tried.T + _NOISE * np.eye(len(tried)), likeness.T).T
            doubt = np.sqrt(np.maximum(1 - (weights * likeness).sum(axis=1), 0))
            hopes += weights @ np.array(list(gains.values())) + _BOLDNESS * doubt
        return int(hopes.argmax())

    def reset(self, device: torch.device) -> None:
        self._proposer.reset(device)

    def digests(self) -> tuple[object, ...]:
        return (self._proposer.digest(),)

    def _is_open(self, draft: Draft, site: Site) -> bool:
        return not self._is_mild or (self._proposer.has_offers(draft, site) and is_editable(draft, site))

    def _vectors(self, words: list[str]) -> np.ndarray:
        numbers, table = self._table
        return table[[numbers.get(word, -1) for word in words]]

    @cached_property
    def _table(self) -> tuple[dict[str, int], np.ndarray]:
        """The last row, of zeros, is for the words that the masked LM lacks."""
        assert self._masked_lm
        vectors = self._masked_lm.word_vectors()
        centred = torch.nn.functional.normalize(vectors - vectors.mean(dim=0))
        numbers = {word.lower(): number for number, word in enumerate(self._masked_lm.words)}
        return numbers, torch.cat([centred, torch.zeros_like(centred[:1])]).numpy()
