"""What text recognition (OCR) reads on a poor scan. It never reads another real word."""

import re

from hf_vlaug.edits.kind import Kind
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.word_sites import WordSite

_SHORTEST, _SHORTEST_BROKEN = 3, 6
# What is printed, and what it is taken for.
_MISREAD = {
    "shapes": {
        "a": "o", "b": "h", "c": "e", "e": "c", "f": "t", "g": "q", "h": "b", "i": "l", "l": "i I", "n": "u", "o": "c",
        "t": "f l", "u": "n", "v": "y", "y": "v", "C": "G", "D": "O", "E": "F", "G": "C", "I": "l", "O": "Q", "R": "K",
    },
    "strokes": {
        "m": "rn in", "rn": "m", "d": "cl", "cl": "d", "w": "vv", "h": "li", "li": "h", "n": "ri", "ri": "n", "u": "ii",
        "in": "m", "k": "lc",
    },
    "digits": {"l": "1", "i": "1", "I": "1", "o": "0", "O": "0", "s": "5", "S": "5", "B": "8", "g": "9", "b": "6"},
    "ligatures": {"fi": "ﬁ f", "fl": "ﬂ", "ff": "ﬀ", "ffi": "ﬃ"},
}  # fmt: skip
_SYLLABLE_END = re.compile(
    r"(?<=\w[aeiouy])(?=[^\W\daeiouy][aeiouy]\w)|(?<=[aeiouy][^\W\daeiouy])(?=[^\W\daeiouy]\w\w)"
)


class Scans(Kind):
    shares = {"shapes": 0.4, "strokes": 0.2, "digits": 0.15, "breaks": 0.12, "specks": 0.08, "ligatures": 0.05}
    reads_word_alone = True

    def variants(self, site: WordSite, style: str) -> list[str]:
        if len(word := site.word) < _SHORTEST or not word.isalpha():
            return []
        if style == "breaks":  # A line ended here.
            cuts = _SYLLABLE_END.finditer(word) if len(word) >= _SHORTEST_BROKEN else ()
            return [f"{word[: cut.start()]}- {word[cut.start() :]}" for cut in cuts]
        if style == "specks":
            return [word[:at] + speck + word[at:] for at in range(1, len(word)) for speck in "'·"]
        first = style == "digits" or len(word) == _SHORTEST  # A first digit would read as a number.
        return [
            word[:at] + read + word[at + len(printed) :]
            for printed, reads in _MISREAD[style].items()
            for at in range(first, len(word))
            if word.startswith(printed, at)
            for read in reads.split()
        ]

    def accepts(self, site: WordSite, word: str) -> bool:
        return not is_real_word(word, self.language)
