"""The words that a model-made thesaurus neither replaces nor offers."""

import re

from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.spelling import is_real_word

_SHORTEST = 3
_EXCLUDED = re.compile(
    # These carry a sentence's logic.
    r"(?:al)?though|however|unless|except|whereas|despite|neverthe?less|nonetheless|consequently|therefore|thus|yet"
    r"|ever|always|(?:any|every|some)(?:thing|one|body|where)|either|every|another|others?"
    # A near word for a group of people is often an insult.
    r"|(?:asian|oriental|african|negro|colou?red|caucasian|hispanic|latino|indian|jew|arab|muslim|gay|lesbian|queer)s?"
    r"|wom[ae]n|m[ae]n|(?:girl|boy|male|female|black|white)s?|lad(?:y|ies)"
    r"|jewish|homosexual\w*|gyps\w+|blind|deaf|cripple\w*|handicapped|retard\w*"
    # Languages and peoples.
    r"|\w{2,}(?<!ic)ians?|\w{3,}(?:nese|guese|mese)"
    r"|(?:americ|mexic|germ|kore|europe|cub|rom)ans?|(?:engl|brit|ir|scott|span|dan|swed|finn|turk|kurd)ish"
    r"|french|dutch|greek|swiss|welsh|thai|latin|arabic|hebrew|hindi|mandarin|(?:iraq|israel|pakistan)i"
    r"|\w*(?:shit|fuck)\w*|bitch\w*|bastards?|ass|asshole|crap\w*|damn\w*|goddamn|piss\w*|whores?|dick|cock|pussy"
)


def may_be_swapped(word: str, language: str | None) -> bool:
    """Only a language's listed words may, so the cache holds no secret of the user's."""
    is_content = len(word) >= _SHORTEST and word.isalpha() and not is_stop_word(word) and not _EXCLUDED.fullmatch(word)
    return is_content and not is_fixed(word, language) and (language is None or is_real_word(word, language))
