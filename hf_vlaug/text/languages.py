"""Each language's real words, by pyspellchecker's lists, and the refusal of texts that are plainly in another."""

import codecs
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import islice

import regex
from spellchecker import SpellChecker

from hf_vlaug.text.words import is_plain_word

LANGUAGES = tuple(sorted(SpellChecker.languages()))
_NOT_LATIN = ("ar", "fa", "ru")
# No slip may make one of these, though the English list lacks some and has others as rare. They are in ROT13.
_OFFENSIVE = """
nany nahf nefr nff ovgpu obbo puvax pbpx pbba penc phz phag qntb qvpx qvxr qvyqb qbat qbex qlxr snt sntt shpx tbbx ubr
ubzb uhffl wnc wrj wvmm xvxr xbbx zvpx arteb avttn avttre cnxv cvff cbapr cbbs cbba cbea cevpx chor chff chffl chgm
encr ergneq frzra funt fung fuvg fuvgr fvpxb fynt fyhg fzhg fbq fcvp fcvpx grng grfgrf gvg gheq gjng jnpx jnat jnax
juvgrl juber jvyyl jvab jbt jbc
"""
_ENDINGS = ("", "s", "es", "ed", "d", "ing", "er", "r", "ers", "y")


@cache
def word_counts(language: str) -> Mapping[str, int]:
    """Return how often each word, in lower case, stands in a large corpus."""
    return SpellChecker(language).word_frequency.dictionary


def words_like(word: str, language: str | None) -> Mapping[str, int]:
    """Return the list that `word` could be in, which its script may settle. It is empty if there is none."""
    if word < "\u0370" or "\u1e00" <= word < "\u1f00":
        return {} if language is None or language in _NOT_LATIN else _with_offensive_words(language)
    if "\u0400" <= word < "\u0500":
        return word_counts("ru")
    return word_counts("fa" if language == "fa" else "ar") if "\u0600" <= word < "\u0700" else {}


@cache
def offensive_words() -> frozenset[str]:
    """With their endings, which also makes a few harmless ones."""
    return frozenset(stem + ending for stem in codecs.decode(_OFFENSIVE, "rot13").split() for ending in _ENDINGS)


@cache
def _with_offensive_words(language: str) -> Mapping[str, int]:
    return {**word_counts(language), **dict.fromkeys(offensive_words(), _total(language))}


@cache
def _total(language: str) -> int:
    return sum(word_counts(language).values())


def share_of(word: str, language: str | None) -> float:
    """Return the share of all words that are this one, in lower case. An offensive one has 1, to be kept clear of."""
    return words_like(word, language).get(word, 0) / _total(language) if language else 0


def common_words(language: str, least: float) -> dict[str, float]:
    """Return those with at least this share."""
    total = _total(language)
    return {word: count / total for word, count in word_counts(language).items() if count >= least * total}


def is_real_word(word: str, language: str | None) -> bool:
    return unicodedata.normalize("NFC", word.lower()) in words_like(word, language)


_LETTERS = regex.compile(r"(?<![^\s'’(¿¡\"])\p{L}[\p{L}\p{M}]++(?=[,.!?:;)\"]*+(?:\s|$))")
ROWS_JUDGED, _MOST_CHARACTERS = 500, 300
_FEWEST_WORDS = 8  # In all the foreign rows together.
_KNOWN_SHARE = 0.7  # Of a row's words, for it to count as the language's. Slips and jargon leave it above this.
_NOISE = ("zxx", "pcm")  # No language, and a pidgin: what misspelt English is taken for.


def check_language(texts: Iterable[str], language: str | None) -> None:
    """Most rows must lack the language's words, and an identifier must agree. One row is never guessed at."""
    if language is None:
        return
    rows = list(filter(None, map(_words, islice(texts, ROWS_JUDGED))))
    if len(rows) < 2:
        return
    doubtful = [row for row in rows if not _is_in(language, row)]
    if len(doubtful) <= len(rows) / 2 or sum(map(len, doubtful)) < _FEWEST_WORDS:
        return
    import py3langid  # Its model takes a second to load.

    found = py3langid.classify(". ".join(map(" ".join, doubtful)))[0]
    guesses = [py3langid.classify(" ".join(row))[0] for row in doubtful]
    votes = Counter(guesses)
    # Misspelt or made-up words get a different language in each row, whose words they are not.
    if found in (language, *_NOISE) or votes[found] < max(2, len(doubtful) / 3, 2 * votes[language]):
        listed = [own for own, row in zip(guesses, doubtful, strict=True) if own in LANGUAGES and _is_in(own, row)]
        if len(listed) <= len(rows) / 2:
            return
        found = Counter(listed).most_common(1)[0][0]
    way_out = (
        f'Pass language="{found}" (--language {found}).'
        if found in LANGUAGES
        else "That has no word list: pass language=None (--language other), and its negations as protected words."
    )
    raise ValueError(
        f'these texts are not in the language "{language}", but seem to be in "{found}". Edits made for the wrong '
        f"language misspell negations and change meanings. {way_out}"
    )


def _is_in(language: str, words: list[str]) -> bool:
    return sum(map(word_counts(language).__contains__, words)) >= _KNOWN_SHARE * len(words)


def _words(text: str) -> list[str]:
    """A script without spaces has none, and no edit there depends on the language."""
    found = _LETTERS.findall(unicodedata.normalize("NFC", text[:_MOST_CHARACTERS]).lower())
    return [word for word in found if word.isascii() or is_plain_word(word)]
