"""The totals of an attack over many rows."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.text.words import count_words

_Z = 1.96  # For 95%.


class Score(NamedTuple):
    """`outcome` is "success", "failed", "unchecked", or why the row was skipped. `words` counts the editable text's."""

    outcome: str
    edits: int
    words: int
    similarity: float
    queries: int

    @classmethod
    def of(cls, result: AttackResult, words: int) -> "Score":
        return cls(result.reason or result.status, len(result.edits), words, result.similarity, result.queries)


@dataclass
class Summary:
    """A share or mean is None where no row counts towards it."""

    successes: int = 0
    failures: int = 0
    unchecked: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    _edited: float = 0.0
    _similarity: float = 0.0
    _queries: int = 0

    def add(self, result: AttackResult, editable_texts: Sequence[str | None]) -> None:
        """Count one row. `editable_texts` are the originals of the sides that the attack could edit."""
        self.refusals.update(result.refusals)
        self.count(Score.of(result, sum(count_words(text or "") for text in editable_texts)))

    def count(self, score: Score) -> None:
        if score.outcome not in ("success", "failed", "unchecked"):
            self.skipped[score.outcome] += 1
            return
        self._queries += score.queries
        if score.outcome == "failed":
            self.failures += 1
            return
        self.successes += score.outcome == "success"
        self.unchecked += score.outcome == "unchecked"
        self._edited += score.edits / max(score.words, 1)
        self._similarity += score.similarity

    @property
    def attacked(self) -> int:
        return self.successes + self.failures

    @property
    def rows(self) -> int:
        return self.attacked + self.unchecked + self.skipped.total()

    @property
    def classified(self) -> int:
        return self.attacked + self.skipped["already misclassified"]

    @property
    def accuracy_before(self) -> float | None:
        return _ratio(self.attacked, self.classified)

    @property
    def accuracy_under_attack(self) -> float | None:
        return _ratio(self.failures, self.classified)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson interval of the accuracy under attack."""
        return wilson(self.failures, self.classified) if self.classified else None

    @property
    def words_edited(self) -> float | None:
        """Edits over whitespace-separated words, averaged over the successes."""
        return _ratio(self._edited, self.successes + self.unchecked)

    @property
    def similarity(self) -> float | None:
        return _ratio(self._similarity, self.successes)

    @property
    def queries(self) -> float | None:
        return _ratio(self._queries, self.attacked)

    @property
    def rows_per_second(self) -> float | None:
        return _ratio(self.rows, self.seconds)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson(right: int, rows: int) -> tuple[float, float]:
    """Return the 95% interval of a share."""
    middle = (right + _Z**2 / 2) / (rows + _Z**2)
    reach = _Z * math.sqrt(right * (rows - right) / rows + _Z**2 / 4) / (rows + _Z**2)
    return max(middle - reach, 0) if right else 0.0, min(middle + reach, 1) if right < rows else 1.0
