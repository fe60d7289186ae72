import copy
import json
import pickle

import pytest
from transformers import (
    AutoConfig,
    AutoTokenizer,
    ByT5Tokenizer,
    MBart50Tokenizer,
    MBartTokenizer,
    NllbTokenizer,
    Qwen2Tokenizer,
    RobertaTokenizer,
)

from hf_vlaug import Noise, harden_tokenizer, prepare
from tests import tiny

ORDINARY = [
    "Привет! Это сор у окна. Windows с Linux, SMSки, PCщик, iPhone'а",
    "TNFα, PPARγc, 5μg, Ωm. Καλημέρα ο κόσμος",
    "می\u200cخواهم क्\u200dष สวัสดี\u200bครับ 葛\U000e0100城 ＡＢＣです 한국어 Բարեւ սա",
    "שלום abc\u200e (x) \u200fעולם café Việt",
    "👨\u200d👩\u200d👧 ❤️ 1️⃣ #️⃣ ℹ️ ©️a 🏳️\u200d🌈 ok👍🏽 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    "Aβ42 plaques, Δx, Hβ, Tγδ, Gαs, sinωt /ɡʊd/",
    "PDF\u200cها 10\u200cام PDF\u200cಗಳು PDF\u200bครับ",
    "d𝑥/d𝑡 ∫𝑓(𝑥)d𝑥d𝑦 sin𝑥 𝑎𝑏𝑐 𝐸=𝑚𝑐² A𝐱 = 𝐛 ℝ² 5 mℓ",
    "ⓐ first ⓑ second ⓒGetty WindowsⓇ Ⓜ️ 🅰️🅱️ 1ˢᵗ",
    "ＮＴＴdocomoです, найди в Googleе",
]
DISGUISED = {
    "\u200bgre\u200b\u200dat\u2060 so\u202eup\U000e0061\U000e0062": "great soup",
    "РАYРАL pαypal sсоре ｆree І'm it'ѕ": "PAYPAL paypal scope free I'm it's",
    "пpивет Xороший κoσμος": "привет Хороший κοσμος",
    "f𝐫ee ɡift 1\u200c00": "free gift 100",
    "好\u200b看\ufe0f": "好看",
    "ｉｄｉｏｔ 𝐢𝐝𝐢𝐨𝐭 ⓘⓓⓘⓞⓣ": "idiot idiot idiot",
    "𝑐𝑜𝑙𝑑 𝒸ℴ𝓁𝒹 𝔠𝔬𝔩𝔡 🅒🅞🅛🅓 🄲🄾🄻🄳 ᴄᴏʟᴅ ⓒold 𝐜\u200dо𝐥𝐝": "cold cold cold COLD COLD cold cold cold",
    "𝐈'𝐦 𝐚 𝐟𝐚𝐧 𝐨𝐟 𝐢𝐭, 𝐰𝐢𝐧 𝟏𝟎𝟎": "I'm a fan of it, win 100",
}


@pytest.fixture(scope="module", params=tiny.FAMILIES)
def tokenizers(request, tmp_path_factory):
    model, plain = tiny.untrained_victim(tiny.FAMILIES[request.param], request.param)
    prepare(model, plain)
    plain.padding_side, folder = "left", tmp_path_factory.mktemp("hardened")
    before = plain.backend_tokenizer.to_str()
    harden_tokenizer(plain).save_pretrained(folder)
    assert plain.backend_tokenizer.to_str() == before
    AutoConfig.for_model(tiny.FAMILIES[request.param]).save_pretrained(folder)  # It names another tokenizer class.
    assert not any("vlaug" in file.read_text("utf-8") for file in folder.iterdir())
    return plain, AutoTokenizer.from_pretrained(folder)


def test_ordinary_text_and_the_settings_stay(tokenizers):
    plain, hardened = tokenizers
    pairs = ["The [BLK] soup."] * len(ORDINARY)
    assert hardened(ORDINARY, pairs) == plain(ORDINARY, pairs)
    for name in ("model_max_length", "padding_side", "special_tokens_map", "all_special_ids", "model_input_names"):
        assert getattr(hardened, name) == getattr(plain, name)


