"""Inflect the English thesaurus's words."""

import re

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
