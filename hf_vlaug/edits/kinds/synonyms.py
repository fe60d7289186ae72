"""A word's synonym, or a filler put in or left out."""

from collections.abc import Collection, Iterable, Sequence

from hf_vlaug.edits.kind import Kind, KindSettings, Variant, in_case_of
from hf_vlaug.edits.thesaurus.tables import as_table, needs_models, synonyms_at
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.grammar import is_function_word
from hf_vlaug.text.names import is_acronym, may_be_name
from hf_vlaug.text.word_sites import WordSite

_SUBJECTS = ("i", "we", "they", "he", "she")  # Never objects, so a verb follows.
_COPULAS = ("is", "are", "was", "were", "it's", "that's", "i'm", "they're", "you're", "we're")
_QUESTION_WORDS = ("what", "where", "when", "why", "how", "who", "which", "there")
_ASKS = ("can", "could", "would", "will")
_FILLERS = ("actually", "really", "basically")
_OPENERS = ("well,", "so", "ok,", "honestly,")


class Synonyms(Kind):
    shares = {"words": 0.75, "fillers": 0.25}
    english_styles = ("fillers",)

    def __init__(self, settings: KindSettings, styles: Collection[str] = ()) -> None:
        super().__init__(settings, styles)
        self._table = as_table(settings.thesaurus, settings.language) if "words" in self.styles else None
        self.uses_models = needs_models(self._table)

    def learn(self, words: Iterable[str]) -> None:
        if self._table:
            self._table.learn({word.lower() for word in words})

    def digest(self) -> object:
        return self._table and self._table.digest()

    def variants(self, site: WordSite, style: str) -> Sequence[Variant]:
        return self._words(site) if style == "words" else [*_added(site), *_left_out(site)]

    def respells(self, site: WordSite, edit: Edit) -> bool:
        return False

    def _words(self, site: WordSite) -> list[str]:
        assert self._table
        words = synonyms_at(self._table, site.text, site.start, site.end, self.language)
        return [in_case_of(site.word, word) if word.islower() else word for word in words]


def _added(site: WordSite) -> list[Variant]:
    word, previous, following = site.word.lower(), site.previous, site.after[1:].lower()
    if site.after[:1] != " " or not following.isalpha() or following in _FILLERS or site.text.isupper():
        return []
    if is_acronym(site.word) or (site.word.istitle() and may_be_name(word)):
        return []
    fillers: Sequence[str] = ()
    if word == "you" and previous in _ASKS:
        fillers = ["please"] * (following != "please")
    elif word in _SUBJECTS and following not in ("and", "or", *_COPULAS):
        fillers = _FILLERS[:2] if previous in (*_ASKS, "do", "did", "should") else _FILLERS
    elif word in _COPULAS and previous not in _QUESTION_WORDS and (site.start or "'" in word):
        fillers = _FILLERS * (following in ("a", "an") or not is_function_word(following))
    variants: list[Variant] = [site.edit(site.end, site.end, f" {filler}") for filler in fillers]
    if site.start == 0 and word not in ("so", "and", "but", "or") and (site.word.islower() or is_function_word(word)):
        if site.word.islower() or site.word == "I":
            variants += [site.edit(0, 0, in_case_of(site.word, f"{opener} ")) for opener in _OPENERS]
        else:
            variants += [site.edit(0, site.end, f"{opener.capitalize()} {word}") for opener in _OPENERS]
    return variants


def _left_out(site: WordSite) -> list[Variant]:
    """After other words, as in "not really" and "a just cause", they mean something."""
    word, previous = site.word, site.previous
    is_filler = word in (*_FILLERS, "honestly", "just", "simply") and previous in (*_SUBJECTS, *_COPULAS)
    is_courtesy = word == "please" and (previous == "you" or not previous)
    has_sequel = site.after[:1] == " " and site.text[site.end + 1 : site.end + 2].isalpha()
    is_idiom = word == "just" and site.after[1:] in ("as", "like", "about", "so", "and", "or", "but", "in", "to")
    if (is_filler or is_courtesy) and has_sequel and not is_idiom:
        return [site.edit(site.start, site.end + 1, "")]
    return []
