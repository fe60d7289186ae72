import json
import re
from pathlib import Path

import pytest
from huggingface_hub import constants

from hf_vlaug import Noise, Thesaurus, VLAttack
from hf_vlaug.attacks.model_thesaurus import finding
from hf_vlaug.edits.thesaurus.english import senses
from hf_vlaug.edits.thesaurus.forms import inflections
from hf_vlaug.edits.thesaurus.tables import as_table
from hf_vlaug.text.languages import is_real_word
from hf_vlaug.text.names import may_be_name
from tests import tiny

CLEAN = "cold,chilly,icy\nsoup,broth\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CLEAN),
        ("a.csv", '\ufeffOur words\r\n\r\nWord;Synonyms\r\nCOLD;"Icy, chilly"\r\n;\r\nsoup;broth;;\r\n'),
        ("a.txt", "cold\ticy\ncold\tchilly\nsoup: broth"),
        ("a.JSON", json.dumps({"cold": ["icy", "chilly"], "Soup": "broth"})),
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_text(text, "utf-8", newline="")
    assert (
        as_table(tmp_path / name, "en").digest()
        == as_table({"cold": ["chilly", "icy"], "soup": ["broth"]}, "en").digest()
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"cold icy", "has no entry"), (b"credit card,card", "not one word"), ("é,e".encode("utf-16"), "UTF-8")],
)
def test_a_faulty_table_is_named(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        Noise(["synonyms"], thesaurus=tmp_path / "a.csv")


def test_each_word_is_found_once_and_a_damaged_cache_mends(monkeypatch, tmp_path):
    asked = []

    def find(words, *_):
        asked.append(words)
        yield {word: {word[::-1]: []} for word in words}

    monkeypatch.setattr(finding, "find_synonyms", find)
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path))
    own = Thesaurus(meaning_model="own")
    for words in (["cold", "the", "never", "xqzzy"], ["cold", "soup"], ["soup"]):
        (table := as_table(own, "en")).learn(words)
    assert (asked, table.synonyms("soup", "", "")) == ([["cold"], ["soup"]], ["puos"])
    (file,) = tmp_path.rglob("*.jsonl")
    file.write_bytes(file.read_bytes()[:-5])
    for _ in range(2):
        as_table(own, "en").learn(["cold", "soup"])
    as_table(Thesaurus(meaning_model="other"), "en").learn(["cold"])
    assert asked[2:] == [["soup"], ["cold"]]


def test_a_saved_attack_finds_its_table_again(make_attack, model_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text(CLEAN)
    for name, thesaurus in {"file": "a.csv", "mapping": {"cold": ["icy"]}}.items():
        VLAttack.from_pretrained(model_folders["model"], "synonyms", thesaurus=thesaurus).save_pretrained(name)
    monkeypatch.chdir("file")
    attack = VLAttack.from_pretrained(".")
    assert (attack.info.preset, attack.info.model_names["thesaurus"]) == ("synonyms", str(tmp_path / "a.csv"))
    with pytest.raises(ValueError, match='does not record "thesaurus"'):
        VLAttack.from_pretrained(tmp_path / "mapping")


def swaps(text, **options):
    (result,) = Noise(["synonyms.words"], rate=0.01, num_examples=60, **options)([text])
    return {edit.text for copy in (result, *result.alternatives) for edit in copy.edits}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I bought the wrong ones", {"purchased", "incorrect"}),
        ("we have chosen two movies", {"selected", "films"}),
        ("then she began the film", {"started", "commenced", "movie"}),
        ("they had started it", {"begun", "commenced"}),
        ("it is an expensive sofa", {"couch"}),  # Not "an costly".
        ("please book a table", {"reserve"}),
        ("i liked the book a lot", set()),
        ("a change of address", set()),
        ("where is my purchase", set()),
        ("can you fix it", {"repair", "mend"}),
        ("can you fix dinner", set()),
        ("they started it up", set()),
        ("I am looking for Ana", {"searching"}),
        ("I am looking at Ana", set()),
        ("my big brother", set()),
    ],
)
def test_a_synonym_has_the_words_form_and_its_sense_there(text, expected):
    assert swaps(text) == expected


