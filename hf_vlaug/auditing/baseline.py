"""The file `audit.json`. It holds no texts, so it can be committed as a baseline."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hf_vlaug.auditing.figures import Figures
from hf_vlaug.auditing.options import CLEAN
from hf_vlaug.version import __version__

FORMAT_VERSION = 1
_MARKS = {True: "1", False: "0", None: "-"}  # Whether a row held.
_ADVICE = "Use the same data and options, or audit the earlier model again with these."
_LARGEST = 1 << 26  # Bytes. A million rows take under a tenth of that.


def as_stored(figures: Figures) -> dict[str, Any]:
    def entry(test: str) -> dict[str, Any]:
        share = figures.shares[test]
        return {
            "accuracy": share.value,
            "interval": list(share.interval),
            "right": share.right,
            "by_class": {name: shares[test].value for name, shares in figures.class_shares.items()},
            "outcomes": "".join(_MARKS[outcome.held] for outcome in figures.by_test[test]),
        }

    return {
        "format_version": FORMAT_VERSION,
        "hf_vlaug_version": __version__,
        **figures.about,
        "rows": figures.shares[CLEAN].rows,
        "rows_by_class": {name: shares[CLEAN].rows for name, shares in figures.class_shares.items()},
        "rows_digest": figures.rows_digest,
        "settings": dict(figures.settings),
        CLEAN: entry(CLEAN),
        "tests": {test: entry(test) for test in figures.tests},
    }


class Baseline(NamedTuple):
    """An earlier audit. For each test, `held` has its rows in the sample's order."""

    name: str
    rows_digest: str
    settings: Mapping[str, Any]
    held: Mapping[str, list[bool | None]]
    classes: list[str]
    outdated: tuple[str, ...] = ()  # The tests whose edits have changed since.

    def check_rows(self, digest: str, count: int) -> None:
        if (own := len(self.held[CLEAN])) != count or digest != self.rows_digest:
            detail = f"{own} there, and {count} here" if own != count else "the texts, the labels or the seed differ"
            raise ValueError(f"{self.name} was made on other rows ({detail}). {_ADVICE}")

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        """A setting that only one has came with another release, or is not known yet."""
        has_gradients = self.settings.get("has_gradients")
        if settings.get("has_gradients", has_gradients) != has_gradients:
            raise ValueError(
                f"{self.name} is of a {'model' if has_gradients else 'function'}, and this victim is not. Models and "
                "functions meet different searches, so give both in the same form."
            )
        for name, value in json.loads(json.dumps(settings)).items():
            own = self.settings.get(name, value)
            if name == "tests":
                own, value = ([test for test in tests if test not in self.outdated] for tests in (own, value))
            if own != value:
                raise ValueError(
                    f"{self.name} was made with other settings ({name} is {own!r} there, and {value!r} here). {_ADVICE}"
                )


def read_baseline(source: Path | Mapping[str, Any]) -> Baseline:
    name = f'the baseline "{source}"' if isinstance(source, Path) else "the baseline"
    fault = ValueError(f"{name} is not what an audit's --output holds, or is damaged.")
    if isinstance(source, Path) and not source.is_file():
        raise ValueError(f"{name} is no file. Make it with: hf-vlaug audit --output")
    if isinstance(source, Path) and source.stat().st_size > _LARGEST:
        raise fault
    try:
        given = json.loads(source.read_bytes()) if isinstance(source, Path) else source
        is_later = given["format_version"] > FORMAT_VERSION
        baseline = None if is_later else _parsed(name, given)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise fault from None
    if baseline is None:
        raise ValueError(f"{name} comes from a later release of hf-vlaug. Upgrade it.")
    if (version := given.get("hf_vlaug_version")) != __version__:
        warnings.warn(
            f"The baseline was made by hf-vlaug {version}, whose searches may differ. If a figure moves, audit the "
            "earlier model again.",
            stacklevel=2,
        )
    return _without_model_made_synonyms(baseline)


def _parsed(name: str, given: Mapping[str, Any]) -> Baseline:
    meanings, entries = {mark: held for held, mark in _MARKS.items()}, {CLEAN: given[CLEAN], **given["tests"]}
    held = {test: [meanings[mark] for mark in entry["outcomes"]] for test, entry in entries.items()}
    is_whole = all(len(own) == len(held[CLEAN]) > own.count(None) for own in held.values())
    if not is_whole or {CLEAN, *given["settings"]["tests"]} != set(held):
        raise ValueError
    return Baseline(name, given["rows_digest"], dict(given["settings"]), held, list(given["rows_by_class"]))


def _without_model_made_synonyms(baseline: Baseline) -> Baseline:
    """Only an audit with the first, model-made thesaurus has synonyms and no hash of a thesaurus."""
    if "synonyms" not in baseline.held or baseline.settings.get("thesaurus"):
        return baseline
    warnings.warn(
        "The baseline's synonyms were other ones, so that test is not compared. Audit its model again.", stacklevel=3
    )
    settings = {name: value for name, value in baseline.settings.items() if name not in ("thesaurus", "masked_lm")}
    return baseline._replace(settings=settings, outdated=("synonyms",))
