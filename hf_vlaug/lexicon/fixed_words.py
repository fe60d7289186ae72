"""The English words that an edit may never add, drop or change: negations, numbers and names."""

from collections import Counter

import regex

_NEGATION = regex.compile(
    r"no|not|never|none|nothing|nobody|nowhere|neither|nor|without|cannot|hardly|barely|scarcely|\w*n['’]t"
    r"|(?:ai|are|ca|could|did|does|do|had|has|have|is|should|was|were|wo|would)nt",
    regex.IGNORECASE,
)
_NUMBER = regex.compile(  # Not "one", which is mostly a pronoun.
    r"[\d.,:/]+|zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty|forty|fourteen"
    r"|(?:thir|fif|six|seven|eigh|nine)(?:teen|ty)|hundred|thousand|million|billion|dozen|twice",
    regex.IGNORECASE,
)
_WORD = regex.compile(r"\d+(?:[.,:/]\d+)*\b|\w+(?:['’]\w+)*")
# A capital that the start of a sentence does not explain.
_NAME = regex.compile(r"(?<=[\w,;]\s+|\b(?:Mr|Mrs|Ms|Dr|St)\.\s+)\p{Lu}\w+")
_CAPITALISED_BEFORE = regex.compile(r"(?<=\p{Lu}\w+\.? )")


def is_negation(word: str) -> bool:
    return _NEGATION.fullmatch(word) is not None


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def is_in_name(text: str, start: int, end: int) -> bool:
    """Tell whether a word is part of a name, or a gap lies inside one."""
    is_capitalised = _NAME.match(text, start) is not None and not text[start : start + 2].isupper()
    if start < end:
        return is_capitalised or (text[start].isupper() and is_in_name(text, end + 1, end + 1))
    return is_capitalised and _CAPITALISED_BEFORE.match(text, start) is not None


def keeps_fixed_words(original: str, candidate: str) -> bool:
    """Tell whether both texts have as many negations, the same numbers, and each other's names."""
    old, new = _WORD.findall(original), _WORD.findall(candidate)
    return (
        sum(map(is_negation, old)) == sum(map(is_negation, new))
        and _numbers(old) == _numbers(new)
        and _has_names_of(candidate, original)
        and _has_names_of(original, candidate)
    )


def _numbers(words: list[str]) -> Counter[str]:
    return Counter(word.lower() for word in words if is_number(word))


def _has_names_of(text: str, other: str) -> bool:
    if other.isupper():  # Capitals mark nothing here.
        return True
    return {name.lower() for name in _NAME.findall(other)} <= set(regex.findall(r"\w+", text.lower()))
