"""Those of a masked LM's words that are likely to keep a text's meaning and grammar."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from torch import Tensor

from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.lexicon.grammar import are_forms_of_one_word, is_adverb, is_function_word
from hf_vlaug.lexicon.vectors import WordVectors
from hf_vlaug.proposers.base import Offer, Supplies
from hf_vlaug.proposers.language_model import Suggestions
from hf_vlaug.proposers.masked_lm import MaskedLMProposer
from hf_vlaug.rows.row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows. Oddness is how far the masked LM's log-probability falls from the old word to the new.
_WORDS_A_PLACE = 20
_LEAST_LIKENESS = 0.25
_MOST_ODDNESS = 5.0
_MOST_ODDNESS_OF_FUNCTION_WORDS = 2.5
_MOST_ODDNESS_OF_OTHER_INSERTIONS = 1.5  # An adverb fits almost anywhere; other words seldom do.
_ECHO = 0.45
_ODDNESS_PENALTY = 0.28
_LIKENESS_BONUS = 2.0
_RARE_WORD = -9.0  # Stands for the log-probability of a word that the vocabulary lacks.
_NO_WORD = -1.5  # The same, for leaving a gap empty.


class MildProposer(MaskedLMProposer):
    """A synonym that fits has the weight 1, and other words less."""

    def __init__(self, supplies: Supplies, encoder: SentenceEncoder) -> None:
        super().__init__(supplies)
        self._encoder = encoder

    def offers(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[Offer]]:
        offers = []
        for site, suggestions in zip(sites, (yield from self._suggestions(row, draft, sites)), strict=True):
            weights = (_insertions if site.is_gap else _replacements)(self._vectors, draft, site, suggestions)
            spelt = {site.spell(word): weights[word] for word in sorted(weights, key=weights.__getitem__)}
            offers.append(dict(list(reversed(spelt.items()))[:_WORDS_A_PLACE]))
        return offers

    @cached_property
    def _vectors(self) -> WordVectors:
        return WordVectors(*self._encoder.token_table())


def _replacements(vectors: WordVectors, draft: Draft, site: Site, suggestions: Suggestions) -> dict[str, float]:
    old = draft.original_word(site)
    own = max(_RARE_WORD if suggestions.own is None else suggestions.own, _RARE_WORD)
    oddness = {
        word: max(own - chance, 0)
        for word, chance in zip(suggestions.words, suggestions.log_probabilities, strict=True)
        if own - chance <= _MOST_ODDNESS
    }
    return {
        word: math.exp(_LIKENESS_BONUS * (min(likeness, 0.6) - 0.6) - _ODDNESS_PENALTY * oddness[word])
        for word, likeness in zip(oddness, vectors.likeness(old, list(oddness)), strict=True)
        if likeness >= _LEAST_LIKENESS and _keeps_grammar(old, word, oddness[word])
    }


def _keeps_grammar(old: str, new: str, oddness: float) -> bool:
    if is_function_word(old) or is_function_word(new):
        return oddness <= _MOST_ODDNESS_OF_FUNCTION_WORDS
    return not are_forms_of_one_word(old, new)


def _insertions(vectors: WordVectors, draft: Draft, site: Site, suggestions: Suggestions) -> dict[str, float]:
    """A masked LM must fill its mask, even where no word belongs. It then echoes a neighbour, or guesses."""
    oddness = {
        word: max(_NO_WORD - chance, 0)
        for word, chance in zip(suggestions.words, suggestions.log_probabilities, strict=True)
        if _NO_WORD - chance <= (_MOST_ODDNESS if is_adverb(word) else _MOST_ODDNESS_OF_OTHER_INSERTIONS)
    }
    for neighbour in " ".join(draft.surroundings(site, 2)).split():
        echoes = zip(list(oddness), vectors.likeness(neighbour.strip(".,;:!?"), list(oddness)), strict=True)
        oddness = {word: oddness[word] for word, likeness in echoes if likeness < _ECHO}
    return {word: math.exp(-_ODDNESS_PENALTY * odd) for word, odd in oddness.items()}
