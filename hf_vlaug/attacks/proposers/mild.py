"""The edits of `safe`: a synonym that fits its place, an optional word put in or left out, or an aside."""

import math
from collections.abc import Collection, Iterable, Sequence

from torch import Tensor

from hf_vlaug.attacks.found_synonyms.pairing import chances_of_forms
from hf_vlaug.attacks.language_model import LIKELY_WORD, Suggestions
from hf_vlaug.attacks.proposers.base import Offer, Supplies
from hf_vlaug.attacks.proposers.masked_lm import MaskedLMProposer
from hf_vlaug.attacks.rows.text_row import TextRow
from hf_vlaug.edits.kinds.asides import asides, closing_asides
from hf_vlaug.edits.optional_words import EMPHATIC, GRADERS, OPTIONAL, may_be_left_out, may_stand_between, next_word
from hf_vlaug.edits.thesaurus.forms import FRAMES
from hf_vlaug.edits.thesaurus.tables import Table, synonyms_at
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import OwnSpelling, Site

# Tuned on SST-2's and CLINC's dev rows. Oddness is how far the masked LM's log-probability falls from the old word
# to the new.
_MOST_ODDNESS = 4.0
_ODDNESS_PENALTY = 0.15
_LEAST_ADVERB_SHARE = 0.15  # A masked LM must fill its mask. Where no adverb belongs, it guesses at other words.
_MOST_ODDNESS_OF_ADVERBS = 4.0
_NEAR_WORDS = 3
_VERBS = ("verb", "third person", "past")


class MildProposer(MaskedLMProposer):
    """A word that fits its place as well as any has the weight 1, and others less."""

    _context_words = 10

    def __init__(self, supplies: Supplies, table: Table | None, language: str | None) -> None:
        super().__init__(supplies)
        self._table, self._language = table, language
        self._forms = chances_of_forms(self._masked_lm) if self._masked_lm and language == "en" else {}

    def digest(self) -> str | None:
        return f"{super().digest()} {self._table and self._table.digest()}"

    def has_offers(self, draft: Draft, site: Site) -> bool:
        return self._is_optional(draft, site) or bool(self._words(draft, site))

    def offers(
        self, row: TextRow, draft: Draft, sites: Sequence[Site], gradients: Iterable[Tensor]
    ) -> Steps[list[Offer]]:
        words = {site: found for site in sites if (found := self._words(draft, site))}
        suggested = dict(zip(words, (yield from self._suggestions(row, draft, list(words))), strict=True))
        offers = []
        for site in sites:
            fits = self._fitting(site, words[site], suggested[site]) if site in words else {}
            offers.append(({"": 1.0} if self._is_optional(draft, site) else {}) | fits)
        return offers

    def phrases(self, row: TextRow) -> list[Change]:
        if not self._masked_lm or not self._language:
            return []
        found: list[Change] = []
        is_tokenised = row.tagged is not None and row.tagged.running is None
        for spots in map(list, row.spots_by_side):
            if self._language == "en":
                found += asides(spots, lambda word: self._is_mostly(word, ("verb",)), is_tokenised)
            else:
                found += closing_asides(spots, self._language, is_tokenised)
        found = [change for change in found if row.rules.protection.allows_each(change[1])]
        return [(at, new) for at, new in found if not row.tagged or row.tagged.allows(at.edit("", new), False)]

    def _words(self, draft: Draft, site: Site) -> Collection[str]:
        """Return the words that might stand at a site, as far as can be told with no model's pass."""
        if not self._masked_lm:
            return ()
        if site.is_gap:
            before, after = draft.surroundings(site, _NEAR_WORDS)
            following = next_word(after)
            if self._language != "en" or site.template != "{} " or self._is_mostly(following, ("noun", "plural")):
                return ()
            return may_stand_between(before, after) & (EMPHATIC if self._is_mostly(following, _VERBS) else OPTIONAL)
        # An adverb's near words are of another sense, as "nice" is for "pretty bad".
        if not self._table or (old := draft.original_word(site).lower()) in OPTIONAL or old in GRADERS:
            return ()
        self._table.learn([old])
        found = synonyms_at(self._table, draft.originals[site.side], site.start, site.end, self._language)
        return [word if word.islower() else OwnSpelling(word) for word in found]

    def _fitting(self, site: Site, words: Collection[str], found: Suggestions) -> Offer:
        assert self._masked_lm
        chances: dict[str, float] = {}
        for word, chance in zip(map(str.lower, found.words), found.log_probabilities.tolist(), strict=True):
            if word in words:
                chances.setdefault(word, chance)
        if site.is_gap:
            if sum(map(math.exp, chances.values())) < _LEAST_ADVERB_SHARE:
                return {}
            usual, most = LIKELY_WORD, _MOST_ODDNESS_OF_ADVERBS
        else:  # The masked LM has no say on a word that it lacks.
            usual, most, has_word = found.par, _MOST_ODDNESS, self._masked_lm.has_word
            chances |= {word: usual for word in sorted(words) if isinstance(word, OwnSpelling) or not has_word(word)}
        oddness = {word: max(usual - chance, 0) for word, chance in chances.items()}
        return {word: math.exp(-_ODDNESS_PENALTY * odd) for word, odd in oddness.items() if odd <= most}

    def _is_optional(self, draft: Draft, site: Site) -> bool:
        before, after = draft.surroundings(site, _NEAR_WORDS)
        return self._language == "en" and not site.is_gap and may_be_left_out(before, draft.original_word(site), after)

    def _is_mostly(self, word: str, forms: Collection[str]) -> bool:
        chances = zip(FRAMES, self._forms.get(word, ()), strict=False)
        return sum(chance for form, chance in chances if form in forms) > 0.5
