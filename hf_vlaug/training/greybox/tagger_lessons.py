"""Run the label-keeping search on a row, and keep what it tried for the tagger to learn from."""

import warnings
from collections.abc import Mapping, Sequence, Set
from dataclasses import fields
from typing import Any, NamedTuple

from hf_vlaug.attacks.config import AttackConfig
from hf_vlaug.attacks.greybox.tagger_inputs import EditChoice, EditTaggerReader, EncodedRow
from hf_vlaug.attacks.methods import METHODS
from hf_vlaug.attacks.result import AttackResult
from hf_vlaug.attacks.rows.row import AttackedRow
from hf_vlaug.attacks.vl.attack import VLAttack
from hf_vlaug.data.labels import ClassIndex
from hf_vlaug.edits.registry import check_texts
from hf_vlaug.edits.thesaurus.tables import is_ready_made
from hf_vlaug.runtime.scheduler import Steps
from hf_vlaug.text.draft import Change, Draft, Texts, as_change
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.victims.classifier import ClassifierVictim

_MOST_QUERIES = 30  # Few rows give way later, and those teach little.
_OTHER_EDITS = 24  # Of a word, beside those that were tried.
_SEARCH_OPTIONS = {*(field.name for field in fields(AttackConfig)), *METHODS["vl"].helpers, "guards"}


class Lesson(NamedTuple):
    """`best` and each trial are numbers in `options`. A trial comes with the victim's margin, in units."""

    page: EncodedRow
    options: list[EditChoice]
    best: list[int]
    trials: list[tuple[list[int], float]]
    is_success: bool
    synonyms: list[tuple[str, str]]


class LessonMaker:
    def __init__(self, victim: ClassifierVictim, reader: EditTaggerReader, options: Mapping[str, Any]) -> None:
        config, self._reader = reader.generator.config, reader
        settings = {name: value for name, value in options.items() if name in _SEARCH_OPTIONS}
        kinds = list(config.kinds or ())
        if "synonyms" in kinds and settings.get("thesaurus") is None and not is_ready_made(config.language):
            warnings.warn("The generator learns no synonyms, for want of a thesaurus of its language.", stacklevel=1)
            settings["thesaurus"] = {}
        settings = {"max_queries": _MOST_QUERIES, **settings, "num_examples": 1}
        settings |= {"kinds": kinds, "language": config.language, "keyboard": config.keyboard}
        attack = VLAttack(victim.given_model, victim.tokenizer, "typos", **settings)
        self._recipe, self._kinds = attack.recipe, attack.info.kinds

    def lessons(self, rows: Sequence[tuple[Texts, int]]) -> dict[tuple[Texts, int], Lesson | None]:
        """A row that the victim gets wrong, or in which nothing can be edited, has none."""
        found: dict[tuple[Texts, int], Lesson | None] = dict.fromkeys(rows)

        def search(row: AttackedRow) -> Steps[list[AttackResult]]:
            result = yield from self._recipe.attack(row)
            if result.status != "skipped":
                found[row.original.texts, row.target] = self._lesson(row, result, (yield from _allowed_trials(row)))
            return [result]

        if rows:
            first, *second = zip(*(texts for texts, _ in rows), strict=True)
            given = self._recipe.read(first, [ClassIndex(label) for _, label in rows], next(iter(second), None), None)
            check_texts(self._kinds, given.editable_texts)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The model classifies only")  # One batch is too few to tell.
                self._recipe.run(given, each_row=search)
        return found

    def _lesson(self, row: AttackedRow, result: AttackResult, trials: list[tuple[Draft, float]]) -> Lesson | None:
        ((page, sites),) = self._reader.read([row])
        tried = {change for draft, _ in trials for change in draft.changes.items()}
        chosen = self._chosen(row, sites, tried)
        spelt = self._reader.spelt((sites[word], edit) for word, edit, _ in chosen)
        seen = [(*entry, pieces) for entry, pieces in zip(chosen, spelt, strict=True) if pieces is not None]
        numbers = {as_change(edit): number for number, (_, edit, _, _) in enumerate(seen)}
        known = [(draft, margin) for draft, margin in trials if all(c in numbers for c in draft.changes.items())]
        allowed = [trial for trial in known if trial[0].changes]
        if not allowed:
            return None
        success = (result.text, result.pair)[: len(row.original.texts)]  # After a failure, it is the original.
        best, _ = max(allowed, key=lambda trial: (trial[0].texts == success, trial[1]))
        swap = self._reader.styles["synonyms.words"]
        return Lesson(
            page,
            [EditChoice(word, style, pieces) for word, _, style, pieces in seen],
            [numbers[change] for change in best.changes.items()],
            [([numbers[change] for change in draft.changes.items()], margin) for draft, margin in known],
            best.texts == success,
            [
                (sites[word].word.lower(), edit.text if sites[word].word.islower() else edit.text.lower())
                for word, edit, style, _ in seen
                if style == swap and as_change(edit) in tried
            ],
        )

    def _chosen(self, row: AttackedRow, sites: list[WordSite], tried: Set[Change]) -> list[tuple[int, Edit, int]]:
        """Return the tried edits, each with its word and style, and a sample of those words' other edits."""
        chosen = []
        for word, site in enumerate(sites):
            if any(at.side == site.side and site.start <= at.start <= site.limit for at, _ in tried):
                styles = self._reader.edits(row, site, self._kinds)
                if own := [edit for edit in styles if as_change(edit) in tried]:
                    # Which synonyms the thesaurus has here depends on the rows that came before.
                    others = [e for e in styles if e not in own and styles[e] != self._reader.styles["synonyms.words"]]
                    own += row.rng.sample(others, min(len(others), _OTHER_EDITS))
                    chosen += [(word, edit, styles[edit]) for edit in own]
        return chosen


def _allowed_trials(row: AttackedRow) -> Steps[list[tuple[Draft, float]]]:
    """What a guard refuses is no example to follow."""
    trials = []
    for draft, margin in row.trials():
        if not draft.changes or (yield from row.passes_guards(draft)):
            # Finer digits depend on the batch, which is another when a resumed run searches the row again.
            trials.append((draft, round(margin, 1)))
    return trials
