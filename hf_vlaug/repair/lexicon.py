"""Which words are worth restoring, which must stay as they are, and how often people write each."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from hf_vlaug.text.languages import word_counts
from hf_vlaug.text.words import UNSPACED

_WORD = regex.compile(r"(?<![@#/\w$]|\w\.)[\w$]+(?:[*@!]+\w+)*(?![/@\w]|\.\w)")
_SPELT = regex.compile(rf"[[\p{{Ll}}\p{{Lo}}]--[{UNSPACED}]]{{2,24}}", regex.V1)
_BRAND = regex.compile(r"\p{Lu}?\p{Ll}+\p{Lu}\p{Ll}{2,}")
_MOST_FROM_TEXTS, _COMMON, _MOST_OWN = 2000, 10_000, 30_000
_NEW_IN_1000 = 40  # Until the texts show otherwise, they are taken to be as full of slang as tweets are.
# With no texts, it counts half: only the words that move the model are restored, and a miss there costs more.
_HABIT = 3  # A word that no list has is worth restoring if the texts have it so often.
_FEWEST_WORDS = 8000  # A few texts say little about how often a word is written.
# People disguise just the words that a model reacts to, and most of all those that it reacts to most.
_DISGUISE_BOOST, _SHARE_OF_MOVING, _LEVEL_RANKS = 4, 0.05, 100
_MOVING_MUCH = 1000
_SHARE_IN_CHATS = 5e-6
# What people write in chats on purpose, and the English list lacks.
_CHAT = """
abt acc acct addy admin afaik aight aint alright amt app approx apps appt arse arsehole asap atm ayy bae bday bff
bitcoin biz boi bout brb bro bros bruh btw cmon config convo cos coulda covid coz crypto cuz dat dawg dem dept dipshit
dis douchebag dude dumbass dunno emoji fam fav fave finna fyi gif gimme gotcha gunna gurl haha hashtag hehe hmm homie
idc idfk idk ig ikr imma imo incel info ion irl lemme lil lmao lmfao login logout lol meme mgr mins msg nah naw nite
noob noone nvm obv okay omfg omg omw outta pic pics pls plz podcast ppl prob probs prolly promo pwd qty rly rofl secs
selfie shoulda signup sim smartphone smh sry sup tbh tha tho thot thru thx til tmr tmrw tryna txt ugh umm vid vids
wanna wassup wat whatcha wifi woulda wtf wth yah yall yea yep yolo yup
"""


class Lexicon:
    """All words are in lower case, but for those of `as_typed`.

    Attributes:
        targets: The words that are restored, the likeliest first.
        known: No rule changes these.
        common: Those of them that any pattern may hold. The user's rarer words are held only where they must be.
        new_share: The share of words that no list has, and that the texts have not had before.
        as_typed: The user's own words with digits, symbols or inner capitals.
    """

    def __init__(
        self, language: str | None, texts: Iterable[str], moving: Sequence[str], vocabulary: Collection[str]
    ) -> None:
        """`moving` has the words that the model reacts to, strongest first. `vocabulary` has its tokens."""
        self.language, self.listed = language, listed_words(language)
        self._moving = {word: rank for rank, word in enumerate(moving)}
        typed = Counter(word for text in texts for word in _WORD.findall(unicodedata.normalize("NFC", text)))
        self._own, lowered = Counter[str](), set(filter(_SPELT.fullmatch, typed))
        for word, count in typed.items():
            if _is_plain(word) and (count > 1 or not _is_stretched(word)):
                self._own[word.lower()] += count
        self._total = max(self._own.total(), _FEWEST_WORDS)
        wanted = (
            word
            for word, count in self._own.most_common()
            if word in self.listed
            or (word in lowered and (count >= _HABIT or not self.listed) and not _is_stretched(word))
        )
        self.targets = sorted({*islice(wanted, _MOST_FROM_TEXTS), *moving}, key=lambda word: (-self.chance(word), word))
        new = sum(count == 1 and word not in self.listed for word, count in self._own.items())
        self.new_share = (new + _NEW_IN_1000) / (self._own.total() + 1000) / (1 if self._own else 2)
        for slip in self._plain_slips():
            del self._own[slip]
        self.common = {*islice(self.listed, _COMMON), *self.targets}
        self.known = self.common.union(self.listed, self._own, filter(_SPELT.fullmatch, map(str.lower, vocabulary)))
        self.as_typed = {word for word, count in typed.most_common(_MOST_OWN) if count > 1 and not _is_plain(word)}
        self.as_typed.update(filter(_BRAND.fullmatch, [*vocabulary, *islice(typed, _MOST_OWN)]))

    def chance(self, word: str) -> float:
        """Return the share of all words that are this one."""
        usual, own = self.listed.get(word, 0), self._own[word] / self._total
        if (rank := self._moving.get(word)) is None:
            return max(usual / 2, own)
        return max(usual * _DISGUISE_BOOST, own, _SHARE_OF_MOVING / (rank + _LEVEL_RANKS))

    def moves_much(self, word: str) -> bool:
        return self._moving.get(word, _MOVING_MUCH) < _MOVING_MUCH

    def is_usual(self, word: str, least: float) -> bool:
        return word in self._own or self.listed.get(word, 0) >= least

    @cached_property
    def alphabet(self) -> str:
        """A stray foreign word adds no letters."""
        counts = Counter("".join([*self.targets, *islice(self.listed, _COMMON)]))
        return "".join(sorted(letter for letter, count in counts.items() if count > counts.total() / 5000))

    def _plain_slips(self) -> list[str]:
        """The texts' own words stay, but for a long one that stands there once, one slip from a frequent one."""
        frequent = [word for word in self.targets if self._own[word] >= 10]
        lone = [word for word, count in self._own.items() if count == 1 and len(word) > 4 and word not in self.listed]
        return [word for word in lone if process.extractOne(word, frequent, scorer=OSA.distance, score_cutoff=1)]


@cache
def listed_words(language: str | None) -> Mapping[str, float]:
    """Return the language's words and their shares, the commonest first. "don't" is listed as "dont"."""
    counts = Counter[str]()
    for word, count in word_counts(language).items() if language else ():
        counts[word.replace("'", "")] += count
        if word.endswith("n't"):  # Or "couldn" would be a slip for "could".
            counts[word[:-2]] += count
    total = counts.total()
    counts |= Counter(dict.fromkeys(_CHAT.split() * (language == "en"), int(total * _SHARE_IN_CHATS)))
    return {word: count / total for word, count in counts.most_common() if _SPELT.fullmatch(word)}


def _is_plain(word: str) -> bool:
    return bool(_SPELT.fullmatch(word.lower())) and (word[1:] == word[1:].lower() or word.isupper())


def _is_stretched(word: str) -> bool:
    return bool(regex.search(r"(.)\1\1", word))
