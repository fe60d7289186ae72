"""English adverbs that a sentence can take or lose and still say the same, and the places where that holds."""

import re

from hf_vlaug.text.fixed_words import is_negation
from hf_vlaug.text.grammar import is_stop_word


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


EMPHATIC = _words(
    "really truly actually simply just certainly definitely clearly obviously undoubtedly basically essentially"
)
OPTIONAL = EMPHATIC | _words(
    "very quite extremely highly deeply thoroughly utterly totally completely absolutely entirely genuinely decidedly"
    " distinctly remarkably particularly especially exceptionally incredibly unusually strikingly plainly seriously"
    " terribly awfully immensely hugely tremendously enormously profoundly intensely consistently perfectly wholly"
    " purely extraordinarily downright rather fairly pretty somewhat reasonably relatively generally mostly largely"
)
# Before a participle these say how it was done, as in "terribly written".
_OF_MANNER = _words(
    "terribly awfully perfectly reasonably fairly clearly plainly seriously simply consistently thoroughly"
)
_PARTICIPLE = re.compile(r"(?:ed|en|wn|made|done|built|shot|told|cast|put|set|paid)$")
_ALSO_ADJECTIVES = ("just", "pretty")
# After these an adverb changes the claim, as in "not entirely bad", or cannot stand at all.
GRADERS = _words("as so too how more most less least almost nearly well much far even only bit little")
_COPULA = re.compile(r"is|are|was|were|\w*['’](?:s|re|m)")
_ASKS = re.compile(r"\b(?:wh(?:at|ere|en|y|o|ich)|how)\b", re.IGNORECASE)
_LINKS = _words("despite although though unless whether since without within among amid unlike")
_WORD_BEFORE = re.compile(r"([\w'’-]*) ?$")
_WORD_AFTER = re.compile(r" ?([\w'’-]*)")
_NEGATION_REACH = 3  # Words.


def next_word(after: str) -> str:
    return _WORD_AFTER.match(after.lower())[1]  # type: ignore[index]


def may_stand_between(before: str, after: str) -> frozenset[str]:
    """Return the optional words that grammar leaves room for between two stretches of text."""
    previous, following = _WORD_BEFORE.search(before.lower())[1], next_word(after)  # type: ignore[index]
    is_graded = previous in GRADERS or previous in OPTIONAL or previous.endswith("ly")
    if is_graded or any(map(is_negation, before.split()[-_NEGATION_REACH:])):
        return frozenset()
    if following in ("a", "an", "the") and _COPULA.fullmatch(previous) and not _ASKS.search(before):
        return EMPHATIC
    is_content = following[:1].isalpha() and not (
        is_stop_word(following) or following.endswith("ly") or following in _LINKS
    )
    unfit = _OF_MANNER if _PARTICIPLE.search(following) else _words("rather" * previous.endswith(("would", "'d", "’d")))
    return OPTIONAL - unfit if is_content and following not in OPTIONAL | GRADERS else frozenset()


def may_be_left_out(before: str, word: str, after: str) -> bool:
    """A capital would go with its word, so a sentence keeps its first."""
    return (
        not word.istitle() and word.lower() not in _ALSO_ADJECTIVES and word.lower() in may_stand_between(before, after)
    )
