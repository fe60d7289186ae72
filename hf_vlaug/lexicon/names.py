"""Tell the English words that may be a name or an acronym, and so must not be swapped, contracted or lower-cased."""

import regex

from hf_vlaug.text.marks import standard_marks

# Given names, surnames and brands that are everyday words too. In lower case, nothing else tells them.
_ALSO_NAMES = frozenset(
    """
    ace amber angel april archer art ash august autumn baker banks barber baron basil bell berry bill bishop blaze bob
    bond booth brook brooks brown buck bud buddy burns bush butler candy carol carpenter carter chance charity chase
    cherry chip chuck clay cliff cole cook cooper coral crystal daisy dale dawn dean destiny dick dolly don dot drake
    drew duke dusty earl earnest eve faith fern fields fisher flora ford forest foster fox frank gale gates gene ginger
    glen grace graham grant gray green grey guy hall harmony harper harry hazel heath heather herb hill holly homer hope
    hunt hunter iris ivy jack jade jasmine jay jean jewel jimmy joy june junior justice kelly ken king kit kitty knight
    lance lane laurel lee lily major mark marshall mason matt max may melody mercy mike miles miller misty nick norm
    olive page parker pat patience pearl peg penny pierce piper poppy porter potter prince queen randy ray reed rich
    rob robin rocky rod rose ruby rush rusty sage sally sandy savannah scarlet shepherd skip sky smith stone sue summer
    sunny swift tailor terry tom tony trinity turner van victor viola violet wade walker ward warren weaver wells west
    will willow wolf wood woods young
    ally amazon anthem apple asana bank block bolt boost box bumble canon capital caterpillar chime chrome circle
    citizens coach compass cricket crest current dash delta discord discover dodge domino dove dropbox echo edge
    element enterprise excel express fidelity focus frontier gap guess harvest hinge honey indeed jaguar kindle liberty
    lime line link loom medium meta mint monday nationwide nest next notion office oracle orange outlook pandora
    peacock pilot pixel plaid prime progressive prudential puma ram ramp regions ring safari sheets shell signal slack
    snap southwest spectrum spirit sprint square staples steam stripe subway surface switch target teams telegram
    three tide tinder toast total twitch uber united universal virgin visa vogue wave whirlpool windows wise wish word
    yahoo yelp zoom
    china turkey jordan chad chile guinea jersey mobile nice reading bath buffalo phoenix
    """.split()  # noqa: SIM905
)
# These follow an order or an exclamation, as in "Cancel my card", but no subject.
_OBJECT_FOLLOWS = regex.compile(r"(?: (?:me|us|it|him|them)|,? (?:an?|the|my|our|your|his|her|their|some))\b")


def may_be_name(word: str) -> bool:
    """Tell whether a word whose letter case says nothing is often a name."""
    return standard_marks(word).lower().removesuffix("'s") in _ALSO_NAMES


def is_acronym(word: str) -> bool:
    """Even among capitals, "IT" and "WHO" may be other words than "it" and "who"."""
    letters = standard_marks(word).partition("'")[0]
    return len(letters) > 1 and letters.isupper()


def is_surely_no_name(text: str, start: int, end: int) -> bool:
    """A capital that opens a sentence may be any name's, so the words after it must show that it is none."""
    word = text[start:end]
    if word.islower() or word.lower() == word.upper():
        return True
    if text.isupper():
        return not may_be_name(word)
    return word.istitle() and not may_be_name(word) and _OBJECT_FOLLOWS.match(text, end) is not None
