"""For `strong` and `paper`: turn gradients into where to edit, and which whole word to put there."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import filterfalse

import numpy as np
import torch
from torch import Tensor

from hf_vlaug.attacks.part import SearchPart
from hf_vlaug.attacks.proposers.base import WordProposer
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.word_scores import Asked, Scored, SiteGradient, WordScorer
from hf_vlaug.attacks.vl.config import VLAttackConfig
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.fixed_words import is_negation, is_number
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.blank import mask_as_blank
from hf_vlaug.victims.calibration import Calibration, Calibrations
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.tokens import Span

_MOST_REMEMBERED = 200_000


class WordRanking(SearchPart):
    def __init__(
        self, victim: ClassifierVictim, proposer: WordProposer, config: VLAttackConfig, saved: Mapping[str, Tensor]
    ) -> None:
        super().__init__(proposer)
        self.victim, self.proposer, self.config = victim, proposer, config
        self._calibrations = Calibrations(victim, Calibration.from_file(saved) if saved else None)
        self._vocabulary_size = 0

    @property
    def blank(self) -> Tensor:
        return self._calibration.blank

    def reset(self, device: torch.device) -> None:
        super().reset(device)
        mask = mask_as_blank(self.victim) if self.config.blank == "mask" else None
        calibration = self._calibrations.get()
        self._calibration: Calibration = calibration if mask is None else calibration._replace(blank=mask)
        if self._vocabulary_size != len(self.victim.tokenizer) or len(self._spellings["lower"]) > _MOST_REMEMBERED:
            self._scorer, self._vocabulary_size = WordScorer(self.victim), len(self.victim.tokenizer)
            self._spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)  # By letter case. "" is unusable.

    def fitted(self) -> dict[str, Tensor]:
        return self._calibrations.get().to_file()

    def candidates(self, row: AttackedRow, draft: Draft, slopes: Sequence[SiteGradient]) -> Steps[list[Scored]]:
        gradients = (slope.gradient.values[slope.indices] for slope in slopes)
        offers = yield from self.proposer.words(row, draft, [slope.site for slope in slopes], gradients)
        words = [self._usable(draft, slope.site, offer) for slope, offer in zip(slopes, offers, strict=True)]
        return (yield from self._scored(row, slopes, words))

    def _usable(self, draft: Draft, site: Site, offered: Collection[str]) -> list[str]:
        """Spell words for `site`, and keep those that are new there and readable to the victim."""
        known = self._spellings[site.case]
        if fresh := {word: site.spell(word) for word in filterfalse(known.__contains__, offered)}:
            readable = set(self._scorer.readable(spelt for word, spelt in fresh.items() if self._may_change(word)))
            known.update({word: spelt if spelt in readable else "" for word, spelt in fresh.items()})
        words = dict.fromkeys(map(known.__getitem__, offered))
        for present in ("", draft.original_word(site), draft.changes.get(site, "")):
            words.pop(site.spell(present), None)
        return list(words)

    def _scored(
        self, row: AttackedRow, slopes: Sequence[SiteGradient], offers: Sequence[list[str]]
    ) -> Steps[list[Scored]]:
        asked = [
            (slope, row.goal.leaning(row.target), words) for slope, words in zip(slopes, offers, strict=True) if words
        ]
        found = iter((yield from ask(self._scores, asked)))
        return [next(found) if words else Scored([], np.zeros(0), np.zeros(0)) for words in offers]

    def _scores(self, asked: list[Asked]) -> list[Scored]:
        return self._scorer.scores(self._calibration, asked)

    def words(self, row: AttackedRow, draft: Draft, gradient: Gradient) -> list[SiteGradient]:
        """Return the words that may still change, the most sensitive first. Inserted words count."""
        has_budget = len(draft.changes) < row.max_edits
        sites = [site for site in row.sites if site in draft.changes or (has_budget and not site.is_gap)]
        slopes = [
            SiteGradient(site, gradient, gradient.tokens.covering(Span(site.side, *draft.locate(site))))
            for site in sites
            if draft.changes.get(site) != "" and self._may_change(draft.original_word(site))
        ]
        norms = gradient.norms
        slopes = [slope for slope in slopes if slope.indices]
        return sorted(slopes, key=lambda slope: -sum(norms[index] for index in slope.indices))

    def gaps(self, row: AttackedRow, draft: Draft, gradient: Gradient) -> list[Site]:
        """Return the open gaps, those before the most sensitive tokens first."""
        spans = gradient.tokens.spans
        norms = [norm if span else 0 for norm, span in zip(gradient.norms, spans, strict=True)]
        norms.append(0)
        gaps = row.open_gaps(draft)
        return sorted(gaps, key=lambda gap: -norms[gradient.tokens.index_of_gap(gap.side, draft.locate(gap)[0])])

    def blanks(self, row: AttackedRow, draft: Draft, gaps: Sequence[Site]) -> Steps[list[SiteGradient]]:
        """Put a blank in each gap, and take the gradient there, in one pass."""
        gradient = (yield from row.gradient(draft, gaps)) if gaps else None
        if gradient is None:
            return []
        return [SiteGradient(gap, gradient, [index]) for gap, index in zip(gaps, gradient.tokens.blanks, strict=True)]

    def deletions(self, row: AttackedRow, slopes: Sequence[SiteGradient]) -> list[Site]:
        """Rank the original words among `slopes`, which share one gradient, for deletion."""
        slopes = [slope for slope in slopes if not slope.site.is_gap]
        if self.config.deletion == "random" or not slopes:
            return [slope.site for slope in row.rng.sample(slopes, len(slopes))]
        return [slope.site for slope in sorted(slopes, key=lambda slope: -slope.deletion_gain)]

    def _may_change(self, word: str) -> bool:
        """The meaning guard is sure to refuse an edit to a negation or a number."""
        return self.config.min_entailment is None or not (is_negation(word) or is_number(word))