def test_disguises_are_undone(tokenizers):
    plain, hardened = tokenizers
    assert hardened(list(DISGUISED)) == plain(list(DISGUISED.values()))
    texts = [*tiny.reviews(40)[0], "WIN a FREE prize, it's yours"]
    results = Noise(["invisible", "lookalikes.homoglyphs", "lookalikes.width"], rate=1)(texts)
    assert hardened([result.text for result in results]) == plain(texts) != plain([result.text for result in results])


def test_hardening_twice_adds_nothing(tokenizers):
    _, hardened = tokenizers
    assert harden_tokenizer(hardened).backend_tokenizer.to_str() == hardened.backend_tokenizer.to_str()


def byte_level(kind, **options):
    model = json.loads(tiny.make_tokenizer("bpe").backend_tokenizer.to_str())["model"]
    return kind(vocab=model["vocab"], merges=list(map(tuple, model["merges"])), **options)


def reloaded(tokenizer, folder, model_type):
    tokenizer.save_pretrained(folder)
    AutoConfig.for_model(model_type).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3_5"])
def test_the_rules_outlast_a_config_that_imposes_its_class(tmp_path, model_type):
    AutoConfig.for_model(model_type).save_pretrained(tmp_path / "config first")
    for name, plain in {"config first": tiny.make_tokenizer("bpe"), "config last": byte_level(Qwen2Tokenizer)}.items():
        loaded = reloaded(harden_tokenizer(plain), tmp_path / name, model_type)
        again = reloaded(loaded, tmp_path / f"{name}, again", model_type)
        assert loaded(list(DISGUISED)) == again(list(DISGUISED)) == plain(list(DISGUISED.values()))


def test_a_save_that_would_lose_the_rules_is_refused(tmp_path):
    AutoConfig.for_model("qwen2").save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="without the rules"):
        harden_tokenizer(byte_level(NllbTokenizer)).save_pretrained(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["config.json"]


def test_the_files_are_plain_and_suit_transformers_4(tmp_path):
    plain = byte_level(RobertaTokenizer, add_prefix_space=True, extra_special_tokens=["<x>"])
    hardened = pickle.loads(pickle.dumps(copy.deepcopy(harden_tokenizer(plain))))
    for tokenizer in (hardened, reloaded(hardened, tmp_path, "roberta")):
        assert tokenizer(["the", "soup"], is_split_into_words=True) == plain("the soup")
        assert (tokenizer.add_prefix_space, tokenizer.all_special_tokens) == (True, plain.all_special_tokens)
    settings = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert (settings["tokenizer_class"], settings["add_prefix_space"]) == ("PreTrainedTokenizerFast", True)
    assert settings.keys().isdisjoint({"extra_special_tokens", "auto_map", "trust_remote_code"})


@pytest.mark.parametrize("kind", [NllbTokenizer, MBartTokenizer, MBart50Tokenizer])
def test_language_codes_stay(tmp_path, kind):
    if kind is NllbTokenizer:
        plain, other = byte_level(kind, src_lang="eng_Latn", tgt_lang="deu_Latn"), "fra_Latn"
    else:
        pieces = json.loads(tiny.make_tokenizer("sentencepiece").backend_tokenizer.to_str())["model"]["vocab"]
        plain, other = kind(vocab=list(map(tuple, pieces)), src_lang="en_XX", tgt_lang="de_DE"), "fr_XX"
    hardened = harden_tokenizer(plain)
    for tokenizer in (hardened, reloaded(hardened, tmp_path, "m2m_100" if kind is NllbTokenizer else "mbart")):
        assert tokenizer("c\u043eld", text_target="soup") == plain("cold", text_target="soup")
        tokenizer.src_lang = (changed := copy.deepcopy(plain)).src_lang = other
        assert tokenizer("cold") == changed("cold") != plain("cold")


@pytest.mark.parametrize("added", ["\u200b", "\ufeff\u00ad", "ｓｏｕｐ"])
def test_an_added_token_that_the_rules_would_change_keeps_to_its_place(tmp_path, added):
    plain, texts = tiny.make_tokenizer("decoder"), ["the soup is £5", f"a {added} b"]
    plain.add_tokens([added])
    hardened = harden_tokenizer(plain)
    assert hardened(texts) == reloaded(hardened, tmp_path, "gpt2")(texts) == plain(texts)


def test_what_cannot_be_hardened_is_named():
    with pytest.raises(ValueError, match="written in Python"):
        harden_tokenizer(ByT5Tokenizer())
    with pytest.raises(TypeError, match="not str"):
        harden_tokenizer("bert-base-uncased")
