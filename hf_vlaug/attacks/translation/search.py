"""The gradient search of a translation model: a fixed number of steps, on its source or on its decoder's input."""

import math
import random
import warnings
from collections.abc import Mapping, Set
from typing import TypeVar

import torch
from torch import Tensor

from hf_vlaug.attacks.masked_lm import MaskedLM
from hf_vlaug.attacks.rows.row import GRADIENT_PASSES, AttackedRow
from hf_vlaug.attacks.searches.base import Search
from hf_vlaug.attacks.translation.ranking import EditQuery, TokenRange, TranslationRanking
from hf_vlaug.attacks.translation.row import TranslationRow
from hf_vlaug.attacks.vl.config import TranslationConfig
from hf_vlaug.runtime.digests import PerWeights
from hf_vlaug.runtime.precision import searching_in
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.runtime.vocabulary import whole_words
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.fixed_words import is_number
from hf_vlaug.text.protection import Protection
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.blank import TOKENS_PER_BLANK, mask_as_blank, trained_blank
from hf_vlaug.victims.tokens import Span
from hf_vlaug.victims.translator import Pair, Translator

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class TranslationSearch(Search):
    def __init__(
        self, victim: Translator, config: TranslationConfig, masked_lm: MaskedLM | None, saved: Mapping[str, Tensor]
    ) -> None:
        super().__init__(masked_lm)
        self._victim, self._config, self._masked_lm = victim, config, masked_lm
        allows = Protection(config.protected_words).allows
        self._fit = PerWeights(victim.model, saved.get("blank"))
        self._words = {token: word for token, word in whole_words(victim.tokenizer).items() if allows(word)}
        if not (self._words or masked_lm):
            warnings.warn("This model's vocabulary has no whole word, so the attack can only delete.", stacklevel=3)

    def ranker_with(self, blank: Tensor | None) -> TranslationRanking:
        """Without a blank, a missing word is ranked as a vector of zeros."""
        super().reset(self._victim.device)
        blank = torch.zeros(self._victim.width, device=self._victim.device) if blank is None else blank
        return TranslationRanking(self._victim, blank, self._words, self._masked_lm, self._config)

    def reset(self, device: torch.device) -> None:
        self._ranker = self.ranker_with(self._fitted_blank())

    def find(self, row: AttackedRow, spent: Set[Change]) -> Steps[Draft | None]:
        assert isinstance(row, TranslationRow)
        draft = yield from edit_source(self._ranker, row, row.pair, row.max_edits, spent)
        return draft if draft.changes else None

    def fitted(self) -> dict[str, Tensor]:
        blank = self._fitted_blank()
        return {"blank": blank} if self._fit.latest is not None and blank is not None else {}

    def _fitted_blank(self) -> Tensor | None:
        blank = mask_as_blank(self._victim) if self._config.blank == "mask" else trained_blank(self._victim)
        if blank is not None or set(self._config.edit_kinds) == {"replace"}:
            return blank
        with searching_in("float32"):
            return self._fit.get(self._victim.fit_blank).to(self._victim.device)


_VERIFIED_A_KIND = 3
_MOST_GAPS = 4
Gap = TypeVar("Gap", Site, TokenRange)


def edit_source(
    ranker: TranslationRanking, row: TranslationRow, pair: Pair, steps: int, spent: Set[Change] = frozenset()
) -> Steps[Draft]:
    """`pair` has the labels and the decoder input whose loss is raised. A step that finds no edit is lost."""
    draft, kinds, verifies = row.original, list(ranker.config.edit_kinds), ranker.config.search != "gradient"
    for _ in range(steps):
        asked = _source_queries(ranker, row, draft, pair, kinds if verifies else [row.rng.choice(kinds)])
        if row.queries_left < len(asked) + 2:  # The last check needs two.
            break
        row.spend(len(asked), GRADIENT_PASSES * len(asked))
        options = []
        for (_, sites), offers in zip(asked, (yield from ask(ranker.propose, [q for q, _ in asked])), strict=True):
            changes = [(sites[offer.number], offer.word.text) for offer in offers]
            if ranker.config.deletion == "random" and changes and not changes[0][1]:
                changes = [(site, "") for site in row.rng.sample(sites, len(sites))]
            drafts = (draft.changed(*change) for change in changes if change not in spent and not is_number(change[1]))
            options += list(filter(row.is_within_limits, drafts))[: _VERIFIED_A_KIND if verifies else None]
        if verifies:
            yield from row.first_pass()
            draft = yield from row.best_of(draft, options)
        for option in () if verifies else options:
            if (yield from row.passes_guards(option)):
                draft = option
                break
    return draft


def _source_queries(
    ranker: TranslationRanking, row: TranslationRow, draft: Draft, pair: Pair, kinds: list[str]
) -> list[tuple[EditQuery, list[Site]]]:
    tokens = ranker.victim.tokenize([draft.texts])[0] if draft.changes else row.tokens
    pair, asked = pair._replace(source=tuple(tokens.ids)), []
    for kind in kinds:
        if kind == "insert":
            gaps = _some(row.open_gaps(draft), len(tokens.ids), row.rng)
            places = {gap: TokenRange(*[tokens.index_of_gap(0, draft.locate(gap)[0])] * 2) for gap in gaps}
        else:
            words = (
                s
                for s in row.sites
                if not s.is_gap and s not in draft.changes and not is_number(draft.original_word(s))
            )
            covering = ((site, tokens.covering(Span(0, *draft.locate(site)))) for site in words)
            places = {site: TokenRange(indices[0], indices[-1] + 1) for site, indices in covering if indices}
        if places and ranker.victim.fits(pair, len(places) * (kind == "insert")):
            asked.append((EditQuery(pair, "source", kind, list(places.values())), list(places)))
    return asked


def edit_decoder_input(
    ranker: TranslationRanking, pair: Pair, steps: int, inside_words: Set[int], rng: random.Random
) -> Steps[Pair]:
    """Edit visible words alone, so that every mask stays with its label. `inside_words` continue a word."""
    mask = ranker.victim.model.config.mask_token_id
    for _ in range(steps):
        kind = rng.choice(list(ranker.config.edit_kinds))
        starts = [at for at, label in enumerate(pair.labels) if label not in inside_words]
        if kind == "insert":
            ranges = _some([TokenRange(at, at) for at in starts], len(pair.decoder), rng)
        else:
            words = (TokenRange(*ends) for ends in zip(starts, [*starts[1:], len(pair.decoder)], strict=False))
            ranges = [word for word in words if _is_open(pair, word, mask, ranker)]
        if ranges and ranker.victim.fits(pair, len(ranges) * (kind == "insert")):
            (offers,) = yield from ask(ranker.propose, [EditQuery(pair, "decoder", kind, ranges)])
            if offers:
                pair = pair.spliced("decoder", *ranges[offers[0].number], offers[0].word.ids)
    return pair


def _is_open(pair: Pair, word: TokenRange, mask: int, ranker: TranslationRanking) -> bool:
    """Tell whether this is a plain word, wholly visible, that no earlier step wrote."""
    is_visible = mask not in pair.decoder[slice(*word)] and pair.labels[word.start] >= 0
    return is_visible and pair.decoder[word.start] in ranker.words


def _some(gaps: list[Gap], tokens: int, rng: random.Random) -> list[Gap]:
    """Blanks share one pass, about as densely as the blank was trained for."""
    return sorted(rng.sample(gaps, min(len(gaps), math.ceil(tokens / TOKENS_PER_BLANK), _MOST_GAPS)))
