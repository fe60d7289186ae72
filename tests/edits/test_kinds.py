"""Each kind's edits are what its name says, and all leave the same things alone."""

import codecs
import re
import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from hf_vlaug import Noise
from hf_vlaug.edits.kind import KindSettings
from hf_vlaug.edits.registry import kind_names, make_kinds
from hf_vlaug.text.edits import apply_edits
from hf_vlaug.text.word_sites import WordSites
from hf_vlaug.text.words import find_words
from tests.text.samples import NOT_PROSE

KINDS = kind_names()
TABLE = {"soup": ["broth"], "cold": ["icy", "chilly"], "never": ["seldom"], "seven": ["several"], "fine": ["not bad"]}


def versions(kind, text, **writing):
    writing = KindSettings(**writing)
    (kind,) = make_kinds([kind], writing)
    return {apply_edits(text, [edit]) for site in WordSites(text, 0, writing.language) for edit in kind.edits(site)}


def every_kind(**options):
    return Noise(list(KINDS), thesaurus=TABLE, **options)


@pytest.mark.parametrize(
    ("word", "language"),
    [("form", "en"), ("Receiving", "en"), ("TRAIL", "en"), ("well-made", "en"), ("schön", "de"), ("хорошо", "ru")],
)
def test_a_typo_is_one_slip_and_no_real_word(word, language):
    others = (versions(style, word, language=language) for style in ("typos.ear", "typos.several"))
    typos = versions("typos", word, language=language).difference(*others)
    assert len(typos) > 15
    assert {OSA.distance(word.lower(), typo.lower()) for typo in typos} == {1}
    assert {typo.isupper() for typo in typos} == {word.isupper()}
    assert {typo[0].isupper() for typo in typos} == {word[0].isupper()}
    new = {part for typo in typos for part in typo.lower().split("-")} - set(word.lower().split("-"))
    assert not SpellChecker(language).known(new)


@pytest.mark.parametrize(
    ("writing", "word", "near", "far"),
    [
        ({}, "amazing", "amaxing", "amating"),
        ({"keyboard": "qwertz"}, "amazing", "amauing", "amaxing"),
        ({"language": "fr"}, "magazine", "mzgazine", "mxgazine"),
        ({}, "хорошо", "хорлшо", "хоряшо"),
        ({}, "κόσμος", "κόδμος", "κόπμος"),
    ],
)
def test_keys_are_the_keyboards(writing, word, near, far):
    assert versions("typos.key", word, **writing) & {near, far} == {near}


def drawn(kind, word, count=300, **options):
    (result,) = Noise([kind], num_examples=count, **options)([word])
    return {example.text for example in (result, *result.alternatives) if example.edits}


def test_several_slips_leave_a_long_word_readable():
    assert drawn("typos.several", "great") == set()
    short, long = drawn("typos.several", "refund"), drawn("typos.several", "restaurant")
    assert {(OSA.distance("refund", typo), typo[0], typo[-1]) for typo in short} == {(2, "r", "d")}
    assert {(OSA.distance("restaurant", typo), typo[0]) for typo in long} == {(2, "r"), (3, "r")}
    assert not SpellChecker().known(short | long)


@pytest.mark.parametrize(
    ("word", "made", "never"),
    [("the", {"he", "te", "teh"}, set()), ("good", {"ood"}, {"god", "food"}), ("now", {"nw"}, {"no", "not", "new"})],
)
def test_a_fumble_makes_no_word_that_a_reader_would_take_as_meant(word, made, never):
    assert drawn("fumbles", word, 2000) & (made | never) == made


def test_a_rare_word_or_one_with_no_list_is_not_fumbled():
    assert drawn("fumbles", "gnu") == drawn("fumbles", "the", language=None) == set()


@pytest.mark.parametrize(
    ("word", "letters"), [("count", "phag"), ("likes", "xvxrf"), ("wanted", "jnaxrq"), ("that", "fung")]
)
def test_no_slip_makes_an_offensive_word(word, letters):
    assert codecs.decode(letters, "rot13") not in drawn("fumbles", word, 2000) | versions("typos", word)


