"""Characters that take no room, inside a word."""

import regex

from hf_vlaug.edits.kind import Kind
from hf_vlaug.text.word_sites import WordSite

# None of them changes the direction of the text, or deletes a character.
_CHARACTERS = {
    "zero_width": "\u200b\u200c\u200d\u2060\ufeff\u00ad\u034f",
    "tags": "\U000e0061\U000e0020",
    "selectors": "\ufe0e\ufe0f\U000e0100",
}
_SHAPING = "\u200b\u200c\u200d\u00ad\U000e0100"  # In other scripts these may change how letters join or look.
_UNJOINED = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}]")


class Invisible(Kind):
    shares = {"zero_width": 0.6, "tags": 0.2, "selectors": 0.2}
    edits_unspaced = reads_word_alone = True
    reads_language = False

    def variants(self, site: WordSite, style: str) -> list[str]:
        word, characters = site.word, _CHARACTERS[style]
        if not _UNJOINED.match(word):
            characters = "".join(character for character in characters if character not in _SHAPING)
        cuts = [letter.end() for letter in regex.finditer(r"\X", word) if letter[0][0].isalpha()]
        return [word[:at] + character + word[at:] for at in cuts[:-1] or cuts for character in characters]
