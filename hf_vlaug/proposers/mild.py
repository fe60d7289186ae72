"""Those of a masked LM's words that are likely to keep a text's meaning and grammar."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
from torch import Tensor

from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.lexicon.grammar import are_forms_of_one_word, is_adverb, is_function_word
from hf_vlaug.lexicon.vectors import WordVectors
from hf_vlaug.proposers.base import Offer, Supplies
from hf_vlaug.proposers.language_model import MaskedLM, Suggestions
from hf_vlaug.proposers.masked_lm import MaskedLMProposer
from hf_vlaug.rows.row import TextRow
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows. Oddness is how far the masked LM's log-probability falls from the old word to the new.
_WORDS_A_PLACE = 20
_SPARE_WORDS = 4  # A cased vocabulary has some words twice.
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

    _context_words = 12

    def __init__(self, supplies: Supplies, encoder: SentenceEncoder) -> None:
        super().__init__(supplies)
        if self._masked_lm:
            self._vectors = _vectors_of(encoder, self._masked_lm)

    def offers(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[Offer]]:
        offers = []
        for site, suggestions in zip(sites, (yield from self._suggestions(row, draft, sites)), strict=True):
            weights = (_insertions if site.is_gap else _replacements)(self._vectors, draft, site, suggestions)
            spelt = {site.spell(word): weights[word] for word in sorted(weights, key=weights.__getitem__)}
            offers.append(dict(list(reversed(spelt.items()))[:_WORDS_A_PLACE]))
        return offers


@lru_cache(maxsize=2)
def _vectors_of(encoder: SentenceEncoder, masked_lm: MaskedLM) -> WordVectors:
    return WordVectors(*encoder.token_table(), masked_lm.words.tolist())


def _replacements(vectors: WordVectors, draft: Draft, site: Site, suggestions: Suggestions) -> dict[str, float]:
    old = draft.original_word(site)
    own = max(_RARE_WORD if suggestions.own is None else suggestions.own, _RARE_WORD)
    oddness = np.maximum(own - suggestions.log_probabilities.astype(float), 0)
    likeness = vectors.likeness(old, suggestions.numbers[oddness <= _MOST_ODDNESS])  # The likeliest come first.
    alike = np.flatnonzero(likeness >= _LEAST_LIKENESS)
    weights = np.exp(
        _LIKENESS_BONUS * (np.minimum(likeness[alike], 0.6, dtype=float) - 0.6) - _ODDNESS_PENALTY * oddness[alike]
    )
    best = (
        (suggestions.words[alike[at]], weights[at], oddness[alike[at]]) for at in weights.argsort(kind="stable")[::-1]
    )
    kept = ((word, float(weight)) for word, weight, odd in best if _keeps_grammar(old, word, odd))
    return dict(reversed(list(islice(kept, _WORDS_A_PLACE + _SPARE_WORDS))))


def _keeps_grammar(old: str, new: str, oddness: float) -> bool:
    if is_function_word(old) or is_function_word(new):
        return oddness <= _MOST_ODDNESS_OF_FUNCTION_WORDS
    return not are_forms_of_one_word(old, new)


def _insertions(vectors: WordVectors, draft: Draft, site: Site, suggestions: Suggestions) -> dict[str, float]:
    """A masked LM must fill its mask, even where no word belongs. It then echoes a neighbour, or guesses."""
    oddness, words = np.maximum(_NO_WORD - suggestions.log_probabilities.astype(float), 0), suggestions.words
    likely = np.flatnonzero(oddness <= _MOST_ODDNESS).tolist()
    kept = np.array(
        [at for at in likely if oddness[at] <= _MOST_ODDNESS_OF_OTHER_INSERTIONS or is_adverb(words[at])], int
    )
    for neighbour in " ".join(draft.surroundings(site, 2)).split():
        kept = kept[vectors.likeness(neighbour.strip(".,;:!?"), suggestions.numbers[kept]) < _ECHO]
    return {words[at]: math.exp(-_ODDNESS_PENALTY * oddness[at]) for at in kept.tolist()}
