"""Tell the English words that may be a name or an acronym, and so must not be swapped, contracted or lower-cased."""

import regex

from hf_vlaug.text.words import standard_marks

# Given names, surnames, places and brands that are everyday words too. In lower case, nothing else tells them.
_ALSO_NAMES = frozenset(
    """
    ace ally amazon amber angel anthem apple april archer art asana ash august autumn baker banks barber baron basil
    bell berry bill bishop blaze bob bolt bond boost booth brook brooks brown buck bud buddy buffalo bumble burns bush
    butler candy canon carol carpenter carter caterpillar chad chance charity chase cherry chile chime china chip chrome
    chuck circle citizens clay cliff coach cole compass cook cooper coral crest cricket crystal daisy dale dash dawn
    dean delta destiny dick discord discover dodge dolly domino don dot dove drake drew dropbox duke dusty earl earnest
    echo enterprise eve excel faith fern fidelity fields fisher flora ford forest foster fox frank frontier gale gap
    gates gene ginger glen grace graham grant gray green grey guinea guy hall harmony harper harry harvest hazel heath
    heather herb hill hinge holly homer honey hope hunt hunter indeed iris ivy jack jade jaguar jasmine jay jean jersey
    jewel jimmy jordan joy june junior justice kelly ken kindle king kit kitty knight lance lane laurel lee liberty lily
    lime loom major mark marshall mason matt max may melody mercy meta mike miles miller mint misty mobile nationwide
    nest nick norm notion olive oracle orange outlook page pandora parker pat patience peacock pearl peg penny phoenix
    pierce pilot piper pixel plaid poppy porter potter prime prince progressive prudential puma queen ram ramp randy ray
    reed regions rich ring rob robin rocky rod rose ruby rush rusty safari sage sally sandy savannah scarlet sheets
    shell shepherd signal skip sky slack smith snap southwest spectrum spirit sprint square staples steam stone stripe
    subway sue summer sunny swift tailor target teams telegram terry tide tinder toast tom tony trinity turkey turner
    twitch uber united universal van victor viola violet virgin visa vogue wade walker ward warren wave weaver wells
    west whirlpool will willow windows wise wolf wood woods yahoo yelp young zoom
    """.split()  # noqa: SIM905
)
_TITLED = regex.compile(
    r"\b(?:mrs?|ms|miss|dr|doctor|prof|professor|sir|lady|lord|saint|st|captain|uncle|aunt|grandma|grandpa)"
    r"(?: ?\.)? \p{L}+"
)
# These follow an order or an exclamation, as in "Cancel my card", but no subject.
OBJECT_FOLLOWS = regex.compile(r"(?: (?:me|us|it|him|them)|,? (?:an?|the|my|our|your|his|her|their|some))\b")


def may_be_name(word: str) -> bool:
    """Tell whether a word whose letter case says nothing is often a name."""
    return standard_marks(word).lower().removesuffix("'s") in _ALSO_NAMES


def is_titled(text: str, start: int, end: int) -> bool:
    """Tell whether a word is a title before a name, or that name, as in "doctor adams" and "mr rude"."""
    return any(start < title.end() and title.start() < end for title in _TITLED.finditer(text))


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
    return word.istitle() and not may_be_name(word) and OBJECT_FOLLOWS.match(text, end) is not None
