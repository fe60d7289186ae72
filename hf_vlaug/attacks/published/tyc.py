"""TYC: move all words along the gradient until the victim errs, then make only the swaps that matter most."""

from collections.abc import Set
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_vlaug.attacks.base import Attack
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.published.config import TYCConfig
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.tokens import Span

_PLACES_AT_ONCE = 128  # Each is compared with the whole vocabulary.


class TYC(Attack):
    """The white-box attack of Tsai, Yang and Chen (2019). It takes the presets and guards of `VLAttack`."""

    _method = METHODS["tyc"]

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, preset: str | None = None, **options: Any
    ) -> None:
        config = self._configure(preset, options)
        super().__init__(ClassifierVictim(model, tokenizer, config.batch_tokens), preset, config, options)
        self.recipe.search = EmbeddingSearch(self.recipe.victim, self.config)


class EmbeddingSearch(Search):
    takes_gradients = True

    def __init__(self, victim: ClassifierVictim, config: TYCConfig) -> None:
        self._victim, self._config, allows = victim, config, Protection(config.protected_words).allows
        with victim.borrowed():
            spellings = whole_words(victim.tokenizer)
        # A word takes the case of its place, so it stands here once, in lower case if the vocabulary has that.
        ids = {word.lower(): token for token, word in sorted(spellings.items(), key=lambda item: item[1].islower())}
        self._ids = {word: token for word, token in ids.items() if allows(word)}
        self._words = list(self._ids)
        self._numbers = {word: number for number, word in enumerate(self._words)}

    def reset(self, device: torch.device) -> None:
        self._table = self._victim.embed(list(self._ids.values()))
        self._squares = self._table.square().sum(dim=1)

    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        original, sites = row.original, [site for site in row.sites if not site.is_gap]
        first = gradient = yield from row.gradient(original)
        if not sites or first is None:
            return None
        points = _at_words(self._victim.embed(first.tokens.ids), first, original, sites)
        sensitivity = _at_words(first.values, first, original, sites).norm(dim=1)
        ranked = [sites[index] for index in sensitivity.argsort(descending=True, stable=True).tolist()]
        tried = [{original.original_word(site).lower(), *(w for at, w in spent if at == site)} for site in sites]
        stride, swapped = self._config.step_size * self._squares.sqrt().mean(), original
        for _ in range(self._config.max_steps):
            assert gradient
            points += stride * normalize(_at_words(gradient.values, gradient, swapped, sites), dim=1)
            words = self._nearest_untried(points, tried)
            swapped = Draft(original.originals, dict(zip(sites, words, strict=True)))
            if (gradient := (yield from row.gradient(swapped))) is None:
                return None
            if (yield from row.margins([swapped]))[0] > 0 and (found := (yield from _one_by_one(row, swapped, ranked))):
                return found
        return None

    def _nearest_untried(self, points: Tensor, tried: list[set[str]]) -> list[str]:
        """Snap each point to a word, and add that word to its `tried`."""
        words = []
        for first in range(0, len(points), _PLACES_AT_ONCE):
            part = slice(first, first + _PLACES_AT_ONCE)
            for distances, seen in zip(self._squares - 2 * points[part] @ self._table.T, tried[part], strict=True):
                distances[[self._numbers[word] for word in seen if word in self._numbers]] = torch.inf
                words.append(self._words[int(distances.argmin())])
                seen.add(words[-1])
        return words


def _at_words(values: Tensor, gradient: Gradient, draft: Draft, sites: list[Site]) -> Tensor:
    """Average the tokens' `values` over each site's word. A word that has left the window gets zeros."""
    covered = (gradient.tokens.covering(Span(site.side, *draft.locate(site))) for site in sites)
    return torch.stack([values[indices].sum(dim=0) / max(len(indices), 1) for indices in covered])


def _one_by_one(row: AttackedRow, swapped: Draft, ranked: list[Site]) -> Steps[Draft | None]:
    draft = row.original
    for site in ranked:
        if len(draft.changes) >= row.max_edits or row.queries_left < 1:
            break
        edited = draft.changed(site, swapped.changes[site])
        if not row.is_within_limits(edited):
            continue
        if (yield from row.is_success(edited)):
            return edited
        if (yield from row.passes_guards(edited)):
            draft = edited
    return None
