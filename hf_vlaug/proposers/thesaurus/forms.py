"""An English word's forms: its part of speech together with its inflection."""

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
_AFTER = {
    word: forms
    for words, forms in {
        "a an the my your our their its every of for with from in on at by": _ANY - _FINITE,
        "i we they he she": _FINITE | {"adverb"},
        "please can could will would should might must n't don't didn't can't": frozenset(["verb", "adverb"]),
    }.items()
    for word in words.split()
}


def forms_after(word: str) -> frozenset[str]:
    """Return the forms that can follow a word. That tells "a book" from "please book"."""
    return _AFTER.get(word, _ANY)
