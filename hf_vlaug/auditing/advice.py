"""What would help this model, by its own figures and by what it has already."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hf_vlaug.auditing.figures import NO_CLASS, AuditFigures
from hf_vlaug.auditing.options import CLEAN, TESTS
from hf_vlaug.auditing.wording import grade
from hf_vlaug.repair.characters import has_rules
from hf_vlaug.repair.tokenizer import repairs_words
from hf_vlaug.text.messages import in_prose
from hf_vlaug.victims.blank import BLANK_TOKEN

CALLBACK, HARDENED, REPAIRING = "callback", "hardened tokenizer", "repairing tokenizer"
_WORTH_SAYING = 0.03  # A gain in accuracy.


class Remedy(NamedTuple):
    why: str
    code: str = ""


def defences_of(victim: Any) -> list[str]:
    """The callback leaves its token in the tokenizer."""
    if (tokenizer := getattr(victim, "tokenizer", None)) is None:
        return []
    is_hardened = tokenizer.is_fast and has_rules(tokenizer.backend_tokenizer)
    rules = [REPAIRING if repairs_words(tokenizer.backend_tokenizer) else HARDENED] if is_hardened else []
    return [CALLBACK] * (BLANK_TOKEN in tokenizer.get_added_vocab()) + rules


def remedies(figures: AuditFigures, has_baseline: bool) -> Iterator[Remedy]:
    if not figures.shares[CLEAN].right:
        return
    yield from _for_the_threshold(figures)
    yield from _for_clean_rows(figures)
    weak = [test for test in figures.tests if grade(test, figures) in ("slips", "breaks")]
    can_be_hardened = figures.settings["has_gradients"] and REPAIRING not in figures.about["defences"]
    if can_be_hardened and (spelling := [test for test in weak if TESTS[test].is_repaired]):
        yield Remedy(
            f"Against {in_prose(spelling)}: have its tokenizer repair misspelt and disguised words, "
            "and tune it briefly.",
            "hf-vlaug harden --model MODEL --data TRAINING_ROWS --output NEW_MODEL",
        )
        weak = [test for test in weak if test not in spelling]
    if weak:
        yield _training_against(figures, weak)
    if not has_baseline:
        why = "To keep it from getting worse: save this audit with --output, and check each new model against it in CI."
        yield Remedy(why, "hf-vlaug audit --model NEW_MODEL --data SAME_DATA --baseline audit.json")


def _for_the_threshold(figures: AuditFigures) -> Iterator[Remedy]:
    """Without rows that are out of scope, the lowest threshold would always win."""
    if figures.other in figures.class_shares and (lines := figures.thresholds()):
        now, best = lines[figures.about["threshold"] or 0], max(lines, key=lambda least: lines[least].accuracy)
        if lines[best].accuracy - now.accuracy >= _WORTH_SAYING:
            yield Remedy(
                f"A threshold of {best:g} would be right on {lines[best].accuracy:.0%} of the clean rows, and not "
                f"{now.accuracy:.0%}. It would route {lines[best].wrongly_routed:.0%} wrongly, where this one routes "
                f"{now.wrongly_routed:.0%}. Confirm that on other rows."
            )


def _for_clean_rows(figures: AuditFigures) -> Iterator[Remedy]:
    """They come first where they cost more than everyday slips do."""
    wrong = 1 - figures.shares[CLEAN].value
    by_noise = figures.turned("noise") * figures.shares[CLEAN].value if "noise" in figures.shown else 0
    if (
        figures.measure == "accuracy"
        and wrong >= max(by_noise, _WORTH_SAYING)
        and len(pairs := figures.clean_confusions()) > 1
    ):
        (old, new, rows), opening = pairs[1], f"It is wrong on {wrong:.0%} of the rows before any edit, most often"
        if figures.other in (old, new) and figures.about["threshold"]:  # The threshold trades the two sorts.
            passed_on, routing = new == figures.other, figures.routing(CLEAN)
            what = f"passing on {routing.passed_on:.0%} of all rows" if passed_on else "routing rows that fit no class"
            remedy = "more rows of its weakest classes" if passed_on else "such rows, as a class of their own"
            yield Remedy(f"{opening} by {what}. If no threshold suits, train on {remedy}.")
            return
        error = f'"{new}" given wrongly' if old == NO_CLASS else f'"{old}" taken for "{new}"'
        yield Remedy(
            f"{opening} with {error} ({rows} rows). "
            "Hardening will not mend that: check those labels, and train on more rows like them."
        )


def _training_against(figures: AuditFigures, tests: list[str]) -> Remedy:
    kinds = list(dict.fromkeys(["typos", *(kind for test in tests for kind in TESTS[test].kinds)]))
    if not figures.settings["has_gradients"]:
        code = f"from hf_vlaug import Augmenter, Noise\n\ntrain = train.map(Augmenter(Noise({kinds})), batched=True)"
        return Remedy(f"Against {in_prose(tests)}: train on noisy copies of your rows too.", code)
    if CALLBACK in figures.about["defences"]:
        more = f", and {in_prose(kinds[1:])} among its kinds" * (len(kinds) > 1)
        return Remedy(f"It was trained with the callback already. Against {in_prose(tests)}, try more rows{more}.")
    callback = f"AdversarialCallback({f'kinds={kinds}' * (len(kinds) > 1)})"
    return Remedy(
        f"Against {in_prose(tests)}: train it on edited rows, chosen afresh at every step.",
        f"from hf_vlaug import AdversarialCallback\n\ntrainer = Trainer(..., callbacks=[{callback}])",
    )
