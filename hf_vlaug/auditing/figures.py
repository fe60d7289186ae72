"""Which rows held under each test, and the shares that follow from that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hf_vlaug.auditing.tests import CLEAN
from hf_vlaug.data.labels import Labelling
from hf_vlaug.reports.naming import classes_named
from hf_vlaug.reports.runs import Example
from hf_vlaug.reports.summary import wilson

HELD, LOST, UNCOUNTED = "1", "0", "-"


class Share(NamedTuple):
    right: int
    rows: int

    @classmethod
    def of(cls, outcomes: Iterable[str]) -> "Share":
        counted = [outcome for outcome in outcomes if outcome != UNCOUNTED]
        return cls(counted.count(HELD), len(counted))

    @property
    def value(self) -> float:
        return self.right / self.rows

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.right, self.rows)


@dataclass(frozen=True)
class Figures:
    """
    Attributes:
        examples: For "clean" and then each test, one for each audited row.
        row_numbers: Each audited row's place in the data, from 1.
        rows_digest: A hash of those rows' texts and labels.
        settings: All else that two audits must share to be compared.
        about: The model's name and the like, which they need not share.
    """

    examples: Mapping[str, Sequence[Example]]
    row_numbers: Sequence[int]
    rows_digest: str
    settings: Mapping[str, Any]
    about: Mapping[str, Any]

    @property
    def labelling(self) -> Labelling:
        return self.settings["labelling"]

    @property
    def measure(self) -> str:
        return self.settings["measure"]

    @property
    def tests(self) -> list[str]:
        return [name for name in self.examples if name != CLEAN]

    @property
    def shown(self) -> list[str]:
        """A model always agrees with itself on the unedited rows."""
        return self.tests if self.measure == "consistency" else list(self.examples)

    @cached_property
    def outcomes(self) -> dict[str, str]:
        """One character a row. A row holds under a test only if it was right before it too."""
        clean = list(map(self._clean_outcome, self.examples[CLEAN]))
        return {
            name: "".join(
                LOST if example.score.outcome == "success" else before
                for before, example in zip(clean, examples, strict=True)
            )
            for name, examples in self.examples.items()
        }

    @cached_property
    def shares(self) -> dict[str, Share]:
        return {name: Share.of(outcomes) for name, outcomes in self.outcomes.items()}

    @cached_property
    def by_class(self) -> dict[str, dict[str, Share]]:
        rows = defaultdict(list)
        for row, example in enumerate(self.examples[CLEAN]):
            for name in classes_named(example.label, self.labelling) if self.outcomes[CLEAN][row] != UNCOUNTED else ():
                rows[name].append(row)
        return {
            name: {test: Share.of(outcomes[row] for row in own) for test, outcomes in self.outcomes.items()}
            for name, own in sorted(rows.items())
        }

    def turned(self, test: str) -> dict[int, Example]:
        """Return the rows that were right until a test edited them."""
        pairs = zip(self.outcomes[CLEAN], self.outcomes[test], strict=True)
        return {row: self.examples[test][row] for row, pair in enumerate(pairs) if pair == (HELD, LOST)}

    def _clean_outcome(self, example: Example) -> str:
        outcome = example.score.outcome
        if outcome == "failed":  # A row that is partly wrong is attacked too, for its right entities or its target.
            return HELD if example.prediction == example.label else LOST
        gave_no_class = outcome == "unlabelled" and self.measure == "consistency"
        return LOST if outcome == "already misclassified" or gave_no_class else UNCOUNTED
