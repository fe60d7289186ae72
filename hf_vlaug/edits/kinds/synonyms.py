"""A word's synonym, or a filler put in or left out."""

from collections.abc import Collection, Iterable, Sequence

from hf_vlaug.attacks.found_synonyms.cached import CachedTable
from hf_vlaug.edits.kind import Kind, Variant, Writing, in_case_of
from hf_vlaug.edits.thesaurus.tables import as_table, synonyms_at
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.grammar import is_function_word
from hf_vlaug.text.names import is_acronym, may_be_name
from hf_vlaug.text.word_sites import Spot

_SUBJECTS = ("i", "we", "they", "he", "she")  # Never objects, so a verb follows.
_COPULAS = ("is", "are", "was", "were", "it's", "that's", "i'm", "they're", "you're", "we're")
_QUESTION_WORDS = ("what", "where", "when", "why", "how", "who", "which", "there")
_ASKS = ("can", "could", "would", "will")
_FILLERS = ("actually", "really", "basically")
_OPENERS = ("well,", "so", "ok,", "honestly,")


class Synonyms(Kind):
    shares = {"words": 0.75, "fillers": 0.25}  # noqa: RUF012
    english_styles = ("fillers",)

    def __init__(self, writing: Writing, styles: Collection[str] = ()) -> None:
        super().__init__(writing, styles)
        self._table = as_table(writing.thesaurus, writing.language) if "words" in self.styles else None
        self.uses_models = isinstance(self._table, CachedTable)

    def learn(self, words: Iterable[str]) -> None:
        if self._table:
            self._table.learn({word.lower() for word in words})

    def digest(self) -> object:
        return self._table and self._table.digest()

    def variants(self, spot: Spot, style: str) -> Sequence[Variant]:
        return self._words(spot) if style == "words" else [*_added(spot), *_left_out(spot)]

    def respells(self, spot: Spot, edit: Edit) -> bool:
        return False

    def _words(self, spot: Spot) -> list[str]:
        assert self._table
        words = synonyms_at(self._table, spot.text, spot.start, spot.end, self.language)
        return [in_case_of(spot.word, word) if word.islower() else word for word in words]


def _added(spot: Spot) -> list[Variant]:
    word, previous, following = spot.word.lower(), spot.previous, spot.after[1:].lower()
    if spot.after[:1] != " " or not following.isalpha() or following in _FILLERS or spot.text.isupper():
        return []
    if is_acronym(spot.word) or (spot.word.istitle() and may_be_name(word)):
        return []
    fillers: Sequence[str] = ()
    if word == "you" and previous in _ASKS:
        fillers = ["please"] * (following != "please")
    elif word in _SUBJECTS and following not in ("and", "or", *_COPULAS):
        fillers = _FILLERS[:2] if previous in (*_ASKS, "do", "did", "should") else _FILLERS
    elif word in _COPULAS and previous not in _QUESTION_WORDS and (spot.start or "'" in word):
        fillers = _FILLERS * (following in ("a", "an") or not is_function_word(following))
    variants: list[Variant] = [spot.edit(spot.end, spot.end, f" {filler}") for filler in fillers]
    if spot.start == 0 and word not in ("so", "and", "but", "or") and (spot.word.islower() or is_function_word(word)):
        if spot.word.islower() or spot.word == "I":
            variants += [spot.edit(0, 0, in_case_of(spot.word, f"{opener} ")) for opener in _OPENERS]
        else:
            variants += [spot.edit(0, spot.end, f"{opener.capitalize()} {word}") for opener in _OPENERS]
    return variants


def _left_out(spot: Spot) -> list[Variant]:
    """After other words, as in "not really" and "a just cause", they mean something."""
    word, previous = spot.word, spot.previous
    is_filler = word in (*_FILLERS, "honestly", "just", "simply") and previous in (*_SUBJECTS, *_COPULAS)
    is_courtesy = word == "please" and (previous == "you" or not previous)
    has_sequel = spot.after[:1] == " " and spot.text[spot.end + 1 : spot.end + 2].isalpha()
    is_idiom = word == "just" and spot.after[1:] in ("as", "like", "about", "so")
    if (is_filler or is_courtesy) and has_sequel and not is_idiom:
        return [spot.edit(spot.start, spot.end + 1, "")]
    return []
