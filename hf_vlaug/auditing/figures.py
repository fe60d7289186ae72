"""An audit's table of findings, and the queries on it that its result shows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.data.labels import Labelling
from hf_vlaug.reports.outcomes import Outcome, Share
from hf_vlaug.reports.runs import Grid
from hf_vlaug.text.words import find_words

NO_CLASS, ANY_CLASS = "(none)", "(any class)"
_MOST_LISTED = 10
_FEWEST_BY_STYLE = 10
_NEAR = 0.7  # Tuned on retrainings of small bots.
_THRESHOLDS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class Errors(NamedTuple):
    """The class of each true label or entity that the model did not give, and of each that it gave wrongly."""

    missed: Sequence[str] = ()
    invented: Sequence[str] = ()


class Finding(NamedTuple):
    """One row in one test. A success is a row that was right until the test edited it.

    Attributes:
        classes: That of each of the row's true labels or entities.
        has_edits: Whether the test had any edit to make there.
        styles: Where the row met every style in a search of its own, those that turned it.
        likeliest: On a clean row, the class before any threshold, and its probability.
        nearness: The second best score or, if it is lower, the true class's: from 0 at the median to 1 at the best.
        weight: How many rows of the data it stands for.
    """

    outcome: Outcome
    classes: Sequence[str] = ()
    errors: Errors = Errors()
    has_edits: bool = False
    styles: Sequence[str] = ()
    likeliest: tuple[str, float] | None = None
    nearness: float = 0.0
    weight: float = 1.0

    @classmethod
    def from_json(cls, values: Sequence[Any]) -> "Finding":
        outcome, classes, errors, *rest = values
        outcome = Outcome(*outcome)
        return cls(
            outcome._replace(texts=tuple(outcome.texts), edited=tuple(outcome.edited)), classes, Errors(*errors), *rest
        )

    @property
    def is_close_call(self) -> bool:
        return self.nearness >= _NEAR

    @property
    def is_near(self) -> bool:
        """Whether the true class is the best before any threshold, or nearly."""
        return self.is_close_call or bool(self.likeliest and self.likeliest[0] in self.classes)

    @property
    def groups(self) -> Iterable[str]:
        """A row with several labels, or with entities of several types, counts towards each."""
        return dict.fromkeys(self.classes) or [NO_CLASS]


class Estimate(NamedTuple):
    """A share of the data's rows, with its 95% interval, and the counts in the sample."""

    value: float
    interval: tuple[float, float]
    right: int
    rows: int

    @classmethod
    def of(cls, findings: Sequence[Finding], holds: Callable[[Finding], object] = lambda own: own.outcome.held) -> Any:
        total, right = sum(own.weight for own in findings), [own.weight for own in findings if holds(own)]
        value = sum(right) / total
        worth = total**2 / sum(own.weight**2 for own in findings)  # As many equal rows would be as sure (Kish).
        return cls(value, Share(value * worth, worth).interval, len(right), len(findings))  # type: ignore[arg-type]


class Routing(NamedTuple):
    """Shares of all rows. `out_of_scope_routed` is a share of those that fit no class, if there are any."""

    accuracy: float
    rightly_routed: float
    wrongly_routed: float
    passed_on: float
    out_of_scope_routed: float | None


