"""The rules for invisible characters, other fonts and look-alikes. One that is not sure leaves the word alone."""

import json
from collections.abc import Iterator
from string import ascii_letters, digits

from tokenizers import Tokenizer

from hf_vlaug.text.characters import HOMOGLYPHS, INVISIBLE, NEAR_HOMOGLYPHS, in_other_fonts, script_of

_REST_OF_WORD = r"[\p{L}\p{M}]{0,40}"
_TWINS = "".join(HOMOGLYPHS.values())
_HIDDEN = rf"[{INVISIBLE}&&[^\x{{200E}}\x{{200F}}\x{{061C}}\x{{202A}}-\x{{202E}}\x{{2066}}-\x{{2069}}]]"
_UNJOINED = r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Armenian}\p{Georgian}\x{AC00}-\x{D7A3}&&\p{L}]"
_NO_BREAKS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # Their writers mark word ends with a zero-width space.
_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
# Persian and Kannada put a joiner between a foreign word or a number and its ending.
_JOINED = rf"[\p{{L}}&&[^{_UNJOINED}{_CJK}\p{{Common}}]]"
_NO_ENDING = rf"(?!(?<=[\x{{200C}}\x{{200D}}]){_JOINED}|(?<=\x{{200B}})[{_NO_BREAKS}])"
# Each pattern starts with what it removes, which lets the engine skip ahead. Its context is looked at afterwards.
_INVISIBLE_RULES = (
    # These mean nothing anywhere, but for a subdivision's flag, which is spelt in tags.
    r"[\x{2060}-\x{2064}\x{FEFF}\x{00AD}]+",
    r"[\x{E0000}-\x{E007F}](?<!\x{1F3F4}[\x{E0000}-\x{E007F}]{1,8})",
    rf"\x{{200B}}(?<![{_NO_BREAKS}].){_NO_ENDING}",
    r"[\x{FE0E}\x{FE0F}\x{034F}](?<=[[\p{L}\p{M}]&&[^\p{Common}\p{Hebrew}\p{Arabic}]].)",
    r"[\x{FE0E}\x{FE0F}](?<=[\p{Hebrew}\p{Arabic}].)",
    # Joiners and selectors shape emoji and many scripts, but not these.
    rf"{_HIDDEN}(?<=(?:{_UNJOINED}\p{{M}}{{0,2}}|[\p{{Hiragana}}\p{{Katakana}}]).){_NO_ENDING}{_HIDDEN}*",
    rf"[\x{{200C}}\x{{200D}}](?<=[\p{{Han}}0-9].){_NO_ENDING}",
    rf"{_HIDDEN}(?<![^\s\x{{21}}-\x{{2F}}].){_HIDDEN}{{0,40}}(?={_UNJOINED})",
    # Marks of direction belong between words.
    rf"{INVISIBLE}(?<={_UNJOINED}.){INVISIBLE}{{0,40}}(?={_UNJOINED})",
    # Between the letters of another font.
    rf"{_HIDDEN}(?<=[\x{{1D400}}-\x{{1D6A3}}].){_HIDDEN}*",
    r"[\x{200C}\x{200D}](?<=[⒜-ⓩ🄐-🆉].)",
)

# Each letter has a rule of its own, which would hide a word's font from the next. So words in another font are marked
# first. The mark is a variation selector that Unicode has given no use.
_MARK = "\U000e01ef"
_LATIN = f"[a-zA-Zà-öø-ž{_MARK}]"
_MATH, _ITALIC, _WIDE, _SMALL_CAPITALS = "𝐀-𝚣ℂ-ⅉ", "𝐴-𝑧ℎ", "Ａ-Ｚａ-ｚ", "ɐ-ᴢꜰ-ꞯ"
_FUNCTIONS = ("sin", "cos", "tan", "log", "ln", "exp", "det", "div", "max", "min", "lim")


def has_rules(backend: Tokenizer) -> bool:
    first = json.dumps(_INVISIBLE_RULES[0]).encode()
    return backend.normalizer is not None and first in backend.normalizer.__getstate__()


def character_rules() -> Iterator[tuple[str, str]]:
    """Yield each pattern, and what takes its place. A word's script is that of its letters that have no twin."""
    yield from ((pattern, "") for pattern in _INVISIBLE_RULES)
    yield from ((pattern, _MARK) for pattern in _words_in_other_fonts())
    for letter, others in NEAR_HOMOGLYPHS.items():
        # Not the symbols of "PPARγc", "Gαs" and "sinωt".
        place = rf"(?:(?<=[a-z].)|(?<=\b[A-Z].)(?=\p{{Ll}}{{2}}))(?=[a-z{_TWINS}])(?<!\bsin.|\bcos.)(?!(?<=ω)t\b)"
        yield _opening_with(others) + place, letter
    for character in ascii_letters + digits:
        marked = rf"{_opening_with(in_other_fonts(character))}(?<={_MARK}[\p{{L}}\p{{N}}\p{{So}}]{{1,60}})"
        yield "|".join([marked, *_twins_in_latin_words(character)]), character
    yield _MARK, ""
    yield from _latin_in_other_scripts()


