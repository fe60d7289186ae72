"""A digit or a sign for the word that it sounds like. No other kind writes a number."""

import re

from hf_vlaug.edits.kind import Kind, Variant
from hf_vlaug.text.fixed_words import is_number
from hf_vlaug.text.names import is_acronym
from hf_vlaug.text.word_sites import WordSite

_WORDS = {"to": "2", "too": "2", "for": "4", "at": "@", "and": "&", "before": "b4", "with": "w/"}
_SOUNDS = {
    re.compile(r"^fore?(?=get|got|give|ever|ward|cast|mer|tun)|(?<=^there)fore"): "4",
    re.compile(r"^to(?=day|night|morrow|gether)"): "2",
    re.compile(r"(?<=[^oei])ate(?=[ds]?$)|(?<=[^oei])at(?=ing$|er$)|(?<=^gr)eat|(?<=^w)ait"): "8",
    re.compile(r"(?<=^any)one|(?<=^some)one|(?<=^every)one"): "1",
}


class Rebus(Kind):
    shares = {"words": 0.8, "syllables": 0.2}
    english_styles = tuple(shares)

    def variants(self, site: WordSite, style: str) -> list[Variant]:
        word = site.word.lower()
        if is_acronym(site.word) or not word.isalpha():
            return []
        if style == "syllables":
            written = [new for sound, digit in _SOUNDS.items() if (new := sound.sub(digit, word)) != word]
        else:  # After a number it would be read as one, as in "3 2 5". So would a 2 before one.
            following = site.text[site.end : site.end + 40].split()[:1] if word != "for" else []
            is_beside_a_number = any(is_number(own.rstrip(",.?!")) for own in (site.previous, *following))
            written = [_WORDS[word]] if word in _WORDS and site.start and not is_beside_a_number else []
        return [site.edit(site.start, site.end, own) for own in written]