@dataclass(frozen=True, kw_only=True)
class AuditFigures:
    """
    Attributes:
        sampled: The findings for each test, in the sample's order. `by_test` leaves out rows that do not count.
        other: The class of rows that fit no other, and of answers under the threshold.
        rows_digest: A hash of the rows' texts and labels.
        settings: All else that two audits must share to be compared.
        about: The model's name, its threshold and the like, which they need not share.
    """

    sampled: Mapping[str, Sequence[Finding]]
    labelling: Labelling
    other: str | None
    rows_digest: str
    settings: Mapping[str, Any]
    about: Mapping[str, Any]

    @property
    def measure(self) -> str:
        return self.settings["measure"]

    @cached_property
    def by_test(self) -> dict[str, list[Finding]]:
        return {test: [own for own in rows if own.outcome.held is not None] for test, rows in self.sampled.items()}

    @property
    def tests(self) -> list[str]:
        return [name for name in self.sampled if name != CLEAN]

    @cached_property
    def untested(self) -> list[str]:
        return [test for test in self.tests if not any(own.has_edits for own in self.by_test[test])]

    @property
    def shown(self) -> list[str]:
        """Those that have a figure. A model always agrees with itself on the unedited rows."""
        return [CLEAN] * (self.measure != "consistency") + [test for test in self.tests if test not in self.untested]

    @cached_property
    def shares(self) -> dict[str, Estimate]:
        return {test: Estimate.of(rows) for test, rows in self.by_test.items()}

    @cached_property
    def class_shares(self) -> dict[str, dict[str, Estimate]]:
        """Where the classes are very many, one may have no edited rows."""
        groups: defaultdict[str, defaultdict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
        for test, rows in self.by_test.items():
            for own in rows:
                for name in own.groups:
                    groups[name][test].append(own)
        return {name: {test: Estimate.of(rows) for test, rows in groups[name].items()} for name in sorted(groups)}

    def macro_f1(self, test: str) -> float | None:
        tally = Tally(rows := self.by_test[test], [own.errors for own in rows])
        return tally.macro_f1 if tally.true else None

    def right_before(self, test: str) -> list[Finding]:
        return [own for own in self.by_test[test] if own.outcome.status in ("success", "failed")]

    def turned(self, test: str) -> float:
        """Return the share of the right rows that a test turned."""
        return 1 - Estimate.of(right).value if (right := self.right_before(test)) else 0.0

    def by_style(self, test: str) -> dict[str, float]:
        """Return the accuracy under each style that turned a row, the worst first. Only some rows met them all."""
        turned = [own for own in self.by_test[test] if own.outcome.status == "success"]
        if len(met := [own for own in turned if own.styles]) < min(len(turned), _FEWEST_BY_STYLE):
            return {}
        held = self.shares[test].value
        lost = Estimate.of(self.by_test[test], lambda own: own.outcome.status == "success").value

        def under(style: str) -> float:
            return held + lost * Estimate.of(met, lambda own: style not in own.styles).value

        found = {style: under(style) for style in sorted({style for own in met for style in own.styles})}
        return dict(sorted(found.items(), key=lambda entry: entry[1]))

    def routing(self, test: str) -> Routing:
        def answer(own: Finding) -> str | None:
            return own.classes[0] if own.outcome.held else next(iter(own.errors.invented), None)

        return self._routing(self.by_test[test], answer)

    def thresholds(self) -> dict[float, Routing]:
        """Return what each threshold would do to the clean rows, if the model tells its probabilities."""
        rows = self.by_test[CLEAN]
        if self.other is None or self.measure == "consistency" or not self.tells_confidence:
            return {}

        def at(least: float) -> Routing:
            least -= 1e-9
            return self._routing(
                rows, lambda own: own.likeliest and (own.likeliest[0] if own.likeliest[1] >= least else self.other)
            )

        return {least: at(least) for least in sorted({*_THRESHOLDS, self.about["threshold"] or 0})}

    @property
    def tells_confidence(self) -> bool:
        return any(own.likeliest and own.likeliest[1] < 1 for own in self.by_test[CLEAN])

    def _routing(self, rows: Sequence[Finding], answer: Callable[[Finding], str | None]) -> Routing:
        def is_routed(own: Finding) -> bool:
            return answer(own) not in (None, self.other)

        outside = [own for own in rows if own.classes[0] == self.other]
        return Routing(
            Estimate.of(rows, lambda own: answer(own) == own.classes[0]).value,
            Estimate.of(rows, lambda own: is_routed(own) and answer(own) == own.classes[0]).value,
            Estimate.of(rows, lambda own: is_routed(own) and answer(own) != own.classes[0]).value,
            Estimate.of(rows, lambda own: not is_routed(own)).value,
            Estimate.of(outside, is_routed).value if outside else None,
        )

    def weakest_classes(self) -> Grid:
        """List every class. Of two that score alike, the one with more rows is more surely weak, and comes first."""

        def best_case(shares: Mapping[str, Estimate]) -> float:
            return sum(shares[test].interval[1] + shares[test].value if test in shares else 2 for test in self.shown)

        rows = [
            [name, str(own[CLEAN].rows), *(f"{own[test].value:.0%}" if test in own else "" for test in self.shown)]
            for name, own in sorted(self.class_shares.items(), key=lambda entry: best_case(entry[1]))
        ]
        return [["Class", "Rows", *self.shown], *rows]

    def clean_confusions(self) -> Grid:
        rows = self.by_test[CLEAN]
        lines = _confusions([own for own in rows if not own.outcome.held], rows, self.other)
        return [["Class", "Taken for", "Rows"], *lines]

    def edited_confusions(self) -> Grid:
        lines = _confusions(self.successes, self.right_before(self.tests[0]), self.other)
        return [["Class", "Turns into", "Rows, of those it had right"], *lines]

    @cached_property
    def successes(self) -> list[Finding]:
        return [own for test in self.tests for own in self.by_test[test] if own.outcome.status == "success"]

    def words_leant_on(self) -> Grid:
        """Only the searches count, as each of their edits is needed and noise's are not."""
        turned: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for outcome in (own.outcome for own in self.successes if own.outcome.test != "noise"):
            for old, new in (hunk for side in outcome.hunks() for hunk in side):
                for word in _words(old) - _words(new):
                    turned[word][outcome.row] = outcome.label
        right = self.right_before(self.tests[0])
        held = Counter(word for own in right for word in _words(" ".join(own.outcome.texts)))
        # A word such as "the" is in so many rows that some turn on it by chance.
        sureness = {word: Share(len(rows), max(held[word], len(rows))).interval[0] for word, rows in turned.items()}
        has_one_class, lines = self.labelling == "class", []
        for word in sorted(turned, key=lambda word: (-sureness[word] * len(turned[word]), word))[:_MOST_LISTED]:
            label = Counter(turned[word].values()).most_common(1)[0][0]
            lines.append([word, *[label] * has_one_class, f"{len(turned[word])} of {held[word]}"])
        return [["Word", *["Mostly in"] * has_one_class, "Rows turned, of those with it"], *lines]


class Tally:
    """Weighted counts by class, of labels or of entities. Macro F1 is over the classes that the rows truly have."""

    def __init__(self, rows: Sequence[Finding], errors: Sequence[Errors]) -> None:
        self.true, self._missed, self._invented = (defaultdict[str, float](float) for _ in range(3))
        for row, own in zip(rows, errors, strict=True):
            for name in row.classes:
                self.true[name] += row.weight
            self._add(own, row.weight)

    @property
    def macro_f1(self) -> float:
        return self._part(self.true)

    def gain_from(self, old: Errors, new: Errors, weight: float) -> float:
        """Return what macro F1 owes to one row's having the `new` errors, as counted here, and not the `old`."""
        names = {name for own in (*old, *new) for name in own if name in self.true}
        parts = []
        for sign in (1, -1):  # There and back.
            parts.append(self._part(names))
            self._add(new, -sign * weight)
            self._add(old, sign * weight)
        return parts[0] - parts[1]

    def _add(self, errors: Errors, weight: float) -> None:
        for counts, names in zip((self._missed, self._invented), errors, strict=True):
            for name in names:
                counts[name] += weight

    def _part(self, names: Iterable[str]) -> float:
        found = ((self.true[name] - self._missed[name], self.true[name] + self._invented[name]) for name in names)
        return sum(2 * right / (right + rest) for right, rest in found) / len(self.true)


def _confusions(wrong: Iterable[Finding], among: Sequence[Finding], other: str | None) -> Grid:
    """The pairs that stand for most rows come first. Only a lone miss and a lone invention make a pair."""
    rows: defaultdict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for own in wrong:
        missed, invented = own.errors
        invented = [ANY_CLASS] if other in missed else invented
        pairs = [*((name, NO_CLASS) for name in missed), *((NO_CLASS, name) for name in invented)]
        for pair in [(missed[0], invented[0])] if len(missed) == len(invented) == 1 else pairs:
            rows[pair][own.outcome.row] = own.weight
    sizes = Counter(name for own in among for name in own.groups) | Counter({NO_CLASS: len(among)})
    ranked = sorted(rows, key=lambda pair: (-sum(rows[pair].values()), pair))[:_MOST_LISTED]
    return [
        [old, f"{new}, at other words" if old == new else new, f"{len(rows[old, new])} of {sizes[old]}"]
        for old, new in ranked
    ]


def _words(text: str) -> set[str]:
    return {text[start:end].lower() for start, end, _ in find_words(text)}
