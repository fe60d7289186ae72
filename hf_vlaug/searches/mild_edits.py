"""Choose and weigh edits that are likely to keep a text's meaning and grammar, before any guard is asked."""

import math
import re
from collections.abc import Sequence

from hf_vlaug.lexicon.fixed_words import is_in_name
from hf_vlaug.lexicon.grammar import is_contracted, wrong_articles
from hf_vlaug.rows.queried import Row
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.searches.ranking import Ranker
from hf_vlaug.text.draft import Change, Draft
from hf_vlaug.text.sites import Site

# Tuned on SST-2's dev rows.
_WORDS_A_PLACE = 10
_DELETION = 0.3
_OVERSHOOT = 0.3
_ENDS_IN_ARTICLE = re.compile(r"\ban?\s*$", re.IGNORECASE)


def mild_edits(ranker: Ranker, row: Row, draft: Draft, sites: Sequence[Site]) -> Steps[dict[Change, float]]:
    """Return the mildest few edits at each site, each with its weight."""
    kinds = ranker.settings.edit_kinds
    edits = {(site, ""): _DELETION for site in sites if not site.is_gap and "delete" in kinds}
    sites = [site for site in sites if site.is_gap or "replace" in kinds]
    for site, offer in zip(sites, (yield from ranker.proposer.propose(row, draft, sites)), strict=True):
        weights = {site.spell(word): weight for word, weight in offer.items()}
        edits |= {(site, word): weights[word] for word in ranker.usable(draft, site, offer)[:_WORDS_A_PLACE]}
    after_articles = {
        site for site in {site for site, _ in edits} if _ENDS_IN_ARTICLE.search(draft.surroundings(site, 1)[0])
    }
    doubtful = (change for change in edits if change[0] in after_articles or _ENDS_IN_ARTICLE.search(change[1]))
    wrong = {change for change in doubtful if not _keeps_articles(draft, change)}
    return {change: weight for change, weight in edits.items() if change not in wrong}


def promise(gain: float, margin: float, unit: float) -> float:
    """A gain counts up to the boundary. What goes far beyond it is more likely a real change of meaning."""
    gain, needed = gain / unit, 0.5 - margin / unit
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


def _keeps_articles(draft: Draft, change: Change) -> bool:
    site = change[0]
    before, after = (version.excerpt(site, 2)[site.side] for version in (draft, draft.changed(*change)))
    return wrong_articles(after) <= wrong_articles(before)
