"""The same words, as people type them in a hurry."""

import re
from collections.abc import Sequence

from hf_vlaug.edits.clipping import clipped_forms
from hf_vlaug.edits.kind import Kind, Variant, in_case_of
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.grammar import is_function_word, opens_a_question
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.names import is_acronym
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.text.words import APOSTROPHES, standard_marks

_SUBJECTS = {
    "am": ("'m", "i"),
    "are": ("'re", "you we they"),
    "is": ("'s", "it he she that there what who where how here"),
    "will": ("'ll", "i you we they he she it"),
    "would": ("'d", "i you we they he she"),
}
_CONTRACTED = {
    f"{subject} {verb}": subject + ending
    for verb, (ending, subjects) in _SUBJECTS.items()
    for subject in subjects.split()
}
# "'s" and "'d" may also stand for "has" and "had", so they stay.
_WRITTEN_OUT = {short: long for long, short in _CONTRACTED.items() if short[-2:] not in ("'s", "'d")} | {
    f"{subject}'ve": f"{subject} have" for subject in ("i", "you", "we", "they")
}
_SHORTHAND = {
    "you": "u", "your": "ur", "you're": "ur", "are": "r", "please": "pls plz", "thanks": "thx", "because": "bc cuz",
    "people": "ppl", "though": "tho", "through": "thru", "about": "abt", "tomorrow": "tmrw", "tonight": "tonite",
    "okay": "ok", "really": "rly", "message": "msg", "minutes": "mins", "hours": "hrs", "information": "info",
    "probably": "prob", "definitely": "def", "something": "smth sth", "picture": "pic", "account": "acct",
    "until": "til", "today": "tdy", "weekend": "wknd", "between": "btwn", "reservation": "resv", "quantity": "qty",
    "appointment": "appt", "favorite": "fave", "favourite": "fave", "birthday": "bday", "sorry": "sry",
    "be": "b", "see": "c", "and": "n", "why": "y", "what": "wat", "number": "num", "address": "addr", "amount": "amt",
    "thank you": "thx ty", "want to": "wanna", "let me": "lemme", "give me": "gimme", "right now": "rn",
}  # fmt: skip
_READ_WITHOUT_APOSTROPHE = ("its", "lets")
_BEFORE_A_STRESSED_VERB = ("who", "what", "where", "how", "as", "than")
_ANY_STOP = re.compile(r"[.!?](?: |$)")
_QUESTION = re.compile(  # Not "do it now" or "what a film".
    r"(?i)(?:(?:wh(?:at|ere|en|y|o|ich)|how)(?:'?s| is| are| do| does| did| can| will| should| many| much| long)"
    r"|(?:is|are|does|did|can|could|would|will|should) (?:i|you|we|they|it|there|my|the)|do (?:i|you|we|they))\b"
)
_SHORTEST_SPLIT = 6
_SHORTEST_CAPITALS = 4  # "US" and "IT" are other words than "us" and "it".


