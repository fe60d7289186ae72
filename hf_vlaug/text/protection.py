"""The words, phrases and patterns that a user has protected."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import regex

from hf_vlaug.text.marks import standard_marks
from hf_vlaug.text.words import UNSPACED

Protected = str | re.Pattern[str]
# A script without spaces has no word edges.
_BESIDE_UNSPACED = rf"(?<=[{UNSPACED}])|(?=[{UNSPACED}])"
_START, _END = rf"(?:(?<!\w)|{_BESIDE_UNSPACED})", rf"(?:(?!\w)|{_BESIDE_UNSPACED})"
_SYNTAXES: dict[str, Any] = {"re": re, "regex": regex}


class Protection:
    """A phrase matches as whole words, in any letter case and with any apostrophe or hyphen."""

    def __init__(self, protected: Collection[Protected] = ()) -> None:
        phrases = sorted((standard_marks(item) for item in protected if isinstance(item, str)), key=len, reverse=True)
        either = "|".join(r"\s+".join(map(regex.escape, phrase.split())) for phrase in phrases)
        self._phrases = regex.compile(f"{_START}(?:{either}){_END}", regex.IGNORECASE) if phrases else None
        self._lowered = {phrase.lower() for phrase in phrases}
        self._patterns = [item for item in protected if not isinstance(item, str)]

    def __bool__(self) -> bool:
        return bool(self._lowered or self._patterns)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return the parts of `text` that no edit may touch."""
        if not self:
            return []
        phrases = self._phrases.finditer(standard_marks(text), overlapped=True) if self._phrases else ()
        return [match.span() for match in phrases] + [m.span() for p in self._patterns for m in p.finditer(text)]

    def allows(self, word: str) -> bool:
        """Tell whether an edit may write `word`."""
        is_listed = standard_marks(word).lower() in self._lowered
        return not word or not (is_listed or any(pattern.fullmatch(word) for pattern in self._patterns))

    def allows_each(self, words: str) -> bool:
        return not (self._lowered or self._patterns) or all(map(self.allows, words.split()))


def read_protected(value: Any) -> tuple[Protected, ...]:
    """Return a sorted tuple, as a set's order would change fingerprints from run to run."""
    is_single = isinstance(value, str | re.Pattern | regex.Pattern) or not isinstance(value or (), Iterable)
    items = [value] if is_single else list(value or ())
    found = set()
    for item in items:
        if isinstance(item, Mapping) and set(item) == {"syntax", "pattern", "flags"} and item["syntax"] in _SYNTAXES:
            try:
                item = _SYNTAXES[item["syntax"]].compile(item["pattern"], item["flags"])
            except (re.error, regex.error) as error:
                raise ValueError(f"protected_words has a pattern that does not compile: {error}.") from None
        if not isinstance(item.pattern if isinstance(item, re.Pattern | regex.Pattern) else item, str):
            raise ValueError(f"protected_words must be a list of strings and compiled patterns, not {value!r}.")
        found.add(item.strip() if isinstance(item, str) else item)
    return tuple(sorted(found - {""}, key=lambda item: (0, item) if isinstance(item, str) else (1, str(as_json(item)))))


def as_json(item: Protected) -> str | dict[str, Any]:
    if isinstance(item, str):
        return item
    return {"syntax": "re" if isinstance(item, re.Pattern) else "regex", "pattern": item.pattern, "flags": item.flags}