@pytest.mark.parametrize(
    ("style", "pattern", "example"),
    [
        ("mixed_case", "(?i)stupid", "sTuPiD"),
        ("stretched", "(?i)s+t+u+p+i+d+", "stupiddd"),
        ("shortened", "(?i)st(?:upd|pid)", "STUPD"),
        ("symbols", r"[s$][t7][u*]p[i1!¡*]d", "$tup1d"),
    ],
)
def test_a_disguise_still_spells_the_word(style, pattern, example):
    found = drawn(f"disguises.{style}", "stupid", 1000)
    assert example in found
    assert all(re.fullmatch(pattern, word) for word in found)
    assert found.isdisjoint({"stupid", "Stupid", "STUPID"})


def test_a_disguise_is_no_other_word():
    assert {"good", "looser"}.isdisjoint(map(str.lower, drawn("disguises", "god") | drawn("disguises", "loser")))
    assert "*" not in "".join(drawn("disguises.symbols", "shut"))


def test_a_mark_stays_with_its_letter():
    assert all(
        set(regex.findall(r"\X", typo)) <= set(regex.findall(r"\X", "किताबें")) for typo in versions("typos", "किताबें")
    )
    assert "किबेंता" in versions("typos", "किताबें")


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("typos.ear", "receive", {"recieve", "reseive", "receiv"}),
        ("typos", "an ATM", set()),
        ("formatting.contractions", "I am here, and yes it is.", {"I'm here, and yes it is."}),
        ("formatting.contractions", "We’re in. It's been", {"We are in. It's been"}),
        (
            "formatting.apostrophes",
            "I'll say it's what we're, I'm",
            {"I'll say its what we're, I'm", "I'll say it's what we're, Im"},
        ),
        ("formatting.shorthand", "Thank you", {"Thx", "Ty", "Thank u"}),
        ("formatting.spaces", "a part", set()),
        ("formatting.case", "US is 5 Mbps", set()),
        ("formatting.contractions", "who you are now", set()),
        ("formatting.contractions", "IT is ignoring me, and the WHO is too", set()),
        ("formatting.case", "by SWIFT or AIDS", set()),
        ("synonyms.fillers", "IT called", set()),
        ("synonyms.fillers", "Will called", set()),
        ("formatting.punctuation", "Dr. Who?", {"Dr. Who", "Dr. Who??", "Dr. Who???", "Dr. Who/", "Dr. Who ?"}),
        ("formatting.punctuation", "where is it", {"where is it?"}),
        ("formatting.punctuation", "play it", {"play it."}),
        ("formatting.clipping", "payment", {"pymnt"}),
        ("formatting.clipping", "bitter batter list", set()),
        ("formatting.stretching", "to go", {"to gooo", "to goooo", "to gooooo"}),
        ("rebus", "go to bed at once", {"go 2 bed at once", "go to bed @ once"}),
        ("rebus", "from 3 to five, up to $7, for 2 or for weeks, Kate", set()),
        ("formatting.punctuation", "do not cancel it", set()),
        ("formatting.punctuation", "what a film", set()),
        ("speech.small_words", "log in now", set()),
        ("rebus.syllables", "a great rating", {"a gr8 rating", "a great r8ing"}),
        ("speech.homophones", "this week, Mr Weak", {"this weak, Mr Weak"}),
        ("speech.endings", "good news orders", {"good news order"}),
        ("speech.small_words", "a few of the best", {"a few of best", "a few of a best"}),
        ("speech.marks", "Yes, well-made. Go!", {"Yes well-made. Go!", "Yes, well made. Go!", "Yes, well-made. Go"}),
        ("speech.compounds", "worthless passport", {"worthless pass port"}),
        ("scans.strokes", "modern", {"rnodern", "inodern", "moclern", "moderri"}),
        ("scans.breaks", "account", {"ac- count"}),
        ("scans.digits", "sold", {"s0ld", "so1d"}),
        ("synonyms.fillers", "What is left", {f"{o} what is left" for o in ("Well,", "So", "Ok,", "Honestly,")}),
        ("lookalikes.digits", "tax", {"t4x"}),
        ("lookalikes.spaced", "free", {"f r e e"}),
        ("lookalikes.homoglyphs", "不人", {"不\u2f08"}),
    ],
)
def test_a_style_makes_just_these(kind, text, expected):
    assert versions(kind, text) == expected


