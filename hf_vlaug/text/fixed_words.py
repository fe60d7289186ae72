"""The words that an edit may never add, drop or change: negations, numbers and names. Most rules are English."""

import re
import unicodedata
from functools import cache, lru_cache

import regex

from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.names import may_be_name
from hf_vlaug.text.words import standard_marks

_NEGATION = regex.compile(
    r"no|not|never|none|nothing|nobody|nowhere|neither|nor|without|cannot|hardly|barely|scarcely|noone|\w*n't(?:'\w+)?"
    r"|(?:ai|are|ca|could|did|does|do|had|has|have|is|might|must|need|sha|should|was|were|wo|would)nt",
    regex.IGNORECASE,
)
_NUMBER = regex.compile(  # Not "one", "first" or "second", which mostly do other jobs.
    r"-?\d[\d.,:/]*\p{L}{0,3}|zero|two|three|five|eight|nine|twelve|twice"
    r"|third|fifth|eighth|ninth|(?:four|six|seven|ten|eleven)(?:th)?"
    r"|twenty|forty|fourteen|(?:thir|fif|six|seven|eigh|nine)(?:teen|ty)|(?:hundred|thousand|[mb]illion|dozen)s?",
    regex.IGNORECASE,
)
_ELSEWHERE = {  # Negations, elided ones too, and the commonest numbers.
    "de": r"nicht|nichts|nie|niemals|niemand\w*|nirgend\w*|kein\w*|nein|ohne|kaum|weder|nix|null|zwei|drei|vier|f[uü]nf"
    r"|sechs|sieben|acht|neun|zehn|elf|zw[oö]lf|\w*(?:zehn|zig|ßig|hundert|tausend)",
    "es": r"ni|nunca|jam[aá]s|nada|nadie|ning[uú]n\w*|sin|tampoco|apenas|cero|dos|tres|cuatro|cinco|seis|siete|ocho"
    r"|nueve|diez|once|doce|trece|catorce|quince|dieci\w+|veint\w+|treinta|\w{3,4}enta|cien|\w*cient[oa]s?|mil",
    "eu": r"ez|ezin|ezer|inoiz|inor\w*|inon|gabe\w*|zero|bi|hiru|lau|bost|sei|zazpi|zortzi|bederatzi|hamar|ehun|mila",
    "fr": r"ne|n|pas|plus|non|jamais|rien|personne|aucun\w*|nul(?:le\w*)?|sans|ni|gu[eè]re|z[eé]ro|deux|trois|quatre"
    r"|cinq|sept|huit|neuf|dix|onze|douze|treize|quatorze|quinze|seize|vingts?|trente"
    r"|(?:quar|cinqu|soix)ante|cents?|mille",
    "it": r"non|mai|niente?|nulla?|nessun\w*|senza?|n[eé]|neanch\w*|nemmeno?|neppure?|mica|due|tre|quattro?|cinque|sei"
    r"|sette?|otto?|nove|dieci|\w+dici|(?:vent|trent|(?:quar|cinqu|sess|sett|ott|nov)ant|cent)[aio]?|mille?",
    # A Latvian verb takes its negation as a prefix.
    "lv": r"ne\w*|nē|nav|bez|nulle|div[ia]s?|trīs|četr\w+|piec\w+|seš\w+|septiņ\w+|astoņ\w+|deviņ\w+|desmit|simts?",
    "nl": r"niet|niets|niks|nooit|niemand|nergens|geen\w*|nee|zonder|noch|nauwelijks|nul|twee|drie|vier|vijf|zes|zeven"
    r"|acht|negen|elf|twaalf|\w*(?:tien|honderd|duizend)|(?:twin|der|veer|vijf|zes|zeven|tach|negen)tig",
    "pt": r"n[aã]o|nem|nunca|jamais|nada|ningu[eé]m|nenhum\w*|sem|tampouco|dois|duas|tr[eê]s|quatro|cinco|seis|sete"
    r"|oito|nove|dez|onze|doze|treze|catorze|quinze|vinte|trinta|\w{3,5}enta|cem|mil",
    # For `language=None`: Slavic, Nordic, Finnish, Hungarian, Romanian, Turkish, Catalan, Malay, Vietnamese, Tagalog.
    "": r"nie|ne|nic|nikdy|nigdy|nikad\w*|nije|není|brak|bez|inte|ikke|ej|aldri?g?|inge[nt]|u[td][ae]n|ei|en|eivät"
    r"|ilman|nem|nincs\w*|soha|nélkül|nu|nici\w*|fără|değil\w*|yok\w*|hiç|asla|mai|res|cap|sense|tidak|tak|bukan|belum"
    r"|jangan|tanpa|không|chưa|chẳng|hindi|wala|nahii?n?",
}
_IN_OTHER_SCRIPTS = (  # These can be taken for nothing else, whatever the language.
    r"не|нет|ни|никогда|ничего|никто|нигде|никак\w*|нельзя|без|ні|немає|ніколи|няма|ноль|дв[ае]|три|четыре|пять|шесть"
    r"|семь|восемь|девять|десять|сто|тысяч\w*|δεν|μην?|όχι|χωρίς|ποτέ|و?(?:لا|لم|لن|ليس\w*)|بدون|غير|نه|نیست\w*|نمی.*"
    r"|ندار\w+|هیچ\w*|هرگز|לא|אין|בלי|नहीं|मत|बिना|[不没沒無无非未别別否零〇一二两兩三四五六七八九十百千万萬亿億]"
)
_FOREIGN = re.compile("|".join(words for code, words in _ELSEWHERE.items() if code != "lv"))
_PARTS = regex.compile(r"['-]")
_WORD = regex.compile(r"(?:(?<![\w-])-)?\d+(?:[.,:/]\d+)*\w*|\w+(?:'\w+)*")
_SENTENCE_START = r"(?:^|[\n>]|(?<!\b(?:Mr|Mrs|Ms|Dr|St|\p{Lu}))[.!?…])\W*"
# A capital that the start of a sentence does not explain.
_NAME = regex.compile(rf"\b(?:(?=\p{{Lu}})(?<!{_SENTENCE_START})\w{{2,}}|\p{{Ll}}+\p{{Lu}}\w*)")
_CAPITALISED_BEFORE = regex.compile(r"(?<=\p{Lu}\w*\.? )")
_SMALL_IN_TITLES = frozenset(
    ["a", "an", "and", "as", "at", "but", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"]
)
_LETTERS = regex.compile(r"\p{L}[\w'-]*")
_REMEMBERED = 32_768
_INITIAL = regex.compile(r"\p{Lu}\. ")


@lru_cache(_REMEMBERED)
def is_negation(word: str) -> bool:
    return _NEGATION.fullmatch(standard_marks(word)) is not None


@lru_cache(_REMEMBERED)
def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(standard_marks(word)) is not None


@lru_cache(_REMEMBERED)
def is_fixed(word: str, language: str | None) -> bool:
    """Tell whether a word is a negation or a number, in English or in `language`, or has one as a part."""
    is_simple = word.isascii() and word.isalpha()
    spelt = word.lower() if is_simple else unicodedata.normalize("NFC", standard_marks(word).lower())
    if any(map(_fixed_in(language).fullmatch, [spelt] if is_simple else {*spelt.split("-"), *_PARTS.split(spelt)})):
        return True
    # A few rows may be in another language than the rest. "Keine" is no English word, so it can only be German's.
    return _FOREIGN.fullmatch(spelt) is not None and not is_real_word(spelt, language)


@cache
def _fixed_in(language: str | None) -> regex.Pattern[str]:
    own = _ELSEWHERE.get(language or "", "(?!)")
    return regex.compile("|".join([_NEGATION.pattern, _NUMBER.pattern, _IN_OTHER_SCRIPTS, own]))


def is_in_name(text: str, start: int, end: int) -> bool:
    """Tell whether a word is part of a name, or a gap lies inside one."""
    initial = _INITIAL.match(text, start)
    is_marked = _NAME.match(text, initial.end() if initial else start) is not None and _capitals_mark_names(text)
    if start < end:
        return is_marked or (text[start].isupper() and is_in_name(text, end + 1, end + 1))
    return is_marked and _CAPITALISED_BEFORE.match(text, start) is not None


def keeps_fixed_words(original: str, candidate: str) -> bool:
    """Tell whether both texts have as many negations, the same numbers in the same order, and each other's names."""
    old, new = (_WORD.findall(standard_marks(text).lower()) for text in (original, candidate))
    return (
        sum(map(is_negation, old)) == sum(map(is_negation, new))
        and list(filter(is_number, old)) == list(filter(is_number, new))
        and (
            not _capitals_mark_names(original)
            or (_has_names_of(candidate, original) and _has_names_of(original, candidate))
        )
    )


@lru_cache(maxsize=64)
def _capitals_mark_names(text: str) -> bool:
    """They do not in ALL CAPITALS, or in Title Case."""
    words = _LETTERS.findall(standard_marks(text))
    small = [word for word in words if word.islower()]
    is_title = len(words) >= 4 and len(small) <= len(words) / 2 and _SMALL_IN_TITLES.issuperset(small)
    return not (text.isupper() or is_title)


def _has_names_of(text: str, other: str) -> bool:
    first_words = (word for word in _LETTERS.findall(other) if word[0].isupper() and may_be_name(word))
    names = {name.lower().partition("'")[0] for name in (*_NAME.findall(other), *first_words)}
    return not names or names <= set(regex.findall(r"\w+", text.lower()))
