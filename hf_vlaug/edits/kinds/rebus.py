"""A digit or a sign for the word that it sounds like. No other kind writes a number."""

import re

from hf_vlaug.edits.kind import Kind, Variant
from hf_vlaug.text.fixed_words import is_number
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.word_sites import WordSite

_WORDS = {"to": "2", "too": "2", "for": "4", "at": "@", "and": "&", "before": "b4", "with": "w/"}
_SOUNDS = {
    re.compile(r"^fore?(?=get|got|give|ever|ward|cast|mer|tun)|(?<=^there)fore"): "4",
    re.compile(r"^to(?=day|night|morrow|gether)"): "2",
    re.compile(r"(?<=[^oei])ate(?=[ds]?$)|(?<=[^oei])at(?=ing$|er$)|(?<=^gr)eat|(?<=^w)ait"): "8",
    re.compile(r"(?<=^any)one|(?<=^some)one|(?<=^every)one"): "1",
}
_PLURAL = re.compile(r"\w+[^s]s|people|men|women|children|[ap]m|percent|o'clock")


class Rebus(Kind):
    shares = {"words": 0.8, "syllables": 0.2}
    english_styles = tuple(shares)

    def variants(self, site: WordSite, style: str) -> list[Variant]:
        if not ((word := site.word).isalpha() and word.islower()):  # "Kate" is no "k8".
            return []
        if style == "syllables":
            written = [new for sound, digit in _SOUNDS.items() if (new := sound.sub(digit, word)) != word]
        else:
            written = [_WORDS[word]] if word in _WORDS and site.start and not _would_count(site) else []
        return [site.edit(site.start, site.end, own) for own in written]


def _would_count(site: WordSite) -> bool:
    """Tell whether a digit here would be read as a number, as in "3 2 5" or "waiting 4 weeks"."""
    following = "".join(site.text[site.end : site.end + 40].split()[:1]).lower().rstrip(",.?!")
    if any(map(str.isdigit, site.previous + following)) or is_number(site.previous.rstrip(",.")):
        return True
    is_plural = _PLURAL.fullmatch(following) and not is_stop_word(following)
    return _WORDS[site.word].isdigit() and bool(is_plural or (is_number(following) and site.word != "for"))