def _words_in_other_fonts() -> Iterator[str]:
    """Match before each. Formulas, list markers and East Asian text use these fonts for what they are."""

    def any_font(characters: str) -> str:
        return f"[{characters}{''.join(map(in_other_fonts, characters))}]"

    styled = f"[{''.join(map(in_other_fonts, ascii_letters))}]"
    letter, vowel = f"[a-zA-Zà-öø-ž{_TWINS}{styled}]", any_font("aeiouAEIOU")
    bold, enclosed = f"[{_MATH}&&{styled}&&[^{_ITALIC}]]", "[⒜-ⓩ🄐-🆉]"
    some = f"{letter}{{0,40}}"
    italic_function = "|".join("".join(f"[{any_font(own)}&&[{_ITALIC}]]" for own in name) for name in _FUNCTIONS)
    formula = f"(?:{italic_function})[{_ITALIC}]?|(?:{'|'.join(_FUNCTIONS)}){styled}"
    signs = [
        f"{some}{bold}",
        f"(?={some}[{_ITALIC}])(?:{letter}{some}{vowel}|{vowel}{letter}{{3}})",  # Not "d𝑥d𝑦" or "𝑎𝑏𝑐".
        f"{some}(?:{enclosed}[a-z{enclosed}]|[a-z][{enclosed}&&[^ⒸⓒⓇⓡ]])",  # Not "ⓒGetty" or "WindowsⓇ".
        f"(?:[sx]?[{_SMALL_CAPITALS}&&{styled}][sx]?){{3,40}}(?!\\p{{L}})",  # Phonetic script mixes them with others.
    ]
    is_word = f"(?={letter}{{3}})(?!(?:{formula})(?!{letter}))"
    is_wide = f"(?={some}[{_WIDE}])(?<![{_CJK}].{{0,60}})(?!.{{0,60}}[{_CJK}])|(?={some}(?:[ａ-ｚ][a-z]|[a-z][ａ-ｚ]))"
    yield f"(?<!{letter})(?={some}{styled})(?:{is_word}(?={'|'.join(signs)})|{is_wide})"
    # Shorter words, and numbers, go with their neighbours.
    piece, gap = f"[{styled}{''.join(map(in_other_fonts, digits))}]", "[ ,.!?'’$　-]{1,2}"
    after = f"(?<={_MARK}[{letter}{piece}]{{1,40}}{gap}[{piece} ]{{0,12}})"
    yield f"(?={piece})(?<![{letter}{piece}{_MARK}])(?:{after}|(?=(?:{piece}{{1,12}}{gap}){{1,4}}{_MARK}))"


def _twins_in_latin_words(letter: str) -> Iterator[str]:
    if not (others := HOMOGLYPHS.get(letter, "") + "ɡ" * (letter == "g")):
        return
    foreign = rf"[\p{{Cyrillic}}\p{{Greek}}\p{{Armenian}}{'ɐ-ɠɢ-ʯ' * (letter == 'g')}&&[^{_TWINS}]]"
    # An apostrophe also parts scripts, as in "iPhone'а". Only English's own endings reach across one.
    across = "(?=['’][a-z])" + "|(?<=[a-zA-Z]['’].)" * (letter in "dmst")
    # Among Russian words, a last letter is an ending, as in "в Googleе".
    russian = rf"[\p{{Cyrillic}}&&[^{_TWINS}]]"
    ending = rf"(?!\b(?:(?<={russian}.{{1,40}})|(?=.{{1,40}}{russian})))" * (letter in "aey")
    yield f"{_opening_with(others)}(?:{_in_word(_LATIN)}|{across}){_not_in_word(foreign)}{ending}"


def _latin_in_other_scripts() -> Iterator[tuple[str, str]]:
    near, latin = "".join(NEAR_HOMOGLYPHS.values()), "".join(HOMOGLYPHS)
    # Bare Greek letters are symbols too, as in "Aβ42" and "Δx". Words have an accent, a final sigma, or a longer run.
    signs = {"Cyrillic": rf"[\p{{Cyrillic}}&&[^{_TWINS}{near}]]", "Greek": r"(?:[Ά-ΐά-ΰςϊ-ώἀ-ῼ]|[Α-Ωα-ω]{4})"}
    for script, own in signs.items():
        for letter, others in HOMOGLYPHS.items():
            if twin := next((other for other in others if script_of(other) == script.upper()), None):
                # A run of Latin letters is a word of its own, as in "PCщик".
                alone = r"(?<!\p{Latin}.)(?!\p{Latin})" if letter.islower() else r"(?<!\p{Latin}.)(?=\p{Ll})"
                yield letter + alone + _in_word(own) + _not_in_word(rf"[\p{{Latin}}&&[^{latin}]]"), twin


def _opening_with(characters: str) -> str:
    """The engine skips ahead to any of several strings, but tries a class that is not ASCII at every place."""
    return f"(?:{'|'.join(characters)})"


def _in_word(letters: str) -> str:
    return f"(?:(?={_REST_OF_WORD}{letters})|(?<={letters}{_REST_OF_WORD}))"


def _not_in_word(letters: str) -> str:
    return f"(?!{_REST_OF_WORD}{letters})(?<!{letters}{_REST_OF_WORD})"
