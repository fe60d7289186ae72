"""An English word's forms: its part of speech together with its inflection."""

import re

# A word has a form if a masked LM would put it in that form's frames.
FRAMES = {
    "noun": [
        "it was a _ .",
        "it was an _ .",
        "the _ of it is clear .",
        "this _ is new .",
        "there is too much _ in it .",
        "he is a good _ .",
        "what kind of _ is that ?",
        "i have a question about my _ .",
    ],
    "plural": [
        "the _ are here .",
        "there are many _ in it .",
        "these _ were new .",
        "one of the best _ ever .",
        "all of my _ have changed .",
    ],
    "adjective": [
        "it is very _ .",
        "they seem so _ .",
        "it was a rather _ thing .",
        "it is an extremely _ story .",
        "the most _ part of it .",
        "it has a _ quality .",
        "that answer is clearly _ .",
    ],
    "comparative": ["it is much _ than that .", "they are even _ than before ."],
    "superlative": ["it is by far the _ of all .", "the _ one i have ever seen ."],
    "adverb": ["she did it very _ .", "it was _ done .", "they have _ changed it .", "it is _ different ."],
    "verb": [
        "i want to _ it .",
        "can you _ me ?",
        "they will _ the others .",
        "we did not _ at all .",
        "how do i _ my account ?",
        "it might _ that way .",
    ],
    "third person": [
        "it _ the story .",
        "he always _ them .",
        "she never _ that it is so .",
        "nobody _ it these days .",
        "it _ like that every time .",
    ],
    "past": ["yesterday she _ it .", "then they _ the others .", "he _ me and left .", "it suddenly _ ."],
    "participle": ["it has been _ .", "they have _ it before .", "he was _ by it .", "i had never _ so much ."],
    "gerund": ["they are _ it now .", "she kept _ them .", "by _ the others , we won .", "it is still _ ."],
}
# On bare words, an NLI model takes "tuesday" for "wednesday". In a phrase it does not.
PHRASES = {
    "noun": "the _",
    "plural": "the _",
    "adjective": "a _ one",
    "comparative": "a _ one",
    "superlative": "the _ one",
    "adverb": "did it _",
    "verb": "to _",
    "third person": "he _",
    "past": "he _",
    "participle": "it was _",
    "gerund": "he is _",
}
RARE_FORMS = ("comparative", "superlative")
_ANY = frozenset(FRAMES)
_FINITE = frozenset(["verb", "third person", "past"])
_VERBAL = _FINITE | {"participle", "gerund", "adverb"}
_DETERMINERS = "a an the my your our their his its every"
_AFTER = {
    word: forms
    for words, forms in {
        _DETERMINERS: (_ANY - _VERBAL) | {"adverb"},
        "of for with from in on at by about": _ANY - _FINITE - {"participle"},
        "i we they he she": _FINITE | {"adverb"},
        "to please pls plz can could will would should might must i'll i'd let's": frozenset(["verb", "adverb"]),
        "n't don't doesn't didn't can't cannot won't": frozenset(["verb", "adverb"]),
        "am is are was were be been being i'm it's isn't have has had i've haven't": _ANY - _FINITE,
    }.items()
    for word in words.split()
}
_OBJECTS = frozenset([*_DETERMINERS.split(), "me", "us", "it", "him", "them", "this", "some"])
_BEFORE_VERBS = frozenset(["you", "not", "just", "also", "already", "never", "me", "wanna", "gonna"])
_PREVIOUS, _FOLLOWING = re.compile(r"([\w']*) ?$"), re.compile(r" ?([\w']*)")


def forms_between(before: str, after: str) -> frozenset[str]:
    """Return the forms that can stand between two stretches of lower-case text. That tells "a book" from "book a"."""
    previous, following = _PREVIOUS.search(before)[1], _FOLLOWING.match(after)[1]  # type: ignore[index]
    return _AFTER.get(previous) or (_VERBAL if following in _OBJECTS else _ANY)


def shows_a_verb(before: list[str], after: list[str]) -> bool:
    """Tell whether the words on either side call for a verb, where a form alone may be a noun's too."""
    previous = "".join(before[-1:])
    return previous in _AFTER or previous in _BEFORE_VERBS or takes_an_object(after)


def takes_an_object(after: list[str]) -> bool:
    return not _OBJECTS.isdisjoint(after[:1])


_PLURALS = {"child": "children", "policeman": "policemen", "barman": "barmen", "stomach": "stomachs"}
_IRREGULAR = (
    "begin began begun, build built built, buy bought bought, choose chose chosen, come came come, cut cut cut, "
    "eat ate eaten, forbid forbade forbidden, get got got, hide hid hidden, hold held held, hurt hurt hurt, "
    "find found found, keep kept kept, lose lost lost, make made made, mean meant meant, put put put, quit quit quit, "
    "say said said, see saw seen, send sent sent, set set set, show showed shown, shut shut shut, speak spoke spoken, "
    "split split split, take took taken, teach taught taught, think thought thought, unwind unwound unwound, "
    "wake woke woken, weep wept wept"
)
_PAST_AND_PARTICIPLE = {verb: forms for verb, *forms in map(str.split, _IRREGULAR.split(","))}
_DOUBLES = re.compile(r"[^aeiou]+[aeiou][bdgmnpt]|quit|begin|forbid|occur|permit|prefer|fulfil")


def inflections(phrase: str, part_of_speech: str) -> dict[str, str]:
    """Return a phrase in each of its forms. A verb's first word is inflected, and a noun's last."""
    if part_of_speech == "noun":
        return {"noun": phrase, "plural": _PLURALS.get(phrase) or _with_s(phrase)}
    if part_of_speech != "verb":
        return {part_of_speech.removeprefix("mass "): phrase}
    verb, space, rest = phrase.partition(" ")
    stem = verb + verb[-1] if _DOUBLES.fullmatch(verb) else re.sub("(?<!e)e$", "", verb)
    regular = f"{verb}d" if verb.endswith("e") else re.sub("(?<=[^aeiou])y$", "i", stem) + "ed"
    past, participle = _PAST_AND_PARTICIPLE.get(verb) or (regular, regular)
    gerund = f"{verb[:-2]}ying" if verb.endswith("ie") else f"{stem}ing"
    forms = {"verb": verb, "third person": _with_s(verb), "past": past, "participle": participle, "gerund": gerund}
    return {form: word + space + rest for form, word in forms.items()}


def _with_s(word: str) -> str:
    return re.sub("(?<=[^aeiou])y$", "ie", word) + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
