"""The file `audit.json`. It holds no texts, so it can be committed as a baseline."""

import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hf_vlaug.auditing.figures import AuditFigures, Errors, Finding
from hf_vlaug.auditing.options import CLEAN, AuditOptions
from hf_vlaug.version import __version__

FORMAT_VERSION = 2
_MARKS = {True: "1", False: "0", None: "-"}  # Whether a row held.
_ADVICE = "Use the same data and options, or give the earlier model itself as the baseline."
_LARGEST = 1 << 26  # Bytes. A million rows take under half of that.
_FOR_SYNONYMS, _FOR_SEARCHES = ("thesaurus", "masked_lm"), ("max_queries",)


def as_stored(figures: AuditFigures) -> dict[str, Any]:
    numbers = {name: str(number) for number, name in enumerate(figures.class_shares)}

    def errors(own: Finding) -> str:
        return ">".join(",".join(numbers[name] for name in names if name in numbers) for names in own.errors)

    def entry(test: str) -> dict[str, Any]:
        share, classes, is_tested = figures.shares[test], figures.class_shares, test not in figures.untested
        found = {
            "accuracy": share.value,
            "macro_f1": figures.macro_f1(test),
            "interval": list(share.interval),
            "right": share.right,
        }
        return {
            **(found if is_tested else dict.fromkeys(found)),
            "rows": share.rows,
            **({"rows_with_edits": sum(own.has_edits for own in figures.by_test[test])} if test != CLEAN else {}),
            "by_class": {name: own[test].value if is_tested and test in own else None for name, own in classes.items()},
            **({"by_style": styles} if (styles := figures.by_style(test)) else {}),
            **({"routing": figures.routing(test)._asdict()} if figures.other is not None and is_tested else {}),
            "outcomes": "".join(_MARKS[own.outcome.held] for own in figures.sampled[test]),
            "errors": " ".join(errors(own) for own in figures.by_test[test] if not own.outcome.held),
        }

    edited, clean = figures.tests[0], figures.sampled[CLEAN]
    leads = {"close_calls": "".join(_MARKS[own.is_close_call] for own in clean)}
    if figures.about["threshold"]:
        leads["confidences"] = " ".join(f"{own.likeliest[1]:.3f}" if own.likeliest else "0" for own in clean)
    return {
        "format_version": FORMAT_VERSION,
        "hf_vlaug_version": __version__,
        **figures.about,
        "rows_digest": figures.rows_digest,
        "rows": figures.shares[edited].rows,
        "rows_by_class": {name: own[edited].rows if edited in own else 0 for name, own in figures.class_shares.items()},
        "settings": dict(figures.settings),
        CLEAN: entry(CLEAN) | leads,
        "tests": {test: entry(test) for test in figures.tests},
        "thresholds": [{"threshold": least, **own._asdict()} for least, own in figures.thresholds().items()],
    }


class Baseline(NamedTuple):
    """An earlier audit. `held` and `errors` have the rows of each test that it made, in the sample's order."""

    name: str
    rows_digest: str
    settings: Mapping[str, Any]
    held: Mapping[str, list[bool | None]]
    errors: Mapping[str, list[Errors]]
    classes: list[str]
    threshold: float | None = None
    close_calls: Sequence[bool] = ()
    confidences: Sequence[float] = ()

    def check_rows(self, digest: str, count: int) -> None:
        """`count` is that of the edited rows."""
        own = min(map(len, self.held.values())) if len(self.held) > 1 else count
        if own != count or digest != self.rows_digest:
            detail = f"{own} there, and {count} here" if own != count else "the texts, the labels or the seed differ"
            raise ValueError(f"{self.name} was made on other rows ({detail}). {_ADVICE}")

    def outdated(self, settings: Mapping[str, Any]) -> list[str]:
        """Return the tests whose edits, or their search, have changed since."""
        return [test for test, now in settings["editions"].items() if self.settings["editions"].get(test, now) != now]

    def check_settings(self, settings: Mapping[str, Any]) -> None:
        """An option that the baseline lacks came with a later release, so there it had its default."""
        has_gradients = self.settings.get("has_gradients")
        if settings.get("has_gradients", has_gradients) != has_gradients:
            raise ValueError(
                f"{self.name} is of a {'model' if has_gradients else 'function'}, and this victim is not. Models and "
                "functions meet different searches, so give both in the same form."
            )
        compared = set(settings["editions"]).difference(self.outdated(settings))
        unused = {"editions", *_FOR_SYNONYMS * ("synonyms" not in compared), *_FOR_SEARCHES * (compared <= {"noise"})}
        earlier, now = json.loads(json.dumps([AuditOptions().compared() | dict(self.settings), settings]))
        for name, value in now.items():
            if name not in unused and (own := earlier.get(name, value)) != value:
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
        version = given["format_version"]
        baseline = None if version > FORMAT_VERSION else _parsed(name, _from_version_1(given) if version < 2 else given)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise fault from None
    if baseline is None:
        raise ValueError(f"{name} comes from a later release of hf-vlaug. Upgrade it.")
    if version < 2:
        warnings.warn(
            f"The baseline was made by hf-vlaug {given.get('hf_vlaug_version')}, so only its clean accuracy is "
            "compared, and rare classes are sampled as thinly as they were. Audit the earlier model again.",
            stacklevel=2,
        )
    return baseline


def _from_version_1(given: Mapping[str, Any]) -> dict[str, Any]:
    """It passed over the entities that an edit made a tagger invent, so none of a tagger's tests is today's first."""
    settings = given["settings"]
    editions = dict.fromkeys(settings["tests"], 0 if settings.get("labelling") == "tags" else 1)
    return {**given, "settings": {**settings, "editions": editions}}


def _parsed(name: str, given: Mapping[str, Any]) -> Baseline:
    meanings, classes = {mark: held for held, mark in _MARKS.items()}, list(given["rows_by_class"])
    entries, settings = {CLEAN: given[CLEAN], **given["tests"]}, dict(given["settings"])
    held = {test: [meanings[mark] for mark in entry["outcomes"]] for test, entry in entries.items()}
    is_whole = len({len(held[test]) for test in given["tests"]}) == 1 and all(map(_has_counted, held.values()))
    close = [mark == "1" for mark in given[CLEAN].get("close_calls", "")]
    sure = list(map(float, given[CLEAN].get("confidences", "").split()))
    is_whole &= {len(close), len(sure)} <= {0, len(held[CLEAN])}
    if not is_whole or not {CLEAN, *settings["tests"]} == {CLEAN, *dict(settings["editions"])} == set(held):
        raise ValueError
    errors = {test: _errors(own["errors"], held[test], classes) for test, own in entries.items() if "errors" in own}
    held = {test: own for test, own in held.items() if entries[test]["accuracy"] is not None}
    return Baseline(name, given["rows_digest"], settings, held, errors, classes, given.get("threshold"), close, sure)


def _has_counted(held: Sequence[bool | None]) -> bool:
    return len(held) > held.count(None)


def _errors(stored: str, held: Sequence[bool | None], classes: Sequence[str]) -> list[Errors]:
    found = [Errors()] * len(held)
    for place, own in zip((place for place, own in enumerate(held) if own is False), stored.split(), strict=True):
        found[place] = Errors(*([classes[int(n)] for n in side.split(",") if n] for side in own.split(">")))
    return found
