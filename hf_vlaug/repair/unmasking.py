"""The rules for a word that is stretched, in mixed case, or has digits, symbols or accents for letters.

Such a word is changed only if it then spells a word of the lexicon, or a usual misspelling of one.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby

from hf_vlaug.repair.lexicon import Lexicon
from hf_vlaug.repair.patterns import (
    CLOSE,
    DISGUISED,
    KEEP,
    UNKNOWN,
    WORD_END,
    Rule,
    any_of,
    capital_of,
    one_of,
)
from hf_vlaug.text.characters import STAND_INS

_RARER_STAND_INS = {"c": "¢", "d": "ðđ", "e": "€", "g": "9", "i": "ı", "l": "|£ł", "o": "ø", "p": "þ"}
_OVER_DOUBLE = 5
_SYMBOLS = "@¢€!¡|£$"
_PART = rf"[\p{{L}}0-9{_SYMBOLS}]"
_IN_WORD = rf"(?=[^\s{DISGUISED}{CLOSE}]{{0,40}}{CLOSE})"
# Codes and the plurals of acronyms: "B2B", "a55", "10th", "$SPY", "ATMs".
_CODE = (
    r"@|(?:[\p{Lu}0-9]*[0-9]|\p{Lu}?[0-9]+\p{Lu}|\p{L}[0-9]+|[0-9]+\p{L}{0,3}"
    r"|\$(?:\p{Lu}+|[0-9]+\p{L}*)|\p{Lu}{2,4}s)\b"
)


def unmasking_rules(lexicon: Lexicon, misspellings: Collection[str], start: str) -> Iterator[Rule]:
    """`start` matches up to where a word may begin. The rules leave each such word in plain letters, and marked."""
    forms = _forms_of_letters(lexicon)
    right = set(map(skeleton_of, lexicon.targets))
    wrong = (typed for typed in misspellings if skeleton_of(typed) not in right)
    words = [word for word in (*lexicon.targets, *wrong) if forms.keys() >= set(word)]
    runs = {letter: f"{one_of(own)}+" for letter, own in forms.items()}
    skeletons = set(map(skeleton_of, words))
    # A real word may look stretched, or have an accent. So may a listed word with a number, as in "5star" or "page3".
    bare = {ord(form): letter for letter, own in forms.items() for form in own}
    real = lexicon.common.union(own for own in lexicon.known if skeleton_of(own.translate(bare)) in skeletons)
    as_typed = [
        word
        for word in lexicon.as_typed
        if any(skeleton_of(word.replace("1", letter).translate(bare)) in skeletons for letter in "il")
    ]
    stays = rf"(?:(?=\p{{L}}?[0-9\p{{Ll}}\p{{Lo}}]+\b|[0-9\p{{Lu}}]+\b)[0-9]*(?i:{any_of(real)})[0-9]*"
    stays += f"|{any_of([one_of(character) for character in word] for word in as_typed)}){WORD_END}"
    spelt = any_of([runs[letter] for letter in skeleton] for skeleton in skeletons)
    # In Oniguruma, "{3,30}+" is not possessive, and would backtrack until the tokenizer panics.
    is_odd = rf"(?=(?>{_PART}{{3,30}})(?!{_PART}))(?={_sign(lexicon.alphabet)})(?!{_CODE})"
    yield rf"{start}\K{is_odd}(?={spelt}(?<![!¡|@]){WORD_END})(?!{stays})", DISGUISED
    yield rf"{DISGUISED}{_PART}+(?<![!¡|@])\K", CLOSE
    # A first capital stays if it is the only one, and does not stand inside a sentence.
    yield rf"{DISGUISED}\K(?:(?<=[\w,{CLOSE}] .)|(?!\p{{Lu}}[^\p{{Lu}}{CLOSE}]*{CLOSE}))", UNKNOWN
    for letter, own in forms.items():
        if others := own.replace(letter, "").replace("1", ""):
            yield rf"{one_of(others)}(?<!{DISGUISED}.){_IN_WORD}", letter
    yield f"{DISGUISED}\\K{UNKNOWN}", ""
    yield from [(_ones_that_are_l(lexicon), "l")] * 2
    yield f"1{_IN_WORD}", "i"
    yield from _keeping_doubles(words, lexicon)
    # A word's first and last characters stay, and with them its offsets.
    yield rf"(?i)(\p{{L}})(?=\1{{1,40}}{CLOSE}|\1{{2,40}}{KEEP}{CLOSE})", ""
    yield rf"(?i)(\p{{L}})(?=\1){_IN_WORD}\K(?:\1++(?!{KEEP})|\1+(?=\1{KEEP}))", ""
    yield f"[{KEEP}{CLOSE}]", ""
    yield DISGUISED, UNKNOWN


def _sign(alphabet: str) -> str:
    """Match a word that is not written as words are. A name may have double letters, and an acronym is short."""
    letters = alphabet + "".join(map(capital_of, alphabet))
    signs = [
        rf"{one_of(letters)}*+(?![!¡|@]+(?!\w)){_PART}",
        r"\p{L}*?(?<tripled>\p{L})(?i:\k<tripled>{2})",
        r"\p{Lu}*+\p{Ll}++\p{Lu}|(?>\p{Lu}{2,})\p{Ll}|\p{Lu}{5}",
        r"\p{Ll}*?(?<first>\p{Ll})\k<first>\p{Ll}*?(?<second>\p{Ll})\k<second>",
    ]
    return "|".join(signs)


def _ones_that_are_l(lexicon: Lexicon) -> str:
    """Match one "1" in a word that has an "l" there, unless an "i" would make a likelier word."""

    def runs(letters: str) -> list[str]:
        return [{"i": "[i1]+", "l": "[l1]+"}.get(letter, f"{letter}+") for letter in skeleton_of(letters)]

    options = [
        [*runs(word[:at]), rf"\K1(?={'[l1]*' * (word[at + 1 : at + 2] != 'l')}{''.join(runs(word[at + 1 :]))}{CLOSE})"]
        for word in lexicon.targets
        for at, letter in enumerate(word)
        if letter == "l" and lexicon.chance(f"{word[:at]}i{word[at + 1 :]}") < lexicon.chance(word)
    ]
    return f"{DISGUISED}(?i:{any_of(options)})"


def _keeping_doubles(words: Collection[str], lexicon: Lexicon) -> Iterator[Rule]:
    """Mark the end of each run of a letter that the word has twice. A rule can mark one in each word.

    A longer run inside a word may stand for one letter, as in "looooser". At the end it does not, as in "tooooo".
    """
    by_rank = defaultdict(list)
    for word in words:
        runs = [(letter, len(list(own))) for letter, own in groupby(word)]
        parts = [f"{one_of(letter + capital_of(letter) * (not at))}+" for at, (letter, _) in enumerate(runs)]
        for rank, at in enumerate(at for at, (_, count) in enumerate(runs) if count > 1):
            single = "".join(letter * (1 if own == at else count) for own, (letter, count) in enumerate(runs))
            most = 2 if at < len(runs) - 1 and _is_far_likelier(single, word, lexicon) else ""
            place = rf"{parts[at][:-1]}{{2,{most}}}\K(?={''.join(parts[at + 1 :])}{CLOSE})"
            by_rank[rank].append([*parts[:at], place])
            parts[at] += f"{KEEP}?"
    yield from ((DISGUISED + any_of(options), KEEP) for options in by_rank.values())


def _is_far_likelier(single: str, double: str, lexicon: Lexicon) -> bool:
    is_commoner = lexicon.listed.get(single, 0) > _OVER_DOUBLE * lexicon.listed.get(double, 1)
    return is_commoner and lexicon.chance(single) > lexicon.chance(double)


def _forms_of_letters(lexicon: Lexicon) -> dict[str, str]:
    """An accent that the language has makes a letter of its own."""
    forms = {
        letter: letter + capital_of(letter) + STAND_INS.get(letter, "") + _RARER_STAND_INS.get(letter, "")
        for letter in lexicon.alphabet
    }
    for accented in map(chr, range(0xC0, 0x180)):
        bare = unicodedata.normalize("NFD", accented)[0].lower()
        if bare in forms and accented.lower() not in forms and (accented < "Ā" or accented.islower()):
            forms[bare] += accented
    return forms


def skeleton_of(word: str) -> str:
    """Return the word with each run of a letter as one."""
    return "".join(letter for letter, _ in groupby(word))
