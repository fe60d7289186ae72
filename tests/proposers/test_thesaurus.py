import json
from pathlib import Path

import pytest
from huggingface_hub import constants

from hf_vlaug import Noise, Thesaurus, VLAttack
from hf_vlaug.proposers.thesaurus import finding
from hf_vlaug.proposers.thesaurus.english import ENGLISH_MODELS, english_entries
from hf_vlaug.proposers.thesaurus.excluded import may_be_swapped
from hf_vlaug.proposers.thesaurus.tables import as_table
from hf_vlaug.runtime.precision import searching_in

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
    assert (asked, table.synonyms("soup")) == ([["cold"], ["soup"]], {"puos": []})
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
    with pytest.raises(ValueError, match='"thesaurus" in memory'):
        VLAttack.from_pretrained(tmp_path / "mapping")


def test_english_has_synonyms_of_the_same_form_with_no_model(monkeypatch):
    monkeypatch.delattr(finding, "find_synonyms")
    wanted = {"wrong": "incorrect", "bought": "purchased", "films": "movies", "quickly": "rapidly", "needs": "requires"}
    unwanted = {"money": "financially", "tuesday": "wednesday", "cheap": "expensive", "gave": "provide", "good": "bad"}
    (table := as_table(None, "en")).learn([*wanted, *unwanted, "card", "refund"])
    assert [word for word, other in wanted.items() if other not in table.synonyms(word)] == []
    assert [word for word, other in unwanted.items() if other in table.synonyms(word)] == []
    table.learn(["asian", "italian", "awful"])
    assert not table.synonyms("card") | table.synonyms("asian") | table.synonyms("italian")
    assert "shitty" not in table.synonyms("awful") != {}


def test_the_ready_made_entries_hold_no_word_that_is_excluded_now():
    words = {word for head, synonyms in english_entries().items() for word in (head, *synonyms)}
    assert len(words) > 4000
    assert [word for word in words if not may_be_swapped(word, "en")] == []


@pytest.mark.hub
def test_the_ready_made_entries_are_what_the_models_find():
    words = ["wrong", "bought", "films", "quickly", "needs", "money", "tuesday", "cheap", "card", "refund"]
    with searching_in("float32"):
        (found,) = finding.find_synonyms(words, "en", *ENGLISH_MODELS)
    assert found == {word: english_entries().get(word, {}) for word in words}
