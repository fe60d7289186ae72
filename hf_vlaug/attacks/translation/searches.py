"""A fixed number of steps: on the source, which is the user's string, or on the visible ids of a decoder input."""

import math
import random
from collections.abc import Sequence, Set
from functools import cached_property
from typing import TypeVar

from hf_vlaug.attacks.translation.proposals import Proposer, Query, Slot
from hf_vlaug.attacks.vl.config import TranslationConfig
from hf_vlaug.lexicon.fixed_words import is_number
from hf_vlaug.rows.row import Row, Services
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.searches.ranking import Change
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.sites import Site
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.blank import TOKENS_PER_BLANK
from hf_vlaug.victims.tokens import Span, Tokens
from hf_vlaug.victims.translator import Pair, Translator

_VERIFIED_A_KIND = 3
_MOST_GAPS = 4
_TOKENS_A_WORD = 40  # No new word has more.
Gap = TypeVar("Gap", Site, Slot)


class SourceRow(Row):
    """Its texts are a source and its target. A draft's margin is how much it raises the loss."""

    def __init__(self, texts: Texts, tokens: Tokens, config: TranslationConfig, services: Services) -> None:
        super().__init__(texts, 0, tokens, config, services)
        tasks = getattr(services.victim.model.config, "task_specific_params", None) or {}
        prefixes = [config.prefix, *(task.get("prefix", "") for task in tasks.values())]
        self._start = max((len(prefix) for prefix in prefixes if texts[0].startswith(prefix)), default=0)
        self.max_edits = self._budget(count_words(texts[0][self._start :]))

    @cached_property
    def sites(self) -> list[Site]:
        """A prefix that names the task, as T5's do, is no part of the sentence."""
        return [site for site in super().sites if site.start >= self._start]

    def margin_of(self, logits: list[float]) -> float:
        return logits[0] - self._logits[self.original.texts][0]

    def margins(self, drafts: Sequence[Draft]) -> Steps[list[float]]:
        return (yield from super().margins([self.original, *drafts]))[1:]

    def is_within_limits(self, draft: Draft) -> bool:
        victim = self._services.victim
        assert isinstance(victim, Translator)
        has_room = len(self.tokens.ids) + _TOKENS_A_WORD * len(draft.changes) <= (victim.window or math.inf)
        return super().is_within_limits(draft) and (has_room or victim.fits(victim.pairs([draft.texts])[0]))

    def _confidence(self, logits: list[float]) -> float:
        return 0.0


def edit_source(proposer: Proposer, row: Row, pair: Pair, steps: int, spent: Set[Change] = frozenset()) -> Steps[Draft]:
    """`pair` has the labels and the decoder input whose loss is raised. A step that finds no edit is lost."""
    draft, kinds, verifies = row.original, list(proposer.config.edit_kinds), proposer.config.search != "gradient"
    for _ in range(steps):
        asked = _source_queries(proposer, row, draft, pair, kinds if verifies else [row.rng.choice(kinds)])
        if row.queries_left < len(asked) + 2:  # The last check needs two.
            break
        row.queries += len(asked)
        options = []
        for (_, sites), offers in zip(asked, (yield from ask(proposer.propose, [q for q, _ in asked])), strict=True):
            changes = [(sites[offer.slot], offer.word.text) for offer in offers]
            if proposer.config.deletion == "random" and changes and not changes[0][1]:
                changes = [(site, "") for site in row.rng.sample(sites, len(sites))]
            drafts = (draft.changed(*change) for change in changes if change not in spent and not is_number(change[1]))
            options += list(filter(row.is_within_limits, drafts))[: _VERIFIED_A_KIND if verifies else None]
        if verifies:
            now, *margins = yield from row.margins([draft, *options])
            ranked = sorted(zip(margins, options, strict=True), key=lambda entry: -entry[0])
            options = [option for margin, option in ranked if margin > now]
        for option in options:
            if (yield from row.passes_guards(option)):
                draft = option
                break
    return draft


def _source_queries(
    proposer: Proposer, row: Row, draft: Draft, pair: Pair, kinds: list[str]
) -> list[tuple[Query, list[Site]]]:
    tokens = proposer.victim.tokenize([draft.texts])[0] if draft.changes else row.tokens
    pair, asked = pair._replace(source=tuple(tokens.ids)), []
    for kind in kinds:
        if kind == "insert":
            gaps = _some(row.open_gaps(draft), len(tokens.ids), row.rng)
            places = {gap: Slot(*[tokens.index_of_gap(0, draft.locate(gap)[0])] * 2) for gap in gaps}
        else:
            words = (
                s
                for s in row.sites
                if not s.is_gap and s not in draft.changes and not is_number(draft.original_word(s))
            )
            covering = ((site, tokens.covering(Span(0, *draft.locate(site)))) for site in words)
            places = {site: Slot(indices[0], indices[-1] + 1) for site, indices in covering if indices}
        if places and proposer.victim.fits(pair, len(places) * (kind == "insert")):
            asked.append((Query(pair, "source", kind, list(places.values())), list(places)))
    return asked


def edit_decoder_input(
    proposer: Proposer, pair: Pair, steps: int, inside_words: Set[int], rng: random.Random
) -> Steps[Pair]:
    """Edit visible words alone, so that every mask stays with its label. `inside_words` continue a word."""
    mask = proposer.victim.model.config.mask_token_id
    for _ in range(steps):
        kind = rng.choice(list(proposer.config.edit_kinds))
        starts = [at for at, label in enumerate(pair.labels) if label not in inside_words]
        if kind == "insert":
            slots = _some([Slot(at, at) for at in starts], len(pair.decoder), rng)
        else:
            words = (Slot(*ends) for ends in zip(starts, [*starts[1:], len(pair.decoder)], strict=False))
            slots = [word for word in words if _is_open(pair, word, mask, proposer)]
        if slots and proposer.victim.fits(pair, len(slots) * (kind == "insert")):
            (offers,) = yield from ask(proposer.propose, [Query(pair, "decoder", kind, slots)])
            if offers:
                pair = pair.spliced("decoder", *slots[offers[0].slot], offers[0].word.ids)
    return pair


def _is_open(pair: Pair, word: Slot, mask: int, proposer: Proposer) -> bool:
    """Tell whether this is a plain word, wholly visible, that no earlier step wrote."""
    is_visible = mask not in pair.decoder[slice(*word)] and pair.labels[word.start] >= 0
    return is_visible and pair.decoder[word.start] in proposer.words


def _some(gaps: list[Gap], tokens: int, rng: random.Random) -> list[Gap]:
    """Blanks share one pass, about as densely as the blank was trained for."""
    return sorted(rng.sample(gaps, min(len(gaps), math.ceil(tokens / TOKENS_PER_BLANK), _MOST_GAPS)))