@pytest.mark.parametrize(
    "words",
    [
        "borrow lend|teach learn|buy sell|send receive|import export|win lose|rent own|ask answer|push pull",
        "euros francs dollars pounds|percent cent|decades centuries years|miles kilometers|minutes seconds",
        "mother father aunt grandmother|husband wife|son daughter nephew|brother sister cousin",
        "tumor cancer|tuesday wednesday|credit debit|lunch dinner|doctor nurse|salary bonus|bus train|weekly monthly",
    ],
    ids=["converses", "units", "kin", "sister terms"],
)
def test_a_word_of_the_same_family_is_no_synonym(words):
    for family in map(str.split, words.split("|")):
        for word in family:
            found = swaps(f"i want to {word} a thing; it is the {word}; we {word} it")
            assert found.isdisjoint(family), word


def test_every_form_of_the_ready_made_words_is_a_real_word():
    spelt = {
        part
        for sense in senses()
        for word in (*sense.words, *sense.stand_ins)
        for form in inflections(word, sense.part_of_speech).values()
        for part in re.split("[ -]", form)
    }
    assert len(spelt) > 1500
    unlisted = {word for word in spelt if not is_real_word(word, "en")}
    assert {word for word in unlisted if not re.search("our|is(?:e|ing)|tyre|aero|ellous|tv", word)} == set()
    assert {kind for sense in senses() for kind, _ in sense.signs} == {"with", "unless", "before", "after"}


def test_a_ready_made_word_that_may_be_a_name_needs_a_word_before_it():
    risky = [sense for sense in senses() if any(map(may_be_name, sense.words))]
    assert [sense.words for sense in risky if "after" not in dict(sense.signs)] == []


@pytest.mark.parametrize(
    "text",
    ["Chase charged a fee twice", "Gusto keeps failing", "Fine. Chase, the fee is high", "ASK CHASE", "so Gusto did"],
)
def test_a_word_that_may_be_a_name_stays(text):
    assert swaps(text, thesaurus={"chase": ["hunt"], "gusto": ["zest"]}) == set()


def test_a_capital_that_opens_an_order_is_no_name():
    assert swaps("Buy a ticket") == {"Purchase"}


@pytest.mark.parametrize("text", ["my phone broke", "MY PHONE BROKE", "Phone me"])
def test_the_users_spelling_is_kept(text):
    assert swaps(text, thesaurus={"Phone": ["iPhone", "HTC", "Nokia"]}) == {"iPhone", "HTC", "Nokia"}


def test_safe_keeps_the_users_spelling(make_attack):
    unguarded = {"max_confidence": 1, "min_entailment": None}  # The meaning guard lets no name in.
    attack = make_attack(preset="safe", thesaurus={"great": ["aWful"]}, edit_kinds=["replace"], **unguarded)
    results = attack([f"the {thing} was great today" for thing in tiny.THINGS], "predicted")
    assert {edit.text for result in results for edit in result.edits} == {"aWful"}


def test_no_thesaurus_is_made_up_for_another_language():
    with pytest.raises(ValueError, match="table of your own"):
        Noise(["synonyms"], language="de")
    assert swaps("Die Suppe war zu ku\u0308hl", language="de", thesaurus={"kühl": ["kalt"]}) == {"kalt"}


@pytest.mark.hub
def test_named_models_find_synonyms_of_the_same_form():
    own = Thesaurus(masked_lm="distilbert/distilbert-base-uncased")
    found = swaps("i bought cheap films", thesaurus=own)
    assert {"purchased", "movies"} <= found
    assert found.isdisjoint({"expensive", "purchase", "movie"})


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("how do you spell beautiful", "beautiful"),
        ("what does huge mean", "huge"),
        ('she wrote "a huge film" there', "huge"),
        ("play the song crazy again", "crazy"),
        ("i am booking hotel rooms", "booking"),
        ("can we film the match", "film"),
        ("my refund is late", "refund"),
        ("call me sam from now on", "call"),
        ("the ruling is just and fair", "just"),
    ],
)
def test_a_word_that_is_mentioned_or_has_another_sense_stays(text, word):
    (result,) = Noise(["synonyms"], rate=1, num_examples=30)([f"{text}. it is a terrible day"])
    copies = [copy.text for copy in (result, *result.alternatives)]
    assert any("terrible" not in copy for copy in copies)
    assert all(word in copy for copy in copies)
