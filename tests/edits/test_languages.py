"""Edits are made for the texts' own language, however its letters are encoded."""

import re
import unicodedata

import pytest
from datasets import Dataset

from hf_vlaug import Augmenter, Noise, balance

TEXTS = {
    "de": ["Wir haben keine Antwort erhalten", "Das Zimmer war nie sauber", "Bitte nicht mehr anrufen"],
    "fr": ["Je ne veux pas payer cette facture", "Le colis n'est jamais arrivé", "Merci de me rappeler demain"],
    "ru": ["Я не получил свой заказ", "Посылка так и не пришла", "Верните мне деньги пожалуйста"],
    "pl": ["Nie dostałem jeszcze faktury", "Paczka nigdy do mnie nie dotarła", "Proszę o zwrot pieniędzy"],
}


def copies(text, **options):
    (result,) = Noise(["typos", "formatting", "lookalikes"], rate=1, num_examples=20, **options)([text])
    assert result.edits
    return [example.text for example in (result, *result.alternatives)]


@pytest.mark.parametrize(("language", "flag"), [("de", "de"), ("fr", "fr"), ("ru", "ru"), ("pl", "other")])
def test_texts_in_another_language_are_refused(language, flag):
    texts = TEXTS[language]
    with pytest.raises(ValueError, match=f"--language {flag}"):
        Noise()(texts)
    assert all(result.edits for result in Noise(language=None if flag == "other" else flag)(texts))
    assert Noise()(texts[:1])[0].edits
    assert all(result.edits for result in Noise(["invisible"])(texts))


@pytest.mark.parametrize("preset", ["typos", "safe"])
def test_an_attack_refuses_them_too(make_attack, preset):
    with pytest.raises(ValueError, match='language="de"'):
        make_attack(preset=preset)(TEXTS["de"], [0, 1, 0])


def test_the_data_set_is_judged_however_it_reaches_the_source():
    rows = Dataset.from_dict({"text": TEXTS["de"], "label": ["a", "a", "b"]})
    english = ["The room was cold", "Please call me tomorrow", "Where is my parcel"]
    for refused in (
        lambda: balance(rows, Noise(), 2),
        lambda: rows.map(Augmenter(Noise()), batched=True, batch_size=1),
        lambda: Noise()(english, text_pairs=TEXTS["de"]),
        lambda: Noise()([TEXTS["de"][0], TEXTS["fr"][0], "Nunca he recibido mi pedido", "Non ho ricevuto il pacco"]),
    ):
        with pytest.raises(ValueError, match='not in the language "en"'):
            refused()


@pytest.mark.parametrize(
    ("language", "text", "kept"),
    [
        ("en", "Ich habe keine Rechnung", "keine"),
        ("en", "you shouldn't've charged", "shouldn't've"),
        ("en", "they mustnt charge", "mustnt"),
        ("de", "bitte zwanzig Karten", "zwanzig"),
        ("fr", "encore vingt cartes", "vingt"),
    ],
)
def test_a_rare_or_foreign_negation_or_number_stays(language, text, kept):
    assert all(kept in copy for copy in copies(text, language=language))


def test_slips_jargon_and_a_few_foreign_rows_pass():
    texts = [
        "wher is my ordr plz chek",
        "bcaa n whey isolate 2kg mrp",
        "The room was cold",
        "Call me",
        *TEXTS["de"][:2],
    ]
    assert len(Noise()(texts)) == 6
    with pytest.raises(ValueError, match='seem to be in "en"'):
        Noise(language="de")(["The room was never cleaned", "Please call me tomorrow morning"])


@pytest.mark.parametrize(
    ("language", "text", "negation"),
    [
        ("it", "Ho nessun'altra scelta", "nessun'altra"),
        ("it", "Voglio nient’altro adesso", "nient’altro"),
        ("fr", "Je pense qu'aucun colis arrive", "qu'aucun"),
        ("fr", "Le colis n'arrive toujours", "n'arrive"),
        ("pt", "Eu na\u0303o recebi", "na\u0303o"),
        ("lv", "Es nesaņēmu rēķinu", "nesaņēmu"),
        (None, "Paczka nigdy dotarła", "nigdy"),
    ],
)
def test_a_negation_stays(language, text, negation):
    assert all(f" {negation} " in copy for copy in copies(text, language=language))


@pytest.mark.parametrize("written", ["NFC", "NFD"])
@pytest.mark.parametrize("listed", ["NFC", "NFD"])
@pytest.mark.parametrize("kind", [str, re.compile])
def test_composed_and_decomposed_letters_match_alike(written, listed, kind):
    text, word = (unicodedata.normalize(written, part) for part in ("Déjà décidé de résilier mon contrat", "résilier"))
    found = copies(text, language="fr", protected_words=[kind(unicodedata.normalize(listed, word))])
    assert all(word in copy for copy in found)
    assert not all("mon contrat" in copy for copy in found)


def test_a_typo_in_a_decomposed_word_is_no_real_word():
    (result,) = Noise(["typos.drop"], num_examples=30, language="fr")(["re\u0301serve\u0301e"])
    typos = {unicodedata.normalize("NFC", copy.text) for copy in (result, *result.alternatives)}
    assert "résevée" in typos
    assert "réservé" not in typos
