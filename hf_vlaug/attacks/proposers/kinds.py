"""The label-keeping kinds' edits for a search, which can afford to ask a masked LM whether a synonym fits."""

from collections.abc import Collection, Sequence

import torch

from hf_vlaug.attacks.language_model import Cloze, MaskedLM, Suggestions
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.edits.kind import Kind
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.sites import Site
from hf_vlaug.text.word_sites import Spot
from hf_vlaug.victims.base import Reader

# Tuned on SST-2's and CLINC's dev rows. Oddness is how far the log-probability falls from the old word to the new.
_CONTEXT_WORDS = 10
_LIKELIEST = 1000
_MOST_ODDNESS = 3.0


class KindProposer:
    def __init__(
        self, kinds: Sequence[Kind], edit_kinds: Collection[str], masked_lm: MaskedLM | None, victim: Reader
    ) -> None:
        self.kinds, self.masked_lm, self._victim, self._edit_kinds = kinds, masked_lm, victim, edit_kinds

    def propose(self, row: TextRow, spots: Sequence[Spot]) -> Steps[list[dict[Edit, str]]]:
        """Return each spot's edits, each with the name of its group. Edits of one group compare by their gradient."""
        offers: list[dict[Edit, str]] = [{} for _ in spots]
        if any(kind.uses_models for kind in self.kinds):
            yield from ask(self._learn, [spot.word for spot in spots])
        for kind in self.kinds:
            styles = list(map(kind.edits, spots))
            found = [
                [
                    edit
                    for edit in edits
                    if self._is_allowed(row, edit, kind.respells(spot, edit) if row.tagged else True)
                ]
                for spot, edits in zip(spots, styles, strict=True)
            ]
            if kind.uses_models and self.masked_lm:
                found = yield from self._fitting(row, spots, found)
            for offer, edits, own in zip(offers, found, styles, strict=True):
                offer |= {edit: own[edit] if kind.styles_differ else "" for edit in edits}
        return offers

    def reset(self, device: torch.device) -> None:
        if self.masked_lm:
            self.masked_lm.model.to(device)

    def digests(self) -> tuple[object, ...]:
        return *(kind.digest() for kind in self.kinds), self.masked_lm and self.masked_lm.digest()

    def _is_allowed(self, row: TextRow, edit: Edit, respells: bool) -> bool:
        is_in_line = not row.tagged or row.tagged.allows(edit, respells)
        return is_in_line and edit.kind in self._edit_kinds and row.rules.protection.allows_each(edit.text)

    def _fitting(self, row: TextRow, spots: Sequence[Spot], offers: list[list[Edit]]) -> Steps[list[list[Edit]]]:
        assert self.masked_lm
        has_word, clozes = self.masked_lm.has_word, {}
        for number, (spot, edits) in enumerate(zip(spots, offers, strict=True)):
            if any(has_word(edit.text.lower()) for edit in edits):
                context = row.original.surroundings(Site(spot.side, spot.start, spot.end, "exact"), _CONTEXT_WORDS)
                clozes[number] = Cloze(*context, _LIKELIEST, spot.word)
        for number, found in zip(clozes, (yield from ask(self._suggest, list(clozes.values()))), strict=True):
            least = found.par - _MOST_ODDNESS
            fit = {word.lower() for word in found.words[: (found.log_probabilities >= least).sum()]}
            offers[number] = [e for e in offers[number] if e.text.lower() in fit or not has_word(e.text.lower())]
        return offers

    def _learn(self, words: list[str]) -> list[str]:
        for kind in self.kinds:
            kind.learn(words)
        return words

    def _suggest(self, clozes: list[Cloze]) -> list[Suggestions]:
        assert self.masked_lm
        return self.masked_lm.suggest(clozes, self._victim.batch_tokens)
