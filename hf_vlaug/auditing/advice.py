"""What would help this model, by its own figures and by what it has already."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hf_vlaug.auditing.figures import NO_CLASS, Figures
from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.auditing.wording import grade, listed
from hf_vlaug.repair.characters import has_rules
from hf_vlaug.victims.blank import BLANK_TOKEN

CALLBACK, HARDENED = "callback", "hardened tokenizer"
_UNDONE_BY_HARDENING = {"homoglyphs", "width", "invisible"}
_WORTH_SAYING = 0.03  # A gain in accuracy.


class Remedy(NamedTuple):
    why: str
    code: str = ""


def defences_of(victim: Any) -> list[str]:
    """The callback leaves its token in the tokenizer."""
    if (tokenizer := getattr(victim, "tokenizer", None)) is None:
        return []
    is_hardened = tokenizer.is_fast and has_rules(tokenizer.backend_tokenizer)
    return [CALLBACK] * (BLANK_TOKEN in tokenizer.get_added_vocab()) + [HARDENED] * is_hardened


def remedies(figures: Figures, has_baseline: bool) -> Iterator[Remedy]:
    if not figures.shares[CLEAN].right:
        return
    yield from _for_the_threshold(figures)
    yield from _for_clean_rows(figures)
    weak = [test for test in figures.tests if grade(test, figures) in ("slips", "breaks")]
    if slips := [test for test in weak if test != "evasion"]:
        yield _for_slips(figures, slips)
    if "evasion" in weak:
        yield from _for_evasion(figures)
    if not has_baseline:
        why = "To keep it from getting worse: save this audit with --output, and check each new model against it in CI."
        yield Remedy(why, "hf-vlaug audit --model NEW_MODEL --data SAME_DATA --baseline audit.json")


def _for_the_threshold(figures: Figures) -> Iterator[Remedy]:
    """Without rows that are out of scope, the lowest threshold would always win."""
    if figures.other in figures.class_shares and (lines := figures.thresholds()):
        now, best = lines[figures.about["threshold"] or 0], max(lines, key=lambda least: lines[least].accuracy)
        if lines[best].accuracy - now.accuracy >= _WORTH_SAYING:
            yield Remedy(
                f"A threshold of {best:g} would be right on {lines[best].accuracy:.0%} of the clean rows, and not "
                f"{now.accuracy:.0%}. It would route {lines[best].wrongly_routed:.0%} wrongly, where this one routes "
                f"{now.wrongly_routed:.0%}. Confirm that on other rows."
            )


def _for_clean_rows(figures: Figures) -> Iterator[Remedy]:
    """They come first where they cost more than everyday slips do."""
    wrong = 1 - figures.shares[CLEAN].value
    by_noise = figures.turned("noise") * figures.shares[CLEAN].value if "noise" in figures.shown else 0
    if (
        figures.measure == "accuracy"
        and wrong >= max(by_noise, _WORTH_SAYING)
        and len(pairs := figures.clean_confusions()) > 1
    ):
        old, new, rows = pairs[1]
        error = f'"{new}" given wrongly' if old == NO_CLASS else f'"{old}" taken for "{new}"'
        yield Remedy(
            f"It is wrong on {wrong:.0%} of the rows before any edit, most often with {error} ({rows} rows). "
            "Hardening will not mend that: check those labels, and train on more rows like them."
        )


def _for_slips(figures: Figures, tests: list[str]) -> Remedy:
    rewording = ["synonyms", "asides"] * ("synonyms" in tests)
    if not figures.settings["has_gradients"]:
        return _noisy_copies(tests, ["typos", "formatting", *rewording])
    if CALLBACK in figures.about["defences"]:
        kinds = f"The next step against {listed(tests)} is more rows{', and asides among its kinds' * bool(rewording)}."
        return Remedy(f"It was trained with the callback already. {kinds}")
    callback = f"AdversarialCallback(kinds={['typos', *rewording]})" if rewording else "AdversarialCallback()"
    return Remedy(
        f"Against {listed(tests)}: train on edited rows, chosen afresh at every step.",
        f"from hf_vlaug import AdversarialCallback\n\ntrainer = Trainer(..., callbacks=[{callback}])",
    )


def _for_evasion(figures: Figures) -> Iterator[Remedy]:
    if not figures.settings["has_gradients"]:
        yield _noisy_copies(["evasion"], ["lookalikes", "invisible"])
        return
    now, clean = figures.shares["evasion"].value, figures.shares[CLEAN].value
    undone = clean * figures.turned("evasion", lambda styles: styles <= _UNDONE_BY_HARDENING)
    if HARDENED not in figures.about["defences"] and undone >= max(_WORTH_SAYING, (clean - now) / 5):
        yield Remedy(
            "Against evasion, if people will try to fool this model: a tokenizer that undoes look-alike and invisible "
            f"characters would take it from {now:.0%} to about {now + undone:.0%}, with no training.",
            "from hf_vlaug import harden_tokenizer\n\ntokenizer = harden_tokenizer(tokenizer)",
        )
    styles = [style for style in figures.by_style("evasion") if style not in _UNDONE_BY_HARDENING]
    if clean - now - undone >= _WORTH_SAYING and styles:
        kinds = ["typos", *["synonyms"] * ("synonyms" in figures.tests), *(f"lookalikes.{style}" for style in styles)]
        yield Remedy(
            f"If people will try to fool this model, train on the styles that turn it: {listed(styles)}.",
            f"callback = AdversarialCallback(kinds={kinds})",
        )


def _noisy_copies(tests: list[str], kinds: list[str]) -> Remedy:
    code = f"from hf_vlaug import Augmenter, Noise\n\ntrain = train.map(Augmenter(Noise({kinds})), batched=True)"
    return Remedy(f"Against {listed(tests)}: train on noisy copies of your rows too.", code)
