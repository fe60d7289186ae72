"""What hardening changed: the figures before and after, and the words that are now read differently."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from transformers import PreTrainedTokenizerFast

from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.auditing.row_tests import AuditRunner
from hf_vlaug.augment.noise import Noise
from hf_vlaug.hardening.options import HardenOptions
from hf_vlaug.hardening.rows import HardeningRows, texts_of
from hf_vlaug.repair.tokenizer import rules_of
from hf_vlaug.reports.runs import Grid
from hf_vlaug.runtime.console import progress_bar
from hf_vlaug.text.diff import aligned

_TITLES = {CLEAN: "As they are", "noise": "With random slips"}
_LEAST_FALL, _LEAST_FALL_WITHOUT_LABELS = 0.01, 0.05  # Without labels, a changed answer is as often a better one.
_WORDS_CHECKED = 200
_LEAST_LEANING, _FEWEST_LEANING = 0.01, 3  # As a share of the true answers, and as a count.


class Checked(NamedTuple):
    """One model's answers.

    Attributes:
        held: Whether each row is right, by the figure's title.
        surplus: How much more often than is true each class is given, on the clean rows.
        answers: How many true labels or entities those rows have.
    """

    held: dict[str, list[bool]]
    surplus: Counter[str]
    answers: int


class BeforeAfterCheck:
    """The same questions, for the model before and after. With no rows, they are the words that it reacts to."""

    def __init__(self, rows: HardeningRows | None, words: Sequence[str], before: AuditRunner, options: HardenOptions):
        self._rows, self._options, self._words = rows, options, words[:_WORDS_CHECKED]
        self._inputs = rows and rows.inputs(rows.held_out, before)
        with before.victim.borrowed():
            if not self._inputs:
                outputs = before.victim.outputs([(word,) for word in self._words], exact=True)
                self._answers = list(map(before.goal.prediction, outputs))
            elif rows and not rows.has_labels:
                texts = texts_of(self._inputs, before)
                found = zip(before.victim.outputs(texts, exact=True), texts, strict=True)
                labels = [before.goal.predicted_label(output, own[0]) for output, own in found]
                self._inputs.labels = self._inputs.labels._replace(values=labels)

    def run(self, tests: AuditRunner, title: str, is_quiet: bool) -> Checked:
        if not (inputs := self._inputs):
            return Checked(dict(self._on_words(tests)), Counter(), 0)
        with progress_bar(title, count := len(inputs.texts[0]), is_quiet) as tick:
            findings = tests.run(inputs, [True] * count, count, tick)
        outcomes, clean = [own.outcome for own in findings], [own for own in findings if own.outcome.test == CLEAN]
        held = {
            title: [own.held for own in outcomes if own.test == test and own.held is not None]
            for test, title in _TITLES.items()
        }
        if not all(held.values()):
            raise ValueError('too few rows have a label to check on. Pass labels="predicted" (--labels predicted).')
        surplus = Counter(name for own in clean for name in own.errors.invented)
        surplus.subtract(name for own in clean for name in own.errors.missed)
        return Checked(held, surplus, sum(len(own.classes) for own in clean))

    def compared(self, before: Checked, after: Checked) -> "BeforeAndAfter":
        if not self._rows:
            return BeforeAndAfter("Same answer, on {} words that it reacts to", before, after, None)
        if self._rows.has_labels:
            return BeforeAndAfter("Accuracy on {} held-out rows", before, after, _LEAST_FALL)
        return BeforeAndAfter("Its old answer, on {} held-out rows", before, after, _LEAST_FALL_WITHOUT_LABELS)

    def _on_words(self, tests: AuditRunner) -> Iterator[tuple[str, list[bool]]]:
        for title, kind in (("With a typo", "typos"), ("With look-alikes", "lookalikes")):
            noise = Noise([kind], rate=1, language=self._options.language, seed=self._options.seed)
            with tests.victim.borrowed():
                outputs = tests.victim.outputs([(own.text,) for own in noise(self._words)], exact=True)
            yield title, [tests.goal.prediction(own) == old for own, old in zip(outputs, self._answers, strict=True)]


class BeforeAndAfter(NamedTuple):
    """`least_fall` is the share of the clean rows that may be lost, if there are any."""

    title: str
    before: Checked
    after: Checked
    least_fall: float | None

    def grid(self) -> Grid:
        before, after = self.before.held, self.after.held
        rows = [[title, _share(before[title]), _share(after[title])] for title in before]
        return [[self.title.format(len(next(iter(before.values())))), "Before", "After"], *rows]

    def failure(self) -> str | None:
        """Any tuning wins a few rows and loses a few. A fall counts if it is larger than that explains."""
        if self.least_fall is None:
            return None
        before, after = self._clean
        if sum(before) - sum(after) <= max(self.least_fall * len(before), self._luck):
            return None
        return f"clean accuracy fell from {_share(before)} to {_share(after)} on {len(before)} held-out rows."

    def leaning(self) -> str | None:
        """Say which class is now given more or less often, at a cost, as when garbled words pass for insults."""
        (before, after), gains = self._clean, self.after.surplus.copy()
        gains.subtract(self.before.surplus)
        name, gain = max(gains.items(), key=lambda own: (abs(own[1]), own[1]), default=("", 0))
        least = max(_LEAST_LEANING * self.before.answers, _FEWEST_LEANING, self._luck)
        is_harmful = abs(gain) > least and sum(after) < sum(before)
        return f'"{name}" too {"often" if gain > 0 else "seldom"}' if is_harmful else None

    @property
    def _clean(self) -> tuple[list[bool], list[bool]]:
        return self.before.held[_TITLES[CLEAN]], self.after.held[_TITLES[CLEAN]]

    @property
    def _luck(self) -> float:
        return math.sqrt(sum(old != new for old, new in zip(*self._clean, strict=False)))


def changed_words(tokenizer: PreTrainedTokenizerFast, texts: Iterable[str]) -> Counter[tuple[str, str]]:
    """Count each piece of the texts that the rules change, with what it becomes."""
    rules, found = rules_of(tokenizer.backend_tokenizer), Counter[tuple[str, str]]()
    for text in texts:
        if (read := rules.normalize_str(text)) != text:
            old, new = text.split(), read.split()
            for is_equal, before, after in aligned(old, new):
                if not is_equal:
                    pieces = old[before], new[after]
                    pairs = zip(*pieces, strict=True) if len(pieces[0]) == len(pieces[1]) else [map(" ".join, pieces)]
                    found.update((first.strip(".,!?"), second.strip(".,!?")) for first, second in pairs)
    return found


def _share(held: Sequence[bool]) -> str:
    return f"{sum(held) / len(held):.1%}"
