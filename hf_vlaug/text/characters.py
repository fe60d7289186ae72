"""Characters that pass for others, or cannot be seen."""

import unicodedata
from collections import defaultdict
from functools import cache
from itertools import chain

import regex

# For each Latin letter, those of other scripts that most fonts draw in the same way.
HOMOGLYPHS = {
    "a": "а", "c": "сϲ", "d": "ԁ", "e": "е", "g": "ց", "h": "һհ", "i": "і", "j": "јϳ", "l": "ӏ", "n": "ո", "o": "оοօ",
    "p": "р", "q": "ԛ", "s": "ѕ", "u": "ս", "w": "ԝ", "x": "х", "y": "уү",
    "A": "АΑ", "B": "ВΒ", "C": "СϹ", "E": "ЕΕ", "H": "НΗ", "I": "ІΙӀ", "J": "ЈͿ", "K": "КΚ", "M": "МΜ", "N": "Ν",
    "O": "ОΟՕ", "P": "РΡ", "Q": "Ԛ", "S": "ЅՏ", "T": "ТΤ", "U": "Ս", "W": "Ԝ", "X": "ХΧ", "Y": "ҮΥ", "Z": "Ζ",
}  # fmt: skip
# These only resemble it. Beside Latin letters they are often meant, as in "TNFα" and "SMSки".
NEAR_HOMOGLYPHS = {
    "a": "α", "b": "ьЬ", "e": "ε", "h": "н", "i": "ι", "k": "кκ", "m": "м", "n": "пη", "p": "ρ", "r": "г", "t": "тτ",
    "u": "υ", "v": "νѵ", "w": "ω", "x": "χ", "y": "γ", "Y": "У",
}  # fmt: skip
STAND_INS = {"a": "4@", "b": "8", "e": "3", "g": "6", "i": "1!¡", "l": "1", "o": "0", "s": "5$", "t": "7"}
FULL_WIDTH_OFFSET = ord("Ａ") - ord("A")
# The Kangxi radicals are drawn as the Han characters that they normalise to.
RADICALS = {unicodedata.normalize("NFKC", chr(code)): chr(code) for code in range(0x2F00, 0x2FD6)}

INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
_LATIN_TWINS = {twin: letter for letter, twins in HOMOGLYPHS.items() for twin in twins}
_FONT_BLOCKS = (range(0x250, 0x2500), range(0xA730, 0xA7B0), range(0xFF10, 0xFF5B), range(0x1D400, 0x1F18A))
_UNDECOMPOSED = regex.compile(r"((?:NEGATIVE \w+|PARENTHESIZED) LATIN \w+ LETTER|LATIN LETTER SMALL CAPITAL) ([A-Z])")
_UNSEEN = regex.compile(INVISIBLE)


def script_of(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def twins_of(letter: str) -> str:
    """Return the letters of other scripts that look the same."""
    return HOMOGLYPHS.get(letter) or RADICALS.get(letter) or _LATIN_TWINS.get(letter, "")


def in_other_fonts(character: str) -> str:
    """Return an ASCII letter's or digit's full-width, mathematical, enclosed and small-capital forms."""
    return _other_fonts()[character]


@cache
def _other_fonts() -> dict[str, str]:
    forms: dict[str, str] = defaultdict(str)
    for form in map(chr, chain(*_FONT_BLOCKS)):
        font, *codes = unicodedata.decomposition(form).split() or [""]
        if font in ("<font>", "<wide>", "<circle>", "<square>") and len(codes) == 1:
            forms[chr(int(codes[0], 16))] += form
        elif named := _UNDECOMPOSED.fullmatch(unicodedata.name(form, "")):
            forms[named[2].lower() if "SMALL" in named[1] else named[2]] += form
    return forms


def revealed(old: str, new: str) -> str:
    """Spell out what `new` hides from a reader who compares it with `old`, as in "fr<U+200B>e<е U+0435>"."""
    twins = {twin for letter in old for twin in twins_of(letter)} - set(old)

    def shown(character: str) -> str:
        if _UNSEEN.match(character) and new.count(character) > old.count(character):
            return f"<U+{ord(character):04X}>"
        return f"<{character} U+{ord(character):04X}>" if character in twins else character

    return "".join(map(shown, new))
