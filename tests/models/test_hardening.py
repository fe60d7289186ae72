import pytest
from transformers import AutoConfig, AutoTokenizer, ByT5Tokenizer

from hf_vlaug import Noise, harden_tokenizer, prepare
from tests import tiny

ORDINARY = [
    "Привет! Это сор у окна. Windows с Linux, SMSки, PCщик, iPhone'а",
    "TNFα, PPARγc, 5μg, Ωm. Καλημέρα ο κόσμος",
    "می\u200cخواهم क्\u200dष สวัสดี\u200bครับ 葛\U000e0100城 ＡＢＣです 한국어 Բարեւ սա",
    "שלום abc\u200e (x) \u200fעולם café Việt",
    "👨\u200d👩\u200d👧 ❤️ 1️⃣ #️⃣ ℹ️ ©️a 🏳️\u200d🌈 ok👍🏽 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
]
DISGUISED = {
    "\u200bgre\u200b\u200dat\u2060 so\u202eup\U000e0061\U000e0062": "great soup",
    "РАYРАL pαypal sсоре ｆree І'm it'ѕ": "PAYPAL paypal scope free I'm it's",
    "пpивет Xороший κoσμος": "привет Хороший κοσμος",
    "f𝐫ee ɡift 1\u200c00": "free gift 100",
    "好\u200b看\ufe0f": "好看",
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
    assert hardened(ORDINARY, ["The [BLK] soup."] * 5) == plain(ORDINARY, ["The [BLK] soup."] * 5)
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


def test_what_cannot_be_hardened_is_named():
    with pytest.raises(ValueError, match="written in Python"):
        harden_tokenizer(ByT5Tokenizer())
    with pytest.raises(TypeError, match="not str"):
        harden_tokenizer("bert-base-uncased")
