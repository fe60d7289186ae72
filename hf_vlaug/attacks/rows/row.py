"""One row under attack: what a search may ask the victim about it, within its cap on queries."""

import math
import random
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

from torch import Tensor

from hf_vlaug.attacks.rows.text_row import RowRules, TextRow
from hf_vlaug.runtime.scheduler import Steps, ask
from hf_vlaug.text.draft import Draft, Texts
from hf_vlaug.text.sites import Site
from hf_vlaug.victims.base import Output, Victim
from hf_vlaug.victims.calibration import STANDARD_MARGIN
from hf_vlaug.victims.classifier import ClassifierVictim, Gradient
from hf_vlaug.victims.goals import Goal, Response
from hf_vlaug.victims.tokens import Tokens


class Question(NamedTuple):
    texts: Texts
    target: Any
    tokens: Tokens | None = None  # If the row has them already.
    gaps: Sequence[tuple[int, int]] = ()  # For a gradient: the side and character offset of each blank.


@dataclass(frozen=True, eq=False)
class VictimCalls:
    victim: Victim
    goal: Goal
    blank: Tensor | None

    def responses(self, questions: list[Question], exact: bool = False) -> list[Response]:
        outputs = self.victim.outputs([self.goal.question(q.texts, q.target) for q in questions], exact)
        return self.goal.responses(outputs, [q.target for q in questions])

    def exact_responses(self, questions: list[Question]) -> list[Response]:
        return self.responses(questions, exact=True)

    def gradients(self, questions: list[Question]) -> list[tuple[Gradient, Response]]:
        victim, targets = self.victim, [q.target for q in questions]
        assert isinstance(victim, ClassifierVictim)
        rows = [
            row.with_blanks([row.index_of_gap(*gap) for gap in q.gaps], victim.placeholder, victim.window)
            for q, row in zip(questions, self._tokens(questions), strict=True)
        ]
        found = victim.gradients(rows, self.goal.margin, targets, self.blank)
        return list(zip(found, self.goal.responses([gradient.output for gradient in found], targets), strict=True))

    def _tokens(self, questions: list[Question]) -> list[Tokens]:
        texts = [q.texts for q in questions if q.tokens is None]
        fresh = iter(self.victim.tokenize(texts) if texts else ())
        return [q.tokens or next(fresh) for q in questions]


_LONG_FROM_TOKENS = 64
GRADIENT_PASSES = 2  # Forward, and back to the embeddings.
_TRIED_AT_ONCE = 8
_HANDICAP = 3.0  # In units.
_ROUNDING = 1e-4  # A flip smaller than this share of the output might not survive another batch shape.


