"""What rows may ask of the victim. The scheduler pools their questions into one call of a method here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from hf_vlaug.text.draft import Texts
from hf_vlaug.victims.base import Victim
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
