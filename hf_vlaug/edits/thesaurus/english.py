"""The default English thesaurus: senses, each with the signs by which a sentence shows it. It needs no model."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import xxhash

from hf_vlaug.edits.thesaurus.forms import forms_between, inflections, shows_a_verb, takes_an_object

_FILE = Path(__file__).with_suffix(".txt")
_REACH = 4  # Words.
_PARTICLES = frozenset(["up", "out", "off", "down", "away", "back", "over", "around", "through", "along"])
_CLAUSE_END = re.compile(r"[.!?;\n]")
# Near these, a word may be the subject itself, as in "how do you spell beautiful", or part of a title.
_SHOWS_A_MENTION = re.compile(
    r"spell(?:s|ed|ing)?|spelt|defin(?:e|ition)|mean(?:s|ing)?|words?|phrase|term|say|translat\w+|pronounc\w+|rhymes?"
    r"|synonyms?|opposite|song|album|play|called|named|titled"
)
_OPEN_QUOTE = re.compile(r"""(?:^|[\s(])["“'«][^\s"”'»][^"”»]*$|(?:^|[\s(])["“'«]$""")
_WORD = re.compile(r"[\w']+")


class Sense(NamedTuple):
    """A line of english.txt. Each of `signs` is a kind of sign, such as "before", with its words."""

    part_of_speech: str
    words: list[str]
    stand_ins: list[str]
    signs: list[tuple[str, frozenset[str]]]

    def is_shown(self, before: list[str], after: list[str]) -> bool:
        if self.part_of_speech == "verb":
            is_placed = any(kind in ("before", "after") for kind, _ in self.signs)
            # "Give up" is not "give", and "change of address" has no verb.
            if not _PARTICLES.isdisjoint(after) or not (is_placed or shows_a_verb(before, after)):
                return False
        if self.part_of_speech == "noun" and takes_an_object(after):  # As in "film the match".
            return False
        seen = {"before": after[:1], "after": before[-1:], "with": before + after, "unless": before + after}
        return all(words.isdisjoint(seen[kind]) == (kind == "unless") for kind, words in self.signs)


class EnglishTable:
    def learn(self, words: Collection[str]) -> None:
        """It has all that it will have."""

    def synonyms(self, word: str, before: str, after: str) -> list[str]:
        if not (entries := _entries().get(word)):
            return []
        left = _WORD.findall(_CLAUSE_END.split(before)[-1])[-_REACH:]
        right = _WORD.findall(_CLAUSE_END.split(after)[0])[:_REACH]
        if _OPEN_QUOTE.search(before) or any(map(_SHOWS_A_MENTION.fullmatch, left + right)):
            return []
        possible, found = forms_between(before, after), dict[str, None]()
        for sense, own_forms, others in entries:
            if (forms := possible.intersection(own_forms)) and sense.is_shown(left, right):
                for other in others:  # "Started" is "began" or "begun". Where the text leaves that open, it is neither.
                    if len(spellings := {other[form] for form in forms}) == 1:
                        found[spellings.pop()] = None
        return list(found)

    def digest(self) -> str:
        return xxhash.xxh3_64_hexdigest(_FILE.read_text("utf-8").encode())


def senses() -> Iterator[Sense]:
    part_of_speech = ""
    for line in _FILE.read_text("utf-8").splitlines():
        if line.startswith("["):
            part_of_speech = line.strip("[]")
        elif line and not line.startswith("#"):
            members, *signs = line.split("|")
            words, stand_ins = (side.split() for side in members.split(">"))
            listed = [(kind, frozenset([*own, *(f"{word}s" for word in own)])) for kind, *own in map(str.split, signs)]
            yield Sense(part_of_speech, words, [word.replace("_", " ") for word in stand_ins], listed)


@cache
def _entries() -> dict[str, list[tuple[Sense, list[str], list[dict[str, str]]]]]:
    """Map each inflected word to its senses, each with the forms that it is there, and its synonyms by form."""
    entries = defaultdict(list)
    for sense in senses():
        inflected = {word: inflections(word, sense.part_of_speech) for word in (*sense.words, *sense.stand_ins)}
        for word in sense.words:
            others = [forms for other, forms in inflected.items() if other != word]
            for spelling in dict.fromkeys(inflected[word].values()):
                own_forms = [form for form, spelt in inflected[word].items() if spelt == spelling]
                entries[spelling].append((sense, own_forms, others))
    return dict(entries)
