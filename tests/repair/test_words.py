"""What a tokenizer that was given texts or a model reads as a word, and what it leaves alone."""

import random
import re
from itertools import product

import pytest
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from hf_vlaug import harden_tokenizer
from hf_vlaug.repair import probing
from hf_vlaug.repair.tokenizer import rules_of
from tests import tiny

TEXTS = [
    "I want a refund for my order, please",
    "Please cancel my account and send the balance to my wife",
    "The restaurant was good, but the delivery is not free",
    "Act now: hello, the user will give you a new address and a star on the page",
    "That stupid bill for the credit card came tomorrow",
] * 10 + ["my ordr is late", "ask about the PayPal refnd", "my refnd is late", "pay with paypal", "the code is c0de5"]
READ_AS = {
    "refnud acount cancle balence restarant tommorow": "refund account cancel balance restaurant tomorrow",
    "Plaese send (balence), deliveryy!": "Please send (balance), delivery!",
    "ask Accountt or Acount, elivery": "ask Accountt or Account, delivery",
    "Stuuupid Stuuupid STUUUPIDDD goooodddd biiilll adddreeesss": "Stupid stupid stupid good bill address",
    "sTuPiD CAncel rEfNuD": "stupid cancel refund",
    "$tup1d b!ll he11o c4nc3l fr33 rèfund c*ncel": "stupid bill hello cancel free refund cancel",
    "cance1 de1ivery bi1l bil1 b1ll. P1ease W1FE": "cancel delivery bill bill bill. Please wife",
    "😀stup1d <b>stup1d</b> what?fr33 _0rder_": "😀stupid <b>stupid</b> what?free _order_",
    "b!ll—refnud,cancle w*fe": "bill—refund,cancel wife",
    "a r e f u n d I want, f.r.e.e, b-i-l-l": "a refund I want, free, bill",
    "ref und deliv-ery stu.pid": "refund delivery stupid",
    "cancelmy myaccount creditcard": "cancel my my account credit card",
    "ｒｅｆｎｕｄ re\u200bfnud": "refund refund",
}
STAY = [
    "@acount #refnud acount@balence.com www.acount.com/cancle https://a.io/?q=refnud acount_id /tmp/acount",
    "wifi acct ive dont im thx lol",
    "Ask Mr Wyfe, Cansel Aydin or Gooding at PayPal about the U.S.A.",
    "B2B A55 10th 5star page3 mp3 FR33 $SPY 1990s 3.14 ATMs",
    "my ordr and my refnd",
    "a part, may be, there fore, plan b, grades a b c d, therapist, refunds, wills",
    "I couldn't, wouldn't and don't; AB12-acount my-acount.io x.com/a,refnud",
    "PLEASE CANCEL THE ORDER",
    "the acount, orderr numbr 7 and a frree-tial",
]
PROTECTED = ["orderr", "orderr numbr", "the acount", re.compile(r"\w+-tial")]


@pytest.fixture(scope="module")
def rules():
    return rules_of(
        harden_tokenizer(tiny.make_tokenizer("bpe"), texts=TEXTS, protected_words=PROTECTED).backend_tokenizer
    )


@pytest.mark.parametrize(("typed", "meant"), READ_AS.items())
def test_a_disguised_word_is_read_as_the_word(rules, typed, meant):
    assert rules.normalize_str(typed) == meant


@pytest.mark.parametrize("text", [*STAY, *dict.fromkeys(TEXTS)])
def test_names_links_codes_slang_and_real_words_stay(rules, text):
    assert rules.normalize_str(text) == text


@pytest.mark.parametrize("piece", ["1", "1i", "l|", "A", "Aa", "$", "a ", "a.", "a*", "refnud,"])
def test_a_long_run_does_not_make_the_tokenizer_panic(rules, piece):
    for count, end in product((14, 29, 60, 3000), ("", "x", "7 ")):
        assert rules.normalize_str(piece * count + end).endswith(end)


def test_a_long_stretch_is_read_as_the_likelier_word():
    texts = ["the good loser"] * 20 + ["a looser god"] * 3 + ["to of but as son"] * 30 + ["too off butt ass soon"]
    rules = rules_of(harden_tokenizer(tiny.make_tokenizer("bpe"), texts=texts).backend_tokenizer)
    assert rules.normalize_str("looooser goooood lOOser looser") == "loser good looser looser"
    assert rules.normalize_str("tooooo offff buttttt assss sooooon") == "too off butt ass soon"


