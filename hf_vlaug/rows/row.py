"""One row under attack: what a search may ask about it, and the limits that it cannot get round."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from torch import Tensor

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.guards.base import Guard
from hf_vlaug.guards.calling import as_service, names_of
from hf_vlaug.guards.similarity import Similarity
from hf_vlaug.lexicon.grammar import is_stop_word
from hf_vlaug.runtime.scheduler import Answer, Item, Steps, ask
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.sites import Site, find_sites
from hf_vlaug.text.words import count_words
from hf_vlaug.victims.blank import BLANK_TOKEN
from hf_vlaug.victims.classifier import Gradient, Victim
from hf_vlaug.victims.function import FunctionVictim
from hf_vlaug.victims.shortcuts.preview import Preview, Swap, preview
from hf_vlaug.victims.tokens import Span, Tokens
from hf_vlaug.victims.translator import Translator

_LONG_FROM_TOKENS = 64
_TRIED_AT_ONCE = 8
_ROUNDING = 1e-4  # A flip smaller than this share of the logits might not survive another batch shape.


class GradientQuery(NamedTuple):
    texts: Texts
    label: int
    gaps: Sequence[tuple[int, int]]  # The side and character offset of each blank.


class PreviewQuery(NamedTuple):
    texts: Texts
    label: int
    edits: Sequence[tuple[Span, Sequence[int]]]  # What each edit removes, and the ids that it puts there.


@dataclass(frozen=True, eq=False)
class Services:
    """The batched calls that all rows of one run share."""

    victim: Victim | FunctionVictim | Translator
    blank: Tensor
    encoder: Similarity
    guards: Sequence[Guard]

    @cached_property
    def reserved(self) -> list[str]:
        """Strings that the victim would take for special tokens."""
        return sorted({BLANK_TOKEN, "[MASK]", "[UNK]", *self.victim.special_tokens})

    def logits(self, rows: list[Texts]) -> list[list[float]]:
        return self.victim.classify(rows)

    def exact_logits(self, rows: list[Texts]) -> list[list[float]]:
        return self.victim.classify(rows, exact=True)

    def gradients(self, queries: list[GradientQuery]) -> list[Gradient]:
        victim = self.victim
        assert isinstance(victim, Victim)
        rows = [
            row.with_blanks([row.index_of_gap(*gap) for gap in query.gaps], victim.placeholder, victim.window)
            for query, row in zip(queries, victim.tokenize([query.texts for query in queries]), strict=True)
        ]
        return victim.gradients(rows, [query.label for query in queries], self.blank)

    def previews(self, queries: list[PreviewQuery]) -> list[Preview]:
        assert isinstance(self.victim, Victim)
        rows = self.victim.tokenize([query.texts for query in queries])
        swaps = [[Swap.at(row, *edit) for edit in query.edits] for query, row in zip(queries, rows, strict=True)]
        return preview(self.victim, rows, [query.label for query in queries], swaps, self.blank)

    def similarities(self, pairs: list[tuple[str, str]]) -> list[float]:
        originals, candidates = zip(*pairs, strict=True)
        return self.encoder(originals, candidates, self.victim.batch_tokens)

    @cached_property
    def verdicts(self) -> list[tuple[str, Callable[[list[tuple[str, str]]], list[bool]]]]:
        """The name and the service of each guard."""
        return list(zip(names_of(self.guards), map(as_service, self.guards), strict=True))


class Row:
    """Every answer is remembered, so asking twice about one text costs one query."""

    def __init__(self, texts: Texts, label: int, tokens: Tokens, config: AttackConfig, services: Services) -> None:
        self.original = Draft(texts)
        self.label = label
        self.tokens = tokens
        self.queries = 0
        self.rng = random.Random(repr((config.seed, texts, label)))  # Seeding by a string ignores PYTHONHASHSEED.
        self._config = config
        self._services = services
        self._logits: dict[Texts, list[float]] = {}
        self._exact_logits = {} if services.victim.uses_mixed_precision else self._logits
        self._answers: defaultdict[object, dict[Any, Any]] = defaultdict(dict)
        self._objections: dict[Texts, str | None] = {}
        self._first_gradient: Gradient | None = None

        self.sides = config.editable_sides(len(texts))
        self.max_edits = self._budget(sum(count_words(texts[side]) for side in self.sides))

    def _budget(self, words: int) -> int:
        by_ratio = max(math.floor(self._config.max_edit_ratio * words + 1e-9), 1)
        return min(by_ratio, self._config.max_edits or by_ratio)

    @property
    def queries_left(self) -> float:
        return (self._config.max_queries or math.inf) - self.queries

    @cached_property
    def is_long(self) -> bool:
        """Tell whether a pass over the text costs much more than one over a passage of it."""
        editable = sum(span is not None and span.side in self.sides for span in self.tokens.spans)
        return editable >= max(_LONG_FROM_TOKENS, len(self.tokens.ids) / 2)

    @cached_property
    def sites(self) -> list[Site]:
        """The unprotected places that the victim can see, less words with characters that it cannot read."""
        unknown = self._services.victim.unknown_id
        sites = []
        for side in self.sides:
            text, visible = self.original.texts[side], self.tokens.visible(side)
            for site in find_sites(text, side, self._config.protected_words, self._services.reserved):
                if visible.start <= site.start and site.end <= visible.end:
                    covering = self.tokens.covering(Span(side, site.start, site.end))
                    if text[site.start : site.end].isascii() or all(self.tokens.ids[i] != unknown for i in covering):
                        sites.append(site)
        return sites

    @cached_property
    def content_words(self) -> list[Site]:
        return [site for site in self.sites if not site.is_gap and not is_stop_word(self.original.original_word(site))]

    def open_gaps(self, draft: Draft) -> list[Site]:
        """Return the gaps that could still take a word."""
        if len(draft.changes) >= self.max_edits:
            return []
        deleted = [edit for edit in draft.edits if edit.kind == "delete"]
        return [
            site
            for site in self.sites
            if site.is_gap
            and site not in draft.changes
            and not any(edit.side == site.side and edit.start <= site.start <= edit.end for edit in deleted)
        ]

    def ask_once(self, service: Callable[[list[Item]], Sequence[Answer]], items: Sequence[Item]) -> Steps[list[Answer]]:
        """Ask a service about those of `items` that it has not yet answered for this row."""
        known = self._answers[service]
        fresh = [item for item in dict.fromkeys(items) if item not in known]
        known.update(zip(fresh, (yield from ask(service, fresh)), strict=True))
        return [known[item] for item in items]

    def is_within_limits(self, draft: Draft) -> bool:
        """Check all that needs no model: the budget, and that the edits are real, apart and harmless."""
        if not 0 < len(draft.changes) <= self.max_edits or draft.has_clash:
            return False
        if any(draft.originals[edit.side][edit.start : edit.end].lower() == edit.text.lower() for edit in draft.edits):
            return False
        forbidden = [*self._services.reserved, "##"]
        return all(
            any(map(str.isalnum, text)) and all(text.count(token) <= original.count(token) for token in forbidden)
            for original, text in zip(draft.originals, draft.texts, strict=True)
            if text != original
        )

    def margins(self, drafts: Sequence[Draft]) -> Steps[list[float]]:
        """Return each draft's margin, which is positive where the victim errs, or -inf once queries run out."""
        fresh = list(dict.fromkeys(draft.texts for draft in drafts if draft.texts not in self._logits))
        fresh = fresh[: int(min(len(fresh), self.queries_left))]
        self.queries += len(fresh)
        self._logits.update(zip(fresh, (yield from ask(self._services.logits, fresh)), strict=True))
        return [self.margin_of(self._logits[d.texts]) if d.texts in self._logits else -math.inf for d in drafts]

    def log_odds(self, drafts: Sequence[Draft]) -> Steps[list[float]]:
        """Return the label's log-odds, or inf once queries run out. They rank as its probability does."""
        yield from self.margins(drafts)
        return [self._log_odds(self._logits[d.texts]) if d.texts in self._logits else math.inf for d in drafts]

    def likeness(self, pairs: Sequence[tuple[str, str]]) -> Steps[list[float]]:
        """Return the similarity of each pair of passages."""
        return (yield from self.ask_once(self._services.similarities, pairs))

    def gradient(self, draft: Draft, gaps: Sequence[Site] = ()) -> Steps[Gradient | None]:
        """Return the margin's gradient with a blank in each of `gaps`, or None if no query is left."""
        is_first = not draft.changes and not gaps
        if is_first and self._first_gradient:
            return self._first_gradient
        if self.queries_left < 1:
            return None
        self.queries += 1
        query = GradientQuery(draft.texts, self.label, [(gap.side, draft.locate(gap)[0]) for gap in gaps])
        (gradient,) = yield from ask(self._services.gradients, [query])
        if not gaps:
            self._logits.setdefault(draft.texts, gradient.logits)
        if is_first:
            self._first_gradient = gradient
        return gradient

    def preview(self, draft: Draft, edits: Sequence[tuple[Span, Sequence[int]]]) -> Steps[Preview | None]:
        """Estimate the edits' gains, or return None if too few queries are left. Each edit costs one token."""
        cost = 1 + math.ceil(len(edits) / len(self.tokens.ids))
        if self.queries_left < cost:
            return None
        self.queries += cost
        (found,) = yield from ask(self._services.previews, [PreviewQuery(draft.texts, self.label, edits)])
        return found

    def prediction(self, draft: Draft) -> Steps[int]:
        """Return the class that the unchanged victim, in its own precision, gives the draft's text."""
        logits = yield from self._exact(draft)
        return logits.index(max(logits))

    def similarity(self, draft: Draft) -> Steps[float]:
        return min((yield from self.likeness(self._edited_parts(draft))), default=1.0)

    def passes_guards(self, draft: Draft) -> Steps[bool]:
        if draft.texts in self._logits and self._confidence(self._logits[draft.texts]) > self._config.max_confidence:
            self._objections[draft.texts] = "confidence"
        elif draft.texts not in self._objections:
            self._objections[draft.texts] = yield from self._first_objection(draft)
        return self._objections[draft.texts] is None

    @property
    def refusals(self) -> dict[str, int]:
        return dict(Counter(name for name in self._objections.values() if name))

    def _first_objection(self, draft: Draft) -> Steps[str | None]:
        """Return the name of the first guard that refuses. Similarity seldom does, so it is asked last."""
        edited = [pair for pair in zip(draft.originals, draft.texts, strict=True) if pair[0] != pair[1]]
        if name := (yield from self.first_refusing_guard(edited)):
            return name
        floor = self._config.min_similarity
        return "similarity" if floor > -1 and (yield from self.similarity(draft)) < floor else None

    def first_refusing_guard(self, pairs: list[tuple[str, str]]) -> Steps[str | None]:
        for name, guard in self._services.verdicts:
            if not all((yield from ask(guard, pairs))):
                return name
        return None

    def is_success(self, draft: Draft) -> Steps[bool]:
        """Tell whether the draft's text fools the victim, within every limit and guard."""
        if not self.is_within_limits(draft) or (yield from self.margins([draft]))[0] <= 0:
            return False
        logits = yield from self._exact(draft)
        return self.margin_of(logits) > _ROUNDING * max(map(abs, logits)) and (yield from self.passes_guards(draft))

    def first_success(self, drafts: Sequence[Draft]) -> Steps[Draft | None]:
        """Run a few drafts at a time, as those after a success need not be run."""
        for start, end in pairwise([0, 2, 4, *range(_TRIED_AT_ONCE, len(drafts), _TRIED_AT_ONCE), max(len(drafts), 4)]):
            yield from self.margins(drafts[start:end])
            for draft in drafts[start:end]:
                if (yield from self.is_success(draft)):
                    return draft
        return None

    def pruned(self, success: Draft) -> Steps[Draft]:
        """Drop edits until each one that is left is needed."""
        for site in success.changes:
            if (yield from self.is_success(success.reverted(site))):
                return (yield from self.pruned(success.reverted(site)))
        return success

    def _exact(self, draft: Draft) -> Steps[list[float]]:
        if draft.texts not in self._exact_logits:
            self.queries += draft.texts not in self._logits
            (self._exact_logits[draft.texts],) = yield from ask(self._services.exact_logits, [draft.texts])
        return self._exact_logits[draft.texts]

    def margin_of(self, logits: list[float]) -> float:
        return max(logits[: self.label] + logits[self.label + 1 :]) - logits[self.label]

    def _log_odds(self, logits: list[float]) -> float:
        others = logits[: self.label] + logits[self.label + 1 :]
        best = max(others)
        return logits[self.label] - best - math.log(sum(math.exp(logit - best) for logit in others))

    def _confidence(self, logits: list[float]) -> float:
        """Return the victim's probability of the best wrong class, as against the label alone."""
        return (1 + math.tanh(self.margin_of(logits) / 2)) / 2

    def _edited_parts(self, draft: Draft) -> list[tuple[str, str]]:
        """Pair each edited side with its original, without the text beyond the victim's window, which is the same."""
        parts = []
        for side, (original, text) in enumerate(zip(draft.originals, draft.texts, strict=True)):
            if text != original:
                _, start, end = self.tokens.visible(side)
                parts.append((original[start:end], text[start : len(text) - (len(original) - end)]))
        return parts