class Formatting(Kind):
    shares = {
        "case": 0.1,
        "punctuation": 0.26,
        "apostrophes": 0.14,
        "spaces": 0.1,
        "contractions": 0.13,
        "shorthand": 0.13,
        "clipping": 0.07,
        "stretching": 0.07,
    }
    weight = 0.4
    cues = {
        "punctuation": re.compile(r"[,.!?]|\w$"),
        "apostrophes": re.compile(f"[{APOSTROPHES}]"),
        "shorthand": re.compile(rf"\b(?:{'|'.join(_SHORTHAND)})\b"),
        "contractions": re.compile(rf"[{APOSTROPHES}]| (?:{'|'.join(_SUBJECTS)})\b"),
    }
    english_styles = ("contractions", "shorthand")

    def variants(self, site: WordSite, style: str) -> Sequence[Variant]:
        return getattr(self, f"_{style}")(site)

    def respells(self, site: WordSite, edit: Edit) -> bool:
        old, new = (list(filter(str.isalnum, text.lower())) for text in (site.text[edit.start : edit.end], edit.text))
        return old == new

    def _case(self, site: WordSite) -> list[str]:
        word = site.word
        is_unit = site.previous[-1:].isdigit()  # "5 Mbps" is not "5 MBps".
        if is_unit or word.lower().upper() != word.upper() or len(word.upper()) != len(word):
            return []
        if word[0].isupper() and not any(map(str.isupper, word[1:])):
            return [word.lower()] * 3 + [word[:2].upper() + word[2:]] * (len(word) > 2)  # Shift held too long.
        if len(word) < _SHORTEST_CAPITALS:
            return []
        if word.isupper():  # Amid small letters, "AIDS" and "SWIFT" may be other words too.
            return [word.lower()] * (site.text.isupper() or not is_real_word(word, self.language))
        return [word.upper(), word[0].upper() + word[1:]]

    def _punctuation(self, site: WordSite) -> list[Variant]:
        marks, end = site.after.rstrip(" "), site.end
        if (
            end == len(site.text) and site.start and self.language == "en" and not _ANY_STOP.search(site.text)
        ):  # It was typed with none.
            stop = "?" if _QUESTION.match(site.text) else "" if opens_a_question(site.text.split()[0].lower()) else "."
            return [site.edit(end, end, " " * site.is_tokenised + stop)] if stop else []
        is_last = not site.text[end + len(marks) : end + len(marks) + 2].strip()
        if marks not in (",", ".", "!", "?") or not (is_last or (marks != "." and site.after.endswith(" "))):
            return []
        lost = [site.edit(end, end + 1, "")] * 4 if is_last or marks == "," else []
        more = {",": [], ".": ["..", "..."], "!": ["!!", "!!!"], "?": ["??", "???", "/"]}[marks]
        return [*lost, *(site.edit(end, end + 1, written) for written in (*more, f" {marks}"))]

    def _apostrophes(self, site: WordSite) -> list[str]:
        if "'" not in (word := standard_marks(site.word))[1:] or (is_acronym(word) and not word.isupper()):
            return []
        bare = "".join(letter for letter, mark in zip(site.word, word, strict=True) if mark != "'")
        is_plain = bare.lower() in _READ_WITHOUT_APOSTROPHE or not is_real_word(bare, self.language)
        return [bare] * (is_plain or (word.endswith("'s") and len(bare) > _SHORTEST_CAPITALS))

    def _spaces(self, site: WordSite) -> list[Variant]:
        """Neither may make a word that was not there, as "a part" and "the rapist" would."""
        if not (word := site.word).isalpha():
            return []
        after = site.after
        following = after[1:]
        joins: list[Variant] = []
        if after[:1] == " " and following.isalpha() and not self._is_word(word + following):
            joins = [site.edit(site.start, site.limit, word + following)] * max(len(word) - 3, 1)
        cuts = range(2, len(word) - 1) if len(word) >= _SHORTEST_SPLIT else ()
        return [
            *joins,
            *(f"{word[:at]} {word[at:]}" for at in cuts if not any(map(self._is_word, (word[:at], word[at:])))),
        ]

    def _contractions(self, site: WordSite) -> list[Variant]:
        if is_acronym(site.word) or is_acronym(site.after[1:]):
            return []
        word = standard_marks(site.word).lower()
        if long := _WRITTEN_OUT.get(word):
            return [in_case_of(site.word, long)]
        short = _CONTRACTED.get(word + site.after.lower())
        # Not in "yes, it is", or in "who you are now".
        has_sequel = (
            short and site.text[site.limit : site.limit + 1] == " " and site.text[site.limit + 1 :][:1].isalnum()
        )
        return (
            self._for_two(site, [short])
            if short and has_sequel and site.previous not in _BEFORE_A_STRESSED_VERB
            else []
        )

    def _shorthand(self, site: WordSite) -> list[Variant]:
        if is_acronym(site.word) and not site.text.isupper():
            return []
        word = standard_marks(site.word).lower()
        if (after := site.after.lower())[1:] and (both := _SHORTHAND.get(word + after)):
            return self._for_two(site, both.split())
        return [in_case_of(site.word, short) for short in _SHORTHAND.get(word, "").split()]

    def _clipping(self, site: WordSite) -> list[str]:
        if not self.language or not (site.word.islower() or (site.word.istitle() and not site.start)):
            return []
        return [in_case_of(site.word, form) for form in clipped_forms(self.language).get(site.word.lower(), ())]

    def _stretching(self, site: WordSite) -> list[str]:
        if len(word := site.word) < 2 or not (word.isalpha() and word[1:].islower()) or is_function_word(word):
            return []
        places = [len(word) - 1, *(at for at in range(1, len(word)) if word[at] in "aeiou")]
        return [word[:at] + word[at] * more + word[at:] for at in places for more in (2, 2, 3, 4)]

    def _for_two(self, site: WordSite, words: list[str]) -> list[Variant]:
        return [site.edit(site.start, site.limit, in_case_of(site.word + site.after, word)) for word in words]

    def _is_word(self, word: str) -> bool:
        return is_real_word(word, self.language) or is_fixed(word, self.language)
