"""The totals of an attack over many rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.text.words import count_words


@dataclass
class Summary:
    """A share or mean is None where no row counts towards it."""

    successes: int = 0
    failures: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0
    _edited: float = 0.0
    _similarity: float = 0.0
    _queries: int = 0

    def add(self, result: AttackResult, editable_texts: Sequence[str | None]) -> None:
        """Count one row. `editable_texts` are the originals of the sides that the attack could edit."""
        if result.reason:
            self.skipped[result.reason] += 1
            return
        self.refusals.update(result.refusals)
        self._queries += result.queries
        if result.status == "success":
            self.successes += 1
            self._edited += len(result.edits) / sum(count_words(text or "") for text in editable_texts)
            self._similarity += result.similarity
        else:
            self.failures += 1

    @property
    def attacked(self) -> int:
        return self.successes + self.failures

    @property
    def rows(self) -> int:
        return self.attacked + self.skipped.total()

    @property
    def accuracy_before(self) -> float | None:
        return _ratio(self.attacked, self.attacked + self.skipped["already misclassified"])

    @property
    def accuracy_under_attack(self) -> float | None:
        return _ratio(self.failures, self.attacked + self.skipped["already misclassified"])

    @property
    def words_edited(self) -> float | None:
        """Edits over whitespace-separated words, averaged over the successes."""
        return _ratio(self._edited, self.successes)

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