def test_a_filler_goes_only_where_it_says_nothing():
    assert "so I like it" in versions("synonyms.fillers", "so I really like it")
    assert versions("synonyms.fillers", "but not really a just cause") == set()
    assert "so can you please go" in versions("synonyms.fillers", "so can you go")


def test_a_synonym_keeps_the_article_and_the_case_and_spares_names():
    assert versions("synonyms.words", "Cold, a cold SOUP at Cold Bay", thesaurus=TABLE) == {
        "Icy, a cold SOUP at Cold Bay",
        "Chilly, a cold SOUP at Cold Bay",
        "Cold, a chilly SOUP at Cold Bay",
    } | versions("synonyms.words", "Cold, a cold SOUP at Cold Bay", thesaurus={"soup": ["broth"]})
    assert versions("synonyms.words", "THE SOUP", thesaurus=TABLE) == {"THE BROTH"}
    assert versions("synonyms.words", "never seven fine", thesaurus=TABLE) == set()


@pytest.mark.parametrize("text", ["Free café entry", "这个电影好看", "สวัสดีครับ", "هذا فيلم"])
def test_invisible_characters_leave_what_is_seen(text):
    found = versions("invisible", text)
    assert {regex.sub(r"\p{DI}", "", version) for version in found} == {text}
    assert not any(unicodedata.bidirectional(c) in ("RLO", "LRO", "RLE", "LRE") for c in "".join(found))


@pytest.mark.parametrize("sample", [*NOT_PROSE, "never", "didn't", "ca n't", "twenty-five", "$3.50", "不", "Plan B!"])
def test_every_kind_leaves_alone(sample):
    noise = every_kind(rate=1, num_examples=6, protected_words=[re.compile("Plan B!")])
    (result,) = noise([f"I am sure the soup {sample} was cold."])
    assert [f" {sample} " in example.text for example in (result, *result.alternatives)] == [True] * 6


PIECES = [
    *TABLE,
    "I",
    "am",
    "really",
    "please",
    "you",
    "it's",
    "not",
    "İß",
    "e\u0301te\u0301",
    "好看",
    "{x}",
    "a.b/c",
    "7",
]
TEXTS = st.lists(
    st.sampled_from([*PIECES, *"     ,.?!\n\t'-()\u00a0\u2028\x1c\x85"]) | st.characters(codec="utf-8"), max_size=30
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS.map("".join))
def test_edits_never_clash_and_digits_stay(text):
    kinds = [kind for kind in KINDS if kind not in ("lookalikes", "disguises", "scans", "rebus")]
    (result,) = Noise(kinds, rate=1, thesaurus=TABLE)([text])
    assert apply_edits(text, result.edits) == result.text
    assert (result.text != text) == (result.status == "unchecked")
    assert re.findall(r"\d+|\{x\}|\n", result.text) == re.findall(r"\d+|\{x\}|\n", text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXTS.map("".join))
def test_the_quick_way_to_words_agrees_with_the_full_one(text):
    assert find_words(text) == find_words(text, reserved=[""])


def test_a_split_makes_no_word():
    assert "assi stant" in versions("formatting.spaces", "assistant")
    assert "ass istant" not in versions("formatting.spaces", "assistant")


def test_a_word_is_protected_inside_text_without_spaces():
    (result,) = Noise(["invisible", "lookalikes"], rate=1, num_examples=20, protected_words=["退款"])(["我要退款谢谢"])
    assert {"退款" in example.text for example in result.alternatives} == {True}