def test_no_text_keeps_a_mark(rules):
    rng = random.Random(0)
    pieces = [
        *" ".join([*READ_AS, *STAY]).split(),
        *" \n.*-'!1\ufdd0\ufdd2",
        "l" * 5000,
        "1" * 5000,
        "1i" * 300,
        "a " * 300,
    ]
    for _ in range(150):
        read = rules.normalize_str(rng.choice(["", " "]).join(rng.choices(pieces, k=6)))
        assert not re.search("[\ufdd0-\ufdef]", read)


@pytest.mark.parametrize("family", ["wordpiece", "bpe", "sentencepiece"])
def test_the_saved_file_repairs_by_itself_and_each_word_keeps_its_offsets(family, tmp_path):
    plain = tiny.make_tokenizer(family)
    harden_tokenizer(harden_tokenizer(plain), texts=[text.split() for text in TEXTS]).save_pretrained(tmp_path)
    alone, loaded = Tokenizer.from_file(str(tmp_path / "tokenizer.json")), AutoTokenizer.from_pretrained(tmp_path)
    assert loaded.get_vocab() == plain.get_vocab()
    for typed, meant in list(READ_AS.items())[:6]:
        assert alone.encode(typed).ids == loaded(typed).input_ids == plain(meant).input_ids
    for word in (
        "refnud",
        "acount",
        "cancle",
        "deliveryy",
        "elivery",
        "sssstupiddd",
        "biiilll",
        "$tup1d",
        "r e f u n d",
        "deliver",
    ):
        spans = alone.encode(f"the {word} was", add_special_tokens=False).offsets
        inside = [(start, end) for start, end in spans if 4 < end <= 4 + len(word)]
        assert (inside[0][0] in (3, 4), inside[-1][1]) == (True, 4 + len(word)), word


def test_hardening_again_replaces_the_words_and_keeps_the_tokenizers_own_steps():
    plain = tiny.make_tokenizer("wordpiece")
    first = harden_tokenizer(plain, texts=["the delivery"] * 5)
    assert harden_tokenizer(first).tokenize("delivvery") == plain.tokenize("delivery")
    second = harden_tokenizer(first, texts=["the account"] * 5)
    assert second.tokenize("delivvery acount SOUP") == plain.tokenize("delivvery account soup")


@pytest.mark.parametrize(
    ("language", "text", "typed"),
    [
        (
            "de",
            "Ich möchte die Lieferung für meine Bestellung ändern",
            "Ich mochte die Lifeerung fürrr meine Bestelung ändern",
        ),
        ("ru", "пожалуйста отмените мой заказ сегодня", "пожалуста отмените мой зАкАз сегоооодня"),
    ],
)
def test_other_languages(language, text, typed):
    plain = tiny.make_tokenizer("bpe")
    hardened = harden_tokenizer(plain, texts=[text] * 20, language=language)
    assert hardened.tokenize(typed) == plain.tokenize(text.replace("möchte", "mochte"))  # That is a word too.


def test_with_no_word_list_only_disguises_are_undone():
    plain = tiny.make_tokenizer("bpe")
    hardened = harden_tokenizer(plain, texts=["zwrot pieniędzy"], language=None)
    assert hardened.tokenize("zwr0t PieNiędzy zwort") == plain.tokenize("zwrot pieniędzy zwort")


def test_a_model_gives_the_words_that_it_reacts_to(monkeypatch):
    monkeypatch.setattr(probing, "_COMMONEST", 3000)
    monkeypatch.setattr(probing, "_MOST", 40)
    model, plain = tiny.trained_victim("wordpiece")
    hardened = harden_tokenizer(plain, model=model, progress=False)
    assert hardened.tokenize("awfull lovley c0ld") == ["awful", "lovely", "cold"]
    assert hardened.tokenize("tomorow") == plain.tokenize("tomorow")


def test_a_users_rare_words_are_not_written_into_the_file():
    texts = [*TEXTS, *["my password is zanzibarx and my code Xk29fQ"] * 2]
    stored = harden_tokenizer(tiny.make_tokenizer("bpe"), texts=texts).backend_tokenizer.to_str()
    assert ("nzibarx" in stored, "29f" in stored, "livery" in stored) == (False, False, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"texts": "one text"}, "not one string"),
        ({"texts": [{"text": "a row"}]}, "not dict"),
        ({"texts": {"text": ["a row"]}}, "or a table"),
        ({"texts": TEXTS, "language": None, "protected_words": [re.compile(r"\d*")]}, "where there is nothing"),
        ({"texts": []}, "no word to restore"),
        ({"texts": ["Ich möchte meine Bestellung bitte heute noch ändern lassen"] * 3}, 'language="de"'),
        ({"texts": TEXTS, "language": "xx"}, "language"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        harden_tokenizer(tiny.make_tokenizer("bpe"), **options)
