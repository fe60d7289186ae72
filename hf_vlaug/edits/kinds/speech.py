"""What a speech recogniser writes where it mishears a little, and a reader still knows what was said."""

import re
from collections.abc import Sequence

from hf_vlaug.edits.kind import Kind, Variant, in_case_of
from hf_vlaug.text.edits import Edit
from hf_vlaug.text.fixed_words import is_fixed
from hf_vlaug.text.grammar import is_stop_word
from hf_vlaug.text.languages import is_real_word, share_of
from hf_vlaug.text.names import is_acronym, may_be_name
from hf_vlaug.text.word_sites import WordSite
from hf_vlaug.text.words import standard_marks

_SOUND_ALIKE = """
allowed/aloud bare/bear blue/blew board/bored brake/break buy/by/bye cell/sell cent/sent cereal/serial
check/cheque course/coarse days/daze dear/deer due/dew fair/fare find/fined flew/flu flour/flower
great/grate guessed/guest hair/hare heard/herd here/hear higher/hire hole/whole hour/our hours/ours its/it's
lessen/lesson loan/lone made/maid mail/male meat/meet missed/mist morning/mourning new/knew
night/knight pair/pear passed/past pause/paws peace/piece plain/plane please/pleas principal/principle rain/reign
read/reed real/reel right/write road/rode role/roll sale/sail scene/seen sea/see seem/seam sight/site so/sew some/sum
son/sun stairs/stares steak/stake steal/steel suite/sweet tale/tail than/then their/there/they're threw/through
to/too wait/weight waste/waist way/weigh wear/where weather/whether week/weak which/witch whose/who's
wood/would your/you're
"""
_HOMOPHONES = {
    word: [other for other in group.split("/") if other != word]
    for group in _SOUND_ALIKE.split()
    for word in group.split("/")
}
_SMALL_WORDS = {
    "the": ["a"], "a": ["the"], "an": ["and", "in"], "in": ["and"], "and": ["in", "an"], "did": ["does"],
    "does": ["did"], "were": ["was", "are"], "was": ["is"], "has": ["is", "as"], "what": ["what's"],
    "who": ["who's"], "that": ["the"], "his": ["is"],
}  # fmt: skip
_SAY_HOW_MUCH = re.compile(r" (?:few|little|bit|lot|couple|least|most)\b", re.IGNORECASE)  # "a few" is not "few".
_TAKE_IN = re.compile(r"(?:logg?|sign|check|opt|plugg?|fill|turn|cash|trad|zoom)(?:e|s|ed|ing)?")
_ENDINGS = (("ies", "y"), ("y", "ies"), ("s", ""), ("", "s"), ("ed", ""), ("ed", "e"))
_OTHER_WITH_AN_ENDING = re.compile(r"(?:new|good|mean|arm|saving|custom|glass|odd|short|blue|use|suppose)(?:s|es|d)?")
_COMMON, _SHORTEST_STEM = 5e-6, 4


class Speech(Kind):
    # Estimated by eye, from the errors in people's spoken questions (Ravichander et al., 2021) that leave the meaning.
    shares = {"marks": 0.3, "small_words": 0.32, "endings": 0.26, "homophones": 0.08, "compounds": 0.04}
    english_styles = ("small_words", "endings", "homophones")

    def variants(self, site: WordSite, style: str) -> Sequence[Variant]:
        if style == "marks":
            return self._marks(site)
        word = standard_marks(site.word).lower()
        if is_acronym(site.word) or (site.start and not site.word.islower()) or may_be_name(word):
            return []
        if style == "small_words":
            return self._small_words(site, word)
        heard = _HOMOPHONES.get(word, []) if style == "homophones" else getattr(self, f"_{style}")(word)
        return [in_case_of(site.word, own) for own in heard]

    def respells(self, site: WordSite, edit: Edit) -> bool:
        return edit.end > site.end and site.word not in ("the", "a", "an")  # A mark that is lost.

    def _marks(self, site: WordSite) -> list[Variant]:
        """A full stop inside a text stays, as without it two sentences may read as one."""
        mark, word = site.after.rstrip(" "), standard_marks(site.word)
        is_lost = site.after == ", " or (mark in (".", "?", "!") and not site.text[site.end + 1 :].strip())
        return [*[site.edit(site.end, site.end + 1, "")] * 3 * is_lost, *[word.replace("-", " ")] * ("-" in word)]

    def _small_words(self, site: WordSite, word: str) -> list[Variant]:
        if not site.after[1:].isalpha() or _SAY_HOW_MUCH.match(site.after) or _TAKE_IN.fullmatch(site.previous):
            return []
        lost: list[Variant] = [site.edit(site.start, site.end + 1, "")] * (site.word in ("the", "a", "an"))
        return lost + [in_case_of(site.word, own) for own in _SMALL_WORDS.get(word, [])]

    def _endings(self, word: str) -> list[str]:
        """Both forms must be about as common, or the shorter is often another word, as "fast" is beside "fasted"."""
        if is_stop_word(word) or _OTHER_WITH_AN_ENDING.fullmatch(word) or word.endswith(("ss", "eed")):
            return []
        share = share_of(word, "en")
        forms = (word.removesuffix(old) + new for old, new in _ENDINGS if word.endswith(old))
        return [
            form
            for form in forms
            if min(len(form), len(word)) >= _SHORTEST_STEM and 0 < share / 20 < share_of(form, "en") < share * 20
        ]

    def _compounds(self, word: str) -> list[str]:
        def stands_alone(part: str) -> bool:
            return share_of(part, self.language) >= _COMMON and not is_fixed(part, self.language)

        cuts = range(_SHORTEST_STEM, len(word) - _SHORTEST_STEM + 1) if is_real_word(word, self.language) else ()
        pairs = ((word[:at], word[at:]) for at in cuts)
        return [" ".join(pair) for pair in pairs if all(map(stands_alone, pair)) and pair[1] not in ("less", "able")]
