"""Choose edits that are likely to keep a text's meaning and grammar, before any guard is asked."""

import math
from collections.abc import Sequence

from hf_vlaug.lexicon.fixed_words import is_in_name
from hf_vlaug.lexicon.grammar import are_forms_of_one_word, is_adverb, is_contracted, is_function_word, wrong_articles
from hf_vlaug.lexicon.vectors import WordVectors
from hf_vlaug.proposers.language_model import Suggestions
from hf_vlaug.rows.row import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.ranking import Change, Proposer
from hf_vlaug.text.draft import Draft
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows. Oddness is how far the masked LM's log-probability falls from the old word to the new.
_WORDS_A_PLACE = 10
_LEAST_LIKENESS = 0.25
_MOST_ODDNESS = 5.0
_MOST_ODDNESS_OF_FUNCTION_WORDS = 2.5
_MOST_ODDNESS_OF_OTHER_INSERTIONS = 1.5  # An adverb fits almost anywhere; other words seldom do.
_ECHO = 0.45
_ODDNESS_PENALTY = 0.28
_LIKENESS_BONUS = 2.0
_RARE_WORD = -9.0  # Stands for the log-probability of a word that the vocabulary lacks.
_NO_WORD = -1.5  # The same, for leaving a gap empty.
_DELETION = 0.3
_OVERSHOOT = 0.3


def mild_edits(
    proposer: Proposer, vectors: WordVectors, row: Row, draft: Draft, sites: Sequence[Site]
) -> Steps[dict[Change, float]]:
    """Return the mildest few edits at each site, each with a weight: 1 for a synonym that fits, less for others."""
    kinds = proposer.config.edit_kinds
    edits = {(site, ""): _DELETION for site in sites if not site.is_gap and "delete" in kinds}
    sites = [site for site in sites if site.is_gap or "replace" in kinds]
    for site, suggestions in zip(sites, (yield from proposer.suggestions(row, draft, sites)), strict=True):
        weights = (_insertions if site.is_gap else _replacements)(vectors, draft, site, suggestions)
        spelt = {site.spell(word): weights[word] for word in sorted(weights, key=weights.__getitem__)}
        for word in proposer.usable(draft, site, list(reversed(spelt))[: 2 * _WORDS_A_PLACE])[:_WORDS_A_PLACE]:
            edits[site, word] = spelt[word]
    return {change: weight for change, weight in edits.items() if _keeps_articles(draft, change)}


def promise(gain: float, margin: float) -> float:
    """A gain counts up to the boundary. What goes far beyond it is more likely a real change of meaning."""
    needed = 0.5 - margin
    return gain if gain <= needed else needed * math.exp(-_OVERSHOOT * (gain - needed))


def is_editable(draft: Draft, site: Site) -> bool:
    """Leave alone names, contractions, and an edit's neighbours: two edits side by side seldom read as English."""
    text = draft.originals[site.side]
    if is_contracted(text, site.start, site.end) or is_in_name(text, site.start, site.end):
        return False
    return not any(
        other.side == site.side and other != site and max(other.start, site.start) - min(other.end, site.end) <= 1
        for other in draft.changes
    )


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


def _keeps_articles(draft: Draft, change: Change) -> bool:
    site = change[0]
    before, after = (version.excerpt(site, 2)[site.side] for version in (draft, draft.changed(*change)))
    return wrong_articles(after) <= wrong_articles(before)
