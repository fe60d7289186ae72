"""The edits of `safe`: a synonym that fits its place, an optional word put in or left out, or an aside."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor

from hf_vlaug.guards.meaning import MeaningGuard
from hf_vlaug.guards.similarity import SentenceEncoder
from hf_vlaug.lexicon.optional_words import EMPHATIC, GRADERS, OPTIONAL, may_be_left_out, may_stand_between, next_word
from hf_vlaug.lexicon.vocabulary import reads_other_languages
from hf_vlaug.proposers.asides import asides
from hf_vlaug.proposers.base import Offer, Supplies
from hf_vlaug.proposers.language_model import LIKELY_WORD, Suggestions
from hf_vlaug.proposers.masked_lm import MaskedLMProposer
from hf_vlaug.proposers.thesaurus.forms import forms_after
from hf_vlaug.proposers.thesaurus.pairing import Pairing, entailed, shared_index
from hf_vlaug.proposers.thesaurus.tables import Table
from hf_vlaug.rows.row import TextRow
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site

# Tuned on SST-2's and CLINC's dev rows. Oddness is how far the masked LM's log-probability falls from the old word
# to the new.
# Nouns and verbs carry a task, and a search seeks out a thesaurus's mistakes, such as "postponed" for "cancelled".
_LEAST_COSINE = 0.47
_LENIENCY = 0.2  # For words that only describe, how much less sure the judge may be.
_MOST_ODDNESS = 4.0
_ODDNESS_PENALTY = 0.15
_LEAST_ADVERB_SHARE = 0.15  # A masked LM must fill its mask. Where no adverb belongs, it guesses at other words.
_MOST_ODDNESS_OF_ADVERBS = 4.0
_NEAR_WORDS = 3
_ENDINGS = {"third person": "s", "plural": "s", "gerund": "ing"}
_VERBS = ("verb", "third person", "past")


class MildProposer(MaskedLMProposer):
    """A word that fits its place as well as any has the weight 1, and others less.

    Synonyms are found as the thesaurus finds them, but by the attack's own models. Judging a pair costs most, so it
    waits until a search wants that edit. A user's `table` is trusted.
    """

    _context_words = 10

    def __init__(
        self,
        supplies: Supplies,
        encoder: SentenceEncoder,
        judge: MeaningGuard | None,
        table: Table | None,
        language: str | None,
    ) -> None:
        super().__init__(supplies)
        self._judge, self._table = judge, table
        self._verdicts: dict[Pairing, bool] = {}
        if language == "en" and reads_other_languages(encoder.token_table()[0]):  # Then "en" may be a mere default.
            language = None
        self._has_asides = language == "en" and bool(self._masked_lm)
        if self._masked_lm:
            self._index = shared_index(encoder, self._masked_lm if language == "en" else None, language)

    def reset(self, device: torch.device) -> None:
        super().reset(device)
        self._verdicts.clear()  # A verdict's rounding depends on the batch that it was first in.

    def digest(self) -> str | None:
        return f"{super().digest()} {self._table and self._table.digest()}"

    def has_offers(self, draft: Draft, site: Site) -> bool:
        return _is_optional(draft, site) or bool(self._words(draft, site))

    def offers(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[Offer]]:
        words = {site: found for site in sites if (found := self._words(draft, site))}
        suggested = dict(zip(words, (yield from self._suggestions(row, draft, list(words))), strict=True))
        offers = []
        for site in sites:
            fits = self._fitting(site, words[site], suggested[site]) if site in words else {}
            offers.append(({"": 1.0} if _is_optional(draft, site) else {}) | fits)
        return offers

    def phrases(self, row: TextRow) -> list[Change]:
        if not self._has_asides:
            return []
        is_verb = partial(self._index.is_mostly, forms=("verb",))
        found = (
            change
            for side in row.sides
            for change in asides([s for s in row.spots if s.side == side], is_verb, bool(row.tagged))
        )
        found = (change for change in found if row.rules.protection.allows_each(change[1]))
        return [(at, new) for at, new in found if not row.tagged or row.tagged.allows(at.edit("", new), False)]

    def confirms(self, draft: Draft, change: Change) -> Steps[bool]:
        site, word = change
        if site.is_gap or site.case == "exact" or not word or self._table or not self._judge:
            return True
        pairs = [pair for pair in self._index.near(draft.original_word(site).lower()) if pair.other == word.lower()]
        if any(pair not in self._verdicts for pair in pairs):
            yield from ask(self._learn, pairs)
        return any(map(self._verdicts.__getitem__, pairs))

    def _learn(self, pairs: list[Pairing]) -> list[Pairing]:
        assert self._judge
        fresh = [pair for pair in dict.fromkeys(pairs) if pair not in self._verdicts]
        self._verdicts |= dict.fromkeys(fresh, False) | dict.fromkeys(entailed(self._judge, fresh, _leniency), True)
        return pairs

    def _words(self, draft: Draft, site: Site) -> frozenset[str]:
        """Return the words that might stand at a site, as far as can be told with no model's pass."""
        if not self._masked_lm:
            return frozenset()
        before, after = draft.surroundings(site, _NEAR_WORDS)
        if site.is_gap:
            is_before = partial(self._index.is_mostly, next_word(after))
            if site.template != "{} " or is_before(("noun", "plural")):
                return frozenset()
            return may_stand_between(before, after) & (EMPHATIC if is_before(_VERBS) else OPTIONAL)
        old = draft.original_word(site).lower()
        if old in OPTIONAL or old in GRADERS:  # Its near words are of another sense, as "nice" is for "pretty bad".
            return frozenset()
        if self._table:
            self._table.learn([old])
            return frozenset(self._table.synonyms(old))
        forms = forms_after("".join(before.lower().split()[-1:]))
        close = (pair for pair in self._index.near(old) if _is_close(pair) and _agree_in_ending(pair))
        return frozenset(pair.other for pair in close if not pair.forms or forms.intersection(pair.forms))

    def _fitting(self, site: Site, words: frozenset[str], found: Suggestions) -> Offer:
        assert self._masked_lm
        chances: dict[str, float] = {}
        for word, chance in zip(map(str.lower, found.words), found.log_probabilities.tolist(), strict=True):
            if word in words:
                chances.setdefault(word, chance)
        if site.is_gap:
            if sum(map(math.exp, chances.values())) < _LEAST_ADVERB_SHARE:
                return {}
            usual, most = LIKELY_WORD, _MOST_ODDNESS_OF_ADVERBS
        else:
            usual, most = found.par, _MOST_ODDNESS
            if self._table:  # The masked LM has no say on a word that it lacks.
                chances |= {word: usual for word in sorted(words) if not self._masked_lm.has_word(word)}
        oddness = {word: max(usual - chance, 0) for word, chance in chances.items()}
        return {word: math.exp(-_ODDNESS_PENALTY * odd) for word, odd in oddness.items() if odd <= most}


def _is_optional(draft: Draft, site: Site) -> bool:
    before, after = draft.surroundings(site, _NEAR_WORDS)
    return not site.is_gap and may_be_left_out(before, draft.original_word(site), after)


def _leniency(pair: Pairing) -> float:
    return _LENIENCY * (pair.forms[:1] == ("adjective",))


def _is_close(pair: Pairing) -> bool:
    return pair.cosine >= _LEAST_COSINE or bool(_leniency(pair))


def _agree_in_ending(pair: Pairing) -> bool:
    """A masked LM would put both "keeps" and "kept" in a frame for the third person."""
    ending = _ENDINGS.get("".join(pair.forms[:1]), "")
    return pair.word.endswith(ending) == pair.other.endswith(ending)