class AttackedRow(TextRow):
    """Every answer is remembered, so asking twice about one text costs one query."""

    def __init__(self, texts: Texts, target: Any, rules: RowRules, calls: VictimCalls) -> None:
        super().__init__(texts, target, rules)
        self.calls, self.goal, self.queries = calls, calls.goal, 0
        self.tokens_spent, self._most_queries = 0.0, rules.config.max_queries or math.inf
        self._responses: dict[Texts, Response] = {}
        self._exact_responses: dict[Texts, Response] = self._responses if calls.victim.is_always_exact else {}
        self._first_gradient: Gradient | None = None
        self._tried: dict[Texts, Draft] = {}
        self._shift = 0.0

    @property
    def label(self) -> Any:
        return self.goal.label(self.target)

    @cached_property
    def unit(self) -> float:
        """Margins divided by this are the same whatever the scale of the logits."""
        first, usual = self._responses.get(self.original.texts), self.rules.usual_margin
        own = abs(first.margin) if first else 0  # A generator's training may only have estimated it.
        # A row that can be flipped is nearer the boundary than most. A victim may be unsure of all but its own kind.
        return (2 * own if usual is None else max(usual, own)) / STANDARD_MARGIN or 1.0

    def first_pass(self, takes_gradient: bool) -> Steps[object]:
        """Ask about the original in the way that the search would, so that it costs one query."""
        return self.gradient(self.original) if takes_gradient else self.margins([self.original])

    def settle(self, output: Output) -> None:
        """Let the goal see the victim's exact output for the original."""
        if (target := self.goal.settled(self.target, output)) != self.target:
            self.target, self._first_gradient = target, None
            self.remember(self.original, output)

    def afresh(self) -> Self:
        """Return a row for another search, which knows the answers about the original and nothing else."""
        row, texts = copy(self), self.original.texts
        row.rng, row._tried, row._objections = random.Random(repr((self.rules.config.seed, texts))), {}, {}
        row._responses = {texts: self._responses[texts]}
        is_exact = self._exact_responses is self._responses
        row._exact_responses = row._responses if is_exact else {texts: self._exact_responses[texts]}
        return row

    def move_boundary(self) -> None:
        """For a row that the victim gets wrong already: from now on, only a larger error counts as a success."""
        self._shift = self._responses[self.original.texts].margin + _HANDICAP * self.unit

    @property
    def queries_left(self) -> float:
        """A long text has fewer, as its tokens run out first. The original is always asked about."""
        by_tokens = ((self.rules.config.max_query_tokens or math.inf) - self.tokens_spent) / len(self.tokens.ids)
        by_tokens = max(by_tokens if by_tokens == math.inf else int(by_tokens), not self.queries)
        return min(self._most_queries - self.queries, by_tokens)

    @contextmanager
    def spending_at_most(self, queries: float) -> Iterator[None]:
        """Keep the rest of the queries that are left for later."""
        most = self._most_queries
        if queries < self.queries_left:
            self._most_queries = self.queries + math.ceil(queries)
        try:
            yield
        finally:
            self._most_queries = most

    def reads_alike(self, draft: Draft, other: Draft) -> Steps[bool]:
        """Tell whether the victim's tokenizer undoes the difference, so that a query would be wasted."""
        if not isinstance(victim := self.calls.victim, ClassifierVictim):
            return False
        first, second = yield from self.ask_once(victim.readings, [draft.texts, other.texts])
        return first == second

    def spend(self, queries: int, passes: float) -> None:
        """`passes` is their work, in forward passes over the whole text."""
        self.queries += queries
        self.tokens_spent += passes * len(self.tokens.ids)

    @cached_property
    def is_long(self) -> bool:
        """Tell whether a pass over the text costs much more than one over a passage of it."""
        editable = sum(span is not None and span.side in self.sides for span in self.tokens.spans)
        return self.goal.reads_excerpts and editable >= max(_LONG_FROM_TOKENS, len(self.tokens.ids) / 2)

    def responses(self, drafts: Sequence[Draft], are_probes: bool = False) -> Steps[list[Response | None]]:
        """Return the victim's response to each draft, or None once queries run out. A probe is never a hardest copy."""
        fresh = list({draft.texts: draft for draft in drafts if draft.texts not in self._responses}.values())
        questions = list(map(self._question, fresh[: int(min(len(fresh), self.queries_left))]))
        self.spend(len(questions), sum(map(self._share_of_text, questions)))
        found = yield from ask(self.calls.responses, questions)
        self._responses.update(zip((question.texts for question in questions), found, strict=True))
        self._note_tried(() if are_probes else drafts)
        return [self._known(draft) for draft in drafts]

    def margins(self, drafts: Sequence[Draft]) -> Steps[list[float]]:
        return [found.margin if found else -math.inf for found in (yield from self.responses(drafts))]

    def damages(self, drafts: Sequence[Draft], are_probes: bool = False) -> Steps[list[float]]:
        """Score drafts as TextFooler does, by the probability that the label loses."""
        responses = yield from self.responses(drafts, are_probes)
        return [self.goal.damage(found, self.target, self.unit) if found else -math.inf for found in responses]

    def exact(self, draft: Draft) -> Steps[Response]:
        """Return the response of the unchanged victim, in its own precision."""
        if draft.texts not in self._exact_responses:
            self.queries += draft.texts not in self._responses
            (self._exact_responses[draft.texts],) = yield from ask(self.calls.exact_responses, [self._question(draft)])
            self._responses.setdefault(draft.texts, self._exact_responses[draft.texts])
        return self._shifted(self._exact_responses[draft.texts])

    def remember(self, draft: Draft, output: Output) -> None:
        """Take the margin of an exact output again, after the target has changed."""
        (self._exact_responses[draft.texts],) = self.goal.responses([output], [self.target])
        self._responses[draft.texts] = self._exact_responses[draft.texts]

    def gradient(self, draft: Draft, gaps: Sequence[Site] = ()) -> Steps[Gradient | None]:
        """Return the margin's gradient with a blank in each of `gaps`, or None if no query is left."""
        is_first = not draft.changes and not gaps
        if is_first and self._first_gradient:
            return self._first_gradient
        if self.queries_left < 1 and not is_first:
            return None
        self.spend(not (is_first and draft.texts in self._exact_responses), GRADIENT_PASSES)
        question = self._question(draft, gaps=[(gap.side, draft.locate(gap)[0]) for gap in gaps])
        ((gradient, response),) = yield from ask(self.calls.gradients, [question])
        if not gaps:
            self._responses.setdefault(draft.texts, response)
        if is_first:
            self._first_gradient = gradient
        return gradient

    def is_too_sure(self, draft: Draft, margin: float) -> bool:
        """A text that convinces the victim so well has usually changed for real. Asides alone cannot have done that."""
        if margin > 0 and self.rules.config.relative_confidence:
            margin = margin / self.unit if draft.without_asides().changes else 0
        return self.goal.confidence(margin) > self.rules.config.max_confidence

    def passes_guards(self, draft: Draft) -> Steps[bool]:
        if (response := self._known(draft)) and self._is_graded(response) and self.is_too_sure(draft, response.margin):
            self.refuse(draft, "confidence")
        return (yield from super().passes_guards(draft))

    def is_success(self, draft: Draft) -> Steps[bool]:
        """Tell whether the draft's text meets the goal, within every limit and guard."""
        if not self.is_within_limits(draft) or (yield from self.margins([draft]))[0] <= 0:
            return False
        if not (yield from self.passes_guards(draft)):  # They refuse far more often than the exact pass does.
            return False
        output, margin = yield from self.exact(draft)
        self._responses[draft.texts] = self._exact_responses[draft.texts]
        return margin > _ROUNDING * max(map(abs, output)) and (yield from self.passes_guards(draft))

    def first_success(self, drafts: Sequence[Draft]) -> Steps[Draft | None]:
        """Run a few drafts at a time, as those after a success need not be run."""
        for start, end in pairwise([0, 2, 4, *range(_TRIED_AT_ONCE, len(drafts), _TRIED_AT_ONCE), max(len(drafts), 4)]):
            yield from self.margins(drafts[start:end])
            for draft in drafts[start:end]:
                if (yield from self.is_success(draft)):
                    return draft
        return None

    def best_of(self, draft: Draft, options: Sequence[Draft], by_damage: bool = False) -> Steps[Draft]:
        """Run all options. Return the most harmful one that beats `draft` and passes the guards, or else `draft`."""
        now, *scores = yield from (self.damages if by_damage else self.margins)([draft, *options])
        for score, option in sorted(zip(scores, options, strict=True), key=lambda entry: -entry[0]):
            if score > now and (yield from self.passes_guards(option)):
                return option
        return draft

    def pruned(self, success: Draft) -> Steps[Draft]:
        """Drop edits until each one that is left is needed."""
        for site in success.changes:
            if (yield from self.is_success(success.reverted(site))):
                return (yield from self.pruned(success.reverted(site)))
        return success

    def hardest(self, count: int, taken: Collection[Texts]) -> Steps[list[Draft]]:
        """Return the valid drafts, of those that were run, that came nearest to a success."""
        margins = {texts: self._responses[texts].margin for texts in self._tried if texts not in taken}
        ranked = sorted(margins, key=margins.__getitem__, reverse=True)
        found: list[Draft] = []
        for draft in (self._tried[texts] for texts in ranked if self._shift or margins[texts] <= 0):
            if len(found) >= count:
                break
            if self.is_within_limits(draft) and self.has_sites_of(draft) and (yield from self.passes_guards(draft)):
                found.append(draft)
        return found

    def trials(self) -> list[tuple[Draft, float]]:
        """Return the original and every draft that was run, each with its margin in units."""
        drafts = self.original, *self._tried.values()
        return [(draft, self._responses[draft.texts].margin / self.unit) for draft in drafts]

    def unanswered(self) -> Draft | None:
        """Return a valid draft, of those that were run, to which the victim gave no class."""
        drafts = (draft for texts, draft in self._tried.items() if self._responses[texts].margin == -math.inf)
        return next((draft for draft in drafts if self.is_within_limits(draft) and self.has_sites_of(draft)), None)

    def _is_graded(self, response: Response) -> bool:
        return self.calls.victim.tells_confidence(response.output)

    def _note_tried(self, drafts: Sequence[Draft]) -> None:
        for draft in drafts:
            if draft.changes and draft.originals == self.original.texts and draft.texts in self._responses:
                self._tried.setdefault(draft.texts, draft)

    def _known(self, draft: Draft) -> Response | None:
        response = self._responses.get(draft.texts)
        return response and self._shifted(response)

    def _shifted(self, response: Response) -> Response:
        return Response(response.output, response.margin - self._shift) if self._shift else response

    def _share_of_text(self, question: Question) -> float:
        """An excerpt costs less than the whole."""
        return min(sum(map(len, question.texts)) / self._characters_read, 1)

    @cached_property
    def _characters_read(self) -> int:
        return max(sum(end - start for _, start, end in map(self.tokens.visible, range(len(self.original.texts)))), 1)

    def _question(self, draft: Draft, **more: Any) -> Question:
        tokens = self.tokens if draft.texts == self.original.texts else None
        return Question(draft.texts, self.goal.carry(self.target, draft.edits), tokens, **more)
