"""One attack's rows, and the figures that are drawn from them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from hf_vlaug.data.labels import Labelling, spell_label
from hf_vlaug.reports.naming import Terms, caution_for, classes_named, terms_for
from hf_vlaug.reports.summary import Score, Summary
from hf_vlaug.text.diff import Hunk, diff
from hf_vlaug.text.disguises import revealed


class Example(NamedTuple):
    """`label` and `prediction` are class names, or empty where they are not known."""

    texts: tuple[str, ...]
    edited: tuple[str, ...]
    label: str
    prediction: str
    score: Score

    def hunks(self) -> list[list[Hunk]]:
        return [list(diff(*pair)) for pair in zip(self.texts, self.edited, strict=True)]


def class_name(number: int, names: Sequence[str]) -> str:
    if names and number >= len(names):
        raise ValueError(f"class {number} has no name: there are only {len(names)} label names, numbered from 0.")
    return spell_label(names[number]) if names else str(number)


@dataclass
class Run:
    name: str
    examples: list[Example]
    class_names: Sequence[str] = ()  # Classes that no row has are here too, where they are known.
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_numbered: bool = False  # The labels are bare class numbers, so any names are only the model's.
    labelling: Labelling = "class"
    is_predicted: bool = False

    @property
    def terms(self) -> Terms:
        return terms_for(self.labelling, self.is_predicted)

    @property
    def caution(self) -> str | None:
        return caution_for(self.settings)

    def with_class_names(self, names: Sequence[str]) -> "Run":
        """Rename the classes of a numbered run."""
        numbers = {name: number for number, name in enumerate(self.class_names)}

        def renamed(name: str) -> str:
            return name and class_name(numbers[name] if numbers else int(name), names)

        examples = [e._replace(label=renamed(e.label), prediction=renamed(e.prediction)) for e in self.examples]
        return replace(self, examples=examples, class_names=[spell_label(name) for name in names])

    @cached_property
    def summary(self) -> Summary:
        summary = Summary()
        for example in self.examples:
            summary.count(example.score)
        return summary

    @cached_property
    def by_class(self) -> dict[str, Summary]:
        summaries: defaultdict[str, Summary] = defaultdict(Summary)
        for example in self.examples:
            for name in classes_named(example.label, self.labelling):
                summaries[name].count(example.score)
        return dict(summaries)

    @property
    def successes(self) -> list[Example]:
        return [example for example in self.examples if example.score.outcome == "success"]

    def accuracy_by_budget(self, most_edits: int) -> list[float]:
        """Return the accuracy if only the successes with at most 0, 1, ... `most_edits` edits counted."""
        counts = Counter(example.score.edits for example in self.successes)
        fooled = accumulate(counts[edits] for edits in range(most_edits + 1))
        return [(self.summary.attacked - count) / self.summary.classified for count in fooled]

    def edited_words(self) -> dict[str, Counter[str]]:
        """Count what each word became. The empty word stands for a gap, or a deletion."""
        changes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for example in self.successes:
            for old, new in (hunk for side in example.hunks() for hunk in side):
                if old.strip() != new.strip():
                    changes[old.strip().lower()][revealed(old.strip().lower(), new.strip().lower())] += 1
        return dict(changes)
