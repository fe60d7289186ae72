"""Choose and weigh edits that are likely to keep a text's meaning and grammar, before any guard is asked."""

import math
import re
from collections.abc import Sequence

from hf_vlaug.attacks.rows.row import Row
from hf_vlaug.attacks.searches.ranking import Ranker
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.fixed_words import is_in_name
from hf_vlaug.text.grammar import is_contracted, is_stop_word, wrong_articles
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.classifier import Gradient
from hf_vlaug.victims.shortcuts.preview import Preview

# Tuned on SST-2's dev rows.
_WORDS_A_PLACE = 16
_PHRASE_SITES, _TOKENS_BESIDE = 3, 6
_LENGTH_PENALTY = 0.4
_OVERSHOOT = 0.3
_ENDS_IN_ARTICLE = re.compile(r"\ban?\s*$", re.IGNORECASE)


def mild_edits(ranker: Ranker, row: Row, draft: Draft, sites: Sequence[Site]) -> Steps[dict[Change, float]]:
    """Return the mildest few edits at each site, each with its weight."""
    kinds = ranker.settings.edit_kinds
    edits: dict[Change, float] = {}
    for site, offer in zip(sites, (yield from ranker.proposer.propose(row, draft, sites)), strict=True):
        weights = {site.spell(word): weight for word, weight in offer.items()}
        words = ranker.usable(draft, site, offer)[:_WORDS_A_PLACE] if site.is_gap or "replace" in kinds else []
        edits |= {(site, word): weights[word] for word in words + [""] * ("" in offer and "delete" in kinds)}
    after_articles = {
        site for site in {site for site, _ in edits} if _ENDS_IN_ARTICLE.search(draft.surroundings(site, 1)[0])
    }
    doubtful = (change for change in edits if change[0] in after_articles or _ENDS_IN_ARTICLE.search(change[1]))
    wrong = {change for change in doubtful if not keeps_articles(draft, change)}
    return {change: weight for change, weight in edits.items() if change not in wrong}


def phrases(ranker: Ranker, row: Row, gradient: Gradient) -> dict[Change, float]:
    """Return the asides at the few places that the victim leans on most. A longer one spends more of the budget."""
    kinds = ranker.settings.edit_kinds
    found = ranker.proposer.phrases(row) if "insert" in kinds else []
    found = [(site, phrase) for site, phrase in found if site.is_gap or "replace" in kinds]

    def sensitivity(site: Site) -> float:
        token = gradient.tokens.index_of_gap(site.side, site.start)
        return sum(gradient.norms[max(token - _TOKENS_BESIDE, 0) : token + _TOKENS_BESIDE])

    sites = sorted(dict(found), key=sensitivity, reverse=True)[:_PHRASE_SITES]
    return {
        change: len(change[1].replace(",", " ").split()) ** -_LENGTH_PENALTY for change in found if change[0] in sites
    }


def estimated(ranker: Ranker, row: Row, draft: Draft, changes: Sequence[Change]) -> Steps[Preview | None]:
    """A phrase is worth what its words are, each put in alone."""
    parts = [_words_of(ranker, draft, change) if change[0].case == "exact" else [change] for change in changes]
    distinct = list(dict.fromkeys(part for own in parts for part in own))
    if (found := (yield from ranker.estimate(row, draft, distinct))) is None:
        return None
    gains = dict(zip(distinct, found.gains, strict=True))
    return Preview(found.gradient, [sum(map(gains.__getitem__, own)) for own in parts])


def _words_of(ranker: Ranker, draft: Draft, change: Change) -> list[Change]:
    site, phrase = change
    gap = Site(site.side, site.start, site.start, "lower", "{} ")
    words = (word for word in phrase.replace(",", " ").split() if not is_stop_word(word))
    return [(gap, word) for word in ranker.usable(draft, gap, list(words))]


def is_worth_opening(ranker: Ranker, draft: Draft, site: Site) -> bool:
    return ranker.proposer.has_offers(draft, site) and is_editable(draft, site)


def promise(gain: float, margin: float, unit: float) -> float:
    """A gain counts up to the boundary. What goes far beyond it is more likely a real change of meaning."""
    gain, needed = gain / unit, 0.5 - margin / unit
    return gain if gain <= needed else needed * math.exp(-_OVERSHOOT * (gain - needed))


def is_editable(draft: Draft, site: Site) -> bool:
    """Leave alone names, contractions, and an edit's neighbours: two edits side by side seldom read as English."""
    text = draft.originals[site.side]
    if site.case != "exact" and (is_contracted(text, site.start, site.end) or is_in_name(text, site.start, site.end)):
        return False
    return not any(
        other.side == site.side and other != site and max(other.start, site.start) - min(other.end, site.end) <= 1
        for other in draft.changes
    )


def keeps_articles(draft: Draft, change: Change) -> bool:
    site = change[0]
    before, after = (version.excerpt(site, 2)[site.side] for version in (draft, draft.changed(*change)))
    return wrong_articles(after) <= wrong_articles(before)
